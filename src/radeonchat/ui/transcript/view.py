"""The transcript: messages in, and what the reader asks for out as signals."""

import time
from collections.abc import Sequence

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFrame

from radeonchat.chat import ChatMessage
from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.transcript.message.controls import CallOf, Controls, ReadBlob
from radeonchat.ui.transcript.message.editor import Editor
from radeonchat.ui.transcript.message.footer import ENDINGS
from radeonchat.ui.transcript.message.row import Row
from radeonchat.ui.transcript.scroller import Scroller

_TICK_MS = 40
_ANNOUNCED_CHARACTERS = 1000


class Transcript(Scroller):
    edited = Signal(str, str)  # a message's id and its new text
    regenerate = Signal(str)  # a reply's id, or that of a question with no reply
    resume = Signal(str)
    switch_branch = Signal(str, int)  # -1 or +1
    fork = Signal(str)
    delete = Signal(str)
    editing_ended = Signal()  # sent or cancelled

    def __init__(self, call_of: CallOf, read_blob: ReadBlob) -> None:
        super().__init__(None)
        self.setAccessibleName("Conversation")
        self.setFrameShape(QFrame.Shape.NoFrame)
        widgets.set_surface(self, "page")
        self._messages: list[ChatMessage] = []
        self._editing: set[str] = set()
        self._controls = Controls(self, call_of, read_blob)
        self._seeking: int | None = None  # the row of a match that is not yet in view
        self._controls.edited.connect(self._submit_edit)
        self._controls.regenerate.connect(self.regenerate)
        self._controls.resume.connect(self.resume)
        self._controls.switch_branch.connect(self._flip)
        self._controls.fork.connect(self.fork)
        self._controls.delete.connect(self._confirm_deletion)
        self._controls.changed.connect(self._on_reader_change)
        self._tick = QTimer(self, singleShot=True, interval=_TICK_MS)
        self._tick.timeout.connect(self._catch_up)
        self._jump = widgets.button("Jump to latest", self.scroll_to_end, icon="arrow-down")
        self._jump.setParent(self)
        self._jump.hide()
        self.arranged.connect(self._place_jump)
        theme.changed.connect(self._rebuild)

    def set_messages(self, messages: Sequence[ChatMessage]) -> None:
        """Another chat, which opens at its end."""
        self._controls.marked, self._controls.current_match, self._seeking = (), None, None
        self.set_count(0)
        self._messages = list(messages)
        self.set_count(len(messages))
        self.scroll_to_end()

    def update_messages(self, messages: Sequence[ChatMessage]) -> None:
        """The same chat, in which anything may have changed."""
        old = self._messages[-1] if self._messages else None
        self._messages = list(messages)
        self.set_count(len(messages))
        new = messages[-1] if messages else None
        after_tools = len(messages) > 1 and messages[-2].role == "tool"
        if new and new.streaming and not (old and old.streaming) and not after_tools:
            self.following, self._seeking = True, None  # the reader has just asked for this reply
        if old and new and old.id == new.id and old.streaming and new.finish_reason:
            ending = f"{ENDINGS[new.finish_reason]}. " if new.cut_short else ""
            widgets.announce(self, ending + new.text[:_ANNOUNCED_CHARACTERS])
        self._refresh()

    def update_message(self, message: ChatMessage) -> None:
        """The last message has grown. Drawn at the next tick, however often this is called."""
        if message.streaming and self._messages and self._messages[-1].id == message.id:
            self._messages[-1] = message
            self._schedule()
        else:
            self.update_messages([message if old.id == message.id else old for old in self._messages])

    def set_waiting(self, phase: str, fraction: float | None = None) -> None:
        self._controls.waiting = phase, fraction
        self._schedule()

    def set_busy(self, busy: bool) -> None:
        if busy != self._controls.busy:
            self._controls.busy = busy
            self._refresh()

    def set_markdown(self, render: bool) -> None:
        if render != self._controls.markdown:
            self._controls.markdown = render
            self._refresh()

    @property
    def messages(self) -> Sequence[ChatMessage]:
        return self._messages

    @property
    def renders_markdown(self) -> bool:
        return self._controls.markdown

    def mark(self, words: Sequence[str] = ()) -> None:
        """Highlights the words in every message. With none, it clears the highlights."""
        if tuple(words) != self._controls.marked:
            self._controls.marked, self._controls.current_match, self._seeking = tuple(words), None, None
            self._refresh()

    def reveal(self, message_id: str, match: int = 0) -> None:
        """Unfolds a message, and scrolls to one of its highlights."""
        index = next((i for i, message in enumerate(self._messages) if message.id == message_id), None)
        if index is None:
            return
        controls, reasoning = self._controls, self._messages[index].reasoning.casefold()
        controls.shown_whole.add(message_id)
        if self._messages[index].role == "tool" or any(
            word.casefold() in reasoning for word in controls.marked
        ):
            controls.unfolded.add(message_id)
        controls.current_match, self._seeking = (message_id, match), index
        self._refresh()
        if index not in self.rows or self.rows[index].match_y is None:
            self.scroll_to(index, theme.px(24))
        self._seek()

    def _seek(self) -> None:
        """A long table is written bit by bit, so its match may take a few ticks to appear."""
        if (index := self._seeking) is not None and (row := self.rows.get(index)) and row.match_y is not None:
            self._seeking, screen = None, self.viewport().height()
            if not 0 < row.y() + row.match_y < screen - theme.px(64):
                self.scroll_to(index, screen // 3 - row.match_y)

    def edit_last(self) -> None:
        index = next(
            (i for i in reversed(range(len(self._messages))) if self._messages[i].role == "user"), None
        )
        if index is not None and not self._controls.busy:
            self._controls.edits.setdefault(self._messages[index].id, self._messages[index].text)
            self._editing.discard(self._messages[index].id)
            if index not in self.rows:
                self.scroll_to(index, theme.px(24))
            self._on_reader_change()

    def flip_nearest(self, step: int) -> None:
        """Flips the message that has the focus, or else the last one that has several versions."""
        focused = [row.message for row in self.rows.values() if row.isAncestorOf(self.window().focusWidget())]
        message = next((each for each in (*focused, *reversed(self._messages)) if each.branches > 1), None)
        if message and 0 <= message.branch + step < message.branches:
            self._flip(message.id, step)

    def copy_last(self) -> None:
        replies = (
            message for message in reversed(self._messages) if message.role == "assistant" and message.text
        )
        if reply := next(replies, None):
            QGuiApplication.clipboard().setText(reply.text)

    def make_row(self, index: int, width: int) -> Row:
        row = Row(self.viewport(), self._messages[index], self._controls, width)
        row.set_message(self._messages[index], last=index == len(self._messages) - 1)
        row.resized.connect(self._schedule)
        return row

    def _schedule(self) -> None:
        if not self._tick.isActive():
            self._tick.start()

    def _catch_up(self) -> None:
        started, last = time.thread_time(), len(self._messages) - 1
        if (row := self.rows.get(last)) and row.message.streaming:
            row.set_message(self._messages[last], last=True)
        self.arrange()
        self._seek()
        # One endless paragraph is redrawn whole, so it is redrawn less often.
        self._tick.setInterval(min(max(_TICK_MS, round(5000 * (time.thread_time() - started))), 500))

    def _refresh(self) -> None:
        for index, row in list(self.rows.items()):
            if row.message.role == self._messages[index].role:
                row.set_message(self._messages[index], last=index == len(self._messages) - 1)
            else:
                self.drop_row(index)
        self.arrange()

    def _rebuild(self) -> None:
        focus = self.window().focusWidget()
        typed_in = {row.message.id for row in self.rows.values() if row.isAncestorOf(focus)} & self._editing
        for index in list(self.rows):
            self.drop_row(index)
        self.arrange()
        self._focus_editors(typed_in)

    def _submit_edit(self, message_id: str, text: str) -> None:
        """An edit that is refused, and so does not replace its message, stays in its editor."""
        self.edited.emit(message_id, text)
        if all(message.id != message_id for message in self._messages):
            del self._controls.edits[message_id]
            self._on_reader_change()

    def _confirm_deletion(self, message_id: str) -> None:
        question = "Delete this message for good? The messages after it stay."
        widgets.confirm(self, "Delete the message", question, "Delete", lambda: self.delete.emit(message_id))

    def _flip(self, message_id: str, step: int) -> None:
        self.following &= self._messages[-1].id == message_id  # so the arrows stay under the pointer
        self.switch_branch.emit(message_id, step)

    def _on_reader_change(self) -> None:
        self.following &= self._messages[-1].streaming  # what was clicked stays where it is
        self._refresh()
        before, self._editing = self._editing, set(self._controls.edits)
        opened = self._editing - before
        if before - self._editing:
            self.editing_ended.emit()
        self._focus_editors(opened)

    def _focus_editors(self, message_ids: set[str]) -> None:
        for row in list(self.rows.values()):
            if row.message.id in message_ids and (editor := row.findChildren(Editor)):
                editor[-1].box.setFocus()
                self.bring_into_view(editor[-1])

    def _place_jump(self) -> None:
        self._jump.setVisible(not self.following)
        if not self.following:
            self._jump.adjustSize()
            self._jump.move((self.width() - self._jump.width()) // 2, self.height() - self._jump.height() - 8)
