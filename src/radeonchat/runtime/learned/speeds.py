"""Measured speeds: they replace the planner's estimate, correct its others, and show a slower driver."""

import statistics
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Literal, NamedTuple

from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.models import ModelInfo
from radeonchat.planning import Budget, Plan, plan_model
from radeonchat.runtime.learned.records import SpeedRecord, TuningRecords

KEPT_SAMPLES = 20
KEPT_RECORDS = 500
_ENOUGH_TO_CHOOSE = 3
_ENOUGH_TO_COMPARE = 5
_NOISE = 0.05
_DOUBT_IN_AN_ESTIMATE = 0.2
_VERDICT_LASTS = timedelta(days=14)


class Pace(NamedTuple):
    tokens_per_second: float
    source: Literal["measured", "corrected", "estimate"]


class Slowdown(NamedTuple):
    share: float
    since: Literal["driver", "engine"]

    def __str__(self) -> str:
        return f"{self.share:.0%} slower since the {self.since} changed"


def _place(plan: Plan) -> str:
    split = plan.layers < plan.total_layers or plan.cpu_expert_layers > 0
    return " ".join([*(gpu.id for gpu in plan.gpus), *(["cpu"] if split else [])])


def _plan_key(plan: Plan) -> str:
    split = (plan.layers, plan.cpu_expert_layers, plan.cpu_ffn_layers, plan.expert_cache_bytes > 0)
    threads = plan.threads if _place(plan).endswith("cpu") else 0
    draft = plan.draft and (plan.draft.kind, str(plan.draft.path))
    return digest(_place(plan), split, threads, plan.kv_type, plan.flash_attention is False, draft)


def new_record(model: ModelInfo, plan: Plan, backend: Backend, driver: str, engine: str) -> SpeedRecord:
    estimate = plan.expected_tokens_per_second
    return SpeedRecord(model.fingerprint, _plan_key(plan), _place(plan), backend, driver, engine, estimate)


def _series(record: SpeedRecord) -> tuple[str, ...]:
    return record.model, record.plan, record.backend


def _identity(record: SpeedRecord) -> tuple[str, ...]:
    return *_series(record), record.driver, record.engine


class SpeedHistory(NamedTuple):
    """A snapshot, which any thread may ask."""

    records: tuple[SpeedRecord, ...] = ()

    def of(self, model: ModelInfo, plan: Plan, backend: Backend | None = None) -> list[SpeedRecord]:
        """One for each driver and engine, the latest last. Without a backend, those of any."""
        wanted = (model.fingerprint, _plan_key(plan))
        return [r for r in self.records if (r.model, r.plan) == wanted and backend in (None, r.backend)]

    def pace(self, model: ModelInfo, plan: Plan, backend: Backend | None = None) -> Pace:
        if own := self.of(model, plan, backend):
            return Pace(own[-1].median, "measured")
        alike = [r for r in self.records if r.place == _place(plan) and backend in (None, r.backend)]
        errors = {r.model: r.median / r.estimate for r in alike if r.estimate > 0}
        if errors:
            return Pace(plan.expected_tokens_per_second * statistics.median(errors.values()), "corrected")
        return Pace(plan.expected_tokens_per_second, "estimate")

    def slowdown(self, record: SpeedRecord) -> Slowdown | None:
        """Against the driver and engine before, if the middle halves of their samples lie apart."""
        before = self.records[: self.records.index(record)]
        earlier = [
            r for r in before if _series(r) == _series(record) and len(r.samples) >= _ENOUGH_TO_COMPARE
        ]
        if not earlier or len(record.samples) < _ENOUGH_TO_COMPARE:
            return None
        low_then, then, _ = statistics.quantiles(earlier[-1].samples)
        _, now, high_now = statistics.quantiles(record.samples)
        if high_now >= low_then or now > then * (1 - _NOISE):
            return None
        return Slowdown(1 - now / then, "driver" if earlier[-1].driver != record.driver else "engine")

    def without_slow_extras(self, model: ModelInfo, budget: Budget, options: LoadOptions) -> LoadOptions:
        """Turns off an automatic expert cache or MTP head that measured slower than the plan without it.

        One that measured well below the plain plan's estimate is dropped too, until that has been measured.
        """
        if not any(record.model == model.fingerprint for record in self.records):
            return options
        for name in ("expert_cache", "mtp"):
            if getattr(options, name) is None:
                plain = replace(options, **{name: False})
                if self._is_slower(
                    model, plan_model(model, budget, options), plan_model(model, budget, plain)
                ):
                    options = plain
        return options

    def _is_slower(self, model: ModelInfo, plan: Plan, plain: Plan) -> bool:
        speed = self._settled(model, plan)
        if speed is None or not plain.fits or _plan_key(plan) == _plan_key(plain):
            return False
        if self._is_outdated(self.of(model, plan)[-1]):
            return False
        others = SpeedHistory(tuple(record for record in self.records if record.model != model.fingerprint))
        estimate = others.pace(model, plain).tokens_per_second * (1 - _DOUBT_IN_AN_ESTIMATE)
        return speed < (self._settled(model, plain) or estimate)

    def _is_outdated(self, record: SpeedRecord) -> bool:
        """What was dropped is not measured again by itself, and a game may have had the card that day."""
        latest = [r for r in self.records if (r.model, r.backend) == (record.model, record.backend)][-1]
        is_old = record.day < (date.today() - _VERDICT_LASTS).isoformat()
        return is_old or (latest.driver, latest.engine) != (record.driver, record.engine)

    def _settled(self, model: ModelInfo, plan: Plan) -> float | None:
        samples = records[-1].samples if (records := self.of(model, plan)) else ()
        return statistics.median(samples) if len(samples) >= _ENOUGH_TO_CHOOSE else None


def read_speeds() -> SpeedHistory:
    """From the disk, for a command that starts no runtime."""
    return SpeedHistory(TuningRecords().read().speeds)


def add_samples(records: TuningRecords, blank: SpeedRecord, samples: Sequence[float]) -> Slowdown | None:
    """Returns a slowdown the first time that it shows."""
    with records.editing() as tuning:
        old = next((record for record in tuning.speeds if _identity(record) == _identity(blank)), blank)
        new = replace(old, samples=(*old.samples, *samples)[-KEPT_SAMPLES:], day=date.today().isoformat())
        others = tuple(record for record in tuning.speeds if record is not old)[1 - KEPT_RECORDS :]
        news = None if old.compared else SpeedHistory((*others, new)).slowdown(new)
        tuning.speeds = (*others, replace(new, compared=True) if news else new)
    return news
