"""The planner's weights and cache against what the real engine allocates."""

import sys
import threading

import pytest
from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import MIB
from radeonchat.hardware import detect
from radeonchat.models import read_model
from radeonchat.planning import knows_architecture, plan_model
from radeonchat.runtime import dry_run_on_cpu
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.loading.attempt import load_spec
from radeonchat.runtime.loading.setups import find_setups
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker.protocol import Load, Placement
from tests.support.planning import budget
from tests.support.shapes import SHAPES, write_shape

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs Mesa's software Vulkan driver")

LOGGED_STEP = 0.01 * MIB  # the engine rounds each buffer to these, and a cache has up to four
ROTATION_TABLES = 0.25 * MIB  # that come with a quantised cache


@pytest.fixture
def engine(lavapipe):
    """Asks one worker where a plan's buffers lie: those on the GPU, and those in RAM."""
    setup = next(find_setups("vulkan", detect(), None, False, MachineCache(), threading.Event()))
    environment, names = setup.narrowed(setup.targets)
    with WorkerProcess(environment) as worker:

        def place(model, plan):
            return worker.call(Load(load_spec(model, plan, names)), Placement)

        yield place


@pytest.mark.parametrize("name", [name for name in SHAPES if name.startswith("tiny-")])
def test_weights_and_cache_equal_the_engines(name, engine, tmp_path):
    model = read_model(write_shape(name, tmp_path / "model.gguf"))
    assert knows_architecture(model)
    # Vulkan has no kernel for the first Mamba's scan, so that step's one small tensor stays in RAM.
    scan = sum(t.bytes for t in model.tensors if t.name.endswith("ssm_a")) if name == "tiny-mamba" else 0
    for options in [
        LoadOptions(context=8192),
        LoadOptions(context=5000, kv_type="q8_0"),
        LoadOptions(context=8192, kv_type="q4_0", slots=1, mtp=False),
        LoadOptions(context=300, flash_attention=False),
        LoadOptions(context=4096, flash_attention=False, layers=2),
        LoadOptions(context=4096, cpu_expert_layers=2),
    ]:
        plan = plan_model(model, budget(4), options)
        placement = engine(model, plan)
        (planned,), (placed,) = plan.gpus, placement.gpus.values()
        slack = 2 * LOGGED_STEP + ROTATION_TABLES * (plan.kv_type != "f16")
        assert (plan.layers, plan.total_layers) == (placement.layers, placement.total_layers)
        left_in_ram = scan * (plan.layers - 1) // model.block_count
        assert planned.weights - left_in_ram == pytest.approx(placed.weights, abs=LOGGED_STEP), options
        assert planned.cache == pytest.approx(placed.cache, abs=slack), options
        assert plan.kv_bytes == pytest.approx(placed.cache + placement.ram.cache, abs=slack), options


@pytest.mark.parametrize(
    ("name", "draft", "options"),
    [
        ("tiny-llama", "tiny-gemma3", LoadOptions()),
        ("tiny-nextn", "tiny-hybrid", LoadOptions(slots=2)),
        ("tiny-gemma3", None, LoadOptions(cpu_ffn_layers=2)),
        ("tiny-moe", None, LoadOptions(cpu_expert_layers=3, expert_cache=True)),
    ],
)
def test_drafts_and_splits_take_what_was_planned(name, draft, options, engine, tmp_path):
    model = read_model(write_shape(name, tmp_path / "model.gguf"))
    model = replace(model, draft=draft and read_model(write_shape(draft, tmp_path / "draft.gguf")))
    plan = plan_model(model, budget(4), options)
    (planned,), (placed,) = plan.gpus, engine(model, plan).gpus.values()
    assert bool(planned.experts) == bool(options.expert_cache)
    for part in ("weights", "cache", "experts"):
        assert getattr(planned, part) == pytest.approx(getattr(placed, part), abs=5 * LOGGED_STEP), part


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("tiny-bert", {}),
        ("tiny-embedder", {}),
        ("tiny-embedder", {"keys": {"pooling_type": 1}, "context": 2048}),
    ],
)
def test_an_embedder_takes_what_was_planned(name, changes, engine, tmp_path):
    model = read_model(write_shape(name, tmp_path / "model.gguf", **changes), "embedding")
    plan = plan_model(model, budget(4))
    (planned,), (placed,) = plan.gpus, engine(model, plan).gpus.values()
    assert planned.weights == pytest.approx(placed.weights, abs=2 * LOGGED_STEP)
    assert planned.cache == pytest.approx(placed.cache, abs=2 * LOGGED_STEP)
    assert planned.working == pytest.approx(placed.working, rel=0.5)


@pytest.mark.parametrize("name", ["llama-8b-q8", "qwen3-30b-a3b", "gemma3-12b", "phi4-14b"])
def test_full_size_models_have_the_planned_cache_and_about_the_planned_working_buffers(name, tmp_path):
    model = read_model(write_shape(name, tmp_path / "model.gguf", random=False))
    options = LoadOptions(context=32768, kv_type="q8_0")
    plan = plan_model(model, budget(), options)
    result = dry_run_on_cpu(model, plan, detect())
    assert plan.kv_bytes == pytest.approx(result.ram_cache, abs=MIB)
    assert plan.ram_bytes == pytest.approx(
        plan_model(model, budget(), options, [result]).ram_bytes, abs=32 * MIB
    )
