"""Plans for the sliders: instant, and refined by dry runs in the background."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import Machine
from radeonchat.models import ModelInfo
from radeonchat.planning import DryRunResult, Plan, plan_model
from radeonchat.runtime.loading.attempt import dry_run
from radeonchat.runtime.loading.budgets import budget_for
from radeonchat.runtime.loading.setups import EngineSetup, find_setups, survey_budget
from radeonchat.runtime.machine_cache import MachineCache
from radeonchat.runtime.publisher import StatePublisher

_KEPT_DRY_RUNS = 8
_ROOM_FOR_REPLY = 512


def dry_run_on_cpu(model: ModelInfo, plan: Plan, machine: Machine) -> DryRunResult | None:
    """Tells the cache's size for an architecture that the planner does not know. `plan` uses no GPU."""
    cancel = threading.Event()
    for setup in find_setups("cpu", machine, None, False, MachineCache(), cancel):
        with suppress(RadeonChatError):
            if isinstance(setup, EngineSetup):
                return dry_run(model, plan, setup, cancel)
    return None


class Previews:
    def __init__(self, publisher: StatePublisher, settings: SettingsStore, records: MachineCache) -> None:
        self._publisher, self._settings, self._records = publisher, settings, records
        self._thread = ThreadPoolExecutor(1, "dry-run")
        self._cancel = threading.Event()
        self._closed = threading.Event()
        self._dry_runs: dict[str, tuple[DryRunResult, ...]] = {}  # by the model's fingerprint

    def plan(self, options: LoadOptions) -> Plan | None:
        state = self._publisher.state
        if state.model is None or state.budget is None:
            return None
        dry_runs = self._dry_runs.get(state.model.fingerprint, ())
        return plan_model(state.model, budget_for(state.budget, options), options, dry_runs)

    def grown_options(self, at_least: int) -> LoadOptions | None:
        state = self._publisher.state
        if state.model is None or not (
            now := state.loaded.plan if state.loaded else self.plan(state.options)
        ):
            return None
        enough = 2 ** ((at_least + _ROOM_FOR_REPLY) // now.context).bit_length()
        for factor in (max(2, enough), 2, 1.5, 1.25):
            context = min(int(now.context * factor) // 256 * 256, state.model.trained_context)
            options = replace(state.options, context=context)
            if context > now.context and (plan := self.plan(options)) and plan.fits:
                return options
        return None

    def refine(self, options: LoadOptions) -> None:
        """Only the latest options matter, so an earlier dry run is stopped."""
        self._cancel.set()
        cancel = self._cancel = threading.Event()
        self._in_background(lambda: self._dry_run(options, cancel))

    def survey(self) -> None:
        """Asks the engine for the GPUs whose memory the OS does not tell."""
        self._in_background(self._survey)

    def close(self) -> None:
        self._closed.set()
        self._cancel.set()
        self._thread.shutdown(cancel_futures=True)

    def _in_background(self, work: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # already closed
            self._thread.submit(work)

    def _survey(self) -> None:
        before = self._publisher.state
        if before.machine and before.budget and not before.budget.gpus and before.phase == "idle":
            budget = survey_budget(before.machine, self._settings.current, self._records, self._closed)
            if budget and self._publisher.state.load_id == before.load_id:
                self._publisher.change(budget=budget)

    def _dry_run(self, options: LoadOptions, cancel: threading.Event) -> None:
        state, plan = self._publisher.state, self.plan(options)
        if (
            plan is None
            or state.model is None
            or state.machine is None
            or state.budget is None
            or cancel.is_set()
        ):
            return
        done = self._dry_runs.get(state.model.fingerprint, ())
        if any(result.plan == plan for result in done):
            return
        backend = (
            (options.backend or (state.loaded and state.loaded.backend) or "vulkan") if plan.gpus else "cpu"
        )
        with suppress(RadeonChatError, Cancelled):
            for setup in find_setups(
                backend, state.machine, options.device, len(plan.gpus) > 1, self._records, cancel
            ):
                if isinstance(setup, EngineSetup) and {gpu.id for gpu in plan.gpus} <= {
                    gpu.id for gpu in setup.budget.gpus
                }:
                    result = dry_run(state.model, plan, setup, cancel)
                    self._dry_runs = {state.model.fingerprint: (*done, result)[-_KEPT_DRY_RUNS:]}
                    self._publisher.change(always=True)
                    return
