import re

import pytest
from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB, MIB
from radeonchat.planning import plan_model
from tests.support.planning import budget, changed_model, model


def test_an_8b_model_goes_wholly_on_a_16_gib_card_with_a_long_context():
    plan = plan_model(model("llama-8b-q8"), budget(15))
    assert (plan.fits, plan.layers, plan.total_layers, plan.kv_type) == (True, 33, 33, "f16")
    assert 16384 <= plan.context < 131072
    assert (plan.mmap, plan.micro_batch, plan.cpu_tensors) == (True, 512, ())


def test_its_trained_context_is_shown_not_to_fit_with_what_would():
    options = LoadOptions(layers=33, context=131072, kv_type="f16")
    plan = plan_model(model("llama-8b-q8"), budget(16), options)
    assert (plan.fits, plan.kv_bytes, plan.problem.cause) == (False, 16 * GIB, "out_of_vram")
    assert plan.problem.title == "This needs 8.0 GiB more GPU memory than is free."
    assert f"a context of {plan.most_context:,} tokens" in plan.problem.fix
    assert f"{plan.most_layers} of its 33 layers" in plan.problem.fix


@pytest.mark.parametrize("name", ["llama-8b-q8", "gemma3-12b"])
def test_the_marks_lie_exactly_where_memory_runs_out(name):
    def fits(**changes):
        return plan_model(model(name), budget(10), replace(options, **changes)).fits

    options = LoadOptions(layers=99, context=131072, kv_type="f16")
    plan = plan_model(model(name), budget(10), options)
    assert fits(layers=plan.most_layers) and not fits(layers=plan.most_layers + 1)
    assert fits(context=plan.most_context) and not fits(context=plan.most_context + 256)


def test_context_goes_first_then_the_exact_cache_then_layers():
    plans = [plan_model(model("llama-8b-q8"), budget(free)) for free in (13, 9.2, 8.7, 7.5, 0.3)]
    assert [(plan.layers, plan.context, plan.kv_type) for plan in plans] == [
        (33, 32768, "f16"), (33, 8192, "f16"), (33, 8192, "q8_0"), (28, 8192, "q8_0"), (0, 8192, "f16"),
    ]  # fmt: skip
    assert plans[-1].gpus == () and plans[-1].fits


def test_the_context_never_passes_the_trained_length_unasked():
    assert plan_model(changed_model("tiny-llama", context=2048), budget(24)).context == 2048
    plan = plan_model(model("tiny-llama"), budget(24), LoadOptions(context=10000))
    assert (plan.context, [note.cause for note in plan.notes]) == (10000, ["context_beyond_training"])


def test_experts_leave_the_gpu_before_layers_do():
    info = model("qwen3-30b-a3b")
    plan = plan_model(info, budget(7.5), LoadOptions(expert_cache=False))
    assert (plan.layers, plan.micro_batch, plan.mmap, plan.threads) == (49, 2048, False, 8)
    assert 28 <= plan.cpu_expert_layers <= 32
    moved = [t for t in info.tensors if any(re.search(pattern, t.name) for pattern in plan.cpu_tensors)]
    assert len(moved) == 3 * plan.cpu_expert_layers
    staying = sum(t.bytes for t in info.tensors if t not in moved and t.name != "token_embd.weight")
    assert plan.gpus[0].weights == staying
    assert plan_model(info, budget(1.2)).layers < 49


def test_weights_are_not_pinned_where_ram_is_tight():
    plan = plan_model(model("qwen3-30b-a3b"), budget(7.5, ram_gib=12))
    assert plan.fits and plan.mmap


def test_what_the_user_fixes_stays_and_the_rest_adapts():
    info, card = model("llama-8b-q8"), budget(8.4)
    long = plan_model(info, card, LoadOptions(context=65536))
    assert (long.fits, long.context) == (True, 65536) and long.layers < 33
    whole = plan_model(info, card, LoadOptions(layers=33, threads=3))
    assert (whole.fits, whole.layers, whole.threads) == (True, 33, 3) and whole.context < 8192
    assert plan_model(info, card, LoadOptions(layers=10)).kv_type == "f16"
    assert plan_model(info, card, LoadOptions(backend="cpu")).gpus == ()


@pytest.mark.parametrize(
    ("name", "flash_attention", "cause"),
    [
        ("llama-8b-q8", False, "kv_quant_needs_flash_attention"),
        ("tiny-odd-heads", None, "kv_type_unsupported"),
        ("phi4-14b", None, "kv_type_unsupported"),
    ],
)
def test_a_cache_type_that_the_engine_would_refuse_becomes_f16(name, flash_attention, cause):
    plan = plan_model(model(name), budget(6), LoadOptions(kv_type="q8_0", flash_attention=flash_attention))
    assert (plan.kv_type, [note.cause for note in plan.notes]) == ("f16", [cause])


