"""Who must leave for a model, on described memory."""

from functools import partial
from pathlib import Path

import pytest

from radeonchat.base.text import GIB
from radeonchat.models import read_model
from radeonchat.planning import Budget, GpuBudget, plan_model
from radeonchat.runtime.loading.room import Neighbour, who_must_leave
from tests.support.shapes import write_shape


@pytest.fixture(scope="module")
def leaver(tmp_path_factory):
    model = read_model(write_shape("llama-8b-q8", tmp_path_factory.mktemp("room") / "8b.gguf", random=False))

    def leaver(total_gib, *neighbours):
        free = total_gib * GIB - sum(sum(neighbour.held.values()) for neighbour in neighbours)
        budget = Budget((GpuBudget("card", "Card", free, total_gib * GIB, "vulkan"),), 64 * GIB, 8)
        found = who_must_leave(partial(plan_model, model), budget, neighbours)
        return found and found.path.name

    return leaver


def neighbour(name, gib, gpu="card", **more):
    return Neighbour(Path(name), {gpu: int(gib * GIB)} if gib else {}, **more)


def test_nobody_leaves_where_all_fit(leaver):
    assert leaver(96, neighbour("old", 5), neighbour("new", 5)) is None


def test_the_least_recently_used_leaves_first(leaver):
    assert leaver(16, neighbour("old", 5), neighbour("new", 5)) == "old"


def test_one_whose_going_would_not_help_stays(leaver):
    assert leaver(16, neighbour("on the CPU", 0, ram=GIB), neighbour("new", 10)) == "new"
    assert leaver(16, neighbour("exempt", 10, movable=False)) is None


def test_room_promised_to_a_projector_counts_as_taken(leaver):
    assert leaver(96, neighbour("seeing", 5, promised={"card": 85 * GIB})) == "seeing"
