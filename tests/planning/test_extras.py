import re

import pytest
from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB, MIB
from radeonchat.models import Tensor
from radeonchat.planning import alternatives, for_short_chats, plan_model, smaller_plan
from tests.support.planning import budget, changed_model, model
from tests.support.shapes import SHAPES

SIZES = [step / 4 for step in range(4, 72)]


def placement(plan):
    return plan.layers, plan.cpu_expert_layers, plan.context, plan.kv_type


def with_head():
    return changed_model(
        "qwen3.5-9b", blocks=33, keys=SHAPES["qwen3.5-9b"].keys | {"nextn_predict_layers": 1}
    )


def seeing(name, family="gemma3"):
    sizes = {"image_size": 896, "patch_size": 14, "embedding_length": 1152, "feed_forward_length": 4304}
    metadata = {f"clip.vision.{key}": size for key, size in sizes.items()} | {"clip.projector_type": family}
    weights = (Tensor("v.all", (1,), 1, 812 * MIB),)
    projector = replace(
        model(name), kind="projector", architecture="clip", metadata=metadata, tensors=weights
    )
    return replace(model(name), projector=projector)


@pytest.mark.parametrize("name", ["llama-8b-q4", "gemma3-12b", "qwen3.5-9b"])
def test_slots_and_a_projector_never_cost_a_lone_chat_anything(name):
    info = seeing(name)
    plans = [plan_model(info, budget(free)) for free in SIZES]
    alone = [plan_model(model(name), budget(free), LoadOptions(slots=1)) for free in SIZES]
    assert list(map(placement, plans)) == list(map(placement, alone))
    assert plans[-1].slots == 4 and {plan.projector.on_gpu for plan in plans} == {True, False}
    for plan in plans:
        assert not plan.projector.on_gpu or plan.gpu_bytes + plan.projector.bytes <= plan.gpus[0].limit


def test_slots_that_were_asked_for_are_paid_for():
    one, four = (plan_model(model("gemma3-12b"), budget(7.25), LoadOptions(slots=n)) for n in (1, 4))
    assert four.fits and four.slots == 4 and four.layers < one.layers


def test_a_head_is_used_unless_it_would_cost_a_layer():
    info = with_head()
    plans = [
        (plan_model(info, budget(n)), plan_model(info, budget(n), LoadOptions(mtp=False))) for n in SIZES
    ]
    assert all(plan.layers == plain.layers and plain.draft is None for plan, plain in plans)
    assert (plans[-1][0].draft.kind, plans[-1][0].rollback) == ("mtp", 3)
    assert plan_model(info, budget(4)).draft is None
    assert plan_model(info, budget(4), LoadOptions(mtp=True)).draft.kind == "mtp"


def test_a_draft_models_memory_is_planned():
    options, small = LoadOptions(context=8192), model("llama-1b")
    plain = plan_model(model("llama-8b-q8"), budget(24), options)
    plan = plan_model(replace(model("llama-8b-q8"), draft=small), budget(24), options)
    alone = plan_model(small, budget(24), options).gpus[0]
    assert plan.gpu_bytes - plain.gpu_bytes == plan.draft.bytes == pytest.approx(alone.buffers, abs=64 * MIB)


def test_a_long_context_keeps_all_attention_on_the_gpu_and_a_short_one_whole_layers():
    info = model("qwen3-32b")
    assert plan_model(info, budget(15)).cpu_ffn_layers == 0
    plan = plan_model(info, budget(15), LoadOptions(context=16384))
    assert plan.cpu_ffn_layers and plan.layers + plan.cpu_ffn_layers == plan.total_layers
    assert plan.gpus[0].cache == plan.kv_bytes
    moved = [t for t in info.tensors if any(re.search(pattern, t.name) for pattern in plan.cpu_tensors)]
    assert len(moved) == 3 * plan.cpu_ffn_layers
    assert plan.gpus[0].weights == sum(t.bytes for t in info.tensors[1:] if t not in moved)


def test_short_chats_get_whole_layers_unless_the_split_was_asked_for():
    info, card, automatic = model("qwen3-32b"), budget(15), LoadOptions(context=16384)
    split, whole = (
        plan_model(info, card, each) for each in (automatic, for_short_chats(info, card, automatic))
    )
    assert (whole.cpu_ffn_layers, whole.context) == (0, 16384)
    assert whole.expected_tokens_per_second > split.expected_tokens_per_second
    asked = replace(automatic, cpu_ffn_layers=split.cpu_ffn_layers)
    assert for_short_chats(info, card, asked) == asked
    assert "whole layers" in dict(alternatives(info, card, automatic))


def test_the_expert_cache_takes_the_room_of_fixed_experts_where_it_can_work():
    info = model("qwen3-30b-a3b")
    plan = plan_model(info, budget(7.5))
    assert (plan.fits, plan.cpu_expert_layers, plan.mmap) == (True, 48, False)
    assert 4 * GIB < plan.expert_cache_bytes < 6 * GIB
    for unsuited in (budget(7.5, ram_gib=20), budget(3), budget(16), budget(7.5, integrated=True)):
        assert plan_model(info, unsuited).expert_cache_bytes == 0
    assert plan_model(info, budget(11, max_allocation=2 * GIB)).expert_cache_bytes <= 3 * 2 * GIB


def test_a_failed_load_gives_up_what_nobody_asked_for():
    info, card, options = with_head(), budget(16), LoadOptions()
    retry = smaller_plan(info, card, options, plan_model(info, card), "out_of_vram")
    assert (retry.draft, retry.slots, retry.rollback) == (None, 1, 0)


@pytest.mark.parametrize(
    ("info", "free", "names"),
    [
        (model("qwen3-30b-a3b"), 7.5, ["fixed experts", "micro-batch 1,024"]),
        (model("qwen3-32b"), 15, ["micro-batch 1,024", "all attention on the GPU"]),
        (with_head(), 16, ["no MTP", "micro-batch 1,024"]),
    ],
    ids=["mixture", "dense", "head"],
)
def test_a_race_gets_the_alternatives_that_differ(info, free, names):
    assert [name for name, _ in alternatives(info, budget(free), LoadOptions())] == names


def test_an_expert_cache_takes_more_moved_layers_than_there_are_as_all():
    info = model("qwen3-30b-a3b")
    beyond, every = (
        plan_model(info, budget(7.5), LoadOptions(cpu_expert_layers=count, expert_cache=True))
        for count in (999, info.block_count)
    )
    assert beyond == every and beyond.expert_cache_bytes


@pytest.mark.parametrize(
    ("family", "tokens"), [("gemma4v", 1120), ("pixtral", 1024), ("qwen3vl_merger", 2048)]
)
def test_a_picture_gets_no_more_tokens_than_its_encoder_was_trained_for(family, tokens):
    assert plan_model(seeing("llama-8b-q4", family), budget(24)).projector.max_image_tokens == tokens
