"""The speed history, with plans for a described card."""

from datetime import date, timedelta

import pytest
from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB
from radeonchat.models import read_model
from radeonchat.planning import Budget, GpuBudget, plan_model
from radeonchat.runtime import read_speeds
from radeonchat.runtime.learned.records import TuningRecords
from radeonchat.runtime.learned.speeds import add_samples, new_record
from tests.support.shapes import write_shape

STEADY = (49, 50, 50, 51, 52)


def card(name="card", gib=24):
    return Budget((GpuBudget(name, name, gib * GIB, gib * GIB, "vulkan"),), 64 * GIB, 8)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speeds")
    shapes = ("llama-8b-q8", "qwen3.5-9b", "qwen3-30b-a3b")
    return [read_model(write_shape(shape, folder / f"{shape}.gguf", random=False)) for shape in shapes]


def measure(model, plan, samples, driver="Mesa 25.1", engine="one"):
    return add_samples(TuningRecords(), new_record(model, plan, "vulkan", driver, engine), samples)


def test_one_models_speed_corrects_the_estimate_of_another_on_that_card(models):
    first, second, _ = models
    plan, other = plan_model(first, card()), plan_model(second, card())
    assert read_speeds().pace(second, other) == (other.expected_tokens_per_second, "estimate")
    measure(first, plan, [plan.expected_tokens_per_second / 2])
    speeds = read_speeds()
    assert speeds.pace(first, plan_model(first, card(), LoadOptions(context=4096))).source == "measured"
    assert speeds.pace(second, other) == (pytest.approx(other.expected_tokens_per_second / 2), "corrected")
    for elsewhere in (card("another"), card(gib=4)):
        assert speeds.pace(first, plan_model(first, elsewhere)).source == "estimate"


@pytest.mark.parametrize(
    ("change", "samples", "said"),
    [
        ({"driver": "Mesa 25.2"}, (43, 44, 44, 45, 45), "12% slower since the driver changed"),
        ({"engine": "two"}, (43, 44, 44, 45, 45), "12% slower since the engine changed"),
        ({"driver": "Mesa 25.2"}, (43, 44, 44, 45), None),
        ({"driver": "Mesa 25.2"}, (30, 40, 44, 52, 55), None),
        ({"driver": "Mesa 25.2"}, (48.5,) * 5, None),
        ({}, (43, 44, 44, 45, 45), None),
    ],
    ids=["driver", "engine", "too few", "scattered", "slight", "nothing changed"],
)
def test_a_slowdown_is_told_once_and_only_beyond_noise(models, change, samples, said):
    plan = plan_model(models[0], card())
    measure(models[0], plan, STEADY)
    slowdown = measure(models[0], plan, samples, **change)
    assert (slowdown and str(slowdown)) == said
    assert said is None or measure(models[0], plan, samples, **change) is None


@pytest.mark.parametrize("change", ["driver", "engine", "two weeks"])
def test_what_was_dropped_for_being_slow_gets_another_try(models, change):
    model, budget, plain = models[2], card(gib=8), LoadOptions(expert_cache=False)
    cached, fixed = plan_model(model, budget), plan_model(model, budget, plain)
    update = {} if change == "two weeks" else {change: "newer"}
    measure(model, cached, [10] * 3)
    measure(model, fixed, STEADY, **update)
    if not update:
        with TuningRecords().editing() as tuning:
            then = (date.today() - timedelta(days=15)).isoformat()
            tuning.speeds = (replace(tuning.speeds[0], day=then), tuning.speeds[1])
    assert read_speeds().without_slow_extras(model, budget, LoadOptions()) == LoadOptions()
    measure(model, cached, [10] * 3, **update)
    assert read_speeds().without_slow_extras(model, budget, LoadOptions()) == plain


def test_an_expert_cache_that_disappoints_is_tried_against_the_plain_plan(models):
    model, budget, plain = models[2], card(gib=8), LoadOptions(expert_cache=False)
    cached, fixed = plan_model(model, budget), plan_model(model, budget, plain)
    assert cached.expert_cache_bytes
    slow = fixed.expected_tokens_per_second / 2
    measure(model, cached, [slow] * 3)
    assert read_speeds().without_slow_extras(model, budget, LoadOptions()) == plain
    assert read_speeds().without_slow_extras(model, budget, LoadOptions(expert_cache=True)).expert_cache
    measure(model, fixed, [slow / 2] * 3)
    assert read_speeds().without_slow_extras(model, budget, LoadOptions()) == LoadOptions()
