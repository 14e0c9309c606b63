"""The real Vulkan engine, on Mesa's software driver."""

import logging

import pytest
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import MIB
from radeonchat.inference import Sampling
from radeonchat.runtime.learned.machine_cache import MachineCache
from tests.support.running import WAIT, chat, running, wait_until
from tests.support.shapes import write_shape

pytestmark = pytest.mark.usefixtures("lavapipe")
_passed = {}


@pytest.fixture(autouse=True)
def self_tested_once(home):
    """As on a real computer, an engine that has passed with these switches is not tested again."""
    with MachineCache().editing() as learned:
        learned.passed |= _passed
    yield
    _passed.update(MachineCache().read().passed)


def answers(runtime):
    return runtime.complete(chat("Hi", max_tokens=3)).result(WAIT).tokens == 3


def causes(runtime):
    return [finding.cause for finding in runtime.state.findings]


def test_placement_is_measured(tiny):
    with running(tiny("moe"), backend="vulkan", context=512) as runtime:
        state = runtime.state
        whole = state.loaded.placement
        assert state.summary == "Software Vulkan (llvmpipe) · Vulkan · 5/5 layers"
        assert (state.health, state.findings) == ("good", ())
        assert whole.gpus["Vulkan0"].weights == pytest.approx(state.loaded.plan.gpus[0].weights, rel=0.02)
        assert whole.gpus["Vulkan0"].cache == state.loaded.plan.kv_bytes
        assert answers(runtime)

        for options, expected in (({"layers": 2}, (2, 0)), ({"cpu_expert_layers": 3}, (5, 3))):
            part = runtime.apply(LoadOptions(backend="vulkan", context=512, **options)).result(WAIT).placement
            assert (part.layers, part.cpu_expert_layers) == expected
            assert part.gpus["Vulkan0"].weights < whole.gpus["Vulkan0"].weights
            assert runtime.state.health == "partial"

        on_cpu = runtime.apply(LoadOptions(backend="cpu")).result(WAIT)
        assert (on_cpu.backend, on_cpu.placement.gpus, on_cpu.placement.layers) == ("cpu", {}, 0)


def test_a_dry_run_makes_the_preview_exact(tiny):
    options = LoadOptions(backend="vulkan", context=2048, threads=1)
    with running(tiny("gemma3"), backend="vulkan", context=2048) as runtime:
        real = runtime.state.loaded.placement.gpus["Vulkan0"]
        states = []
        runtime.subscribe(states.append)
        runtime.refine(options)
        wait_until(
            lambda: states and abs(runtime.preview(options).gpus[0].working - real.working) < 0.02 * MIB
        )
        assert runtime.preview(options).gpus[0].cache == pytest.approx(real.cache, abs=0.02 * MIB)


def test_no_driver_falls_to_the_cpu_in_red(tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))
    with running(tiny(), backend="vulkan") as runtime:
        assert (runtime.state.loaded.backend, runtime.state.health) == ("cpu", "bad")
        assert causes(runtime) == ["vulkan_driver_missing"]
        assert runtime.state.findings[0].title.startswith("Running on the CPU")
        assert answers(runtime)
        with pytest.raises(RadeonChatError) as refusal:
            runtime.load(tiny(), LoadOptions(backend="vulkan"), strict=True).result(WAIT)
        assert refusal.value.finding.cause == "vulkan_driver_missing"


def test_no_loader_falls_to_the_cpu(tiny, monkeypatch, tmp_path):
    (tmp_path / "libvulkan.so.1").touch()  # found before the system's, and not loadable
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with running(tiny(), backend="vulkan") as runtime:
        assert (runtime.state.loaded.backend, causes(runtime)) == ("cpu", ["vulkan_driver_missing"])
        assert answers(runtime)


def test_a_software_device_is_not_used_unasked(tiny, monkeypatch):
    monkeypatch.delenv("GGML_VK_VISIBLE_DEVICES")
    with running(tiny(), backend=None) as runtime:
        assert (runtime.state.loaded.backend, causes(runtime)) == ("cpu", ["no_gpu_found"])


def test_wrong_results_are_caught_and_cured(tiny, monkeypatch):
    monkeypatch.delenv("GGML_VK_DISABLE_COOPMAT")
    with running(tiny(), backend="vulkan") as runtime:
        assert (runtime.state.loaded.backend, causes(runtime)) == ("vulkan", ["wrong_results"])
        assert "GGML_VK_DISABLE_COOPMAT" in runtime.state.findings[0].detail
        assert answers(runtime)


@pytest.mark.parametrize(
    ("limit_mib", "changes", "options", "engine_says", "ends_on"),
    [
        (16, {"blocks": 120}, {"context": 256}, "unable to allocate Vulkan0 buffer", "cpu"),
        (16, {}, {"context": 65536}, "failed to allocate buffer for kv cache", "vulkan"),
        (34, {}, {"context": 4096, "flash_attention": False}, "failed to allocate compute pp", "vulkan"),
    ],
    ids=["weights", "cache", "working"],
)
def test_a_real_allocation_failure_ends_in_an_answer(
    tmp_path, monkeypatch, caplog, limit_mib, changes, options, engine_says, ends_on
):
    monkeypatch.setenv("GGML_VK_FORCE_MAX_BUFFER_SIZE", str(limit_mib * MIB))
    model = write_shape("tiny-llama", tmp_path / "model.gguf", **changes)
    monkeypatch.setattr(logging.getLogger("radeonchat"), "propagate", True)
    with running(model, backend="vulkan", **options) as runtime:
        assert engine_says in caplog.text
        assert "allocation_limit" in causes(runtime)
        assert runtime.state.loaded.backend == ends_on
        assert answers(runtime)


def test_the_race_times_both_backends_and_the_next_load_uses_the_winner(tiny):
    with running(tiny(), backend="vulkan", context=256) as runtime:
        race = runtime.find_fastest(lambda text, fraction: None).result(WAIT)
        assert {(run.backend, run.flash_attention) for run in race.runs if run.tokens_per_second > 0} == {
            ("vulkan", True),
            ("vulkan", False),
            ("cpu", True),
            ("cpu", False),
        }
        loaded = runtime.state.loaded
        assert (loaded.backend, loaded.placement.flash_attention) == (
            race.winner.backend,
            race.winner.flash_attention,
        )
        assert not loaded.fell_back


def test_the_gpus_shortlist_gives_the_same_reply_as_the_whole_vocabulary(tiny):
    shortlisted = Sampling(seed=3, repeat_penalty=1.3)
    whole = replace(shortlisted, logit_bias=((5, 0.0),))
    with running(tiny(), backend="vulkan", context=256) as runtime:
        requests = [chat("Hi", sampling=way, speculation=False) for way in (whole, shortlisted, whole)]
        _, first, second = (runtime.complete(request).result(WAIT) for request in requests)
    assert first.text == second.text
    assert first.tokens == 12
