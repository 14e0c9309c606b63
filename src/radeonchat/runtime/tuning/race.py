"""Finds the fastest way to run a model on this machine by trying each. Pure: it is given the stopwatch."""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import BACKEND_NAMES, Backend, LoadOptions

# A typical exchange: this many tokens read, and this many written.
EXCHANGE = (1000, 300)
_ROUNDS = 2
_REQUIRED_LEAD = 1.05
_HOPELESS = 3.0
_AUTOMATIC = LoadOptions()


class Entrant(NamedTuple):
    backend: Backend
    flash_attention: bool
    variant: str = ""  # names its `changes`
    changes: LoadOptions = _AUTOMATIC

    @property
    def fixed(self) -> dict[str, object]:
        return {
            name: value for name, value in asdict(self.changes).items() if value != getattr(_AUTOMATIC, name)
        }

    @property
    def is_plainer(self) -> bool:
        """It only turns something off."""
        return bool(self.fixed) and not any(self.fixed.values())


class Sample(NamedTuple):
    prompt_tokens_per_second: float
    tokens_per_second: float
    watts: float | None = None  # drawn by the GPUs while writing

    @property
    def exchange_seconds(self) -> float:
        return EXCHANGE[0] / self.prompt_tokens_per_second + EXCHANGE[1] / self.tokens_per_second


class Run(Struct, frozen=True):
    backend: Backend
    flash_attention: bool
    prompt_tokens_per_second: float = 0.0
    tokens_per_second: float = 0.0
    exchange_seconds: float = 0.0
    problem: Finding | None = None  # why it could not run
    variant: str = ""
    tokens_per_joule: float | None = None

    @property
    def settings(self) -> str:
        return ", ".join(
            filter(None, [f"flash attention {'on' if self.flash_attention else 'off'}", self.variant])
        )

    @property
    def name(self) -> str:
        return f"{BACKEND_NAMES[self.backend]}, {self.settings}"


class Race(Struct, frozen=True):
    runs: tuple[Run, ...]
    winner: Run
    changed: bool
    about: str = ""  # the model, the GPU, its driver and the context
    unsaved: Finding | None = None  # why the winner holds only until the program ends


class Racecourse:
    """Runs heats, each against the winner of the one before."""

    def __init__(
        self, measure: Callable[[Entrant], Sequence[Sample]], on_progress: Callable[[str, float], None]
    ) -> None:
        self._measure, self._on_progress = measure, on_progress
        self._samples: dict[Entrant, list[Sample]] = {}
        self._problems: dict[Entrant, Finding] = {}

    def run(self, first: Sequence[Entrant], variants_of: Callable[[Entrant], Sequence[Entrant]]) -> Entrant:
        """The backends race, then the winner's variants, then those that were faster, all together."""
        base = winner = self._heat(first, 0.0, 0.6)
        if variants := variants_of(base):
            winner = self._heat([base, *variants], 0.6, 0.9)
            gains = [one for one in variants if one not in self._problems and self._beats(one, base)]
            if len(gains) > 1:
                winner = self._heat([winner, _together(gains)], 0.9, 1.0)
        return winner

    def runs(self) -> dict[Entrant, Run]:
        return {entrant: self._summary(entrant) for entrant in self._samples}

    def _heat(self, entrants: Sequence[Entrant], begins: float, ends: float) -> Entrant:
        """The first holds the title. Rounds are interleaved, so that heat and load hit all alike."""
        for entrant in entrants:
            self._samples[entrant] = []
        for step, entrant in enumerate(list(entrants) * _ROUNDS):
            best = {other: min(self._times(other)) for other in entrants if self._samples[other]}
            if entrant in self._problems or (
                entrant in best and best[entrant] > _HOPELESS * min(best.values())
            ):
                continue
            name = Run(entrant.backend, entrant.flash_attention, variant=entrant.variant).name
            self._on_progress(name, begins + (ends - begins) * step / (len(entrants) * _ROUNDS))
            try:
                self._samples[entrant] += self._measure(entrant)
            except RadeonChatError as error:
                self._problems[entrant], self._samples[entrant] = error.finding, []
        finishers = [entrant for entrant in entrants if self._samples[entrant]]
        if not finishers:
            raise RadeonChatError(self._problems[entrants[0]])
        faster = [entrant for entrant in finishers[1:] if self._beats(entrant, finishers[0])]
        return min(faster, key=lambda entrant: statistics.median(self._times(entrant)), default=finishers[0])

    def _beats(self, entrant: Entrant, holder: Entrant) -> bool:
        """In every sample, and by 5%. A plainer way need only be faster."""
        times, held = self._times(entrant), self._times(holder)
        if not held:
            return True
        lead = statistics.median(held) / statistics.median(times)
        return lead > 1 if entrant.is_plainer else max(times) < min(held) and lead > _REQUIRED_LEAD

    def _times(self, entrant: Entrant) -> list[float]:
        return [sample.exchange_seconds for sample in self._samples[entrant]]

    def _summary(self, entrant: Entrant) -> Run:
        run = Run(entrant.backend, entrant.flash_attention, variant=entrant.variant)
        if not (samples := self._samples[entrant]):
            return replace(run, problem=self._problems[entrant])
        typical = Sample(
            statistics.median(sample.prompt_tokens_per_second for sample in samples),
            statistics.median(sample.tokens_per_second for sample in samples),
        )
        thrift = [sample.tokens_per_second / sample.watts for sample in samples if sample.watts]
        return replace(
            run,
            prompt_tokens_per_second=typical.prompt_tokens_per_second,
            tokens_per_second=typical.tokens_per_second,
            exchange_seconds=typical.exchange_seconds,
            tokens_per_joule=statistics.median(thrift) if thrift else None,
        )


def _together(variants: Sequence[Entrant]) -> Entrant:
    fixed = {name: value for variant in variants for name, value in variant.fixed.items()}
    name = ", ".join(variant.variant for variant in variants)
    return variants[0]._replace(variant=name, changes=replace(_AUTOMATIC, **fixed))


def race_table(race: Race) -> str:
    """As Markdown that also reads well as plain text."""
    has_power = any(run.tokens_per_joule for run in race.runs)
    rows = [["Backend and settings", "Reading tok/s", "Writing tok/s", "Exchange", "Tokens/J"]]
    for run in race.runs:
        if run.problem is None:
            speeds = [f"{run.prompt_tokens_per_second:,.0f}", f"{run.tokens_per_second:.1f}"]
            thrift = f"{run.tokens_per_joule:.2f}" if run.tokens_per_joule else ""
            name = f"{run.name} (winner)" if run == race.winner else run.name
            rows.append([name, *speeds, f"{run.exchange_seconds:.1f} s", thrift])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][: 5 if has_power else 4]
    rows.insert(1, ["-" * width for width in widths])

    def line(row: list[str]) -> str:
        cells = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=False))
        return f"| {' | '.join([row[0].ljust(widths[0]), *cells])} |"

    return "\n".join([race.about, "", *map(line, rows)]).strip()
