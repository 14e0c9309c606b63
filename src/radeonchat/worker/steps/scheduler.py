"""Which requests have a slot, and which wait or are paused for want of cells."""

from collections import deque

from radeonchat.worker.cache.keeper import CacheKeeper
from radeonchat.worker.steps.generation import Generation

_ROOM_FOR_REPLY = 1024


class Scheduler:
    def __init__(self, context_size: int, caches: CacheKeeper) -> None:
        self._size, self._caches = context_size, caches
        self.active: list[Generation] = []  # oldest first
        self.waiting: deque[Generation] = deque()

    @property
    def is_busy(self) -> bool:
        return bool(self.active or self.waiting)

    def add(self, generation: Generation) -> None:
        self.waiting.append(generation)

    def forget(self, key: str) -> None:
        self._caches.forget(key)
        for generation in (*self.active, *self.waiting):
            if generation.cache_key == key:
                generation.cache_key = ""

    def end_finished(self) -> None:
        """Answers those that are over or were cancelled."""
        for generation in (*self.active, *self.waiting):
            if generation.outcome or generation.call.cancelling.is_set():
                if generation in self.active:
                    self.active.remove(generation)
                    self._caches.release(generation.slot)
                else:
                    self.waiting.remove(generation)
                if generation.has_started:
                    generation.finish()

    def admit(self) -> None:
        """In the order that they came, so that a long prompt is not passed over for ever."""
        while self.waiting and len(self.active) < len(self._caches.slots) and self._fits(self.waiting[0]):
            generation = self.waiting.popleft()
            if generation.has_started or generation.call.begin():
                self.active.append(generation)
                prompt = generation.prompt
                settled = max(prompt.checkpoints, default=prompt.size - 1)
                generation.start(*self._caches.take(generation.cache_key, generation.to_read, settled))

    def make_room(self, cells: int) -> bool:
        """False if a request had to be paused for it, so that the step must be planned again."""
        while self._caches.free_cells < cells:
            if not self._caches.evict_oldest():
                self.free_some()
                return False
        return True

    def free_some(self) -> None:
        if self._caches.evict_oldest():
            return
        if len(self.active) == 1:
            self.active[0].outcome = "context_full"
            return
        newest = self.active.pop()
        newest.pause()
        self._caches.empty(newest.slot)
        self._caches.release(newest.slot)
        self.waiting.appendleft(newest)

    def fail_active(self, error: Exception) -> None:
        """After a fault in the engine, nothing that the context holds can be trusted."""
        for generation in self.active:
            generation.outcome = error
            generation.finish()
        self.active.clear()
        for slot in self._caches.slots:
            self._caches.release(slot)
        self._caches.empty_all(wipe=True)

    def _fits(self, generation: Generation) -> bool:
        reply = min(_ROOM_FOR_REPLY, self._size // 4, generation.writer.room)
        taken = sum(other.cells for other in self.active)
        return not self.active or taken + generation.cells + reply <= self._size
