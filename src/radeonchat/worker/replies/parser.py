"""Turns a model's tokens into the reply that people and programs see."""

from collections.abc import Iterable

from radeonchat.inference import CallDelta, Delta, Request, ToolCall
from radeonchat.worker.replies.calls.reader import CallReader
from radeonchat.worker.replies.markers import Markers
from radeonchat.worker.replies.shape import ReplyShape
from radeonchat.worker.replies.splitter import Part


class _Trimmer:
    """Holds white space back until more text follows it."""

    def __init__(self, *, begun: bool) -> None:
        self._begun = begun
        self._held = ""

    def feed(self, text: str) -> str:
        text = self._held + text if self._begun else text.lstrip()
        shown = text.rstrip()
        self._held = text[len(shown) :]
        self._begun = self._begun or bool(shown)
        return shown


class ReplyParser:
    """One reply. Stop strings apply to the answer alone, never to reasoning or to a call."""

    def __init__(self, request: Request, prompt: str, template_source: str) -> None:
        shape = ReplyShape(request, prompt, template_source)
        self.stop_text: str | None = None
        self._splitter = shape.splitter()
        self._must_call = shape.must_call
        self._calls = CallReader(shape.format, shape.tools, shape.argument_types)
        self._stops = Markers(request.stop)
        self._maybe_stop = ""
        self._before_calls = _Trimmer(begun=True) if request.tools else None
        self._reasoning = _Trimmer(begun=bool(shape.cut and shape.cut.reasoning))

    @property
    def stopped(self) -> bool:
        return self.stop_text is not None

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The complete ones."""
        return tuple(self._calls.calls)

    def feed(self, piece: bytes, control: bool) -> Delta:
        return self._sort(self._splitter.feed(piece, control))

    def finish(self, *, cut: bool = False) -> Delta:
        """`cut` says that the model did not end the reply itself."""
        last = self._sort(self._splitter.finish(cut=cut or self._must_call))
        return Delta(last.text + self._show(self._maybe_stop), last.reasoning)

    def _show(self, text: str) -> str:
        return self._before_calls.feed(text) if self._before_calls else text

    def _sort(self, parts: Iterable[tuple[Part, str]]) -> Delta:
        answer = reasoning = ""
        calls: tuple[CallDelta, ...] = ()
        for part, text in parts:
            if self.stopped:
                break
            if part == "answer":
                shown, stop, rest = self._stops.partition(self._maybe_stop + text)
                self.stop_text, self._maybe_stop = stop or None, "" if stop else rest
                answer += self._show(shown)
            elif part == "reasoning":
                reasoning += self._reasoning.feed(text)
            else:
                calls += self._calls.feed(text)
        return Delta(answer, reasoning, calls=calls)
