"""What to try after a failed load. Pure, and it always ends."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from radeonchat.base.load_options import Backend
from radeonchat.diagnosis import has_trait

AUTOMATIC_ORDER: tuple[Backend, ...] = ("vulkan", "rocm", "cpu")
MAX_SMALLER_PLANS = 2


class Attempt(NamedTuple):
    backend: Backend
    cause: str
    could_shrink: bool = True  # a plan was being loaded, and a smaller one exists


class Step(NamedTuple):
    kind: Literal["backend", "smaller", "stop"]
    backend: Backend


def backend_order(
    chosen: Backend | None, winner: Backend | None, strict: bool = False
) -> tuple[Backend, ...]:
    if chosen == "cpu" or (chosen and strict):
        return (chosen,)
    preferred = [backend for backend in (chosen, winner) if backend]
    return tuple(dict.fromkeys([*preferred, *(AUTOMATIC_ORDER[:-1] if strict else AUTOMATIC_ORDER)]))


def next_step(order: Sequence[Backend], attempts: Sequence[Attempt]) -> Step:
    if not attempts:
        return Step("backend", order[0])
    last = attempts[-1]
    if has_trait(last.cause, "model_fault"):
        return Step("stop", last.backend)
    retries = sum(attempt.backend == last.backend for attempt in attempts) - 1
    if has_trait(last.cause, "too_large") and last.could_shrink and retries < MAX_SMALLER_PLANS:
        return Step("smaller", last.backend)
    untried = [backend for backend in order if all(attempt.backend != backend for attempt in attempts)]
    return Step("backend", untried[0]) if untried else Step("stop", last.backend)
