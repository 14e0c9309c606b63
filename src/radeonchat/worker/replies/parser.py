"""Turns a model's tokens into the reply that people and programs see."""

import codecs
from collections.abc import Iterable

from radeonchat.inference import Delta, Request, ToolCall
from radeonchat.worker.replies.constraints import Constraints
from radeonchat.worker.replies.markers import Markers
from radeonchat.worker.replies.reasoning import left_open, uses_channels
from radeonchat.worker.replies.splitter import Part, Splitter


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
        self._constraints = Constraints(request, prompt, template_source)
        self.grammar = self._constraints.grammar()
        self.stop_text: str | None = None
        self.tool_calls: tuple[ToolCall, ...] = ()  # the complete ones, after `finish`
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stops = Markers(request.stop)
        self._maybe_stop = ""
        self._calls: list[str] = []
        self._before_calls = _Trimmer(begun=True) if request.tools else None
        self._splitter = Splitter(
            channels=request.prompt is None and uses_channels(template_source),
            call_openers=self._constraints.call_openers,
            calls_in_text=self._constraints.calls_in_text,
            json_answer=request.json_schema is not None,
        )
        cut = request.messages[-1] if request.continue_last else None
        self._reasoning = _Trimmer(begun=bool(cut and cut.reasoning))
        if request.prompt is not None or (cut and cut.text):
            self._splitter.begin_answer()
        elif tags := left_open(request, prompt):
            self._splitter.begin_reasoning(tags)

    @property
    def stopped(self) -> bool:
        return self.stop_text is not None

    def feed(self, piece: bytes, control: bool) -> Delta:
        if self.stopped or (control and not self._splitter.has_use_for(piece.decode(errors="replace"))):
            return Delta()
        return self._sort(self._splitter.feed(self._decoder.decode(piece)))

    def finish(self) -> Delta:
        last = self._sort(self._splitter.finish())
        self.tool_calls = self._constraints.read_calls("".join(self._calls))
        return Delta(last.text + self._show(self._maybe_stop), last.reasoning)

    def _show(self, text: str) -> str:
        return self._before_calls.feed(text) if self._before_calls else text

    def _sort(self, parts: Iterable[tuple[Part, str]]) -> Delta:
        answer = reasoning = ""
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
                self._calls.append(text)
        return Delta(answer, reasoning)
