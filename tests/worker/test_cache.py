"""The prompt cache, judged by the real engine's logits against those of a fresh start."""

import os
import random
import threading

import numpy as np
import pytest

from radeonchat.base.findings import Cancelled
from radeonchat.worker.cache.disk import DiskStore
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.library import start_engine
from radeonchat.worker.native.model import Model
from radeonchat.worker.protocol import LoadSpec
from radeonchat.worker.spare_cores import SpareCores

FAMILIES = ["llama", "gemma3", "mamba", "hybrid", "lfm2"]
LOG = start_engine()


def tokens(count, seed):
    return random.Random(seed).choices(range(10, 250), k=count)


class Engine:
    def __init__(self, path):
        spec = LoadSpec(os.fsencode(path), context=4096, micro_batch=128, threads=1)
        self.model = Model(spec, lambda fraction: None, threading.Event(), dry=False)
        self.context = Context(self.model, spec, SpareCores())
        self.sequence = TokenSequence(self.context, self.model.sliding_window, self.model.is_recurrent)

    def read(self, prompt, cancel=None):
        cached = self.sequence.rewind_for(prompt)
        self.sequence.read(prompt, lambda fraction: None, cancel or threading.Event())
        return cached, self.context.logits().copy()

    def write(self, reply):
        for token in reply:
            self.sequence.append([token], outputs=1)


def assert_fresh(logits, path, prompt):
    expected = Engine(path).read(prompt)[1]
    assert np.linalg.norm(logits - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_adding_regenerating_and_editing(tiny, family):
    path = tiny(family)
    engine, first, reply = Engine(path), tokens(2000, 1), tokens(300, 2)
    engine.read(first)
    engine.write(reply)

    second = first + reply + tokens(40, 3)
    cached, logits = engine.read(second)
    assert cached == 2300
    assert_fresh(logits, path, second)

    engine.write(tokens(300, 4))
    cached, logits = engine.read(second)
    assert len(second) - cached <= 12
    assert_fresh(logits, path, second)

    edited = first[:1900] + tokens(10, 5)
    assert_fresh(engine.read(edited)[1], path, edited)


@pytest.mark.parametrize("back", [1, 60, 190, 200, 260, 500])
def test_a_sliding_window_is_never_rewound_too_far(tiny, back):
    engine, text = Engine(tiny("gemma3")), tokens(700, 1)
    engine.read(text[:20])
    engine.write(text[20:])
    prompt = [*text[:-back], 7]
    assert_fresh(engine.read(prompt)[1], tiny("gemma3"), prompt)


@pytest.mark.parametrize("family", ["llama", "gemma3"])
def test_wrong_guesses_leave_no_trace(tiny, family):
    engine, text = Engine(tiny(family)), tokens(600, 1)
    engine.read(text[:100])
    for token in text[100:-1]:
        engine.sequence.append([token, *tokens(7, token)], outputs=8)
        engine.sequence.drop_last(7)
    cached, logits = engine.read(text)
    assert cached == 599
    assert_fresh(logits, tiny(family), text)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_abort_in_mid_batch_leaves_a_usable_cache(tiny, family):
    class Later(threading.Event):
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 300

    engine, prompt = Engine(tiny(family)), tokens(3000, 1)
    with pytest.raises(Cancelled):
        engine.read(prompt, Later())
    shorter = prompt[: len(engine.sequence.tokens) + 2]
    assert_fresh(engine.read(shorter)[1], tiny(family), shorter)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_snapshot_from_disk_can_be_extended_and_regenerated(tiny, tmp_path, family):
    engine, store, prompt = Engine(tiny(family)), DiskStore(tmp_path, "model", 2**28), tokens(600, 1)
    engine.read(prompt)
    engine.write(reply := tokens(50, 2))
    assert store.save("chat", engine.sequence.snapshot())
    for later, at_least in ((prompt + reply + [9], 650), (prompt, 588)):
        restarted = Engine(tiny(family))
        restarted.sequence.restore(store.load("chat", later, longer_than=0))
        cached, logits = restarted.read(later)
        assert cached >= at_least
        assert_fresh(logits, tiny(family), later)


@pytest.fixture
def snapshot(tiny):
    engine = Engine(tiny())
    engine.read(tokens(300, 1))
    return engine.sequence.snapshot()


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: b"",
        lambda raw: raw[:-1],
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
