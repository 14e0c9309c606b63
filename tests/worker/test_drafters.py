"""Every drafter with the real engine: the same text as plain decoding, in fewer steps."""

import itertools
import os

import pytest
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import Sampling
from radeonchat.worker.drafting import mtp
from radeonchat.worker.drafting.costs import StepCosts
from radeonchat.worker.drafting.mtp import OwnCacheHead
from radeonchat.worker.drafting.speculation import Speculation
from radeonchat.worker.native.context import Context
from radeonchat.worker.protocol import DraftSpec, SaveCache, WarmUp
from tests.support.drafting import set_hit_rate, write_with_head
from tests.support.shapes import write_shape
from tests.worker.in_process import Worker, ask, words

EXACT = {"flash_attention": False, "rollback": 3}


@pytest.fixture(autouse=True)
def learned_drafters_always_guess(monkeypatch):
    """Whatever the steps cost on this machine."""
    monkeypatch.setattr(StepCosts, "best_drafted", lambda self, chances, last: (1 + min(len(chances), 3), 99))


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    return {scale: write_with_head("tiny-nextn", folder / f"{scale}.gguf", scale) for scale in (0, 0.01, 1)}


def guessed(worker, request):
    """The reply with speculation, which must be the one without."""
    reply = worker.call(replace(request, speculation=True))
    plain = Worker(os.fsdecode(worker.spec.path), **EXACT).call(request)
    assert (reply.text, reply.tokens, plain.drafter) == (plain.text, plain.tokens, None)
    return reply


@pytest.mark.parametrize("family", ["llama", "gemma3", "nextn", "lfm2"])
def test_guesses_from_the_text_leave_no_trace(tiny, monkeypatch, family):
    monkeypatch.setattr(StepCosts, "best_copied", lambda self, chances, *_: 1 + len(chances))
    few_letters = Sampling(temperature=3, seed=1, logit_bias=((70, 90.0), (71, 90.0)))
    reply = guessed(Worker(tiny(family), **EXACT), ask(words(100, 1), max_tokens=150, sampling=few_letters))
    assert reply.drafter == "ngram"
    assert 0 < reply.accepted_tokens < reply.drafted_tokens


def test_a_hybrid_without_rollback_makes_no_guesses(tiny):
    assert guessed(Worker(tiny("hybrid"), **EXACT), ask("Hi")).drafter is None


@pytest.mark.parametrize(("scale", "least", "most"), [(0, 1, 1), (0.01, 0.2, 0.95), (1, 0, 0.1)])
def test_a_head_in_the_file(heads, scale, least, most):
    worker = Worker(heads[scale], draft=DraftSpec("mtp"), **EXACT)
    reply = guessed(worker, ask(words(300, 1), max_tokens=100))
    assert reply.drafter == "mtp"
    assert reply.drafted_tokens > 60
    assert least <= reply.accepted_tokens / reply.drafted_tokens <= most


@pytest.mark.parametrize("together", [(), ("qwen35",)])
def test_a_head_guesses_the_same_however_late_it_reads_the_text(tiny, monkeypatch, together):
    """This head's attention is left in, so each guess depends on all that it has read."""
    proposals, propose = {}, OwnCacheHead.propose

    def recorded(head, sequence, token, limit):
        guesses = propose(head, sequence, token, limit)
        proposals.setdefault(len(sequence.tokens), []).append(guesses)
        return guesses

    monkeypatch.setattr(OwnCacheHead, "propose", recorded)
    request = ask(words(20, 1), max_tokens=200, speculation=True)
    Worker(tiny("nextn"), draft=DraftSpec("mtp"), **EXACT).call(request)
    monkeypatch.setattr(mtp, "_STATE_FOR_EVERY_TOKEN", together)
    seldom, choose = itertools.cycle([False] * 30 + [True]), Speculation._choose
    monkeypatch.setattr(Speculation, "_choose", lambda *step: choose(*step) if next(seldom) else [])
    Worker(tiny("nextn"), draft=DraftSpec("mtp"), micro_batch=16, **EXACT).call(request)
    pairs = [guesses for guesses in proposals.values() if len(guesses) == 2]
    assert len(pairs) > 3
    assert all(first == second for first, second in pairs[:-1])  # the last may be cut short


def test_a_heads_hit_rate_can_be_set(tmp_path):
    path = write_with_head("tiny-nextn", tmp_path / "head.gguf", vocabulary=20_000)
    set_hit_rate(path, 0.86)
    reply = guessed(Worker(path, draft=DraftSpec("mtp"), **EXACT), ask("Hi", max_tokens=200))
    assert 0.55 < reply.accepted_tokens / reply.drafted_tokens < 0.92


def test_sampling_draws_the_same_tokens(heads):
    worker = Worker(heads[0], draft=DraftSpec("mtp"), **EXACT)
    reply = guessed(worker, ask("Hi", max_tokens=100, sampling=Sampling(temperature=0.4, seed=5)))
    assert 0 < reply.accepted_tokens < reply.drafted_tokens


