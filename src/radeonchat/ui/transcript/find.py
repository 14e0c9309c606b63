"""Finding words in the chat on show."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from radeonchat.chat import ChatMessage
from radeonchat.ui import widgets
from radeonchat.ui.background import run_in_background
from radeonchat.ui.look import theme
from radeonchat.ui.transcript.markup.blocks import Code, Paragraph
from radeonchat.ui.transcript.markup.markdown import MarkdownStream
from radeonchat.ui.transcript.markup.typed import INLINE_CODE, split_code
from radeonchat.ui.transcript.view import Transcript

_DELAY_MS = 120

Match = tuple[int, int]  # a message's place in the chat, and which of its matches


class FindBar(QWidget):
    closed = Signal()

    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self._transcript = transcript
        self._matches: list[Match] = []
        self._current: Match | None = None
        self._searches = 0
        self.box = QLineEdit(placeholderText="Find in this chat", maxLength=500)
        self.box.setAccessibleName("Find in this chat")
        self.box.setFixedWidth(theme.px(240))
        self._pause = QTimer(self, singleShot=True, interval=_DELAY_MS)
        self._pause.timeout.connect(self._search)
        self.box.textChanged.connect(lambda: self._pause.start())
        self.count = widgets.label("", "caption")
        controls = widgets.row(
            None,
            self.count,
            self.box,
            widgets.IconButton("caret-up", "Previous match (Shift+F3)", partial(self.step, -1), size=16),
            widgets.IconButton("caret-down", "Next match (F3)", partial(self.step, +1), size=16),
            widgets.IconButton("x", "Close (Esc)", self.dismiss, size=16),
            margin=8,
        )
        self.setLayout(widgets.column(controls, widgets.hairline(), spacing=0))
        self.hide()

    def open(self) -> None:
        was_hidden = self.isHidden()
        self.show()
        self.box.setFocus()
        self.box.selectAll()
        if was_hidden:
            self._search()

    def dismiss(self) -> None:
        self._searches += 1
        self._pause.stop()
        self.closed.emit()
        self.hide()
        self._transcript.mark()

    def step(self, step: int) -> None:
        if self.isHidden():
            self.open()
        elif self._pause.isActive():
            self._search()
        elif self._current:
            self._go_to(self._matches[(self._matches.index(self._current) + step) % len(self._matches)])

    def recount(self) -> None:
        """The messages have changed. The view stays where it is."""
        self._search(moving=False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.step(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else +1)
        else:
            super().keyPressEvent(event)

    def _search(self, *, moving: bool = True) -> None:
        self._pause.stop()
        self._searches += 1
        self._matches, before, self._current = [], self._current, None
        search, query, transcript = self._searches, self.box.text(), self._transcript
        transcript.mark([query] if query.strip() else [])
        if not query.strip():
            return self.count.clear()

        def found(matches: list[Match]) -> None:
            if search != self._searches:
                return
            self._matches = matches
            if not matches:
                return self._say("No matches")
            # The first match of the nearest message that is on the screen or above it.
            above = [index for index, _ in matches if index <= transcript.last_on_screen]
            nearest = (above[-1], 0) if above else matches[0]
            self._go_to(before if before and not moving and before in matches else nearest, moving=moving)

        work = partial(find_matches, tuple(transcript.messages), query, formatted=transcript.renders_markdown)
        run_in_background(self, work, found)

    def _go_to(self, match: Match, *, moving: bool = True) -> None:
        self._current = match
        self._say(f"{self._matches.index(match) + 1:,} of {len(self._matches):,}")
        if moving:
            self._transcript.reveal(self._transcript.messages[match[0]].id, match[1])

    def _say(self, words: str) -> None:
        self.count.setText(words)
        widgets.announce(self, words)


def find_matches(messages: Sequence[ChatMessage], query: str, *, formatted: bool) -> list[Match]:
    """In the words as they are shown, so a phrase is found although part of it is bold."""
    pattern, words = re.compile(re.escape(query), re.IGNORECASE), re.findall(r"\w+", query.lower())
    matches: list[Match] = []
    for index, message in enumerate(messages):
        text = "" if message.role not in ("user", "assistant") else message.text
        source = text.lower()
        if formatted and all(word in source for word in words):
            text = _as_shown(text, typed=message.role == "user")
        elif formatted:
            text = ""
        count = len(pattern.findall(message.reasoning)) + len(pattern.findall(text))
        matches += [(index, number) for number in range(count)]
    return matches


@lru_cache(maxsize=4096)
def _as_shown(text: str, *, typed: bool) -> str:
    if typed:
        parts = split_code(text)
        return "\n".join(
            part.text if isinstance(part, Code) else INLINE_CODE.sub(r"\1", part) for part in parts
        )
    return "\n".join(_lines_of_reply(text))


def _lines_of_reply(text: str) -> Iterator[str]:
    for block in MarkdownStream().update(text, finished=True):
        if isinstance(block, Code):
            yield block.text
        elif isinstance(block, Paragraph) and block.marker:
            yield block.marker
        if not isinstance(block, Code):
            for spans in [block.spans] if isinstance(block, Paragraph) else block.cells:
                yield "".join("\n" if span.maths else span.text for span in spans)
