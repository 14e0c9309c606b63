"""Turns texts into vectors, with an encoder (BERT and its kin) or with a decoder's last token."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, failure
from radeonchat.inference import Progress, Vectors
from radeonchat.worker import protocol
from radeonchat.worker.calls import Call
from radeonchat.worker.native.batch import Piece
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.model import Model
from radeonchat.worker.native.spare_cores import SpareCores
from radeonchat.worker.native.vocabulary import Vocabulary

_TEXTS_AT_ONCE = 8
# Attention's work grows with the square of a batch, so short texts are packed no further than this.
_PACKED_TOKENS = 512
_MEAN, _FIRST, _LAST = 1, 2, 3  # ways of pooling
# No real text has this many characters to a token, so the rest need not be tokenized.
_CHARACTERS_PER_TOKEN = 64


def embedding_context(model: Model, spec: protocol.LoadSpec, cores: SpareCores) -> Context:
    is_causal = model.setting("attention.causal") != "false" and "embedding" not in model.architecture
    pooling = int(model.setting("pooling_type") or 0) or (_LAST if is_causal else _MEAN)
    if pooling not in (_MEAN, _FIRST, _LAST):
        raise failure(
            "invalid_request", "This model ranks texts, and gives no embeddings.", "Choose another."
        )
    # The engine aborts on a position that the model was not trained for.
    longest = min(spec.context, model.trained_context or spec.context)
    # Only a causal model's last token is the same whether its text is read whole or in pieces.
    batch = min(spec.micro_batch, longest) if is_causal and pooling == _LAST else longest
    spec = replace(spec, context=longest, micro_batch=batch, slots=min(_TEXTS_AT_ONCE, batch), rollback=0)
    context = Context(
        model, spec, cores, 0, embeddings=True, pooling_type=pooling, n_outputs_max=0, n_outputs_max_per_seq=0
    )
    context.size = longest  # the engine rounds it up
    return context


class Embedder:
    """Commands take turns batch by batch, so that a question does not wait for a whole folder."""

    def __init__(self, context: Context) -> None:
        self._context, self._vocabulary = context, Vocabulary(context.model.handle)
        self._working: deque[tuple[Call, Iterator[None]]] = deque()

    @property
    def is_busy(self) -> bool:
        return bool(self._working)

    def handle(self, call: Call, command: protocol.Command) -> None:
        match command:
            case protocol.Embed(texts, truncate):
                self._working.append((call, self._embed(call, texts, truncate)))
            case protocol.WarmUp():
                call.finish(self.warm_up(call, command))
            case protocol.SaveCache() | protocol.Forget():
                call.finish(protocol.Done())
            case _:
                raise failure("not_a_chat_model", "This model cannot write text.", "Choose a chat model.")

    def warm_up(
        self, call: Call, _command: protocol.WarmUp, _go_on: Callable[[], bool] | None = None
    ) -> protocol.Done:
        self._vectors(call, [self._tokenize("Does this make sense?", 0, truncate=True)])
        return protocol.Done()

    def step(self) -> bool:
        if not self._working:
            return False
        call, batches = self._working.popleft()
        try:
            if not call.done():
                next(batches, None)
                self._working.append((call, batches))
        except Exception as error:
            call.fail(error)
        return True

    def close(self) -> None:
        self._working.clear()

    def _embed(self, call: Call, texts: tuple[str, ...], truncate: bool) -> Iterator[None]:
        # All are checked before any is worked on. It never "begins", so a cancel ends it at once.
        waiting = deque(self._tokenize(text, number, truncate) for number, text in enumerate(texts))
        total, rows = sum(map(len, waiting)), list[bytes]()
        room = min(_PACKED_TOKENS, self._context.batch_size)
        while waiting:
            pack = [waiting.popleft()]
            while (
                waiting
                and len(pack) < len(self._context.memories)
                and sum(map(len, pack)) + len(waiting[0]) <= room
            ):
                pack.append(waiting.popleft())
            rows += self._vectors(call, pack)
            if waiting:
                call.send(Progress(len(rows) / len(texts)))
                yield
        call.finish(Vectors(tuple(rows), total))

    def _tokenize(self, text: str, number: int, truncate: bool) -> list[int]:
        limit = self._context.size
        head = text[: limit * _CHARACTERS_PER_TOKEN]
        tokens = self._vocabulary.encode_document(head, limit if truncate else None)
        if not tokens:
            raise failure("invalid_request", f"Text {number + 1} is empty.", param="input")
        if not truncate and (len(tokens) > limit or len(head) < len(text)):
            title = f"Text {number + 1} is too long: this model reads {limit:,} tokens at once."
            raise failure("prompt_too_long", title, "Split it into shorter texts.", param="input")
        return tokens

    def _vectors(self, call: Call, pack: list[list[int]]) -> list[bytes]:
        context, size = self._context, self._context.batch_size
        context.clear()
        with context.interruptible(call.cancelling):
            for start in range(0, len(pack[0]), size):  # only a text that is alone needs several batches
                if call.cancelling.is_set():
                    raise Cancelled
                parts = [tokens[start : start + size] for tokens in pack]
                context.decode(Piece(number, start, part, len(part)) for number, part in enumerate(parts))
        vectors = np.stack([context.embedding(number) for number in range(len(pack))])
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            context.clear(wipe=True)
            raise failure("wrong_results", "The model's output is not made of usable numbers.")
        return [row.tobytes() for row in vectors / lengths]
