"""A model that has loaded: its worker, and what it holds."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from radeonchat.runtime.loading.room import Neighbour
from radeonchat.runtime.loading.setups import EngineSetup, Target
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.runtime.state import Loaded
from radeonchat.worker import protocol


class Running(NamedTuple):
    worker: WorkerProcess
    setup: EngineSetup
    targets: tuple[Target, ...]  # those in use
    loaded: Loaded
    file_stamps: dict[Path, tuple[int, int]]

    @property
    def names(self) -> dict[str, str]:
        """What the worker calls each GPU, by the GPU's id."""
        ids = (target.budget.id for target in self.targets)
        return dict(zip(ids, self.setup.narrowed(self.targets)[1], strict=True))

    @property
    def placed(self) -> dict[str, int]:
        """The engine's buffers on each GPU."""
        buffers = self.loaded.placement.gpus
        return {gpu: buffers.get(name, protocol.Buffers()).total for gpu, name in self.names.items()}

    @property
    def held(self) -> dict[str, int]:
        """The same with the driver's overhead, and the projector."""
        held, loaded = self.placed, self.loaded
        if held:
            overhead = max(0, (loaded.used_bytes or 0) - sum(held.values()))
            held[loaded.device] += overhead + (loaded.projector.gpu_bytes if loaded.projector else 0)
        return held

    @property
    def driver(self) -> str:
        """In words; empty for the CPU."""
        if not self.targets:
            return ""
        device, gpu, _ = self.targets[0]
        return ", ".join(dict.fromkeys(filter(None, [device.driver, gpu.driver_version if gpu else None])))

    def as_neighbour(self, path: Path, movable: bool) -> Neighbour:
        loaded, ram = self.loaded, self.loaded.placement.ram
        projector = None if loaded.projector else loaded.plan.projector
        promised = {loaded.device: projector.bytes} if projector and projector.on_gpu else {}
        return Neighbour(
            path, self.held, promised, ram.total, ram.weights if loaded.plan.mmap else 0, movable
        )

    def files_changed(self) -> bool:
        """A mapped file that is overwritten gives other answers without a word. A deleted one still works."""
        try:
            return stamps_of(self.file_stamps) != self.file_stamps
        except OSError:
            return False


def stamps_of(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    return {file: ((status := file.stat()).st_size, status.st_mtime_ns) for file in files}