def test_no_tensor_outgrows_the_drivers_largest_buffer():
    options = LoadOptions(context=131072, flash_attention=False)
    plan = plan_model(model("llama-8b-q8"), budget(48, max_allocation=2 * GIB), options)
    assert plan.fits and plan.layers == 33
    assert 131072 * plan.micro_batch * 32 * 4 == 2 * GIB

    plan = plan_model(
        model("llama-8b-q8"), budget(400, max_allocation=GIB), LoadOptions(layers=33, context=2**21)
    )
    assert plan.problem.cause == "allocation_limit"


def test_a_weight_larger_than_that_buffer_is_counted_in_ram():
    free, capped = (
        plan_model(model("llama-8b-q8"), budget(9.2, max_allocation=n)) for n in (None, 512 * MIB)
    )
    output = 128256 * 4096 // 32 * 34
    assert capped.gpus[0].weights == free.gpus[0].weights - output
    assert capped.ram_bytes >= free.ram_bytes + output


def test_an_apu_shares_one_pool_with_the_cpu():
    info = model("qwen3-32b")
    assert not plan_model(info, budget(30, ram_gib=14, integrated=True)).fits
    assert plan_model(info, budget(30, ram_gib=14)).fits
    carved_out = plan_model(info, budget(60, ram_gib=4, integrated=True, dedicated_bytes=48 * GIB))
    assert (carved_out.fits, carved_out.layers, carved_out.mmap) == (True, 65, False)


@pytest.mark.parametrize(
    ("name", "memory", "micro_batch"),
    [
        ("gpt-oss-20b", budget(7.2, ram_gib=5), 512),
        ("qwen3-30b-a3b", budget(7.2, ram_gib=10.25), 512),
        ("gemma3-12b", budget(16, ram_gib=7.6, integrated=True), 128),
    ],
)
def test_a_little_too_little_ram_costs_the_micro_batch_not_the_context_or_the_gpu(name, memory, micro_batch):
    plan = plan_model(model(name), memory)
    assert (plan.fits, plan.context, plan.layers) == (True, 8192, plan.total_layers)
    assert plan.micro_batch == micro_batch
    assert plan_model(model(name), replace(memory, ram_bytes=16 * GIB)).micro_batch == 4 * micro_batch


def test_a_second_gpu_is_used_when_one_is_too_small_or_when_asked():
    assert len(plan_model(model("llama-8b-q8"), budget(16, 16)).gpus) == 1
    asked = plan_model(model("llama-8b-q8"), budget(16, 16), LoadOptions(all_gpus=True))
    assert [gpu.share for gpu in asked.gpus] == [17, 16]
    needed = plan_model(model("qwen3-32b"), budget(16, 8))
    assert (needed.fits, needed.layers, sum(gpu.share for gpu in needed.gpus)) == (True, 65, 65)


def test_a_model_does_not_spread_to_an_integrated_gpu_unasked():
    both = budget(8, 30)
    both = replace(both, gpus=(both.gpus[0], replace(both.gpus[1], integrated=True)))
    assert [gpu.id for gpu in plan_model(model("qwen3-32b"), both).gpus] == ["gpu0"]


def test_when_nothing_fits_it_says_by_how_much_and_what_size_would():
    plan = plan_model(model("llama-70b"), budget(8, ram_gib=16))
    assert (plan.fits, plan.problem.cause) == (False, "out_of_ram")
    assert plan.problem.title.startswith(f"This needs {plan.ram_bytes / GIB - 16:.1f} GiB more RAM")
    assert re.search(r"at most 2[01]\.\d GiB", plan.problem.fix)


def test_a_remembered_overhead_replaces_the_usual_one():
    low, high = (plan_model(model("llama-1b"), budget(16, overhead_bytes=n * MIB)) for n in (20, 320))
    assert high.gpu_bytes - low.gpu_bytes == 300 * MIB


def test_radeons_before_rdna4_need_room_for_a_copy_of_one_layers_cache():
    def needed(**card):
        return plan_model(
            model("llama-8b-q8"), budget(24, vendor="amd", **card), LoadOptions(context=65536)
        ).gpu_bytes

    assert needed(gfx="gfx1100") - needed(gfx="gfx1201") == 8 * GIB // 32


def test_a_quantised_cache_is_not_chosen_where_its_shaders_take_more_than_it_saves():
    info = model("gemma4-e4b")
    exact = plan_model(info, budget(16), LoadOptions(context=8192, slots=1))
    tight = plan_model(info, budget((exact.gpu_bytes + 200 * MIB) / GIB))
    assert (tight.kv_type, tight.fits) == ("f16", True) and tight.layers < exact.layers
    assert tight.most_context >= 8192


def test_the_expected_speed_follows_bandwidth_and_active_weights():
    def speed(name, free):
        return plan_model(model(name), budget(free, bandwidth_gbps=288)).expected_tokens_per_second

    assert 25 < speed("llama-8b-q8", 16) < 288 / 7.97
    assert speed("llama-8b-q8", 0) < speed("llama-8b-q8", 6) < speed("llama-8b-q8", 16)
    assert speed("qwen3-30b-a3b", 24) > 5 * speed("qwen3-32b", 24)
