"""Sorts a model's tokens into answer, reasoning and tool calls as they arrive."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from radeonchat.worker.replies.calls.formats import ToolFormat
from radeonchat.worker.replies.framing import CHANNEL, COMMON_TAGS, HARMONY, MESSAGE, Framing, Tags
from radeonchat.worker.replies.markers import Markers

Part = Literal["answer", "reasoning", "calls"]
# "opening" is before a part has begun, and "label" before the first word of reasoning.
_Place = Part | Literal["opening", "label", "header"]

# Blank lines, and the one space that SentencePiece models start with. Indentation stays.
_LEAD_IN = re.compile(r"\A\s*\n|\A (?=\S)")


class Splitter:
    """Markers of reasoning count only where a part can begin, so an answer is free to quote them."""

    def __init__(
        self, framing: Framing, calls: ToolFormat | None, bare_starts: Sequence[str], *, json_answer: bool
    ) -> None:
        self._framing, self._calls, self._json_answer = framing, calls, json_answer
        self._call_starts = (calls.opener, *bare_starts) if calls else ()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._controls: set[str] = set()  # control tokens that are held back as a piece of some marker
        self._held = self._header = ""
        self._tags = COMMON_TAGS[0]
        self._place: _Place
        self._markers: Markers
        self._open()

    def begin_answer(self) -> None:
        framing = self._framing
        markers = [*framing.silent, *(tags.opener for tags in framing.tags if framing.reasons_anywhere)]
        markers += self._call_starts if self._calls and self._calls.in_text else ()
        self._place, self._markers = "answer", Markers(() if self._json_answer else markers)

    def begin_reasoning(self, tags: Tags, *, fresh: bool) -> None:
        self._tags = tags
        if fresh:  # some models repeat an opener that their prompt ends with
            self._place, self._markers = "label", Markers([tags.opener, tags.label])
        else:
            opener = self._calls.opener if self._calls and self._calls.ends_reasoning else ""
            self._place, self._markers = "reasoning", Markers([tags.closer, opener])

    def feed(self, piece: bytes, control: bool) -> list[tuple[Part, str]]:
        text = self._decoder.decode(piece)
        # A grammar has counted every character of JSON and of calls, so none may go missing there.
        if control and not self._is_verbatim and self._place != "header":
            if self._place != "label" and not self._markers.any_holds(text):
                return []
            self._controls.add(text)
        parts = list(self._sort(self._held + text))
        if self._controls:
            self._controls = {piece for piece in self._controls if piece in self._held}
        return parts

    def finish(self, *, cut: bool) -> list[tuple[Part, str]]:
        """What looked like the start of a marker was text after all, unless the reply was cut there."""
        held, self._held = self._held, ""
        own = [*self._call_starts, *self._framing.silent, *self._framing.headers]
        own += [
            marker
            for tags in (*self._framing.tags, *[self._tags] * (self._place == "reasoning"))
            for marker in (tags.opener, tags.closer)
        ]
        if self._place in ("header", "calls") or (cut and Markers(own).could_become(held.lstrip())):
            return []
        if self._place == "opening":
            return [("answer", self._shown(held).strip())]
        return [("answer" if self._place == "answer" else "reasoning", self._shown(held))]

    @property
    def _is_verbatim(self) -> bool:
        return self._place == "calls" or (self._place == "answer" and self._json_answer)

    def _shown(self, text: str) -> str:
        if self._controls and not self._is_verbatim:
            for control in self._controls:
                text = text.replace(control, "")
        return text

    def _sort(self, text: str) -> Iterator[tuple[Part, str]]:
        self._held = ""
        while text:
            if self._place in ("opening", "label"):
                bare = text.lstrip()
                if marker := self._markers.at_start(bare):
                    text = self._after(marker, bare[len(marker) :])
                elif self._markers.could_become(bare):
                    self._held = text
                    return
                elif self._place == "label":
                    self.begin_reasoning(self._tags, fresh=False)
                else:
                    self.begin_answer()
                    text = _LEAD_IN.sub("", text)
                continue
            before, marker, text = self._markers.partition(text)
            if self._place == "header":
                self._header += before
            elif before:
                yield self._place, self._shown(before)
            if not marker:
                self._held = text
                return
            text = self._after(marker, text)

    def _open(self) -> None:
        framing = self._framing
        self._openers = {
            tags.opener: tags for tags in (*COMMON_TAGS, *(() if framing.headers else framing.tags))
        }
        ignored = (*framing.silent, *(tags.closer for tags in framing.tags))
        # A call that starts in a header is found there.
        calls = (start for start in self._call_starts if not start.startswith(framing.headers))
        self._place, self._markers = (
            "opening",
            Markers((*self._openers, *ignored, *framing.headers, CHANNEL, *calls)),
        )

    def _after(self, marker: str, text: str) -> str:
        """Moves past a marker, and returns the text still to be sorted."""
        if marker in self._call_starts:
            self._place, self._markers = "calls", Markers(())
            return marker + text
        if self._place == "header":
            if re.search(self._framing.reasoning_header, self._header):
                self.begin_reasoning(self._framing.tags[0], fresh=False)
            else:
                self.begin_answer()
        elif marker == CHANNEL or marker in self._framing.headers:
            self._framing = self._framing if self._framing.headers else HARMONY
            self._place, self._header = "header", ""
            self._markers = Markers([MESSAGE, *self._call_starts])
            return marker + text
        elif self._place == "label":
            if marker == self._tags.label:
                self.begin_reasoning(self._tags, fresh=False)
        elif marker in self._openers:
            self.begin_reasoning(self._openers[marker], fresh=True)
        else:
            self._open()
        return text
