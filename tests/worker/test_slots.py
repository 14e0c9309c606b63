"""Several requests in one context, judged against the same requests alone."""

import pytest

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.inference import Progress, Sampling, Started
from radeonchat.worker import protocol
from radeonchat.worker.steps import pacing, scheduler
from tests.worker.in_process import Worker, ask, words

FAMILIES = ["llama", "gemma3", "nextn", "hybrid"]
# Without it the CPU adds up in the same way whatever else is in the batch, so no near tie turns.
EXACT = {"flash_attention": False}


@pytest.fixture(autouse=True)
def prompts_are_read_at_every_step(monkeypatch):
    """Otherwise the machine's speed would decide who gets how far."""
    monkeypatch.setattr(pacing, "_WRITERS_SHARE", 0)


def alone(path, requests, **spec):
    worker = Worker(path, **EXACT | spec)
    return [worker.call(request).text for request in requests]


@pytest.mark.parametrize("family", FAMILIES)
def test_replies_written_together_equal_those_written_alone(tiny, family):
    requests = [ask(words(30 + 90 * n, n), max_tokens=40 - 3 * n, speculation=True) for n in range(6)]
    worker = Worker(tiny(family), slots=4, rollback=3, **EXACT)
    calls = worker.submit_together(*requests)
    worker.run_until(lambda: all(call.events for call in calls[:4]))
    assert not any(call.done() for call in calls)
    assert [reply.text for reply in worker.wait(*calls)] == alone(tiny(family), requests)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("sampling", [Sampling(temperature=0), Sampling(seed=7, min_p=0.5)])
def test_a_full_cache_pauses_the_newest_and_it_resumes_rightly(tiny, monkeypatch, family, sampling):
    paused, pause = [], scheduler.Generation.pause
    monkeypatch.setattr(scheduler.Generation, "pause", lambda self: (paused.append(self.call), pause(self)))
    requests = [ask(words(140, n), max_tokens=110, sampling=sampling) for n in range(2)]
    worker = Worker(tiny(family), slots=2, context=512, **EXACT)
    calls = worker.submit_together(*requests)
    replies = worker.wait(*calls)
    assert paused == calls[1:]
    assert [(reply.finish_reason, reply.tokens) for reply in replies] == [("length", 110)] * 2
    assert [reply.text for reply in replies] == alone(tiny(family), requests, context=512)
    assert sum(isinstance(event, Started) for event in calls[1].events) == 1


def test_only_a_request_that_fills_the_context_alone_ends_for_it(tiny):
    worker = Worker(tiny(), slots=4, context=256)
    replies = worker.wait(*worker.submit_together(*(ask(words(20, n), max_tokens=None) for n in range(3))))
    assert {(reply.finish_reason, reply.prompt_tokens + reply.tokens) for reply in replies} == {
        ("context_full", 256)
    }


def test_a_long_prompt_does_not_stall_a_reply(tiny, monkeypatch):
    monkeypatch.setattr("radeonchat.worker.steps.writer._SEND_INTERVAL", 0)
    worker = Worker(tiny(), slots=2, context=8192)
    writing = worker.submit(ask("Hello", max_tokens=4000))
    worker.run_until(lambda: writing.written)
    (reading,) = worker.submit_together(ask(words(3000, 1)))
    before = writing.written
    worker.run_until(lambda: reading.written)
    pieces = sum(isinstance(event, Progress) for event in reading.events)
    assert writing.written - before >= pieces - 1 > 20  # text is passed on a step late


def test_replies_get_steps_to_themselves_between_pieces(tiny, monkeypatch):
    monkeypatch.setattr(pacing, "_WRITERS_SHARE", 10**6)
    worker = Worker(tiny(), slots=2)
    writing, reading = worker.submit_together(ask("Hi", max_tokens=200), ask(words(2000, 1)))
    worker.wait(writing)
    assert not reading.written
    assert worker.wait(reading)[0].tokens == 12


def test_cancelling_or_refusing_one_leaves_the_others(tiny):
    kept = ask(words(50, 1), max_tokens=60)
    worker = Worker(tiny("nextn"), slots=3, **EXACT)
    refused = ask("Hi", sampling=Sampling(logit_bias=((10**6, 1.0),)))
    endless, long = ask("Hi", max_tokens=None), ask(words(2000, 2))
    calls = worker.submit_together(kept, endless, long, ask("Waits"), refused)
    worker.run_until(lambda: calls[1].written)
    for call in calls[1:4]:
        call.cancel()
    replies = worker.wait(*calls[:3])
    assert replies[0].text == alone(tiny("nextn"), [kept])[0]
    assert [(reply.finish_reason, bool(reply.tokens)) for reply in replies[1:]] == [
        ("cancelled", True),
        ("cancelled", False),
    ]
    with pytest.raises(Cancelled):
        calls[3].result()
    with pytest.raises(RadeonChatError, match="logit_bias"):
        calls[4].result()


