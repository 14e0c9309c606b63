from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from radeonchat.base.load_options import MAX_CONTEXT, LoadOptions
from radeonchat.base.text import GIB
from radeonchat.planning import plan_model, smaller_plan
from tests.support.planning import budget, model

NAMES = [
    "llama-8b-q8",
    "qwen3-30b-a3b",
    "gemma3-12b",
    "mamba-1.4b",
    "deepseek2-16b",
    "granite4-3b",
    "tiny-moe",
    "qwen3.5-9b",
    "tiny-nextn",
]
CAUSES = ["out_of_vram", "out_of_ram", "allocation_limit", "device_lost", "kv_quant_needs_flash_attention"]

models = st.sampled_from(NAMES).map(model)
gibibytes = st.integers(0, 24 * 64).map(lambda n: n / 64)
options = st.builds(
    LoadOptions,
    slots=st.none() | st.integers(1, 8),
    all_gpus=st.booleans(),
    layers=st.none() | st.integers(0, 60),
    context=st.none() | st.integers(32, 200_000),
    kv_type=st.sampled_from([None, "f16", "q8_0", "q4_0"]),
    cpu_expert_layers=st.none() | st.integers(0, 60),
    flash_attention=st.sampled_from([None, True, False]),
)
budgets = st.builds(
    lambda free, ram, integrated, largest: budget(
        *free, ram_gib=ram, integrated=integrated, max_allocation=largest
    ),
    st.lists(gibibytes, max_size=3),
    gibibytes,
    st.booleans(),
    st.sampled_from([None, 2 * GIB]),
)


def quality(plan):
    if not plan.fits:
        return (False,)
    experts = plan.cpu_expert_layers
    if experts > (plan.total_layers - 1) // 8 and plan.micro_batch < 2048:
        experts = plan.total_layers  # with many in RAM, the large micro-batch counts for more
    speed = plan.layers, -experts, plan.micro_batch, plan.draft is not None
    return True, min(plan.context, 8192), speed, plan.kv_type == "f16", plan.context


@settings(max_examples=400)
@given(models, options, gibibytes, gibibytes, gibibytes, gibibytes)
def test_more_memory_never_gives_a_worse_plan(info, asked, vram, ram, more_vram, more_ram):
    asked = replace(asked, expert_cache=False)  # with it, all experts count as being in RAM
    less = plan_model(info, budget(vram, ram_gib=ram), asked)
    more = plan_model(info, budget(vram + more_vram, ram_gib=ram + more_ram), asked)
    assert quality(more) >= quality(less)


def test_each_step_up_in_vram_keeps_the_layers_and_the_context():
    for name in NAMES:
        plans = [
            plan_model(model(name), budget(step / 16), LoadOptions(expert_cache=False))
            for step in range(24 * 16)
        ]
        for ordered in ([quality(p) for p in plans], [p.layers for p in plans], [p.context for p in plans]):
            assert ordered == sorted(ordered), name


def test_each_step_up_in_ram_keeps_the_plan_as_good():
    for name, vram, integrated in (
        ("gpt-oss-20b", 7.2, False),
        ("gpt-oss-20b", 2.5, False),
        ("gemma3-12b", 16, True),
    ):
        memories = (budget(vram, ram_gib=step / 16, integrated=integrated) for step in range(64, 192))
        ordered = [
            quality(plan_model(model(name), each, LoadOptions(expert_cache=False))) for each in memories
        ]
        assert ordered == sorted(ordered), name


@settings(max_examples=400)
@given(models, budgets, options)
def test_a_plan_that_fits_is_within_the_budget(info, available, asked):
    plan = plan_model(info, available, asked)
    assert (plan.problem is None) == plan.fits
    assert sum(gpu.share for gpu in plan.gpus) == plan.layers + plan.cpu_ffn_layers
    assert plan.gpu_bytes + plan.ram_bytes >= sum(tensor.bytes for tensor in info.tensors) + plan.kv_bytes
    if plan.fits:
        gpus = {gpu.id: gpu for gpu in available.gpus}
        assert all(gpu.total < gpus[gpu.id].free_bytes for gpu in plan.gpus)
        shared = sum(gpu.total for gpu in plan.gpus if gpus[gpu.id].integrated)
        assert plan.ram_bytes + shared <= available.ram_bytes


@settings(max_examples=200)
@given(models, budgets, options)
def test_what_is_fixed_stays_fixed(info, available, asked):
    plan = plan_model(info, available, asked)
    assert plan.context == (asked.context or plan.context)
    if asked.layers is not None and available.gpus:
        assert plan.layers == min(asked.layers, plan.total_layers)
    if asked.cpu_expert_layers is not None and plan.has_experts and plan.gpus:
        assert plan.cpu_expert_layers == min(asked.cpu_expert_layers, plan.total_layers - 1)
    assert plan.kv_type == ("f16" if asked.flash_attention is False else asked.kv_type or plan.kv_type)


@settings(max_examples=200)
@given(models, budgets, options, st.sampled_from(CAUSES))
def test_retreating_never_repeats_a_plan_and_ends(info, available, asked, cause):
    plan, tried = plan_model(info, available, asked), []
    while plan:
        assert plan not in tried and len(tried) < 40
        tried.append(plan)
        plan = smaller_plan(info, available, asked, plan, cause)


@settings(max_examples=200)
@given(models, st.data())
def test_nonsense_in_a_header_still_gives_a_plan(info, data):
    nonsense = st.sampled_from([0, -1, 1, 2**64 - 1, 1.5, "text", (), (0,), (1.5, -2), True])
    keys = st.sampled_from([key for key in info.metadata if key.startswith(f"{info.architecture}.")])
    changes = data.draw(st.dictionaries(keys, nonsense, min_size=1, max_size=3))
    trained = data.draw(st.sampled_from([1, 4096, 2**64 - 1]))
    plan = plan_model(replace(info, metadata=info.metadata | changes, trained_context=trained), budget(8))
    assert plan.kv_bytes >= 0 and plan.expected_tokens_per_second > 0
    assert 32 <= plan.context <= MAX_CONTEXT
