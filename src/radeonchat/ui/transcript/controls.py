"""What the rows of a transcript share: the state that outlives them, and the signals that they raise."""

from PySide6.QtCore import QObject, Signal


class Controls(QObject):
    edited = Signal(str, str)
    regenerate = Signal(str)
    resume = Signal(str)
    fork = Signal(str)
    delete = Signal(str)
    switch_branch = Signal(str, int)
    changed = Signal()  # the reader opened, closed or flipped something

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.busy = False
        self.markdown = True
        self.waiting: tuple[str, float | None] = "", None
        self.marked: tuple[str, ...] = ()  # the words that a search highlights
        self.current_match: tuple[str, int] | None = None  # a message's id, and which of its matches
        # By message id:
        self.open_reasoning: set[str] = set()
        self.shown_whole: set[str] = set()
        self.edits: dict[str, str] = {}
