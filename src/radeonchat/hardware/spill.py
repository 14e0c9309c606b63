"""Notices, from a run of readings, that a loaded model has left VRAM."""

from collections import deque

from radeonchat.base.text import MIB
from radeonchat.hardware.machine import Gpu, Reading

# This many readings in a row must agree, both to raise the alarm and to clear it.
_AGREEING = 3
# Drivers move small buffers about all the time, and a long prompt grows the staging buffers.
_NOISE_BYTES = 128 * MIB
_NOISE_SHARE = 0.02


class SpillWatch:
    """`placed_bytes` is what the engine put on this GPU. Feed it the readings of the engine's process."""

    def __init__(self, gpu: Gpu, placed_bytes: int) -> None:
        self._placed = 0 if gpu.integrated else placed_bytes
        self._noise = max(_NOISE_BYTES, _NOISE_SHARE * placed_bytes)
        self._recent: deque[int] = deque(maxlen=_AGREEING)
        self._least_shared: int | None = None
        self._seen_whole = False
        self._spilled = 0

    def update(self, reading: Reading) -> int:
        """The bytes that have spilled, or 0."""
        missing = self._missing(reading) if self._placed else None
        if missing is not None:
            self._recent.append(min(missing, self._placed))
            if len(self._recent) == _AGREEING and min(self._recent) > self._noise:
                self._spilled = sorted(self._recent)[_AGREEING // 2]
            elif max(self._recent) <= self._noise:
                self._spilled = 0
        return self._spilled

    def _missing(self, reading: Reading) -> int | None:
        """None if this reading cannot tell."""
        # A sleeping card parks its memory in RAM and takes it back when it wakes.
        if reading.asleep:
            return 0
        if reading.vram_ours is not None:
            return max(reading.evicted or 0, self._absent(reading.vram_ours, reading.shared_ours))
        if reading.evicted is not None or reading.vram_used is None:
            return reading.evicted
        return max(self._placed - reading.vram_used, self._pushed_out(reading), 0)

    def _absent(self, vram_ours: int, shared_ours: int | None) -> int:
        """Pinned host buffers fill shared memory but leave VRAM whole, so VRAM is what counts."""
        absent = max(0, self._placed - vram_ours)
        self._seen_whole |= absent <= self._noise
        # Until the counter has shown the model, it may be blind to it: then the bytes must turn up elsewhere.
        return absent if self._seen_whole else min(absent, shared_ours or 0)

    def _pushed_out(self, reading: Reading) -> int:
        """With no figures for the process: shared memory that grew while VRAM is full."""
        if reading.shared_used is None or reading.vram_used is None or reading.vram_total is None:
            return 0
        full = reading.vram_used > 0.95 * reading.vram_total
        if self._least_shared is None or not (full or self._spilled):
            self._least_shared = reading.shared_used
        return reading.shared_used - self._least_shared
