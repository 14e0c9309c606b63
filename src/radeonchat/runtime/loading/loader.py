"""Climbs the ladder until a model runs, and keeps the reason for every step."""

import logging
import threading
from collections.abc import Iterator
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.engines import find_engines
from radeonchat.hardware import Machine, preferred_gpu
from radeonchat.models import ModelInfo
from radeonchat.planning import Budget, DryRunResult, Plan, knows_architecture, plan_model, smaller_plan
from radeonchat.runtime.loading import ladder
from radeonchat.runtime.loading.attempt import LoadAttempt, OnPhase, Running, dry_run, targets_of
from radeonchat.runtime.loading.budgets import budget_for
from radeonchat.runtime.loading.fallback import ABSENT, Setback, explain_outcome, unknown_device
from radeonchat.runtime.loading.self_test import switches_needed, workaround_finding
from radeonchat.runtime.loading.setups import EngineSetup, find_setups
from radeonchat.runtime.machine_cache import MachineCache, Winner

log = logging.getLogger(__name__)


class Loader:
    """For one load of one model."""

    def __init__(
        self,
        model: ModelInfo,
        options: LoadOptions,
        machine: Machine,
        records: MachineCache,
        load_attempt: LoadAttempt,
        report: OnPhase,
        cancel: threading.Event,
    ) -> None:
        self._model, self._options, self._machine, self._records = model, options, machine, records
        self._load_attempt, self._report, self._cancel = load_attempt, report, cancel
        self._attempts: list[ladder.Attempt] = []
        self._setbacks: list[Setback] = []
        self._notes: list[Finding] = []
        self._strict = False

    def load(self, winner: Winner | None, strict: bool) -> tuple[Running, tuple[Finding, ...]]:
        """A `strict` load fails where another would fall back or shrink its plan."""
        self._strict = strict
        order = ladder.backend_order(self._options.backend, winner.backend if winner else None, strict)
        while (step := ladder.next_step(order, self._attempts)).kind != "stop":
            options = self._options
            if (
                winner
                and winner.backend == step.backend
                and options.flash_attention is None
                and not options.kv_type
            ):
                options = replace(options, flash_attention=winner.flash_attention)
            if running := self._try_backend(step.backend, options, order):
                fell_back, findings = explain_outcome(
                    running, order[0], self._options, self._setbacks, self._chosen()
                )
                if strict and fell_back:
                    running.worker.close()
                    raise RadeonChatError(self._final_reason() if self._setbacks else findings[0])
                running = running._replace(loaded=replace(running.loaded, fell_back=fell_back))
                return running, (*findings, *self._notes)
        raise RadeonChatError(self._final_reason())

    def _chosen(self) -> str | None:
        gpu = preferred_gpu(self._machine, self._options.device)
        return gpu.pci if gpu and self._options.device in (None, gpu.pci) else None

    def _try_backend(
        self, backend: Backend, options: LoadOptions, order: tuple[Backend, ...]
    ) -> Running | None:
        """Tries each of the backend's engines; the ladder hears only of how the last one failed."""
        self._report("checking", None)
        reasons: list[Finding] = []
        for setup in self._setups(backend):
            try:
                if isinstance(setup, Finding):
                    raise RadeonChatError(setup)
                return self._try_setup(setup, options, order)
            except RadeonChatError as error:
                log.info("%s failed: %s", backend, error.finding.cause)
                reasons.append(error.finding)
                if error.finding.cause in ladder.MODEL_FAULTS | ladder.TOO_LARGE:
                    break
            finally:
                self._load_attempt.close()
        self._attempts.append(ladder.Attempt(backend, reasons[-1].cause, could_shrink=False))
        installed = any(backend in engine.backends for engine in find_engines())
        self._setbacks.append(Setback(backend, reasons[-1], None, installed))
        return None

    def _setups(self, backend: Backend) -> Iterator[EngineSetup | Finding]:
        gpu = preferred_gpu(self._machine, self._options.device)
        too_small = gpu is not None and self._model.bytes > 0.8 * (gpu.vram_bytes or 0)
        several = self._options.all_gpus or too_small
        return find_setups(backend, self._machine, self._options.device, several, self._records, self._cancel)

    def _try_setup(self, setup: EngineSetup, options: LoadOptions, order: tuple[Backend, ...]) -> Running:
        if missing := unknown_device(options.device, self._machine, setup.targets):
            raise RadeonChatError(missing)
        self._notes = list(setup.launch.notes)
        budget, plan, switches = self._tested_plan(setup, options)
        dry_runs = self._dry_runs(setup, plan)
        plan = plan_model(self._model, budget, options, dry_runs) if dry_runs else plan

        def smaller(failed: Plan, cause: str) -> Plan | None:
            return smaller_plan(self._model, budget, options, failed, cause, dry_runs)

        for _ in range(self._records.read().device_losses.get(setup.model_key(self._model), 0)):
            plan = smaller(plan, "device_lost") or plan
        while True:
            try:
                running = self._start(setup, plan, switches)
                break
            except RadeonChatError as error:
                cause = error.finding.cause
                if cause == "device_lost":
                    self._records.note_device_loss(setup.model_key(self._model))
                retry = smaller(plan, cause) if cause in ladder.TOO_LARGE and not self._strict else None
                attempt = ladder.Attempt(setup.backend, cause, could_shrink=retry is not None)
                if retry is None or ladder.next_step(order, [*self._attempts, attempt]).kind != "smaller":
                    raise
                self._attempts.append(attempt)
                self._setbacks.append(Setback(setup.backend, error.finding, plan))
                plan = retry
        self._notes += plan.notes
        if plan.problem:
            self._notes.append(replace(plan.problem, severity="warning", action="refit"))
        if switches:
            self._notes.append(workaround_finding(setup, switches))
        return running

    def _tested_plan(self, setup: EngineSetup, options: LoadOptions) -> tuple[Budget, Plan, dict[str, str]]:
        """A plan whose GPUs all pass the self-test. A second GPU that fails is done without."""
        budget = budget_for(setup.budget, options)
        while True:
            plan = plan_model(self._model, budget, options)
            switches: dict[str, str] = {}
            for target in targets_of(setup, plan):
                try:
                    switches |= switches_needed(setup, target, self._records, self._cancel)
                except RadeonChatError as error:
                    if target.budget.id == budget.gpus[0].id:
                        raise
                    title = f"Not using the {target.budget.name} as well. {error.finding.title}"
                    self._notes.append(replace(error.finding, title=title, severity="warning"))
                    budget = replace(budget, gpus=tuple(g for g in budget.gpus if g.id != target.budget.id))
                    break
            else:
                return budget, plan, switches

    def _dry_runs(self, setup: EngineSetup, plan: Plan) -> list[DryRunResult]:
        # Whatever stops a dry run will stop the load too, and be explained there.
        with suppress(RadeonChatError):
            return (
                [] if knows_architecture(self._model) else [dry_run(self._model, plan, setup, self._cancel)]
            )
        return []

    def _start(self, setup: EngineSetup, plan: Plan, switches: dict[str, str]) -> Running:
        targets = targets_of(setup, plan)
        # The CPU is the last resort, so it is always tried.
        key = digest(self._model.fingerprint, [setup.key(target) for target in targets], plan.flash_attention)
        with self._records.remembering_failures(key) if targets else nullcontext():
            return self._load_attempt.start(setup, plan, switches)

    def _final_reason(self) -> Finding:
        telling = [
            setback for setback in self._setbacks if setback.installed and setback.finding.cause not in ABSENT
        ]
        last = telling[-1] if telling else self._setbacks[0]
        if last.backend == "cpu" and last.finding.cause == "wrong_results":
            title = f"{self._model.path.name} is damaged: its weights give no usable output."
            return Finding("corrupt_model", title, "Download it again.")
        return last.finding
