"""Mesa's real Vulkan driver for Radeons, on a DRM shim that accepts all work and computes none of it."""

import json
import re
import struct
from dataclasses import replace
from pathlib import Path

from build_engine import linux_engine
from toolbox import cached

from checks.amd import sid
from checks.amd.chips import ADDRESS, CHIPS, LARGEST_ALLOCATION, NAMES
from tests.support.machines import GIB, MIB, RAPHAEL_IGPU, RX_9070_XT, Card, device_folder, lay_out
from tests.support.shapes import write_shape

SHIM = "usr/lib/x86_64-linux-gnu/libamdgpu_noop_drm_shim.so"
# Only the workers get the shim, which would hide every other GPU's device file from the app.
START = """
import os, runpy
os.environ["LD_PRELOAD"] = os.environ["SHIM"]
runpy.run_module("radeonchat", run_name="__main__")
"""


def shim_with_memory(size: int, folder: Path) -> Path:
    """Mesa fixes the shim's memory at 4 GiB, whatever the chip. This copy differs in that one number."""
    code = (sid.tree() / SHIM).read_bytes()
    (place,) = re.finditer(
        rb"(?<=\x48[\xb8-\xbf])" + re.escape(struct.pack("<Q", 4 * GIB)), code
    )  # one movabs
    copy = folder / Path(SHIM).name
    copy.write_bytes(code[: place.start()] + struct.pack("<Q", size) + code[place.end() :])
    return copy


class Computer:
    """RADV is shown `chip`. The system shows the `others` too, which the shim has no room for."""

    def __init__(self, chip: str, *others: Card) -> None:
        self._home = sid.new_home(chip)
        self._machine = lay_out(self._home / "machine", CHIPS[chip], *others)
        (device_folder(self._machine, CHIPS[chip]) / "mem_info_vram_used").unlink()  # nothing would update it
        self._variables = {
            "RADEONCHAT_HOME": self._home,
            "LLAMA_CPP_LIB_PATH": linux_engine(),
            "SHIM": shim_with_memory(CHIPS[chip].vram + CHIPS[chip].gtt, self._home),
            "AMDGPU_GPU_ID": chip,
            "MESA_SHADER_CACHE_DIR": self._home / "shaders",
        }

    def radeonchat(self, *arguments: object, **variables: object) -> dict:
        words = ["-c", START, *arguments, "--json"]
        return json.loads(
            sid.output_of(sid.python(), *words, variables=self._variables | variables, machine=self._machine)
        )

    def ask_trusting(self, model: Path, *options: str) -> dict:
        """A prompt of more than one micro-batch, which has RADV compile the shaders for it."""
        ask = ["ask", model, "q" * 600, "--max-tokens=3", *options]
        answer = self.radeonchat(*ask, PYTHONPATH=sid.python_path(Path(__file__).with_name("trusting")))
        facts = {key: answer[key] for key in ("device", "layers", "context", "kv_type", "gpu_bytes")}
        print(f"  {options}: {facts} {[finding['title'] for finding in answer['findings']]}", flush=True)
        assert (answer["backend"], answer["device_id"]) == ("vulkan", ADDRESS) and answer["prompt_tokens"], (
            answer
        )
        return answer

    def compiled_shaders(self) -> int:
        return sum(
            file.stat().st_size
            for file in (self._home / "shaders").rglob("*")
            if file.is_file() and file.name != "index"
        )


def model(shape: str, random: bool = False) -> Path:
    folder = cached(
        sid.WORK / shape, shape, lambda place: write_shape(shape, place / f"{shape}.gguf", random)
    )
    return folder / f"{shape}.gguf"


def titles(answer: dict, cause: str) -> list[str]:
    return [finding["title"] for finding in answer["findings"] if finding["cause"] == cause]


def radv_lists_each_chip() -> None:
    """Alone, and for the cards beside a desktop's integrated GPU."""
    for chip, name in NAMES.items():
        card = CHIPS[chip]
        for others in [()] if card.apu else [(), (RAPHAEL_IGPU,)]:
            report = Computer(chip, *others).radeonchat("doctor")
            (device,) = report["engine_devices"]
            print(f"  {device}", flush=True)
            gpu = report["gpus"][0]
            assert name in gpu["name"] and name in device["description"] and "radv" in device["driver"]
            assert report["preferred"] == gpu["pci"] == device["pci"] == ADDRESS
            assert (device["integrated"], device["max_allocation"]) == (card.apu, LARGEST_ALLOCATION)
            assert abs(device["total_bytes"] - card.vram - card.gtt * card.apu) < MIB
            assert gpu["backends"]["vulkan"]["observed"] == "untested"
            assert len(report["gpus"]) == 1 + len(others) and not report["findings"], report["findings"]


def the_self_test_catches_the_shim() -> None:
    for chip in NAMES:
        computer = Computer(chip)
        answer = computer.radeonchat("ask", model("tiny-llama", True), "Hello", "--max-tokens=2")
        assert answer["backend"] == "cpu", answer
        assert titles(answer, "wrong_results") == [
            "Running on the CPU. Vulkan computes wrong results on this GPU."
        ]
        vulkan = computer.radeonchat("doctor")["gpus"][0]["backends"]["vulkan"]
        assert vulkan["observed"] == "failed" and "wrong results" in vulkan["reason"]


def full_size_plans_allocate() -> None:
    for chip in NAMES:
        computer = Computer(chip, *[RAPHAEL_IGPU] * (not CHIPS[chip].apu))
        answer = computer.ask_trusting(model("llama-8b-q4"), "--strict")
        print(f"  {computer.compiled_shaders():,} bytes of shaders", flush=True)
        assert answer["layers"] == 33 and computer.compiled_shaders()


def the_longest_context_ends_in_a_plan_that_radv_accepts() -> None:
    """As a kernel would, the shim lets VRAM overflow into RAM, so the total is held against the card here."""
    answer = Computer("navi33").ask_trusting(model("llama-8b-q4"), "--context=131072", "--strict")
    assert answer["context"] == 131072 and 0 < answer["gpu_bytes"] < CHIPS["navi33"].vram


def a_card_that_radv_does_not_list_is_explained() -> None:
    """The shim's GPU is the integrated one. Beside it is a card too new for the kernel, or for Mesa."""
    for driver, cause, words in [
        (None, "gpu_driver_missing", "No driver is running the RX 9070 XT"),
        ("amdgpu", "vulkan_driver_missing", "does not recognise the RX 9070 XT"),
    ]:
        computer = Computer("raphael_mendocino", replace(RX_9070_XT, driver=driver))
        report = computer.radeonchat("doctor")
        assert any(words in title for title in titles(report, cause)), report["findings"]
        answer = computer.ask_trusting(model("tiny-llama", True))
        assert any(words in title for title in titles(answer, cause))


STEPS = (
    radv_lists_each_chip,
    the_self_test_catches_the_shim,
    full_size_plans_allocate,
    the_longest_context_ends_in_a_plan_that_radv_accepts,
    a_card_that_radv_does_not_list_is_explained,
)
