"""What the app runs on: a described machine with a stand-in Radeon, a small disk, tiny models and a hub."""

import shutil
import subprocess

from radeonchat.base.text import GIB, MIB
from radeonchat.hardware import detect
from tests.support import downloads
from tests.support.fake_engines import compile_stand_in, link_engine
from tests.support.hub import LocalHub
from tests.support.machines import RX_7600_XT, device_folder, hold_memory, lay_out, write
from tests.support.shapes import write_shape
from tests.support.vision import write_seeing_model

GAME = "Cyberpunk2077"
_GAME_PID = 4_000_001


class Computer:
    def __init__(self, folder):
        self.folder, self.disk, self.root = folder, folder / "disk", folder / "root"
        self.disk.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", self.disk], check=True)
        gpu = detect(lay_out(self.root, RX_7600_XT, cores=1)).gpus[0]
        self.engine = link_engine(folder / "engine", downloads.built("vulkan-engine"))
        # Each step sleeps, so that a reply lasts long enough to be struck and costs little processor time.
        compile_stand_in(self.engine, downloads.engine_source(), "vulkan", gpu, fault="unhurried")
        self.model = write_seeing_model("qwen", folder / "seeing")[0]
        self.original_model = shutil.copy(self.model, folder / "original")
        (folder / "library").mkdir()
        self.other_model = write_shape("tiny-llama", folder / "library" / "other.gguf")
        self.embedder = write_shape("tiny-bert", folder / "embedder.gguf")
        self.hub = LocalHub()

    def environment(self):
        return {
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "RADEONCHAT_HOME": str(self.disk),
            "RADEONCHAT_ENGINE_INDEX": "none",
            "LLAMA_CPP_LIB_PATH": str(self.engine),
            "VK_DRIVER_FILES": str(self.folder / "no-driver.json"),
            "HF_ENDPOINT": self.hub.url,
            "QT_QPA_PLATFORM": "offscreen",
            "LANG": "C.UTF-8",
            "OPENBLAS_NUM_THREADS": "1",
            "SOAK_MACHINE": str(self.root),
        }

    def restore_model(self):
        shutil.copyfile(self.original_model, self.model)

    def show_on_card(self, pid, held, evicted=0):
        hold_memory(self.root, RX_7600_XT, pid, vram=held - evicted, evicted=evicted)

    def start_game(self):
        hold_memory(self.root, RX_7600_XT, _GAME_PID, vram=15 * GIB, name=GAME)
        write(device_folder(self.root, RX_7600_XT), "mem_info_vram_used", 16 * GIB - 20 * MIB)

    def end_game(self):
        write(device_folder(self.root, RX_7600_XT), "mem_info_vram_used", 300 * MIB)
        for process in self.root.glob("proc/[0-9]*"):
            shutil.rmtree(process)

    def close(self):
        self.hub.close()
        subprocess.run(["umount", "--lazy", self.disk], check=True)
