"""A real HIP toolchain and runtime, on a system where they find no GPU."""

import json
from pathlib import Path

from build_engine import source, source_archive
from toolbox import cmake_flags, emptied

from checks.amd import sid
from checks.amd.chips import CHIPS
from checks.amd.radv import model, titles
from tests.support.machines import lay_out

HOME = sid.WORK / "homes" / "hip"
VARIABLES = {"RADEONCHAT_HOME": HOME, "CCACHE_DIR": sid.WORK / "ccache", "CCACHE_NOHASHDIR": 1} | {
    f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX", "HIP")
}
# The dispatcher, and each family of kernels at the head size of most models.
FLASH_ATTENTION = (
    "fattn.cu",
    "fattn-tile-instance-dkq128-dv128.cu",
    "fattn-mma-f16-instance-ncols1_16-ncols2_4.cu",
    "fattn-vec-instance-f16-f16.cu",
)
TOOLCHAIN = """
import json
from radeonchat import engines, hardware
tools = engines.prepare_build("rocm", hardware.detect(), None, {targets!r}).tools
print(json.dumps([tools.flags, tools.environment]))
"""


def inside(*command: object, machine: Path | None = None, **variables: str) -> str:
    return sid.output_of(*command, variables=VARIABLES | variables, machine=machine)


def radeonchat(*arguments: object, machine: Path | None = None) -> dict:
    return json.loads(inside(sid.python(), "-m", "radeonchat", *arguments, "--json", machine=machine))


def rocm_builds() -> None:
    """About an hour of processor time, the first time."""
    built = radeonchat("engines", "build", "rocm", "--target=gfx1102", "--source", source_archive())
    assert (built["origin"], built["gfx_targets"], built["passed"]) == ("built", ["gfx1102"], False), built


def the_build_is_inspected_rightly() -> None:
    contents = radeonchat("engines", "inspect", radeonchat("engines", "list")[1]["path"])
    print(f"  {contents}", flush=True)
    assert (contents["backends"], contents["gfx_targets"]) == (["cpu", "rocm"], ["gfx1102"])
    assert contents["has_mtmd"] and contents["has_avx"]
    assert {name.partition(".")[0] for name in contents["rocm_libraries"]} >= {"libamdhip64", "libhipblas"}
    assert set(contents["rocm_libraries"]) <= set(contents["needs"]["rocm"])


def hip_finds_no_device_and_the_advice_is_about_rocm() -> None:
    """The described RX 7600's /dev/kfd is a plain file, which HIP cannot talk to."""
    card = lay_out(emptied(sid.WORK / "homes" / "hip-machine"), CHIPS["navi33"])
    for machine, said in [(None, "ROCm sees no GPU"), (card, "ROCm does not see the RX 7600")]:
        ask = ["ask", model("tiny-llama", True), "Hello", "--max-tokens=2", "--backend=rocm"]
        answer = radeonchat(*ask, machine=machine)
        assert answer["backend"] == "cpu" and said in titles(answer, "no_gpu_found")[0], answer
        rocm = radeonchat("engines", "list", machine=machine)[1]
        print(f"  {rocm['findings']}", flush=True)
        assert rocm["observed"] == "no_gpu" and "ROCm" in rocm["findings"][0]["fix"]
        assert "Mesa" not in rocm["findings"][0]["fix"]


def configured(target: str) -> Path:
    """With the tools that the app finds, and its flags."""
    flags, environment = json.loads(inside(sid.python(), "-c", TOOLCHAIN.format(targets=[target])))
    tree = emptied(sid.WORK / f"build-{target}")
    places = ["-S", source() / "vendor/llama.cpp", "-B", tree]
    inside("cmake", *places, *flags, *cmake_flags("native", "rocm"), f"-DGPU_TARGETS={target}", **environment)
    assert f"--offload-arch={target}" in (tree / "build.ninja").read_text()
    return tree


def flash_attention_compiles_for_strix_halo_and_rdna_4() -> None:
    for target in ("gfx1151", "gfx1201"):
        tree = configured(target)
        listed = (
            line.partition(":")[0]
            for line in inside("ninja", "-C", tree, "-t", "targets", "all").splitlines()
        )
        objects = [name for name in listed if Path(name).stem in FLASH_ATTENTION and name.endswith(".o")]
        assert len(objects) == len(FLASH_ATTENTION), objects
        inside("ninja", "-C", tree, "-j1", *objects)
        kernels = [name for name in objects if "instance" in name]
        assert all(f"amdhsa--{target}".encode() in (tree / name).read_bytes() for name in kernels)


def older_and_smaller_chips_configure() -> None:
    for target in ("gfx906", "gfx1036"):
        configured(target)


STEPS = (
    older_and_smaller_chips_configure,
    flash_attention_compiles_for_strix_halo_and_rdna_4,
    rocm_builds,
    the_build_is_inspected_rightly,
    hip_finds_no_device_and_the_advice_is_about_rocm,
)
