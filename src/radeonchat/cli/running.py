"""What the commands that run a model share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from radeonchat.base.jobs import Job
from radeonchat.base.settings import SettingsStore
from radeonchat.cli.output import note, show_progress
from radeonchat.runtime import Runtime, State

_PHASES = {
    "checking": "Checking the GPU",
    "loading": "Loading",
    "warming": "Warming up",
    "reading": "Reading",
}

T = TypeVar("T")


@contextmanager
def command_runtime(settings: SettingsStore, *, warm_shaders: bool) -> Iterator[Runtime]:
    """A runtime that shows its progress on the terminal, and is closed afterwards."""
    if settings.problem:
        note(settings.problem.message)
    showing = False

    def show(state: State) -> None:
        nonlocal showing
        label = _PHASES.get(state.phase, "")
        if label or showing:
            show_progress(f"{label} {state.progress:.0%}" if label and state.progress else label)
        showing = bool(label)

    with closing(Runtime(settings, interactive=False, warm_shaders=warm_shaders)) as runtime:
        runtime.subscribe(show)
        yield runtime


def wait_for(job: Job[T]) -> T:
    # On Windows, a wait without a timeout cannot be interrupted by Ctrl+C.
    while True:
        with suppress(TimeoutError):
            return job.result(0.2)
