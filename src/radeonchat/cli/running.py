"""What the commands that run a model share."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from radeonchat.base.jobs import Job
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.cli.output import show_progress
from radeonchat.runtime import Runtime, State

_PHASES = {
    "checking": "Checking the GPU",
    "loading": "Loading",
    "warming": "Warming up",
    "reading": "Reading",
}

# Before its worker starts, a load reads many small files, and would wait 5 ms for its turn after each.
_SHARING_SECONDS = 0.0002

T = TypeVar("T")


@contextmanager
def command_runtime(settings: SettingsStore, *, warm_shaders: bool) -> Iterator[Runtime]:
    """A runtime that shows its progress on the terminal, and is closed afterwards."""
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


@contextmanager
def loading(runtime: Runtime, path: Path, options: LoadOptions) -> Iterator[None]:
    """Loads the model while the block imports and starts other things, and waits for it afterwards."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SHARING_SECONDS)
    try:
        job = runtime.load(path, options)
        yield
    finally:
        sys.setswitchinterval(usual)
    wait_for(job)


def wait_for(job: Job[T]) -> T:
    # On Windows, a wait without a timeout cannot be interrupted by Ctrl+C.
    while True:
        with suppress(TimeoutError):
            return job.result(0.2)
