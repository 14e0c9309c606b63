"""Five things that happened to Radeon owners. Each must end in a working chat and a true explanation."""

import sys
import threading

import psutil
import pytest

from radeonchat import engines
from radeonchat.base.findings import RadeonChatError
from radeonchat.engines import store
from radeonchat.runtime.loading import self_test
from radeonchat.runtime.tuning import checks
from radeonchat.worker.protocol import Measure
from tests.support.fake_engines import (
    GIB,
    HIP_7,
    lay_rocm,
    lay_rocm_sdk,
    library_bytes,
    make_wheel,
    pin_source_release,
    write_files,
)
from tests.support.machines import (
    RAPHAEL_IGPU,
    RX_6700_XT,
    RX_6800_XT,
    RX_7600_XT,
    RX_7900_XTX,
    RX_9070_XT,
    STRIX_HALO,
    VEGA_56,
)
from tests.support.package_index import serving_index
from tests.support.shapes import write_shape
from tests.support.windows_gpus import Adapter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="compiles a Linux library")
RX_7600_XT_ON_WINDOWS = Adapter("AMD Radeon RX 7600 XT", 0x7480, 0xC0)


def ignore(_):
    pass


def told(state, cause):
    (finding,) = [finding for finding in state.findings if finding.cause == cause]
    return finding


def problems(state):
    return [finding for finding in state.findings if finding.severity != "info"]


class TestDownloadedBuildsRanOnTheCpuAndNothingSaidSo:
    """RX 7600 XT on Windows. The install is on Linux, since its engine has to run here."""

    @pytest.mark.parametrize("cause", ["cpu_only_build", "wrong_vendor_build", "rocm_runtime_missing"])
    def test_each_useless_build_is_named_and_the_cpu_is_shown_in_red(
        self, computer, tmp_path, monkeypatch, cause
    ):
        computer.runs_windows_with(monkeypatch, RX_7600_XT_ON_WINDOWS)
        build = computer.cpu_engine(tmp_path / "download")
        modules = {"wrong_vendor_build": ("cuda", "cuda"), "rocm_runtime_missing": ("hip", "rocm")}
        if cause in modules:
            write_files(
                build, {f"libggml-{modules[cause][0]}.so": library_bytes(modules[cause][1], needs=HIP_7)}
            )
        monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(build))
        state = computer.chat(layers=99)
        assert (state.loaded.backend, state.loaded.placement.layers, state.health) == ("cpu", 0, "bad")
        assert state.summary.startswith("Fell back · CPU · 0/3")
        finding = told(state, cause)
        assert finding.title.startswith("Running on the CPU") and finding.severity == "error"
        assert finding.action == "open_engines"

    def test_a_build_that_finds_no_gpu_is_not_taken_at_its_word(self, computer, monkeypatch):
        computer.runs_windows_with(monkeypatch, RX_7600_XT_ON_WINDOWS)
        computer.gpu_engine("rocm", fault="no_device")
        state = computer.chat(backend="rocm", layers=99)
        assert (state.loaded.placement.layers, state.loaded.placement.gpus, state.health) == (0, {}, "bad")
        assert "ROCm" in problems(state)[0].title

    def test_one_install_puts_the_model_on_the_card(self, computer, tmp_path, monkeypatch):
        computer.has(RX_7600_XT)
        assert told(computer.chat(), "engine_missing").action == "open_engines"
        gpu = computer.gpu_engine("vulkan", folder := tmp_path / "upstream")
        wheel = make_wheel(tmp_path, {file.name: file.read_bytes() for file in folder.glob("lib*")})
        with serving_index() as index:
            index.publish("vulkan/llama-cpp-python", wheel)
            monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", index.url)
            engines.install_engine("vulkan", computer.machine, computer.gpu, ignore, threading.Event())
        state = computer.chat()
        assert state.summary.startswith("RX 7600 XT · Vulkan · 3/3 layers")
        assert (state.health, problems(state)) == ("good", []) and gpu.entries("compute")


