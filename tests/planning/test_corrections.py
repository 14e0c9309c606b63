"""Plans that learn from the engine: from its dry runs, and from loads that failed."""

import pytest
from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import MIB
from radeonchat.planning import DryRunResult, knows_architecture, plan_model, smaller_plan
from tests.support.planning import budget, model


def test_a_dry_runs_figures_replace_the_estimate():
    info, options = model("llama-8b-q8"), LoadOptions(context=8192)
    first = plan_model(info, budget(16), options)
    result = DryRunResult(first, (1024 * MIB,), (400 * MIB,), 0, 30 * MIB)
    (gpu,) = plan_model(info, budget(16), options, [result]).gpus
    assert (gpu.cache, gpu.working) == (1024 * MIB, 400 * MIB)


def test_a_dry_run_reveals_a_cache_that_the_header_hides():
    known = model("llama-8b-q8")
    renamed = {key.replace("llama.", "novel."): value for key, value in known.metadata.items()}
    novel = replace(known, architecture="novel", metadata=renamed)
    assert knows_architecture(known) and not knows_architecture(novel)
    first = plan_model(novel, budget(13))
    result = DryRunResult(first, (3 * first.kv_bytes,), (first.gpus[0].working,), 0, 40 * MIB)
    second = plan_model(novel, budget(13), LoadOptions(), [result])
    assert (first.context, second.context, second.kv_bytes) == (32768, 12288, 3 * 1536 * MIB)


@pytest.mark.parametrize("options", [LoadOptions(), LoadOptions(layers=33, context=65536, kv_type="f16")])
def test_running_out_of_vram_takes_big_steps_though_the_budget_shows_room(options):
    info, card = model("llama-8b-q8"), budget(24)
    plan = plan_model(info, card, options)
    for _ in range(2):
        failed, plan = plan, smaller_plan(info, card, options, plan, "out_of_vram")
        assert 0.4 * failed.gpu_bytes < plan.gpu_bytes < 0.75 * failed.gpu_bytes
        assert plan.context == (options.context or 8192)


@pytest.mark.parametrize(
    ("cause", "options", "steps"),
    [
        ("allocation_limit", LoadOptions(), [(8192, 128), (2048, 32)]),
        ("allocation_limit", LoadOptions(context=65536), [(65536, 128), (16384, 32)]),
        ("device_lost", LoadOptions(), [(32768, 128), (8192, 32)]),
        ("out_of_ram", LoadOptions(backend="cpu", context=2**20), [(32768, 512), (8192, 512)]),
    ],
)
def test_other_failures_cut_the_micro_batch_or_the_context(cause, options, steps):
    info, card = model("llama-8b-q8"), budget(24)
    plan = plan_model(info, card, options)
    for step in steps:
        plan = smaller_plan(info, card, options, plan, cause)
        assert (plan.context, plan.micro_batch) == step


def test_running_out_of_ram_gives_up_pinning_first():
    info, card = model("qwen3-30b-a3b"), budget(7.5)
    failed = plan_model(info, card)
    plan = smaller_plan(info, card, LoadOptions(), failed, "out_of_ram")
    assert (failed.mmap, plan.mmap, plan.context) == (False, True, 8192)


def test_a_refused_cache_type_is_replaced_once():
    info, card, cause = model("llama-8b-q8"), budget(7.5), "kv_quant_needs_flash_attention"
    plan = smaller_plan(info, card, LoadOptions(), plan_model(info, card), cause)
    assert (plan.kv_type, plan.fits) == ("f16", True)
    assert smaller_plan(info, card, LoadOptions(), plan, cause) is None


def test_a_failure_that_size_cannot_cure_has_no_smaller_plan():
    info, card = model("llama-8b-q8"), budget(24)
    assert smaller_plan(info, card, LoadOptions(), plan_model(info, card), "corrupt_model") is None
