"""The tokens that the context holds, and how to get back to a prefix of them on every kind of model."""

import threading
from collections.abc import Callable, Sequence

from radeonchat.base.findings import Cancelled
from radeonchat.base.text import GIB
from radeonchat.worker.cache.snapshot import Checkpoint, Snapshot, shared_length
from radeonchat.worker.native.context import Context

# Templates rewrite the last few tokens of a prompt on the next turn, so checkpoints are taken before them.
_UNSTABLE_TAIL = 12
_MAX_CHECKPOINTS = 8
_MAX_CHECKPOINT_BYTES = GIB


class TokenSequence:
    def __init__(self, context: Context, sliding_window: int, is_recurrent: bool) -> None:
        self._context = context
        self._window = sliding_window
        self.is_recurrent = is_recurrent
        self.tokens: list[int] = []
        self._checkpoints: list[Checkpoint] = []

    def clear(self, *, wipe: bool = False) -> None:
        self._context.clear(wipe=wipe)
        self.tokens, self._checkpoints = [], []

    def append(self, tokens: Sequence[int], outputs: int) -> None:
        self._context.decode(tokens, outputs)
        self.tokens += tokens

    def drop_last(self, count: int) -> None:
        """For tokens of the last batch, which never push anything needed out of a sliding window."""
        if count:
            del self.tokens[-count:]
            self._context.remove_from(len(self.tokens))

    def rewind_for(self, prompt: Sequence[int]) -> int:
        """Keeps as much of `prompt` as it can, and says how much. The last token is always read again."""
        keep = min(shared_length(self.tokens, prompt), len(prompt) - 1)
        self._checkpoints = [saved for saved in self._checkpoints if saved.length <= keep]
        if keep == len(self.tokens):
            return keep
        # A sliding window accepts a rewind that goes too far, and then gives wrong logits.
        reachable = not self._window or self._context.held_positions().start <= max(0, keep - self._window)
        if keep and reachable and self._context.remove_from(keep):
            del self.tokens[keep:]
        else:
            self._fall_back()
        return len(self.tokens)

    def _fall_back(self) -> None:
        """To the latest checkpoint, or to nothing."""
        last = self._checkpoints[-1] if self._checkpoints else None
        if (
            last
            and self._context.restore_state(last.state, partial=True)
            and self._context.remove_from(last.length)
        ):
            del self.tokens[last.length :]
        else:
            self.clear()

    def read(
        self, prompt: Sequence[int], on_progress: Callable[[float], None], cancel: threading.Event
    ) -> None:
        """Decodes the rest of `prompt`, leaving the logits of its last token."""
        first, stable = len(self.tokens), len(prompt) - _UNSTABLE_TAIL
        wants_checkpoint = first < stable and (self.is_recurrent or 0 < self._window < stable)
        try:
            with self._context.interruptible(cancel):
                while (start := len(self.tokens)) < len(prompt):
                    if cancel.is_set():
                        raise Cancelled
                    limit = stable if wants_checkpoint and start < stable else len(prompt)
                    end = min(start + self._context.batch_size, limit)
                    self.append(prompt[start:end], outputs=int(end == len(prompt)))
                    # A GPU is still busy with this batch, so only those before it count.
                    on_progress((start - first) / (len(prompt) - first))
                    if wants_checkpoint and end == stable:
                        self._take_checkpoint()
        except Cancelled:
            self._recover_from_abort()
            raise

    def _recover_from_abort(self) -> None:
        # An abort in mid-batch leaves some recurrent layers a batch ahead of the others.
        if self.is_recurrent or not self._context.remove_from(len(self.tokens)):
            self._fall_back()

    def _take_checkpoint(self) -> None:
        self._checkpoints.append(Checkpoint(len(self.tokens), self._context.save_state(partial=True)))
        affordable = _MAX_CHECKPOINT_BYTES // self._checkpoints[-1].state.size
        del self._checkpoints[: -max(1, min(_MAX_CHECKPOINTS, affordable))]

    def snapshot_size(self) -> int:
        return self._context.state_size()

    def snapshot(self) -> Snapshot:
        checkpoint = self._checkpoints[-1] if self._checkpoints else None
        return Snapshot(list(self.tokens), self._context.save_state(), checkpoint)

    def restore(self, snapshot: Snapshot) -> None:
        self.clear()
        if self._context.restore_state(snapshot.state):
            self.tokens = list(snapshot.tokens)
            self._checkpoints = [snapshot.checkpoint] if snapshot.checkpoint else []
        else:
            self.clear(wipe=True)
