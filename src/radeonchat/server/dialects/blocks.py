"""A reply as a run of blocks, each of one kind, for the APIs that stream it so."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from radeonchat.inference import CallDelta, Delta, Logprob, Reply

Kind = Literal["reasoning", "text", "call"]


class Block(Struct):
    index: int
    kind: Kind
    call_id: str = ""
    name: str = ""
    pieces: list[str] = []
    logprobs: list[Logprob] = []

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Step(Struct, frozen=True):
    what: Literal["open", "add", "close"]
    block: Block
    piece: str = ""
    logprobs: tuple[Logprob, ...] = ()


def unsent_calls(reply: Reply, sent: Iterable[str]) -> tuple[CallDelta, ...]:
    """Whole, those of the reply's calls whose ids did not come up while it was written."""
    ids = list(sent)
    calls = (call for call in reply.tool_calls if call.id not in ids)
    return tuple(CallDelta(index, c.id, c.name, c.arguments) for index, c in enumerate(calls, len(ids)))


class Blocks:
    def __init__(self) -> None:
        self.all: list[Block] = []
        self._open: Block | None = None
        self._calls: dict[int, Block] = {}
        self._logprobs: tuple[Logprob, ...] = ()  # of tokens whose text is held back

    @classmethod
    def of(cls, reply: Reply) -> list[Block]:
        blocks = cls()
        list(blocks.add(Delta(reply.text, reply.reasoning, logprobs=reply.logprobs)))
        list(blocks.end(reply))
        return blocks.all

    def add(self, delta: Delta) -> Iterator[Step]:
        self._logprobs += delta.logprobs
        if delta.reasoning:
            yield from self._write("reasoning", delta.reasoning)
        if delta.text:
            yield from self._write("text", delta.text)
        for call in delta.calls:
            if call.index not in self._calls:
                yield from self._begin("call", call.id, call.name)
                self._calls[call.index] = self.all[-1]
            if call.arguments:
                self._calls[call.index].pieces.append(call.arguments)
                yield Step("add", self._calls[call.index], call.arguments)

    def end(self, reply: Reply) -> Iterator[Step]:
        yield from self.add(Delta(calls=unsent_calls(reply, (b.call_id for b in self._calls.values()))))
        if not self.all or self.all[-1].kind == "reasoning":  # clients expect an answer, if only an empty one
            yield from self._begin("text")
        yield from self._close()

    def _write(self, kind: Kind, piece: str) -> Iterator[Step]:
        if self._open is None or self._open.kind != kind:
            yield from self._begin(kind)
        block, logprobs = self.all[-1], self._logprobs if kind == "text" else ()
        self._logprobs = () if kind == "text" else self._logprobs
        block.pieces.append(piece)
        block.logprobs += logprobs
        yield Step("add", block, piece, logprobs)

    def _begin(self, kind: Kind, call_id: str = "", name: str = "") -> Iterator[Step]:
        yield from self._close()
        self._open = Block(len(self.all), kind, call_id, name)
        self.all.append(self._open)
        yield Step("open", self._open)

    def _close(self) -> Iterator[Step]:
        if block := self._open:
            self._open = None
            yield Step("close", block)