class TestTheDefaultContextAskedFor16GiB:
    """RX 7600 XT on Vulkan, and a model with the attention, and so the cache, of Llama 3.1 8B."""

    @pytest.fixture
    def gpu(self, computer, tmp_path):
        computer.has(RX_7600_XT)
        computer.model = write_shape(
            "llama-8b-q8", tmp_path / "8b.gguf", width=64, feed_forward=64, vocabulary=512
        )
        return computer.gpu_engine("vulkan", buffer_limit=2 * GIB)

    def test_the_first_load_fits(self, computer, gpu):
        state = computer.chat()
        placement = state.loaded.placement
        assert (placement.layers, state.health, problems(state)) == (33, "good", [])
        assert not gpu.entries("refused")
        assert 8192 <= placement.context < 131072 and placement.gpus["Vulkan0"].total < 15 * GIB

    def test_a_context_that_needs_one_huge_buffer_still_ends_in_a_chat_on_the_card(self, computer, gpu):
        state = computer.chat(context=65536, flash_attention=False)
        assert (state.loaded.backend, state.loaded.placement.layers) == ("vulkan", 33)
        assert gpu.entries("refused") and told(state, "allocation_limit").title.startswith("Running with")


class TestRocblasHadNoKernelsForTheIgpu:
    """gfx1036, with the usual advice, which segfaults, already in the environment."""

    @pytest.fixture(autouse=True)
    def usual_advice(self, monkeypatch):
        monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")

    def test_the_targets_are_checked_before_rocm_is_started(self, computer):
        computer.has(RAPHAEL_IGPU)
        computer.gpu_engine("vulkan")
        rocm = computer.gpu_engine("rocm", fault="abort", rocm=lay_rocm(computer.root, loadable=True))
        state = computer.chat(backend="rocm")
        assert (state.loaded.backend, state.loaded.placement.layers, rocm.entries("")) == ("vulkan", 3, [])
        assert (
            told(state, "unsupported_gfx").title
            == "Running on Vulkan. ROCm has no kernels for this GPU (gfx1036)."
        )

    @pytest.mark.parametrize(
        ("fault", "cause"),
        [("abort", "unsupported_gfx"), ("segfault", "engine_crashed"), ("hang", "engine_hung")],
    )
    def test_what_the_files_do_not_show_dies_in_a_throwaway_process(
        self, computer, monkeypatch, fault, cause
    ):
        computer.has(RAPHAEL_IGPU)
        computer.gpu_engine("vulkan")
        home = lay_rocm(computer.root, kernels=["gfx1036"], loadable=True)
        rocm = computer.gpu_engine("rocm", fault=fault, gfx=["gfx1036"], rocm=home)
        if fault == "hang":
            computer.chat(backend="vulkan")  # its own test is done with the full patience
            monkeypatch.setattr(self_test, "SELF_TEST_SECONDS", 15)
        state = computer.chat(backend="rocm")
        assert (state.loaded.backend, state.loaded.fell_back) == ("vulkan", True)
        assert told(state, cause).title.startswith("Running on Vulkan") and "ROCm" in told(state, cause).title
        ((pid, override, _),) = rocm.entries("compute")
        assert override == "-" and not psutil.pid_exists(int(pid))

    def test_an_allowed_override_that_segfaults_at_the_first_prompt_falls_to_the_real_vulkan(
        self, computer, vulkan_engine, lavapipe
    ):
        computer.has(RX_6700_XT)
        rocm = computer.gpu_engine(
            "rocm", fault="segfault_if_overridden", rocm=lay_rocm(computer.root, loadable=True)
        )
        state = computer.chat(backend="rocm", context=256)
        assert [override for _, override, _ in rocm.entries("compute")] == ["10.3.0"]
        assert state.loaded.backend == "vulkan" and told(state, "engine_crashed")
        assert "Software" in state.summary

    def test_an_override_that_works_is_shown(self, computer):
        computer.has(RX_6700_XT)
        computer.gpu_engine("rocm", rocm=lay_rocm(computer.root, loadable=True))
        state = computer.chat(backend="rocm")
        assert (state.loaded.backend, state.health) == ("rocm", "good")
        assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in told(state, "gfx_override").message

    def test_beside_a_card_the_igpu_is_hidden_from_rocm(self, computer, monkeypatch):
        computer.has(RAPHAEL_IGPU, RX_7900_XTX)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
        rocm = computer.gpu_engine("rocm", rocm=lay_rocm(computer.root, loadable=True))
        state = computer.chat()
        assert state.summary.startswith("RX 7900 XTX · ROCm · 3/3 layers") and problems(state) == []
        assert {entry[1:] for entry in rocm.entries("compute")} == {("-", computer.gpu.uuid)}


