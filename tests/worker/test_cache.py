"""The prompt cache, judged by the real engine's probabilities against those of a fresh start."""

import os
import threading

import numpy as np
import pytest

from radeonchat.worker import protocol
from radeonchat.worker.cache.checkpoints import thinned
from radeonchat.worker.cache.disk import DiskStore
from radeonchat.worker.cache.snapshot import Checkpoint, Snapshot
from radeonchat.worker.cache.tokens import ImageSpan, Tokens
from tests.worker.in_process import Worker, ask, assert_as_if_fresh, words

FAMILIES = ["llama", "gemma3", "mamba", "hybrid", "lfm2", "nextn"]


def cached_by(worker, *texts, **options):
    """How much of the prompt was cached. What it leads to must be what a fresh start gives."""
    return assert_as_if_fresh(worker, ask(*texts, **options)).cached_tokens


@pytest.mark.parametrize("family", FAMILIES)
def test_adding_regenerating_and_editing(tiny, family):
    worker, first = Worker(tiny(family)), words(900, 1)
    worker.call(ask(first, max_tokens=200))
    assert cached_by(worker, first, words(50, 2), "Why?") >= 900
    worker.call(ask(first, words(50, 2), "Why?", max_tokens=200))
    assert cached_by(worker, first, words(50, 2), "Why?") >= 970
    assert cached_by(worker, first, words(50, 2), "How?") >= 950
    assert cached_by(worker, first[:-30] + "Another question") >= 600


@pytest.mark.parametrize("family", ["gemma3", "nextn"])
def test_a_new_question_keeps_the_system_prompt(tiny, family):
    worker, system = Worker(tiny(family)), words(700, 1)
    worker.call(ask(words(400, 2), system=system))
    assert cached_by(worker, words(40, 3), system=system) >= 700


def test_a_long_conversation_keeps_its_first_and_latest_checkpoints(tiny):
    worker, system, texts = Worker(tiny("nextn")), words(300, 1), []
    for turn in range(12):
        texts += [words(30, turn), "Yes."]
        reply = worker.call(ask(*texts[:-1], system=system, max_tokens=2))
        assert turn == 0 or reply.prompt_tokens - reply.cached_tokens < 80
    assert cached_by(worker, "A new question", system=system) >= 300


def test_crowded_checkpoints_go_first_but_not_those_at_a_turn():
    lengths = [2800, 3827, *range(3950, 5000, 120)]
    saved = [Checkpoint(length, np.zeros(8, np.uint8)) for length in lengths]
    kept = [checkpoint.length for checkpoint in thinned(saved, turns=[2800, 3830, 4200, lengths[-1]])]
    assert len(kept) == 8
    assert {2800, 3827, 4190, lengths[-1]} <= set(kept)


@pytest.mark.parametrize("back", [1, 60, 190, 200, 260, 500])
def test_a_sliding_window_is_never_rewound_too_far(tiny, back):
    worker, text = Worker(tiny("gemma3")), words(700, 1)
    worker.call(ask(prompt=text, max_tokens=1))
    cached_by(worker, prompt=text[:-back] + "a")


@pytest.mark.parametrize("family", FAMILIES)
def test_an_abort_in_mid_batch_leaves_a_usable_cache(tiny, family):
    class Later(threading.Event):
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 300

    worker, text = Worker(tiny(family)), words(3000, 1)
    call = worker.submit(ask(prompt=text))
    call.cancelling = Later()
    assert worker.wait(call)[0].finish_reason == "cancelled"
    read = int(3000 * max(getattr(event, "fraction", 0) for event in call.events))
    cached_by(worker, prompt=text[: read + 130])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_snapshot_from_disk_can_be_extended_and_regenerated(tiny, tmp_path, family):
    worker, first = Worker(tiny(family), tmp_path, slots=2), words(600, 1)
    worker.call(ask("Another client has the first slot"))
    worker.call(ask(first, max_tokens=100, cache_key="chat"))
    worker.call(protocol.SaveCache())
    for later in ([first, "Yes.", "Why?"], [first]):
        assert cached_by(Worker(tiny(family), tmp_path), *later, cache_key="chat") >= 600


@pytest.fixture
def snapshot():
    tokens, state = Tokens(list(range(300))), np.arange(40_000).astype(np.uint8)
    tokens.add_image(ImageSpan("ab" * 32, 1, 16, 4))
    return Snapshot(tokens, state, state[:0], (Checkpoint(200, state[:500]),))


def test_a_file_gives_back_all_that_was_saved(tmp_path, snapshot):
    store = DiskStore(tmp_path, "model", 2**28)
    store.save("chat", snapshot)
    np.testing.assert_equal(store.load("chat", snapshot.tokens, 0), snapshot)


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: b"",
        lambda raw: raw[:-1],
        lambda raw: b"RCPC0001" + raw[8:],
        lambda raw: b"<html>" * 99,
        lambda raw: raw[:-99] + bytes([raw[-99] ^ 1]) + raw[-98:],
        lambda raw: raw[:8] + b"\xff" * 8 + raw[16:],
    ],
)
def test_a_damaged_file_is_dropped(tmp_path, snapshot, damage):
    store = DiskStore(tmp_path, "model", 2**28)
    store.save("chat", snapshot)
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert store.load("chat", snapshot.tokens, 0) is None
    assert not file.exists()


def test_another_model_never_gets_the_file(tmp_path, snapshot):
    DiskStore(tmp_path, "model", 2**28).save("chat", snapshot)
    assert DiskStore(tmp_path, "other", 2**28).load("chat", snapshot.tokens, 0) is None


def test_the_oldest_files_go_when_the_cap_is_reached(tmp_path, snapshot):
    store = DiskStore(tmp_path, "model", int(2.5 * snapshot.state.size))
    for key in "abc":
        assert store.save(key, snapshot)
        for file in tmp_path.iterdir():
            os.utime(file, (0, file.stat().st_mtime - 10))
    assert [key for key in "abc" if store.load(key, snapshot.tokens, 0)] == ["b", "c"]
