"""Tries backends, engines and smaller plans until a model runs, and keeps the reason for every step."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import NamedTuple

from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.diagnosis import has_trait
from radeonchat.engines import find_engines
from radeonchat.hardware import Machine, preferred_gpu
from radeonchat.models import ModelInfo
from radeonchat.planning import (
    Budget,
    DryRunResult,
    Plan,
    for_short_chats,
    knows_architecture,
    plan_model,
    smaller_plan,
)
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.learned.records import Winner
from radeonchat.runtime.learned.speeds import SpeedHistory
from radeonchat.runtime.learned.winners import with_winner
from radeonchat.runtime.loading import ladder
from radeonchat.runtime.loading.attempt import LoadAttempt, dry_run, targets_of
from radeonchat.runtime.loading.budgets import budget_for
from radeonchat.runtime.loading.extras import without_an_extra
from radeonchat.runtime.loading.fallback import Setback, explain_outcome, unknown_device
from radeonchat.runtime.loading.room import Crowded, Neighbour, beside, who_must_leave
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.loading.self_test import switches_needed, workaround_finding
from radeonchat.runtime.loading.setups import EngineSetup, find_setups

_SPLIT_FOR_LONG_CHATS = Finding(
    "split_for_long_chats",
    "A chat has grown long, so the model was loaded with all its attention on the GPU.",
    "That writes long chats faster.",
    "info",
)
_REDUCED_AFTER_RESET = Finding(
    "reduced_after_reset",
    "This model runs with reduced settings, because the GPU was reset while it was loaded.",
    "It reads prompts more slowly, and may have less context. If a game or sleep caused it, choose Retest.",
    "warning",
    action="retest",
)

log = logging.getLogger(__name__)


class Order(NamedTuple):
    model: ModelInfo
    options: LoadOptions
    machine: Machine
    neighbours: tuple[Neighbour, ...] = ()
    winner: Winner | None = None
    speeds: SpeedHistory = SpeedHistory()
    strict: bool = False  # it fails where another would fall back or shrink its plan
    long_chat: bool = False


class Loader:
    """For one load of one model."""

    def __init__(self, order: Order, records: MachineCache, load_attempt: LoadAttempt) -> None:
        self._model, self._options, self._machine, self._neighbours, self._winner = order[:5]
        self._speeds, self._strict, self._long_chat = order.speeds, order.strict, order.long_chat
        self._records, self._load_attempt = records, load_attempt
        self._report, self._cancel = load_attempt.report, load_attempt.cancel
        self._attempts: list[ladder.Attempt] = []
        self._setbacks: list[Setback] = []
        self._notes: list[Finding] = []

    def load(self) -> tuple[Running, tuple[Finding, ...]]:
        winner, strict = self._winner, self._strict
        leader = winner.backend if winner and winner.beat_a_gpu else None
        order = ladder.backend_order(self._options.backend, leader, strict)
        while (step := ladder.next_step(order, self._attempts)).kind != "stop":
            options = with_winner(self._options, winner, step.backend)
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
                if any(has_trait(error.finding.cause, trait) for trait in ("model_fault", "too_large")):
                    break
            finally:
                self._load_attempt.spare.close()
        self._attempts.append(ladder.Attempt(backend, reasons[-1].cause, could_shrink=False))
        installed = any(backend in engine.backends for engine in find_engines())
        self._setbacks.append(Setback(backend, reasons[-1], None, installed))
        return None

    def _setups(self, backend: Backend) -> Iterator[EngineSetup | Finding]:
        gpu = preferred_gpu(self._machine, self._options.device)
        too_small = gpu is not None and self._model.bytes > 0.8 * (gpu.vram_bytes or 0)
        several = self._options.all_gpus or too_small
        return find_setups(
            backend,
            self._machine,
            self._options.device,
            several,
            self._records,
            self._cancel,
            self._load_attempt.spare.list_devices,
            asked_for=backend == self._options.backend,
        )

    def _try_setup(self, setup: EngineSetup, options: LoadOptions, order: tuple[Backend, ...]) -> Running:
        if missing := unknown_device(options.device, self._machine, setup.targets):
            raise RadeonChatError(missing)
        self._notes = list(setup.launch.notes)
        self._ask_for_room(setup, options)
        free = budget_for(beside(setup.budget, self._neighbours), options)
        options = self._speeds.without_slow_extras(self._model, budget_for(setup.budget, options), options)
        short = for_short_chats(self._model, free, options)
        suits_long_chats = self._long_chat or short == options
        if not self._long_chat:
            options = short
        elif short != options:
            self._notes.append(_SPLIT_FOR_LONG_CHATS)
        budget, plan, switches = self._tested_plan(setup, free, options)
        model, dry_runs = self._model, self._dry_runs(setup, plan)
        plan = plan_model(model, budget, options, dry_runs) if dry_runs else plan

        def smaller(failed: Plan, cause: str) -> Plan | None:
            return smaller_plan(model, budget, options, failed, cause, dry_runs)

        losses = self._records.read().device_losses.get(setup.model_key(model), 0)
        for _ in range(min(losses, ladder.MAX_SMALLER_PLANS)):
            plan = smaller(plan, "device_lost") or plan
        if losses:
            self._notes.append(_REDUCED_AFTER_RESET)
        while True:
            try:
                running = self._start(model, setup, plan, switches)
                break
            except RadeonChatError as error:
                cause = error.finding.cause
                if cause == "device_lost":
                    self._records.note_device_loss(setup.model_key(model))
                elif not self._strict and (plainer := without_an_extra(model, options, plan, error.finding)):
                    model, options, note = plainer
                    self._notes.append(note)
                    plan = plan_model(model, budget, options, dry_runs)
                    continue
                retry = smaller(plan, cause) if has_trait(cause, "too_large") and not self._strict else None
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
        return running._replace(loaded=replace(running.loaded, suits_long_chats=suits_long_chats))

    def _ask_for_room(self, setup: EngineSetup, options: LoadOptions) -> None:
        def plan_for(budget: Budget) -> Plan:
            return plan_model(self._model, budget_for(budget, options), options)

        if neighbour := who_must_leave(plan_for, setup.budget, self._neighbours):
            raise Crowded(neighbour.path)
        if self._model.kind == "embedding" and setup.targets:
            plan = plan_for(beside(setup.budget, self._neighbours))
            if not plan.fits or plan.layers < plan.total_layers:
                raise Crowded(None)

    def _tested_plan(
        self, setup: EngineSetup, budget: Budget, options: LoadOptions
    ) -> tuple[Budget, Plan, dict[str, str]]:
        """A plan whose GPUs all pass the self-test. A second GPU that fails is done without."""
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
        if not knows_architecture(self._model):
            # Whatever stops a dry run will stop the load too, and be explained there.
            with suppress(RadeonChatError):
                return [dry_run(self._model, plan, setup, self._cancel)]
        return []

    def _start(self, model: ModelInfo, setup: EngineSetup, plan: Plan, switches: dict[str, str]) -> Running:
        targets = targets_of(setup, plan)
        # The CPU is the last resort, so it is always tried.
        ways = (plan.flash_attention, plan.draft and str(plan.draft.path), plan.expert_cache_bytes > 0)
        key = digest(model.fingerprint, [setup.key(target) for target in targets], ways)
        with self._records.remembering_failures(key) if targets else nullcontext():
            return self._load_attempt.start(model, setup, plan, switches)

    def _final_reason(self) -> Finding:
        telling = [
            setback
            for setback in self._setbacks
            if setback.installed and not has_trait(setback.finding.cause, "absent")
        ]
        last = telling[-1] if telling else self._setbacks[0]
        if last.backend == "cpu" and last.finding.cause == "wrong_results":
            title = f"{self._model.path.name} is damaged: its weights give no usable output."
            return Finding("corrupt_model", title, "Download it again.")
        return last.finding