@pytest.mark.parametrize("card", [VEGA_56, RX_6800_XT], ids=["Vega 56", "RX 6800 XT"])
def test_a_rocm_build_came_out_cpu_only_and_a_leftover_misled_the_test(computer, tmp_path, monkeypatch, card):
    computer.has(card)
    gfx = computer.gpu.gfx
    home = lay_rocm_sdk(computer.root, "7.2.4", [gfx], loadable=True)
    computer.gpu_engine("vulkan")
    leftover = computer.cpu_engine(tmp_path / "leftover")
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(leftover))
    monkeypatch.setenv("CMAKE_ARGS", "-DLLAMA_HIPBLAS=on")
    state = computer.chat(backend="rocm")
    assert state.loaded.backend == "vulkan" and str(leftover) in told(state, "cpu_only_build").title

    rocm = computer.gpu_engine("rocm", right := tmp_path / "right", gfx=[gfx], rocm=home)

    def build(if_flag):
        project = f"""
            cmake_minimum_required(VERSION 3.21)
            project(llama NONE)
            set(result "{leftover}")
            if ({if_flag} AND GPU_TARGETS STREQUAL "{gfx}")
                set(result "{right}")
            endif()
            add_custom_target(llama ${{CMAKE_COMMAND}} -E copy_directory ${{result}} bin)
            add_custom_target(mtmd)
        """
        write_files(store.build_home() / "work/out/bin", {"libggml-hip.so": library_bytes("rocm", gfx=[gfx])})
        source = pin_source_release(tmp_path, monkeypatch, {"CMakeLists.txt": project})
        recipe = engines.prepare_build("rocm", computer.machine, computer.gpu)
        engines.build_engine(recipe, ignore, ignore, threading.Event(), source)

    with pytest.raises(RadeonChatError, check=lambda error: error.finding.cause == "cpu_only_build"):
        build("A_FLAG_THAT_WAS_RENAMED")
    build("GGML_HIP")
    assert computer.runtime.self_test("rocm").result() is None
    state = computer.chat(backend="rocm")
    assert (state.loaded.backend, state.health, problems(state)) == ("rocm", "good", []) and rocm.entries(
        "compute"
    )


@pytest.mark.parametrize(
    ("card", "fault", "faster"),
    [(STRIX_HALO, "slow_flash_attention", False), (RX_9070_XT, "slow_plain_attention", True)],
    ids=["gfx1151", "gfx1201"],
)
def test_flash_attention_needs_no_rocwmma_and_stays_only_if_it_is_faster(
    computer, monkeypatch, card, fault, faster
):
    computer.has(card)
    monkeypatch.setattr(checks, "_MEASURE", Measure(prompt_tokens=32, tokens=2))  # a short race
    home = lay_rocm(computer.root, loadable=True)
    computer.gpu_engine("rocm", folder := computer.root / "engine", fault=fault, rocm=home)
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(folder))
    assert (
        computer.chat(flash_attention=not faster, context=2048).loaded.placement.flash_attention is not faster
    )
    told = []
    race = computer.runtime.find_fastest(
        lambda *_: told.append("step"), lambda: told.append("decided")
    ).result()
    assert told.count("decided") == 1 and told.index("decided") > len(race.runs)
    assert {run.flash_attention for run in race.runs if run.backend == "rocm" and not run.problem} == {
        True,
        False,
    }
    assert (race.winner.backend, race.winner.flash_attention, race.changed) == ("rocm", faster, True)
    loaded = computer.chat().loaded
    assert (loaded.backend, loaded.placement.flash_attention) == ("rocm", faster)
