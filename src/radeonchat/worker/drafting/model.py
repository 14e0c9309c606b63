"""Guesses with a small model of the same vocabulary."""

from collections.abc import Sequence
from time import perf_counter

from radeonchat.inference import DrafterKind
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.cache.tokens import shared_length
from radeonchat.worker.native.batch import Piece
from radeonchat.worker.native.context import Context

_CATCH_UP_SECONDS = 0.1
_CLOSE_BEHIND = 8  # tokens that are read along with the first guess
_SCRATCH = 1


class ModelDrafter:
    """It holds the text of one sequence: the last that it guessed for."""

    kind: DrafterKind = "model"
    follower = None

    def __init__(self, context: Context, shared_tokens: int) -> None:
        """Only the first `shared_tokens` of the two vocabularies are the same."""
        self._context, self._shared_tokens = context, shared_tokens
        self._own = TokenSequence(context, 0)
        self._known: list[int] | None = None  # the list of ids that `_text` was made from
        self._known_length = 0
        self._text: list[int] = []

    def observe(self, sequence: TokenSequence, kept: Sequence[int], index: int, has_outputs: bool) -> None:
        """It reads only when it is asked to guess."""

    def catch_up(self, sequence: TokenSequence) -> bool:
        self._follow(sequence.tokens.ids)
        began = perf_counter()
        while len(self._text) - len(self._own.tokens) > _CLOSE_BEHIND:
            if perf_counter() - began > _CATCH_UP_SECONDS:
                return False
            self._append(self._text[len(self._own.tokens) :][: self._context.batch_size], 0)
            self._context.wait()
        return True

    def propose(self, sequence: TokenSequence, token: int, limit: int) -> list[int]:
        if token >= self._shared_tokens:
            return []
        self._append([*self._text[len(self._own.tokens) :], token], 1)
        guesses = [self._context.best_token()]
        # Recurrent layers cannot take back several steps, so those guess on a copy of their state.
        is_recurrent = self._context.model.is_recurrent
        if is_recurrent and limit > 1:
            self._context.memories[_SCRATCH].share(self._own.number)
        for position in range(len(self._own.tokens), len(self._own.tokens) + limit - 1):
            if is_recurrent:
                self._context.decode([Piece(_SCRATCH, position, guesses[-1:], 1)])
            else:
                self._append(guesses[-1:], 1)
            guesses.append(self._context.best_token())
        if is_recurrent:
            self._context.memories[_SCRATCH].remove_from(0)
        return [guess if 0 <= guess < self._shared_tokens else 0 for guess in guesses]

    def close(self) -> None:
        self._context.close()

    def _follow(self, ids: list[int]) -> None:
        """While a reply is written its list of ids only grows, so the text need not be compared again."""
        is_same = ids is self._known
        if not is_same:
            self._known, self._known_length, self._text = ids, 0, []
        checked = min(len(self._text), len(self._own.tokens))
        self._text += [token for token in ids[self._known_length :] if 0 <= token < self._shared_tokens]
        self._known_length = len(ids)
        self._own.rewind(checked + shared_length(self._own.tokens.ids[checked:], self._text[checked:]))

    def _append(self, tokens: list[int], outputs: int) -> None:
        self._context.decode([self._own.piece(tokens, outputs)])
        self._own.tokens.ids += tokens
