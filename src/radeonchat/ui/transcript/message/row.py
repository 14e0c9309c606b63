"""One message: a stack of parts, each made when the message first needs it."""

from collections.abc import Callable
from typing import TypeVar, cast

from PySide6.QtCore import QPoint, Signal
from PySide6.QtWidgets import QWidget

from radeonchat.chat import ChatMessage
from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.transcript.message.bubble import Bubble
from radeonchat.ui.transcript.message.controls import Controls
from radeonchat.ui.transcript.message.editor import Editor
from radeonchat.ui.transcript.message.footer import Footer, Unfinished, Waiting
from radeonchat.ui.transcript.text.bodies import MarkdownBody, Thoughts
from radeonchat.ui.transcript.text.full_view import show_text
from radeonchat.ui.transcript.text.text_view import PlainView, TextView

W = TypeVar("W", bound=QWidget)

# Characters and lines past which a message is folded.
_QUESTION_FOLD = 2_000, 24
_REPLY_FOLD = 30_000, 1_000
_MOST_UNFOLDED = 300_000, 10_000  # a longer message opens in a window of its own


class Row(QWidget):
    resized = Signal()  # by itself, as when a formula is ready

    def __init__(self, parent: QWidget, message: ChatMessage, controls: Controls, width: int) -> None:
        super().__init__(parent)
        self.resize(width, 0)
        self.message, self._controls = message, controls
        self._parts: dict[str, QWidget] = {}  # from top to bottom
        self._spare: dict[str, QWidget] = {}
        self._fitted = False
        self._marked = False
        self.match_y: int | None = None  # where the search's current match stands, once it is written

    def set_message(self, message: ChatMessage, *, last: bool) -> None:
        self.message, controls = message, self._controls
        self._spare, self._parts, self._fitted = self._parts, {}, False
        speakers = {"user": "You", "assistant": f"Reply from {message.model or 'the model'}", "tool": "Tool"}
        self.setAccessibleName(speakers[message.role])
        if message.left_prompt:
            self._part("left", self._left_note)
        if message.role == "tool":
            self._show_call()
        if message.attachments:
            self._show_attachments()
        if message.reasoning.strip():
            self._show_reasoning()
        if message.id in controls.edits:
            self._part(f"editor {message.id}", lambda: Editor(self, message, controls)).refresh()
        else:
            self._show_text()
            if message.sources:
                self._show_sources()
            self._show_ending(can_act=last and not controls.busy)
        for part in self._spare.values():
            widgets.discard(part, self)
        self._spare = {}

    def _part(self, name: str, make: Callable[[], W]) -> W:
        if name not in self._spare:
            self._spare[name] = make()
            self._spare[name].show()
        self._parts[name] = self._spare.pop(name)
        return cast(W, self._parts[name])

    def _left_note(self) -> QWidget:
        words = widgets.label("Out of the context: the model no longer sees this", "caption")
        items = [widgets.IconLabel("eye-slash", "warning"), words, None]
        return _strip(self, *(items if self.message.role != "user" else [None, *items[:2]]))

    def _show_attachments(self) -> None:
        from radeonchat.ui.attachments.in_chat import AttachmentRow

        files = self._part("files", lambda: AttachmentRow(self, self._controls.read_blob))
        files.set_attachments(self.message.attachments)

    def _show_sources(self) -> None:
        from radeonchat.ui.attachments.in_chat import SourceList

        self._part("sources", lambda: SourceList(self)).set_sources(self.message.sources)

    def _show_call(self) -> None:
        from radeonchat.ui.tools import CallRow

        def make() -> CallRow:
            call = CallRow(self)
            call.toggled.connect(self._toggle_fold)
            return call

        message, controls = self.message, self._controls
        self._part("call", make).show_call(
            controls.call_of(message), message, message.id in controls.unfolded
        )

    def _show_reasoning(self) -> None:
        message, is_open = self.message, self.message.id in self._controls.unfolded

        def header() -> QWidget:
            button = widgets.FoldButton("Reasoning")
            button.clicked.connect(self._toggle_fold)
            return _strip(self, button, None)

        button = cast(widgets.FoldButton, self._part("fold", header).findChild(widgets.FoldButton))
        button.setChecked(is_open)
        if is_open:
            self._part("thoughts", lambda: Thoughts(self)).view.set_text(message.reasoning.strip())

    def _toggle_fold(self) -> None:
        self._controls.unfolded ^= {self.message.id}
        self._controls.changed.emit()

    def _show_text(self) -> None:
        message, text = self.message, self._unfolded_text()
        if not text.strip() or message.role == "tool":
            return
        if message.role == "user":
            bubble = self._part("bubble", lambda: Bubble(self))
            bubble.set_text(text, formatted=self._controls.markdown, folded=len(text) < len(message.text))
        elif self._controls.markdown:
            body = self._part("markdown", self._markdown_body)
            body.set_text(text, finished=not message.streaming)
            if not message.streaming:
                body.set_folded(len(text) < len(message.text))
        else:
            self._part("plain", lambda: PlainView(self, "Reply text")).set_text(text)
        if len(text) < len(message.text):
            self._part(f"more {message.id}", self._more_button)

    def _markdown_body(self) -> MarkdownBody:
        body = MarkdownBody(self)
        body.resized.connect(self._refit)
        return body

    def _refit(self) -> None:
        self._fitted = False
        self.resized.emit()

    def _unfolded_text(self) -> str:
        message = self.message
        if message.streaming:
            self._controls.shown_whole.add(message.id)
        if message.streaming or (message.id in self._controls.shown_whole and _can_unfold(message.text)):
            return message.text
        characters, lines = _QUESTION_FOLD if message.role == "user" else _REPLY_FOLD
        start = "\n".join(message.text[:characters].split("\n")[:lines])
        return start if len(start) < 0.8 * len(message.text) else message.text

    def _more_button(self) -> QWidget:
        title = f"Show all {len(self.message.text):,} characters"
        button = widgets.button(title, self._unfold, icon="caret-down", flat=True)
        return _strip(self, None, button) if self.message.role == "user" else _strip(self, button, None)

    def _unfold(self) -> None:
        if not _can_unfold(self.message.text):
            show_text(self, "Message", self.message.text)
        else:
            self._controls.shown_whole.add(self.message.id)
            self._controls.changed.emit()

    def _show_ending(self, *, can_act: bool) -> None:
        message, controls = self.message, self._controls
        if message.streaming:
            self._part("waiting", lambda: Waiting(self)).set_phase(message, *controls.waiting)
            return
        if message.cut_short:
            self._part("cut", lambda: Unfinished(self, controls)).set_message(message, can_act=can_act)
        only_calls = message.tool_calls and not message.text.strip() and message.branches == 1
        if message.role != "tool" and not only_calls:
            self._part("footer", lambda: Footer(self, message, controls)).set_message(message)
        if message.role != "assistant" and can_act:
            self._part("cut", lambda: Unfinished(self, controls)).set_message(message, can_act=True)

    def fit(self, width: int) -> int:
        if not self._fitted or width != self.width():
            message = self.message
            top, gap = theme.px(8 if message.role != "tool" and self._parts else 0), theme.px(4)
            for part in self._parts.values():
                fit = getattr(part, "fit", None)
                height = fit(width) if fit else max(part.sizeHint().height(), part.minimumHeight())
                part.setGeometry(0, top, width, height)
                top += height + gap
            self.resize(
                width, top + (theme.px(12) if message.role == "assistant" and not message.tool_calls else 0)
            )
            self._fitted = True
            if self._marked or self._controls.marked:
                self._mark()
        return self.height()

    def _mark(self) -> None:
        words, current = self._controls.marked, self._controls.current_match
        views = [view for view in self.findChildren(TextView) if view.isVisibleTo(self)]
        views.sort(key=lambda view: view.mapTo(self, QPoint()).y())
        place = current[1] if current and current[0] == self.message.id else -1
        self._marked, self.match_y = bool(words), None
        for view in views:
            matches = view.matches(words)
            match = matches[place] if 0 <= place < len(matches) else None
            view.mark(matches, match)
            place -= len(matches)
            if match:
                view.scroll_sideways_to(match)
                self.match_y = view.mapTo(self, view.cursorRect(match).topLeft()).y()


def _can_unfold(text: str) -> bool:
    characters, lines = _MOST_UNFOLDED
    return len(text) <= characters and text.count("\n") < lines and not widgets.has_endless_word(text)


def _strip(parent: QWidget, *items: widgets.Item) -> QWidget:
    line = QWidget(parent)
    line.setLayout(widgets.row(*items))
    return line
