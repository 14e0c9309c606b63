from radeonchat.base.findings import Finding
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB
from radeonchat.models import read_model
from radeonchat.planning import Budget, GpuBudget, plan_model
from radeonchat.runtime.loading.extras import without_an_extra
from tests.support.shapes import write_shape


def test_an_expert_cache_is_given_up_once(tmp_path):
    model = read_model(write_shape("qwen3-30b-a3b", tmp_path / "model.gguf", random=False))
    budget = Budget((GpuBudget("card", "Card", 8 * GIB, 8 * GIB, "vulkan"),), 64 * GIB, 8)
    why = Finding("unknown", "The context could not be made.")
    model, options, note = without_an_extra(model, LoadOptions(), plan_model(model, budget), why)
    plainer = plan_model(model, budget, options)
    assert (note.cause, note.detail, plainer.expert_cache_bytes) == ("expert_cache_failed", why.title, 0)
    assert without_an_extra(model, options, plainer, why) is None