@pytest.mark.parametrize("family", FAMILIES)
def test_clients_with_one_system_prompt_each_keep_their_cache(tiny, family):
    worker, system = Worker(tiny(family), slots=4, **EXACT), words(400, 9)
    firsts = [worker.call(ask(words(200, n), system=system)) for n in range(3)]
    assert firsts[0].cached_tokens == 0
    assert all(reply.cached_tokens >= 400 for reply in firsts[1:])
    seconds = [ask(words(200, n), "Yes.", "Why?", system=system) for n in range(3)]
    replies = [worker.call(request) for request in seconds]
    assert all(reply.cached_tokens >= 600 for reply in replies)
    assert [reply.text for reply in replies] == alone(tiny(family), seconds)


def test_where_idle_cells_cost_time_a_run_of_unrelated_prompts_leaves_none(tiny):
    worker = Worker(tiny(), slots=4)
    caches = worker.as_on_vulkan()
    worker.call(ask(words(100, "chat"), cache_key="chat"))
    for seed in range(6):
        last = worker.call(ask(words(300, seed)))
    assert 4096 - caches.free_cells < 150 + last.prompt_tokens + last.tokens

    def turn_of_each(*texts):
        return [worker.call(ask(words(300, client), *texts)).cached_tokens >= 300 for client in "AB"]

    assert turn_of_each() == [False, False]
    assert turn_of_each("Yes.", "Why?") == [False, True]
    assert turn_of_each("Yes.", "Why?", "So.", "How?") == [True, True]
    assert worker.call(ask(words(100, "chat"), "Yes.", "Why?", cache_key="chat")).cached_tokens >= 100


@pytest.mark.parametrize("on_vulkan", [False, True])
def test_a_clients_conversation_outlasts_unrelated_prompts(tiny, on_vulkan):
    worker = Worker(tiny(), slots=4)
    if on_vulkan:
        worker.as_on_vulkan()
    worker.call(ask(words(300, "agent")))
    worker.call(ask(words(300, "agent"), "Yes.", "Why?"))
    for seed in range(8):
        worker.call(ask(words(100, seed)))
    assert worker.call(ask(words(300, "agent"), "Yes.", "Why?", "So.", "How?")).cached_tokens >= 300


@pytest.mark.parametrize("clients", ["AB", "ABC", "ABCD"])
def test_finished_conversations_give_way_to_clients_who_take_turns(tiny, clients):
    worker = Worker(tiny(), slots=4)

    def turn_of_each(clients, turn):
        replies = [worker.call(ask(words(200, client), *["Yes.", "Why?"] * turn)) for client in clients]
        return [reply.cached_tokens >= 200 for reply in replies]

    for turn in range(2):
        turn_of_each("WXYZ", turn)
    turn_of_each(clients, 0)
    assert all(turn_of_each(clients, 1)[-2:]) and all(turn_of_each(clients, 2))


def test_a_chat_whose_cells_were_needed_comes_back_from_disk(tiny, tmp_path):
    worker = Worker(tiny("nextn"), tmp_path, slots=2, context=1024)
    worker.call(ask(words(600, 1), cache_key="chat"))
    worker.call(ask(words(800, 2)))
    assert len(list(tmp_path.iterdir())) == 1
    assert worker.call(ask(words(600, 1), "Yes.", "Why?", cache_key="chat")).cached_tokens >= 600


def test_a_chat_forgotten_while_it_is_written_is_never_saved(tiny, tmp_path):
    worker = Worker(tiny(), tmp_path, slots=2)
    (call,) = worker.submit_together(ask(words(600, 1), cache_key="chat"))
    worker.run_until(lambda: call.events)
    worker.call(protocol.Forget("chat"))
    worker.wait(call)
    worker.call(protocol.SaveCache())
    assert not list(tmp_path.iterdir())


def test_a_measurement_waits_for_the_replies(tiny):
    worker = Worker(tiny(), slots=2)
    reply, speed = worker.wait(
        worker.submit(ask("Hi", max_tokens=30)), worker.submit(protocol.Measure(64, 8))
    )
    assert reply.tokens == 30
    assert speed.tokens_per_second > 0


def test_logprobs_are_the_models_own_and_come_with_the_deltas(tiny):
    worker = Worker(tiny())
    call = worker.submit(ask("Hi", logprobs=3))
    (reply,) = worker.wait(call)
    assert len(reply.logprobs) == 12
    assert tuple(each for event in call.events for each in getattr(event, "logprobs", ())) == reply.logprobs
    for each in reply.logprobs:
        assert each.alternatives[0] == (each.token, each.logprob)
        assert 0 > each.logprob >= each.alternatives[1][1] >= each.alternatives[2][1] > -7


@pytest.mark.parametrize(("slots", "rollback"), [(1, 0), (4, 0), (2, 3)])
def test_a_dry_run_gives_what_a_load_takes(tiny, slots, rollback):
    worker = Worker(tiny("nextn"), slots=slots, rollback=rollback, draft=protocol.DraftSpec("mtp"))
    dry = worker.call(protocol.DryRun(worker.spec))
    assert dry.ram.cache == pytest.approx(worker.placement.ram.cache, abs=30_000)
    assert dry.ram.working == pytest.approx(worker.placement.ram.working, abs=30_000)
    assert dry.ram.cache >= 2 * 2**20 + slots * (1 + rollback) * 3 * 4 * 64 * 64 * 4
