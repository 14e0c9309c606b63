"""Plans for the sliders: instant, and refined by dry runs in the background."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.hardware import Machine
from radeonchat.models import ModelInfo, read_model, with_chosen_files
from radeonchat.planning import Budget, DryRunResult, Plan, for_short_chats, plan_model
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.learned.winners import with_winner
from radeonchat.runtime.loading.attempt import dry_run
from radeonchat.runtime.loading.budgets import budget_for
from radeonchat.runtime.loading.setups import EngineSetup, find_setups, survey_budget
from radeonchat.runtime.loading.starter import with_settings
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.state import HostState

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
    def __init__(self, pool: Pool) -> None:
        self._pool, self._settings, self._records = pool, pool.settings, pool.starter.records
        self._thread = ThreadPoolExecutor(1, "dry-run")
        self._cancel = threading.Event()
        self._closed = threading.Event()
        self._dry_runs: dict[str, tuple[DryRunResult, ...]] = {}  # by the model's fingerprint
        self._with_files: dict[tuple[str | None, ...], ModelInfo] = {}

    def plan(self, options: LoadOptions) -> Plan | None:
        """What loading the selected model with these options would do."""
        state = self._pool.state
        return self.plan_in(state.budget, state.host, options) if state.host and state.budget else None

    def plan_in(self, budget: Budget, host: HostState, options: LoadOptions) -> Plan:
        state, model = self._pool.state, self._model_with(host, options)
        if state.machine:
            options = with_settings(options, state.machine, self._settings.current)
        winner = host.outlook.winner if host.outlook else None
        backend = options.backend or (winner.backend if winner and winner.beat_a_gpu else None)
        if backend or not budget.gpus:
            options = replace(with_winner(options, winner, backend or "cpu"), backend=backend)
        model, budget = model if options.draft else replace(model, draft=None), budget_for(budget, options)
        options = state.speeds.without_slow_extras(model, budget, options)
        if not host.had_long_chat:
            options = for_short_chats(model, budget, options)
        return plan_model(model, budget, options, self._dry_runs.get(model.fingerprint, ()))

    def _model_with(self, host: HostState, options: LoadOptions) -> ModelInfo:
        """Files that only these options name count once `refine` has read them."""
        return self._with_files.get(_files_key(host.model, options), host.model)

    def grown_options(self, at_least: int) -> LoadOptions | None:
        state = self._pool.state
        now = state.loaded.plan if state.loaded else self.plan(state.options)
        if state.model is None or now is None:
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
        def learn(budget: Budget) -> None:
            if self._pool.state.load_id == before.load_id and not self._pool.state.loaded:
                self._pool.budget = budget

        before = self._pool.state
        unknown = before.budget and not before.budget.gpus and before.phase == "idle"
        if before.machine and unknown:
            with suppress(Cancelled):
                if budget := survey_budget(
                    before.machine, self._settings.current, self._records, self._closed
                ):
                    self._pool.post(learn, budget)

    def _read_files(self, host: HostState, options: LoadOptions) -> None:
        key = _files_key(host.model, options)
        if key != _files_key(host.model, host.options) and key not in self._with_files:
            self._with_files = {key: with_chosen_files(read_model(host.model.path), options)}
            self._announce()

    def _dry_run(self, options: LoadOptions, cancel: threading.Event) -> None:
        state = self._pool.state
        if state.host is None or state.machine is None or state.budget is None or cancel.is_set():
            return
        with suppress(RadeonChatError, Cancelled):
            self._read_files(state.host, options)
            model = self._model_with(state.host, options)
            plan = self.plan_in(state.budget, state.host, options)
            done = self._dry_runs.get(model.fingerprint, ())
            if any(result.plan == plan for result in done):
                return
            in_use = state.loaded.backend if state.loaded and state.loaded.plan.gpus else "vulkan"
            backend = (options.backend or in_use) if plan.gpus else "cpu"
            wanted = {gpu.id for gpu in plan.gpus}
            for setup in find_setups(
                backend, state.machine, options.device, len(wanted) > 1, self._records, cancel
            ):
                if isinstance(setup, EngineSetup) and wanted <= {gpu.id for gpu in setup.budget.gpus}:
                    result = dry_run(model, plan, setup, cancel)
                    self._dry_runs = {model.fingerprint: (*done, result)[-_KEPT_DRY_RUNS:]}
                    self._announce()
                    return

    def _announce(self) -> None:
        """The state is the same, but previews have changed."""
        self._pool.post(lambda: self._pool.subscribers.tell(self._pool.state))


def _files_key(model: ModelInfo, options: LoadOptions) -> tuple[str | None, ...]:
    return model.fingerprint, options.draft, options.projector