def test_a_head_follows_slots_copies_and_snapshots(heads, tmp_path):
    spec, system = {"draft": DraftSpec("mtp"), "slots": 3} | EXACT, words(300, 1)
    worker = Worker(heads[0.01], tmp_path, **spec)
    requests = [ask(words(60, n), system=system, max_tokens=20 + 20 * n, speculation=True) for n in range(3)]
    together = worker.wait(*worker.submit_together(*requests))
    assert [reply.text for reply in together] == [
        guessed(worker, replace(r, speculation=False)).text for r in requests
    ]
    assert together[2].accepted_tokens
    assert guessed(worker, ask("Why?", system=system, max_tokens=40, cache_key="chat")).cached_tokens > 300
    worker.call(SaveCache())
    later = ask("Why?", "So.", "And?", system=system, max_tokens=40, cache_key="chat")
    reply = guessed(Worker(heads[0.01], tmp_path, **spec), later)
    assert reply.cached_tokens > 300
    assert reply.accepted_tokens


def test_a_head_beside_gemma_4(tiny, tmp_path):
    head = write_shape("tiny-gemma4-head", tmp_path / "head.gguf")
    worker = Worker(tiny("gemma4"), draft=DraftSpec("mtp", os.fsencode(head)), slots=2, **EXACT)
    for seed in range(2):
        reply = guessed(worker, ask(words(200, seed), max_tokens=40))
        assert (reply.drafter, reply.drafted_tokens > 40) == ("mtp", True)


@pytest.mark.parametrize("family", ["llama", "gemma3", "nextn"])
def test_a_model_that_drafts_for_itself_is_always_right(tiny, family):
    worker = Worker(tiny(family), draft=DraftSpec("model", os.fsencode(tiny(family))), slots=2, **EXACT)
    for request in (ask(words(300, 1)), ask(words(300, 1), "Yes.", "Why?"), ask("Another")):
        reply = guessed(worker, replace(request, max_tokens=60))
        assert reply.drafter == "model"
        assert reply.accepted_tokens == reply.drafted_tokens > 20


@pytest.mark.parametrize(("family", "draft"), [("llama", "nextn"), ("nextn", "gemma3")])
def test_another_models_wrong_guesses_leave_no_trace(tiny, family, draft):
    worker = Worker(tiny(family), draft=DraftSpec("model", os.fsencode(tiny(draft))), **EXACT)
    assert guessed(worker, ask(words(100, 1), max_tokens=60)).drafted_tokens > 100


@pytest.fixture(params=["head", "head beside", "model", "hybrid model"])
def drafted_model(request, tiny, heads, tmp_path):
    if request.param == "head":
        return heads[0.01], DraftSpec("mtp")
    if request.param == "head beside":
        head = write_shape("tiny-gemma4-head", tmp_path / "head.gguf")
        return tiny("gemma4"), DraftSpec("mtp", os.fsencode(head))
    path = tiny("llama" if request.param == "model" else "nextn")
    return path, DraftSpec("model", os.fsencode(path))


def test_the_drafter_is_warmed_up_too_but_not_while_a_first_reply_waits(drafted_model, monkeypatch):
    contexts, decode = set(), Context.decode
    monkeypatch.setattr(Context, "decode", lambda self, *batch: (contexts.add(self), decode(self, *batch)))
    path, draft = drafted_model
    worker = Worker(path, draft=draft, **EXACT)
    worker.call(WarmUp("none"))
    assert len(contexts) == 1
    worker.call(WarmUp("short"))
    assert len(contexts) == 2


@pytest.mark.parametrize("context", [256, 2048])
def test_a_warm_up_leaves_the_guesses_as_they_were(drafted_model, context):
    path, draft = drafted_model
    cold, warm = (Worker(path, draft=draft, slots=2, context=context, **EXACT) for _ in range(2))
    warm.call(WarmUp("long"))
    for request in (ask(words(40, 1), max_tokens=30), ask(words(40, 1), "Yes.", "Why?", max_tokens=30)):
        expected, reply = cold.call(replace(request, speculation=True)), guessed(warm, request)
        assert reply.drafted_tokens == expected.drafted_tokens > 0
        assert reply.accepted_tokens == expected.accepted_tokens
        assert reply.cached_tokens == expected.cached_tokens
        warm.call(WarmUp("short"))  # the only kind that can come after a reply


def test_a_draft_of_another_vocabulary_is_refused(tiny, tmp_path):
    other = write_shape("tiny-llama", tmp_path / "other.gguf", vocabulary=2048)
    with pytest.raises(RadeonChatError, match="vocabularies differ") as refusal:
        Worker(tiny(), draft=DraftSpec("model", os.fsencode(other)))
    assert refusal.value.finding.cause == "wrong_draft"


def test_a_file_without_a_head_is_refused(tiny):
    with pytest.raises(RadeonChatError, match="no drafting head"):
        Worker(tiny(), draft=DraftSpec("mtp"))
