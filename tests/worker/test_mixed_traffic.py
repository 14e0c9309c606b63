"""Chats that come, fork, are stopped and crowd each other out. Each reply must be what it is alone."""

import os
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from radeonchat.base.findings import Cancelled
from radeonchat.inference import Text
from radeonchat.worker.drafting.costs import StepCosts
from radeonchat.worker.protocol import DraftSpec, ProjectorSpec
from tests.support.vision import picture, write_seeing_model
from tests.worker.in_process import Worker, ask, words


def assert_greedy(reply, expected):
    """Up to the first near tie, which rounding may turn either way."""
    for ours, theirs in zip(reply.logprobs, expected.logprobs, strict=False):
        assert ours.logprob == pytest.approx(theirs.logprob, abs=0.02)
        if ours.token != theirs.token:
            assert theirs.alternatives[1][1] > theirs.logprob - 0.02
            return


@pytest.mark.parametrize("family", ["qwen", "gemma", "llama"])
def test_every_reply_is_what_it_would_be_alone(tiny, tmp_path, monkeypatch, family):
    monkeypatch.setattr(StepCosts, "best_drafted", lambda self, chances, last: (1 + min(len(chances), 3), 99))
    monkeypatch.setattr("radeonchat.worker.steps.pacing._WRITERS_SHARE", 0)
    spec, path, openers = (
        {"context": 1024, "flash_attention": False},
        tiny(),
        [Text("Hello"), Text(words(90, 5))],
    )
    if family != "llama":
        path, projector = write_seeing_model(family, tmp_path)
        spec["projector"] = ProjectorSpec(os.fsencode(projector), False, 256)
        openers += [picture(1), picture(2)]
    draft = DraftSpec("mtp") if family == "qwen" else DraftSpec("model", os.fsencode(path))
    worker = Worker(path, tmp_path / "cache", slots=3, rollback=3, draft=draft, **spec)
    worker.as_on_vulkan()
    generator, chats, asked = random.Random(0), {}, []
    for turn in range(24):
        key = generator.choice("ABCDE")
        texts = chats.setdefault(key, [(generator.choice(openers), Text("What?"))])
        del texts[generator.choice([1, 3, 5, 5]) :]
        texts += [words(generator.randint(1, 40), turn), words(generator.randint(1, 60), -turn)]
        options = {"system": words(150, key in "AB"), "cache_key": key if key in "ACD" else "", "logprobs": 2}
        request = ask(*texts, max_tokens=generator.choice([3, 20, 60]), speculation=True, **options)
        (call,) = worker.submit_together(request)
        asked.append((request, call))
        steps = iter(range(generator.choice([2, 10, 80])))
        worker.run_until(lambda steps=steps, call=call: next(steps, None) is None or call.done())
        if generator.random() < 0.25:
            generator.choice(asked[-3:])[1].cancel()
    worker.run_until(lambda: all(call.done() for _, call in asked))
    replies, alone = [], Worker(path, **spec)
    for request, call in asked:
        with suppress(Cancelled):
            replies.append(reply := call.result())
            assert reply.finish_reason == "cancelled" or reply.tokens == request.max_tokens
            alone.call(ask(prompt="Forget the last prompt", max_tokens=1))
            assert_greedy(reply, alone.call(replace(request, speculation=False, cache_key="")))
    assert sum(reply.cached_tokens > 150 for reply in replies) > 8
    assert sum(reply.drafted_tokens for reply in replies) > 20
