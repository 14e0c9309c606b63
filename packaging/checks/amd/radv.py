"""Mesa's real Vulkan driver for Radeons, on a DRM shim that accepts all work and computes none of it."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

from build_engine import linux_engine
from toolbox import PACKAGING, cached

from checks.amd import sid
from checks.amd.chips import ADDRESS, CHIPS, LARGEST_ALLOCATION, NAMES
from tests.support.machines import MIB, RAPHAEL_IGPU, RX_9070_XT, Card, lay_out
from tests.support.shapes import write_shape


class Computer:
    """RADV is shown `chip`. The system shows the `others` too, which the shim has no room for."""

    def __init__(self, chip: str, *others: Card) -> None:
        self._home = sid.new_home(chip)
        self._machine = lay_out(self._home / "machine", CHIPS[chip], *others)
        self._variables = {
            "RADEONCHAT_HOME": self._home,
            "LLAMA_CPP_LIB_PATH": linux_engine(),
            "LD_PRELOAD": "libamdgpu_noop_drm_shim.so",
            "AMDGPU_GPU_ID": chip,
            "MESA_SHADER_CACHE_DIR": sid.WORK / "shaders",
        }

    def python(self, *arguments: object) -> dict:
        command = sid.inside(sid.python(), *arguments, variables=self._variables, machine=self._machine)
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def radeonchat(self, *arguments: object) -> dict:
        return self.python("-m", "radeonchat", *arguments, "--json")

    def load_untested(self, model: Path, **options: object) -> dict:
        loaded = self.python(PACKAGING / "checks/amd/load_untested.py", model, json.dumps(options))
        print(f"  {options}: {loaded}", flush=True)
        return loaded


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
            assert not [finding for finding in report["findings"] if finding["severity"] != "info"]


def the_self_test_catches_the_shim() -> None:
    for chip in NAMES:
        computer = Computer(chip)
        answer = computer.radeonchat("ask", model("tiny-llama", True), "Hello", "--max-tokens=2")
        assert answer["backend"] == "cpu" and answer["fell_back"], answer
        assert titles(answer, "wrong_results") == [
            "Running on the CPU. Vulkan computes wrong results on this GPU."
        ]
        vulkan = computer.radeonchat("doctor")["gpus"][0]["backends"]["vulkan"]
        assert vulkan["observed"] == "failed" and "wrong results" in vulkan["reason"]


def full_size_plans_allocate() -> None:
    """The warm-up has RADV compile every shader that this model needs."""
    for chip in NAMES:
        loaded = Computer(chip, *[RAPHAEL_IGPU] * (not CHIPS[chip].apu)).load_untested(model("llama-8b-q4"))
        assert (loaded["backend"], loaded["layers"], loaded["problems"]) == ("vulkan", 33, [])
        assert abs(loaded["placed"] - loaded["planned"]) < 100 * MIB


def the_longest_context_ends_in_a_plan_that_radv_accepts() -> None:
    for options in ({}, {"flash_attention": False}):
        loaded = Computer("navi33").load_untested(model("llama-8b-q4"), context=131072, **options)
        assert loaded["backend"] == "vulkan" and 0 < loaded["placed"] < CHIPS["navi33"].vram


def a_card_that_radv_does_not_list_is_explained() -> None:
    """The shim's GPU is the integrated one. Beside it is a card too new for the kernel, or for Mesa."""
    for driver, cause, words in [
        (None, "gpu_driver_missing", "No driver is running the RX 9070 XT"),
        ("amdgpu", "vulkan_driver_missing", "does not recognise the RX 9070 XT"),
    ]:
        computer = Computer("raphael_mendocino", replace(RX_9070_XT, driver=driver))
        assert any(words in title for title in titles(computer.radeonchat("doctor"), cause))
        loaded = computer.load_untested(model("tiny-llama", True))
        assert loaded["backend"] == "vulkan" and any(words in problem for problem in loaded["problems"])


STEPS = (
    radv_lists_each_chip,
    the_self_test_catches_the_shim,
    full_size_plans_allocate,
    the_longest_context_ends_in_a_plan_that_radv_accepts,
    a_card_that_radv_does_not_list_is_explained,
)
