"""How much of a prompt one step may read while other requests wait for the next."""

from time import perf_counter

from radeonchat.worker.native.context import Context

# A GPU that holds only part of the model fetches the rest for every batch, however small.
_SMALLEST_ON_GPU, _SMALLEST_ON_CPU = 256, 16
_WRITERS_SHARE = 0.5  # of the time that a piece took


class ReadingPace:
    def __init__(self, context: Context, step_seconds: float) -> None:
        self._step_seconds = step_seconds
        self._largest = context.batch_size
        self._smallest = min(self._largest, _SMALLEST_ON_GPU if context.uses_gpu else _SMALLEST_ON_CPU)
        self.piece = self._smallest
        self._resumes_at = 0.0

    @property
    def is_due(self) -> bool:
        """After each piece of a long prompt, replies get some steps to themselves."""
        return perf_counter() >= self._resumes_at

    def record(self, tokens: int, seconds: float, *, has_more: bool) -> None:
        if seconds > self._step_seconds:
            self.piece = max(self._smallest, self.piece // 2)
        elif seconds < self._step_seconds / 2 and 2 * tokens > self.piece:
            self.piece = min(self._largest, self.piece * 2)
        self._resumes_at = perf_counter() + _WRITERS_SHARE * seconds if has_more else 0.0
