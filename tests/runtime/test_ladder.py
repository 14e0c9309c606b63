import pytest
from hypothesis import given
from hypothesis import strategies as st

from radeonchat.diagnosis.causes import causes
from radeonchat.runtime.loading.ladder import Attempt, backend_order, next_step

AUTOMATIC = backend_order(None, None)


def climb(order, causes):
    attempts = []
    for cause in causes:
        if (step := next_step(order, attempts)).kind == "stop":
            break
        attempts.append(Attempt(step.backend, cause))
    return [attempt.backend for attempt in attempts]


@pytest.mark.parametrize(
    ("chosen", "winner", "strict", "order"),
    [
        (None, None, False, ("vulkan", "rocm", "cpu")),
        (None, "rocm", False, ("rocm", "vulkan", "cpu")),
        ("vulkan", "rocm", False, ("vulkan", "rocm", "cpu")),
        ("cpu", "rocm", False, ("cpu",)),
        ("rocm", None, True, ("rocm",)),
        (None, None, True, ("vulkan", "rocm")),
    ],
)
def test_order(chosen, winner, strict, order):
    assert backend_order(chosen, winner, strict) == order


@pytest.mark.parametrize("cause", ["out_of_vram", "allocation_limit", "device_lost"])
def test_two_smaller_plans_and_then_the_next_backend(cause):
    assert climb(AUTOMATIC, [cause] * 4) == ["vulkan", "vulkan", "vulkan", "rocm"]


@pytest.mark.parametrize(
    "cause", ["engine_missing", "engine_crashed", "engine_hung", "wrong_results", "unknown"]
)
def test_a_broken_engine_is_left_at_once(cause):
    assert climb(AUTOMATIC, [cause] * 9) == ["vulkan", "rocm", "cpu"]


def test_the_models_own_fault_stops_it():
    assert climb(AUTOMATIC, ["corrupt_model"] * 9) == ["vulkan"]


@given(st.lists(st.sampled_from(sorted(causes())), min_size=20))
def test_it_always_ends(causes):
    assert len(climb(AUTOMATIC, causes)) <= 9
