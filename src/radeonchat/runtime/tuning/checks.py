"""Checks that the user asks for: the race, and a fresh self-test. They run on the supervisor's thread."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.diagnosis import finding_for
from radeonchat.runtime.loading.self_test import check_cpu, switches_needed
from radeonchat.runtime.loading.setups import EngineSetup, find_setups
from radeonchat.runtime.machine_cache import Winner
from radeonchat.runtime.publisher import StatePublisher
from radeonchat.runtime.supervisor import Supervisor
from radeonchat.runtime.tuning.race import Entrant, Race, run_race
from radeonchat.runtime.tuning.winners import installed_backends, store_winner
from radeonchat.worker.protocol import Measure, Speed

_MEASURE = Measure(prompt_tokens=1024, tokens=64, seconds=1.5)
_SAMPLES = 2


def find_fastest(
    supervisor: Supervisor,
    publisher: StatePublisher,
    on_progress: Callable[[str, float], None],
    cancel: threading.Event,
) -> Race:
    """Leaves the model unloaded, and the winner on record for its next load."""
    on_progress("Loading the model", 0.0)
    holder = supervisor.running.loaded if supervisor.running else supervisor.reload(cancel)
    model, options, machine = publisher.state.model, publisher.state.options, publisher.state.machine
    assert model is not None and machine is not None
    supervisor.unload()
    gpu = supervisor.chosen_gpu(machine, options)
    backends = installed_backends(machine, gpu)
    entrants = [(holder.backend, holder.placement.flash_attention)]
    entrants += [
        (backend, flash) for backend in backends for flash in (True, False) if (backend, flash) != entrants[0]
    ]

    def measure(entrant: Entrant) -> list[Speed]:
        backend, flash = entrant
        # Everyone gets the same context, or the one with the least would look best.
        fair = replace(
            options,
            backend=backend,
            flash_attention=flash,
            context=holder.plan.context,
            kv_type=options.kv_type if flash else None,
        )
        running, _findings = supervisor.start(model, fair, cancel, strict=True, racing=True)
        with running.worker as worker:
            # The first run compiles shaders and fills caches.
            return [worker.call(_MEASURE, Speed, cancel, stop_seconds=0) for _ in range(1 + _SAMPLES)][1:]

    with supervisor.busy():
        publisher.change(phase="measuring")
        race = run_race(entrants, measure, on_progress)
    # "On" is stored as the engine's own choice, which is on wherever the device supports it.
    flash_attention = None if race.winner.flash_attention else False
    # A CPU that won because no GPU could start, as beside a game, must not keep the GPU out afterwards.
    if any(run.backend != "cpu" and not run.problem for run in race.runs):
        store_winner(supervisor.records, model, machine, gpu, Winner(race.winner.backend, flash_attention))
    return race


def self_test(
    supervisor: Supervisor,
    backend: Backend,
    device: str | None,
    only_installed: bool,
    cancel: threading.Event,
) -> Finding | None:
    supervisor.records.forget_tests()
    problem = None
    for setup in find_setups(backend, supervisor.refresh(), device, False, supervisor.records, cancel):
        try:
            if not isinstance(setup, EngineSetup):
                raise RadeonChatError(setup)
            if only_installed and setup.launch.engine.origin not in ("installed", "built"):
                continue
            if setup.targets:
                switches_needed(setup, setup.targets[0], supervisor.records, cancel)
            else:
                check_cpu(setup, cancel)
        except RadeonChatError as error:
            problem = error.finding
        else:
            return None
    return problem or finding_for("engine_missing")
