"""Sorts a model's text into answer, reasoning and tool calls as it arrives."""

import re
from collections.abc import Iterator
from typing import Literal

from radeonchat.worker.replies.markers import Markers
from radeonchat.worker.replies.reasoning import ANALYSIS, CHANNEL, END, MESSAGE, START, TAGS, Tags

Part = Literal["answer", "reasoning", "calls"]
# "opening" is before a part has begun; "label" and "header" are text about what follows.
_Place = Part | Literal["opening", "label", "header"]

_NO_MARKERS = Markers(())
_BY_OPENER = {tags.opener: tags for tags in TAGS}
_RECIPIENT = "to=functions."
# Blank lines, and the one space that SentencePiece models start with. Indentation stays.
_LEAD_IN = re.compile(r"\A\s*\n|\A (?=\S)")


class Splitter:
    """Markers of reasoning count only where a part can begin, so an answer is free to quote them."""

    def __init__(
        self, *, channels: bool, call_openers: tuple[str, ...], calls_in_text: bool, json_answer: bool
    ) -> None:
        self._channels = channels
        self._call_openers = call_openers
        self._calls_in_text = calls_in_text
        self._json_answer = json_answer
        self._held = self._header = self._closer = ""
        self._place: _Place = "opening"
        self._markers = _NO_MARKERS
        self._open()

    def begin_answer(self) -> None:
        markers = [END] if self._channels else self._call_openers if self._calls_in_text else []
        self._place, self._markers = "answer", Markers(() if self._json_answer else markers)

    def begin_reasoning(self, tags: Tags) -> None:
        self._channels |= tags == ANALYSIS
        self._place, self._markers, self._closer = "reasoning", Markers([tags.closer]), tags.closer

    def has_use_for(self, control: str) -> bool:
        # A grammar has counted every character of JSON and of calls, so none may go missing there.
        verbatim = self._place in ("header", "calls") or (self._place == "answer" and self._json_answer)
        return verbatim or control in self._markers

    def feed(self, text: str) -> Iterator[tuple[Part, str]]:
        text, self._held = self._held + text, ""
        while text:
            if self._place == "opening":
                bare = text.lstrip()
                if marker := self._markers.at_start(bare):
                    text = self._after(marker, bare[len(marker) :])
                elif self._markers.could_become(bare):
                    self._held = text
                    return
                else:
                    self.begin_answer()
                    text = _LEAD_IN.sub("", text)
                continue
            before, marker, text = self._markers.partition(text)
            if self._place == "header":
                self._header += before
            elif before and self._place != "label":
                yield self._place, before
            if not marker:
                self._held = text
                return
            text = self._after(marker, text)

    def finish(self) -> Iterator[tuple[Part, str]]:
        """What looked like the start of a marker was text after all."""
        held, self._held = self._held, ""
        if self._place == "opening":
            yield "answer", held.strip()
        elif self._place in ("answer", "reasoning"):
            yield self._place, held

    def _open(self) -> None:
        headers = (START, CHANNEL, _RECIPIENT) if self._channels else (CHANNEL,)
        self._place, self._markers = "opening", Markers((*_BY_OPENER, *headers, *self._call_openers))

    def _after(self, marker: str, text: str) -> str:
        """Moves past a marker, and returns the text still to be sorted."""
        if self._place == "header":
            return self._after_header(text)
        if marker in (START, CHANNEL, _RECIPIENT, END):
            self._channels, self._header = True, marker
            self._place, self._markers = "header", Markers([MESSAGE])
        elif marker in self._call_openers:
            self._place, self._markers = "calls", _NO_MARKERS
            return marker + text
        elif marker == self._closer:
            self._open()
        elif self._place == "label":
            self._place, self._markers = "reasoning", Markers([self._closer])
        else:
            tags = _BY_OPENER[marker]
            self.begin_reasoning(tags)
            if tags.label:
                self._place, self._markers = "label", Markers(["\n", tags.closer])
        return text

    def _after_header(self, text: str) -> str:
        if _RECIPIENT in self._header:
            self._place, self._markers = "calls", _NO_MARKERS
            return self._header + MESSAGE + text
        if "analysis" in self._header or " to=" in self._header.replace(" to=assistant", ""):
            self.begin_reasoning(ANALYSIS)
        else:
            self.begin_answer()
        return text
