"""Finds the fastest way to run a model on this machine by trying each."""

import statistics
from collections.abc import Callable, Sequence

from msgspec import Struct

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.worker.protocol import Speed

# A typical exchange: this many tokens read, and this many written.
EXCHANGE = (1000, 300)
_ROUNDS = 2
_REQUIRED_LEAD = 1.05
_HOPELESS = 3.0

Entrant = tuple[Backend, bool]  # and whether it uses flash attention


class Run(Struct, frozen=True):
    backend: Backend
    flash_attention: bool
    prompt_tokens_per_second: float = 0.0
    tokens_per_second: float = 0.0
    exchange_seconds: float = 0.0
    problem: Finding | None = None  # why it could not run


class Race(Struct, frozen=True):
    runs: tuple[Run, ...]
    winner: Run
    changed: bool


def exchange_seconds(speed: Speed) -> float:
    return EXCHANGE[0] / speed.prompt_tokens_per_second + EXCHANGE[1] / speed.tokens_per_second


def run_race(
    entrants: Sequence[Entrant],
    measure: Callable[[Entrant], Sequence[Speed]],
    on_progress: Callable[[str, float], None],
) -> Race:
    """The first entrant is the one in use. Rounds are interleaved, so that heat and load hit all alike."""
    speeds: dict[Entrant, list[Speed]] = {entrant: [] for entrant in entrants}
    problems: dict[Entrant, Finding] = {}
    for step, entrant in enumerate(list(entrants) * _ROUNDS):
        times = {other: min(map(exchange_seconds, found)) for other, found in speeds.items() if found}
        if entrant in problems or (entrant in times and times[entrant] > _HOPELESS * min(times.values())):
            continue
        label = f"{BACKEND_NAMES[entrant[0]]}, flash attention {'on' if entrant[1] else 'off'}"
        on_progress(label, step / (len(entrants) * _ROUNDS))
        try:
            speeds[entrant] += measure(entrant)
        except RadeonChatError as error:
            problems[entrant], speeds[entrant] = error.finding, []
    finishers = {entrant: found for entrant, found in speeds.items() if found}
    if not finishers:
        raise RadeonChatError(problems[entrants[0]])
    winner = pick_winner(finishers)
    runs = {entrant: _summarise(entrant, speeds[entrant], problems.get(entrant)) for entrant in entrants}
    return Race(tuple(runs.values()), runs[winner], winner != entrants[0])


def pick_winner(speeds: dict[Entrant, list[Speed]]) -> Entrant:
    """The first keeps its place unless another is clearly faster: in every sample, and by 5%."""
    times = {entrant: [exchange_seconds(speed) for speed in found] for entrant, found in speeds.items()}
    holder = next(iter(times))
    clearly_faster = [
        entrant
        for entrant, found in times.items()
        if max(found) < min(times[holder])
        and statistics.median(found) * _REQUIRED_LEAD < statistics.median(times[holder])
    ]
    return min(clearly_faster, key=lambda entrant: statistics.median(times[entrant]), default=holder)


def _summarise(entrant: Entrant, speeds: Sequence[Speed], problem: Finding | None) -> Run:
    if not speeds:
        return Run(*entrant, problem=problem)
    typical = Speed(
        statistics.median(speed.prompt_tokens_per_second for speed in speeds),
        statistics.median(speed.tokens_per_second for speed in speeds),
    )
    return Run(
        *entrant, typical.prompt_tokens_per_second, typical.tokens_per_second, exchange_seconds(typical)
    )
