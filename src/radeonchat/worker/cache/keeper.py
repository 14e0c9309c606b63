"""Shares the slots out, so that each chat and each client finds its prompt cache again."""

import itertools
from dataclasses import dataclass

import psutil

from radeonchat.worker.cache.disk import DiskStore
from radeonchat.worker.cache.one_offs import OneOffs
from radeonchat.worker.cache.sequence import Follower, TokenSequence, shared_with
from radeonchat.worker.cache.snapshot import Snapshot
from radeonchat.worker.cache.tokens import Tokens
from radeonchat.worker.native.context import Context

# Shorter text is read again faster than it is worth a file.
MIN_TOKENS_ON_DISK = 256
_WORTH_KEEPING = 32


@dataclass(eq=False)
class Slot:
    sequence: TokenSequence
    busy: bool = False
    owner: str = ""  # the chat whose cache it holds
    unsaved: bool = False
    settled: int = 0  # a prompt that shares this many cells goes on with the same conversation
    came_back: bool = False  # its conversation has had more than one turn
    used_at: int = 0


class CacheKeeper:
    def __init__(self, context: Context, follower: Follower | None, disk: DiskStore | None) -> None:
        self._context, self._disk = context, disk
        self.slots = [
            Slot(TokenSequence(context, number, follower)) for number in range(len(context.memories))
        ]
        self._parked: tuple[str, Snapshot] | None = None  # the last one that the disk did not take
        self._one_offs = OneOffs(len(self.slots))
        self._clock = itertools.count(1)

    @property
    def free_cells(self) -> int:
        """Cells that slots share are counted for each, so there may be more."""
        return self._context.size - sum(len(slot.sequence.tokens.ids) for slot in self.slots)

    def take(self, key: str, prompt: Tokens, settled: int) -> tuple[Slot, int]:
        """An idle slot holding as much of `prompt` as can be had, and where `prompt` left what was known."""
        shared = {slot: shared_with(slot.sequence.tokens, prompt) for slot in self.slots}
        came_back = bool(key) or any(0 < slot.settled <= shared[slot] for slot in self.slots)
        if not key:
            came_back = self._one_offs.note(prompt, settled, is_known=came_back)
            if self._context.idle_cells_cost and not came_back:
                # A few shared cells are not worth keeping the far end of the cache in use.
                shared = {slot: length * (length >= _WORTH_KEEPING) for slot, length in shared.items()}
        slot = self._choose(key, shared, None if came_back else self._spent_one_off())
        parked = self._unpark(key)
        is_new = slot.owner != key
        if is_new:
            self._put_away(slot, may_park=True)
        slot.busy, slot.owner, slot.unsaved, slot.settled = True, key, True, settled
        slot.came_back = came_back
        sequence, parted = slot.sequence, max(shared.values())
        donor = max(self.slots, key=lambda other: other.sequence.forkable(shared[other]))
        own, lent = sequence.reusable(shared[slot]), donor.sequence.forkable(shared[donor])
        stored = self._stored(key, parked, prompt, max(own, lent)) if is_new else None
        if stored and self._restore(slot, stored):
            parted = shared_with(sequence.tokens, prompt)
            sequence.rewind(parted)
        elif lent > own and not stored:
            sequence.fork(donor.sequence, shared[donor])
        else:
            sequence.rewind(min(shared[slot], len(sequence.tokens)))
        if self._context.idle_cells_cost and self._one_offs.is_a_run and not came_back:
            for other in self.slots:
                if not (other.busy or other.came_back):
                    self.empty(other)
        if self._context.idle_cells_cost:
            self._move_last(slot)
        return slot, parted

    def release(self, slot: Slot) -> None:
        slot.busy, slot.used_at = False, next(self._clock)

    def evict_oldest(self) -> bool:
        """Empties an idle slot, saving its chat. False if none holds anything."""
        held = [slot for slot in self.slots if not slot.busy and slot.sequence.tokens]
        if held:
            oldest = min(held, key=lambda slot: slot.used_at)
            self._put_away(oldest, may_park=True)
            self.empty(oldest)
        return bool(held)

    def empty(self, slot: Slot) -> None:
        slot.sequence.clear()
        slot.owner, slot.settled = "", 0

    def empty_all(self, *, wipe: bool = False) -> None:
        for slot in self.slots:
            self.empty(slot)
        self._context.clear(wipe=wipe)

    def save_all(self) -> None:
        for slot in self.slots:
            self._put_away(slot, may_park=False)

    def forget(self, key: str) -> None:
        self._unpark(key)
        for slot in self.slots:
            if key and slot.owner == key:
                slot.owner = ""
                if not slot.busy:
                    self.empty(slot)

    def _spent_one_off(self) -> Slot | None:
        """The oldest slot whose prompt had no second turn. The latest is spared: its own may be coming."""
        one_offs = [slot for slot in self.slots if not (slot.busy or slot.came_back)]
        return min(one_offs, key=lambda slot: slot.used_at) if len(one_offs) > 1 else None

    def _choose(self, key: str, shared: dict[Slot, int], spent: Slot | None) -> Slot:
        def merit(slot: Slot) -> tuple[bool, int, bool, bool, int]:
            # Anything else that it shares with a slot, a prompt can have as a copy.
            goes_on = not slot.owner and shared[slot] >= slot.settled
            is_cheap = not slot.owner and len(slot.sequence.tokens) < _WORTH_KEEPING
            is_own = bool(key) and slot.owner == key
            return is_own, shared[slot] if goes_on else 0, is_cheap, slot is spent, -slot.used_at

        return max((slot for slot in self.slots if not slot.busy), key=merit)

    def _move_last(self, slot: Slot) -> None:
        """The graph ends with every sequence's samplers, used or not. Vulkan sleeps through its first four
        fifths, and wakes late if the work is done by then: 2% of a fast GPU's step.
        """
        last = max(self.slots, key=lambda other: other.sequence.number)
        if not last.busy:
            slot.sequence.trade_numbers(last.sequence, spare=len(self.slots))

    def _unpark(self, key: str) -> Snapshot | None:
        if not self._parked or self._parked[0] != key:
            return None
        (_, snapshot), self._parked = self._parked, None
        return snapshot

    def _stored(self, key: str, parked: Snapshot | None, prompt: Tokens, held: int) -> Snapshot | None:
        if parked and shared_with(parked.tokens, prompt) > held:
            return parked
        return self._disk.load(key, prompt, longer_than=held) if key and self._disk else None

    def _restore(self, slot: Slot, snapshot: Snapshot) -> bool:
        slot.sequence.clear()
        while self.free_cells < len(snapshot.tokens):
            if not self.evict_oldest():
                return False
        slot.sequence.restore(snapshot)
        return True

    def _put_away(self, slot: Slot, *, may_park: bool) -> None:
        tokens = slot.sequence.tokens
        if not (slot.owner and slot.unsaved and tokens):
            return
        size = slot.sequence.snapshot_size()
        is_dear = len(tokens) >= MIN_TOKENS_ON_DISK or bool(tokens.images)
        disk = self._disk if self._disk and is_dear and self._disk.can_hold(size) else None
        if not (disk or may_park) or size > psutil.virtual_memory().available / 2:
            return
        snapshot = slot.sequence.snapshot()
        if disk and disk.save(slot.owner, snapshot):
            slot.unsaved = slot.busy
        elif may_park:
            self._parked = slot.owner, snapshot
