"""What the rows of a transcript share: the state that outlives them, and the signals that they raise."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from radeonchat.chat import ChatMessage
from radeonchat.inference import ToolCall

CallOf = Callable[[ChatMessage], ToolCall]  # the call that a tool's message answers
ReadBlob = Callable[[str], bytes | None]  # a picture's bytes; it may wait on the disk


class Controls(QObject):
    edited = Signal(str, str)
    regenerate = Signal(str)
    resume = Signal(str)
    fork = Signal(str)
    delete = Signal(str)
    switch_branch = Signal(str, int)
    changed = Signal()  # the reader opened, closed or flipped something

    def __init__(self, parent: QObject, call_of: CallOf, read_blob: ReadBlob) -> None:
        super().__init__(parent)
        self.call_of, self.read_blob = call_of, read_blob
        self.busy = False
        self.markdown = True
        self.waiting: tuple[str, float | None] = "", None
        self.marked: tuple[str, ...] = ()  # the words that a search highlights
        self.current_match: tuple[str, int] | None = None  # a message's id, and which of its matches
        # By message id:
        self.unfolded: set[str] = set()  # its reasoning, or a tool's result
        self.shown_whole: set[str] = set()
        self.edits: dict[str, str] = {}
