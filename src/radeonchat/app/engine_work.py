"""Adding, testing and removing engines, for the window and the command line. Every function blocks."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from radeonchat import engines
from radeonchat.base.download import Progress
from radeonchat.base.findings import Finding
from radeonchat.base.jobs import Job
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.base.text import format_bytes
from radeonchat.hardware import Gpu, Machine
from radeonchat.runtime import Runtime

T = TypeVar("T")


class Outcome(Struct, frozen=True):
    """Of adding an engine, which stays in place even if it fails its test."""

    backend: Backend
    done: str  # "installed" or "built"
    problem: Finding | None
    warnings: tuple[Finding, ...] = ()

    @property
    def finding(self) -> Finding:
        opening = f"{BACKEND_NAMES[self.backend]} is {self.done}"
        if self.problem:
            return replace(self.problem, title=f"{opening}, but does not work yet. {self.problem.title}")
        return Finding("none", f"{opening} and passed its test.", severity="info")


def needed_engine(machine: Machine, gpu: Gpu | None) -> engines.BackendStatus | None:
    """The one download that stands between this GPU and running models, if there is one."""
    if gpu is None:
        return None
    vulkan, rocm = (engines.backend_status(backend, machine, gpu) for backend in ("vulkan", "rocm"))
    return vulkan if vulkan.state == "installable" and not rocm.usable else None


class EngineWork:
    """One piece of work on the engines of this GPU."""

    def __init__(
        self,
        runtime: Runtime,
        machine: Machine,
        gpu: Gpu | None,
        on_progress: Callable[[Progress], None],
        cancel: threading.Event,
    ) -> None:
        self._runtime, self._machine, self._gpu = runtime, machine, gpu
        self._on_progress, self._cancel = on_progress, cancel

    def install(self, backend: Backend) -> Outcome:
        warnings = engines.install_engine(backend, self._machine, self._gpu, self._on_progress, self._cancel)
        return Outcome(backend, "installed", self._test_new(backend), tuple(warnings))

    def install_file(self, backend: Backend, wheel: Path) -> Outcome:
        engines.install_from_file(wheel, backend, self._machine, self._on_progress, self._cancel)
        return Outcome(backend, "installed", self._test_new(backend))

    def build(
        self, recipe: engines.Recipe, on_line: Callable[[str], None], source: Path | None = None
    ) -> Outcome:
        engines.build_engine(recipe, self._on_progress, on_line, self._cancel, source)
        return Outcome(recipe.backend, "built", self._test_new(recipe.backend))

    def remove(self, backend: Backend) -> Finding:
        # A running worker holds the files: Windows would refuse, and Linux would not free the space.
        if (loaded := self._runtime.state.loaded) and loaded.backend == backend:
            self._wait(self._runtime.unload())
        freed = engines.remove_engine(backend)
        self._runtime.refresh()
        title = f"Removed {BACKEND_NAMES[backend]}, which freed {format_bytes(freed)}."
        return Finding("none", title, severity="info")

    def retest(self, backends: Sequence[Backend]) -> None:
        """Each one's status then says how it fared."""
        self._wait(self._runtime.retest())
        for backend in backends:
            self._test(backend, only_installed=False)

    def _test_new(self, backend: Backend) -> Finding | None:
        try:
            return self._test(backend, engines.is_installed(backend))
        finally:
            self._runtime.refresh()  # which moves a loaded model to a better place

    def _test(self, backend: Backend, only_installed: bool) -> Finding | None:
        self._on_progress(Progress(0, None, label=f"Testing {BACKEND_NAMES[backend]}"))
        return self._wait(self._runtime.self_test(backend, only_installed=only_installed))

    def _wait(self, job: Job[T]) -> T:
        while True:
            if self._cancel.is_set():
                job.cancel()
            with suppress(TimeoutError):
                return job.result(0.1)
