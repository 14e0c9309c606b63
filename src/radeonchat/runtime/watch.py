"""Follows the GPU's readings: passes them on, notices a spill, and keeps the budget current."""

import threading

from msgspec.structs import replace

from radeonchat.base.text import MIB, format_bytes
from radeonchat.diagnosis import finding_for
from radeonchat.hardware import Gpu, Machine, Monitor, Reading, SpillWatch
from radeonchat.runtime.loading.attempt import Running
from radeonchat.runtime.publisher import StatePublisher, Subscribers
from radeonchat.worker.protocol import Device

_NOTICEABLE = 64 * MIB


class Watch:
    def __init__(self, publisher: StatePublisher) -> None:
        self.subscribers = Subscribers[Reading]()
        self._publisher = publisher
        self._lock = threading.Lock()
        self._monitor: Monitor | None = None
        self._visible = False
        self._gpu: Gpu | None = None
        self._spill: SpillWatch | None = None
        self._spilled = 0
        self._ours = 0
        self._others: int | None = None  # what other programs held when the budget was last set
        self._engine_view: Device | None = None
        self._os_is_blind = False

    @property
    def needs_engine_view(self) -> bool:
        """The OS says nothing of another vendor's memory, so the worker is asked."""
        return self._visible and self._os_is_blind and self._ours > 0

    def set_engine_view(self, device: Device) -> None:
        self._engine_view = device

    def set_visible(self, visible: bool) -> None:
        with self._lock:
            self._visible = visible
            if self._monitor:
                self._monitor.set_visible(visible)

    def follow(self, machine: Machine, gpu: Gpu | None, running: Running | None) -> None:
        placed = (
            next(iter(running.loaded.placement.gpus.values())).total if running and running.targets else 0
        )
        with self._lock:
            if self._monitor is None:
                self._monitor = Monitor(machine, self._on_reading)
                self._monitor.set_visible(self._visible)
            self._gpu, self._ours = gpu, (running.loaded.used_bytes or placed) if running else 0
            self._spill = SpillWatch(gpu, placed) if gpu and placed else None
            self._spilled, self._others, self._engine_view = 0, None, None
            self._monitor.watch(gpu, running.worker.pid if running else None)
        self._publisher.set_finding("spilled_to_ram", None)

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()

    def _on_reading(self, reading: Reading) -> None:
        self._os_is_blind = reading.vram_used is None and not reading.asleep
        if self._os_is_blind and (device := self._engine_view):
            used = device.total_bytes - device.free_bytes
            reading = replace(
                reading, vram_total=device.total_bytes, vram_used=used, vram_ours=min(used, self._ours)
            )
        elif spill := self._spill:
            self._note_spill(spill.update(reading))
        self._note_other_programs(reading)
        self.subscribers.tell(reading)

    def _note_spill(self, spilled: int) -> None:
        if bool(spilled) == bool(self._spilled) and abs(spilled - self._spilled) < _NOTICEABLE:
            return
        self._spilled = spilled
        title = f"{format_bytes(spilled)} of the model was pushed out of GPU memory, which slows replies."
        finding = finding_for("spilled_to_ram", title=title, action="refit") if spilled else None
        self._publisher.set_finding("spilled_to_ram", finding)

    def _note_other_programs(self, reading: Reading) -> None:
        state, gpu = self._publisher.state, self._gpu
        settled = state.phase not in ("checking", "loading", "warming", "measuring")
        if reading.vram_used is None or state.budget is None or gpu is None or not settled:
            return
        others = reading.vram_used - (self._ours if reading.vram_ours is None else reading.vram_ours)
        if self._others is None:
            self._others = others
        elif abs(grown := others - self._others) >= _NOTICEABLE:
            self._others = others
            gpus = tuple(
                replace(old, free_bytes=min(old.total_bytes, max(0, old.free_bytes - grown)))
                if old.id == gpu.pci
                else old
                for old in state.budget.gpus
            )
            self._publisher.change(budget=replace(state.budget, gpus=gpus))
