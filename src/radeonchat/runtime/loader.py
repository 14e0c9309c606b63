"""Climbs the ladder until a model runs, and keeps the reason for every step."""

import logging
import threading
from collections.abc import Iterator
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.wishes import Backend, Wishes
from radeonchat.engines import find_engines
from radeonchat.hardware import Machine, preferred_gpu
from radeonchat.models import ModelInfo
from radeonchat.planning import Budget, DryRunResult, Plan, knows_architecture, plan_model, smaller_plan
from radeonchat.runtime import ladder
from radeonchat.runtime.budgets import budget_for
from radeonchat.runtime.fallback import ABSENT, Setback, explain_outcome, unknown_device
from radeonchat.runtime.records import Records, Winner
from radeonchat.runtime.routes import Route, digest, find_routes
from radeonchat.runtime.self_test import switches_needed, workaround_finding
from radeonchat.runtime.starting import Report, Running, Starter, dry_run, targets_of

log = logging.getLogger(__name__)


class Loader:
    """For one load of one model."""

    def __init__(
        self, model: ModelInfo, wishes: Wishes, machine: Machine, records: Records, starter: Starter,
        report: Report, cancel: threading.Event,
    ) -> None:  # fmt: skip
        self._model, self._wishes, self._machine, self._records = model, wishes, machine, records
        self._starter, self._report, self._cancel = starter, report, cancel
        self._attempts: list[ladder.Attempt] = []
        self._setbacks: list[Setback] = []
        self._notes: list[Finding] = []
        self._strict = False

    def load(self, winner: Winner | None, strict: bool) -> tuple[Running, tuple[Finding, ...]]:
        """A `strict` load fails where another would fall back or shrink its plan."""
        self._strict = strict
        order = ladder.backend_order(self._wishes.backend, winner.backend if winner else None, strict)
        while (step := ladder.next_step(order, self._attempts)).kind != "stop":
            wishes = self._wishes
            if (
                winner
                and winner.backend == step.backend
                and wishes.flash_attention is None
                and not wishes.kv_type
            ):
                wishes = replace(wishes, flash_attention=winner.flash_attention)
            if running := self._try_backend(step.backend, wishes, order):
                fell_back, findings = explain_outcome(
                    running, order[0], self._wishes, self._setbacks, self._chosen()
                )
                if strict and fell_back:
                    running.worker.close()
                    raise RadeonChatError(self._final_reason() if self._setbacks else findings[0])
                running = running._replace(loaded=replace(running.loaded, fell_back=fell_back))
                return running, (*findings, *self._notes)
        raise RadeonChatError(self._final_reason())

    def _chosen(self) -> str | None:
        gpu = preferred_gpu(self._machine, self._wishes.device)
        return gpu.pci if gpu and self._wishes.device in (None, gpu.pci) else None

    def _try_backend(self, backend: Backend, wishes: Wishes, order: tuple[Backend, ...]) -> Running | None:
        """Tries each of the backend's engines; the ladder hears only of how the last one failed."""
        self._report("checking", None)
        reasons: list[Finding] = []
        for route in self._routes(backend):
            try:
                if isinstance(route, Finding):
                    raise RadeonChatError(route)
                return self._try_route(route, wishes, order)
            except RadeonChatError as error:
                log.info("%s failed: %s", backend, error.finding.cause)
                reasons.append(error.finding)
                if error.finding.cause in ladder.MODEL_FAULTS | ladder.TOO_LARGE:
                    break
            finally:
                self._starter.close()
        self._attempts.append(ladder.Attempt(backend, reasons[-1].cause, could_shrink=False))
        installed = any(backend in engine.backends for engine in find_engines())
        self._setbacks.append(Setback(backend, reasons[-1], None, installed))
        return None

    def _routes(self, backend: Backend) -> Iterator[Route | Finding]:
        gpu = preferred_gpu(self._machine, self._wishes.device)
        too_small = gpu is not None and self._model.bytes > 0.8 * (gpu.vram_bytes or 0)
        several = self._wishes.all_gpus or too_small
        return find_routes(backend, self._machine, self._wishes.device, several, self._records, self._cancel)

    def _try_route(self, route: Route, wishes: Wishes, order: tuple[Backend, ...]) -> Running:
        if missing := unknown_device(wishes.device, self._machine, route.targets):
            raise RadeonChatError(missing)
        self._notes = list(route.launch.notes)
        budget, plan, switches = self._tested_plan(route, wishes)
        dry_runs = self._dry_runs(route, plan)
        plan = plan_model(self._model, budget, wishes, dry_runs) if dry_runs else plan

        def smaller(failed: Plan, cause: str) -> Plan | None:
            return smaller_plan(self._model, budget, wishes, failed, cause, dry_runs)

        for _ in range(self._records.read().device_losses.get(route.model_key(self._model), 0)):
            plan = smaller(plan, "device_lost") or plan
        while True:
            try:
                running = self._start(route, plan, switches)
                break
            except RadeonChatError as error:
                cause = error.finding.cause
                if cause == "device_lost":
                    self._records.note_device_loss(route.model_key(self._model))
                retry = smaller(plan, cause) if cause in ladder.TOO_LARGE and not self._strict else None
                attempt = ladder.Attempt(route.backend, cause, could_shrink=retry is not None)
                if retry is None or ladder.next_step(order, [*self._attempts, attempt]).kind != "smaller":
                    raise
                self._attempts.append(attempt)
                self._setbacks.append(Setback(route.backend, error.finding, plan))
                plan = retry
        self._notes += plan.notes
        if plan.problem:
            self._notes.append(replace(plan.problem, severity="warning", action="refit"))
        if switches:
            self._notes.append(workaround_finding(route, switches))
        return running

    def _tested_plan(self, route: Route, wishes: Wishes) -> tuple[Budget, Plan, dict[str, str]]:
        """A plan whose GPUs all pass the self-test. A second GPU that fails is done without."""
        budget = budget_for(route.budget, wishes)
        while True:
            plan = plan_model(self._model, budget, wishes)
            switches: dict[str, str] = {}
            for target in targets_of(route, plan):
                try:
                    switches |= switches_needed(route, target, self._records, self._cancel)
                except RadeonChatError as error:
                    if target.budget.id == budget.gpus[0].id:
                        raise
                    title = f"Not using the {target.budget.name} as well. {error.finding.title}"
                    self._notes.append(replace(error.finding, title=title, severity="warning"))
                    budget = replace(budget, gpus=tuple(g for g in budget.gpus if g.id != target.budget.id))
                    break
            else:
                return budget, plan, switches

    def _dry_runs(self, route: Route, plan: Plan) -> list[DryRunResult]:
        # Whatever stops a dry run will stop the load too, and be explained there.
        with suppress(RadeonChatError):
            return (
                [] if knows_architecture(self._model) else [dry_run(self._model, plan, route, self._cancel)]
            )
        return []

    def _start(self, route: Route, plan: Plan, switches: dict[str, str]) -> Running:
        targets = targets_of(route, plan)
        # The CPU is the last resort, so it is always tried.
        key = digest(self._model.fingerprint, [route.key(target) for target in targets], plan.flash_attention)
        with self._records.remembering_failures(key) if targets else nullcontext():
            return self._starter.start(route, plan, switches)

    def _final_reason(self) -> Finding:
        telling = [
            setback for setback in self._setbacks if setback.installed and setback.finding.cause not in ABSENT
        ]
        last = telling[-1] if telling else self._setbacks[0]
        if last.backend == "cpu" and last.finding.cause == "wrong_results":
            title = f"{self._model.path.name} is damaged: its weights give no usable output."
            return Finding("corrupt_model", title, "Download it again.")
        return last.finding
