"""The list of chats, and the search over them."""

import time
from datetime import date, datetime, timedelta

from PySide6.QtCore import QModelIndex, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QKeySequence, QMouseEvent, QShortcut
from PySide6.QtWidgets import QLineEdit, QMenu, QPushButton, QWidget

from radeonchat.chat import Chat, ChatSession, Hit
from radeonchat.ui import theme
from radeonchat.ui.sidebar.rows import Row, RowList
from radeonchat.ui.widgets import button, column, empty_state, set_surface

_SEARCH_DELAY_MS = 120


class _ChatList(RowList):
    def __init__(self) -> None:
        super().__init__("Chats", hover_icon="dots-three-bold")
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        place = event.position().toPoint()
        if event.button() != Qt.MouseButton.LeftButton or not self.key_at(self.indexAt(place)):
            return  # the selection shows which chat is open, so nothing else may move it
        if place.x() > self.viewport().width() - theme.px(32):
            self.customContextMenuRequested.emit(place)
        else:
            super().mousePressEvent(event)


class Sidebar(QWidget):
    chat_chosen = Signal(str, object)  # the chat's id, and the Hit that led there or None
    delete_wanted = Signal(str)
    export_wanted = Signal(str)

    def __init__(self, session: ChatSession, top: QAction, bottom: list[QAction]) -> None:
        super().__init__()
        self._session = session
        self._hits: dict[str, Hit] = {}
        self._query_is_new = False
        set_surface(self, "sidebar")
        self.search = QLineEdit(placeholderText="Search chats")
        self.search.setAccessibleName("Search chats")
        self.search.addAction(
            theme.icon("magnifying-glass", "muted"), QLineEdit.ActionPosition.LeadingPosition
        )
        self._pause = QTimer(self, singleShot=True, interval=_SEARCH_DELAY_MS)
        self._pause.timeout.connect(self.refresh)
        # Qt's own clear button would load the desktop's icon theme, which takes longer than all the rest.
        self._clear = QAction(theme.icon("x", "muted"), "Clear the search", self)
        self._clear.triggered.connect(self.search.clear)
        self.search.addAction(self._clear, QLineEdit.ActionPosition.TrailingPosition)
        self._clear.setVisible(False)
        self.search.textChanged.connect(self._typed)
        self.search.returnPressed.connect(lambda: self.step(+1))
        self.list = _ChatList()
        self.list.clicked.connect(self._choose)
        self.list.doubleClicked.connect(lambda index: self.rename(self.list.key_at(index)))
        self.list.customContextMenuRequested.connect(self._show_menu)
        self.list.rows.renamed.connect(session.history.rename, Qt.ConnectionType.QueuedConnection)
        for keys in ("Return", "Enter", "Space"):
            self._on_key(self.list, keys).activated.connect(lambda: self._choose(self.list.currentIndex()))
        self._on_key(self.list, "Del").activated.connect(self._delete_current)
        self._on_key(self.search, "Down").activated.connect(self.list.setFocus)
        self._nothing = empty_state(
            "magnifying-glass", "No chat matches.", button("Clear", self.search.clear)
        )
        self._nothing.hide()
        layout = column(_entry(top), self.search, margin=8)
        layout.addWidget(self.list, 1)
        layout.addWidget(self._nothing, 1)
        layout.addLayout(column(*map(_entry, bottom), spacing=0))
        self.setLayout(layout)

    def refresh(self) -> None:
        self._session.history.search(self.search.text(), self._show)

    def mark_current(self) -> None:
        self.list.select(self._session.chat.id)

    def step(self, step: int) -> None:
        if key := self.list.neighbour(step):
            self.chat_chosen.emit(key, self._hits.get(key))

    def rename(self, chat_id: str) -> None:
        self.list.select(chat_id)
        if self.list.currentIndex().isValid():
            self.list.edit(self.list.currentIndex())

    def _typed(self, query: str) -> None:
        self._clear.setVisible(bool(query))
        self._query_is_new = True
        self._pause.start()

    def _show(self, hits: list[Hit]) -> None:
        history, searching = self._session.history, bool(self.search.text().strip())
        self._hits = {hit.chat_id: hit for hit in hits}
        if searching:
            rows = [
                Row(chat.name, chat.id, hit.excerpt) for hit in hits if (chat := history.get(hit.chat_id))
            ]
        else:
            rows = _by_age(history.chats)
        self.list.show_rows(rows, two_lines=searching)
        self.list.setVisible(bool(rows) or not searching)
        self._nothing.setVisible(searching and not rows)
        # A new search starts at its first hit. Otherwise the list stays where the user scrolled it.
        if self._query_is_new:
            self.list.scrollToTop()
        self.list.setAutoScroll(False)
        self.list.select("" if searching and self._query_is_new else self._session.chat.id)
        self.list.setAutoScroll(True)
        self._query_is_new = False

    def _choose(self, index: QModelIndex) -> None:
        if key := self.list.key_at(index):
            self.chat_chosen.emit(key, self._hits.get(key))

    def _delete_current(self) -> None:
        if key := self.list.key_at(self.list.currentIndex()):
            self.delete_wanted.emit(key)

    def _show_menu(self, place: QPoint) -> None:
        history = self._session.history
        if (chat := history.get(self.list.key_at(self.list.indexAt(place)))) is None:
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction(theme.icon("pencil-simple"), "Rename", lambda: self.rename(chat.id))
        pin = ("push-pin-slash", "Unpin") if chat.pinned else ("push-pin", "Pin")
        menu.addAction(theme.icon(pin[0]), pin[1], lambda: history.change(chat.id, pinned=not chat.pinned))
        menu.addAction(theme.icon("export"), "Export…", lambda: self.export_wanted.emit(chat.id))
        menu.addSeparator()
        menu.addAction(theme.icon("trash", "error"), "Delete", lambda: self.delete_wanted.emit(chat.id))
        menu.popup(self.list.viewport().mapToGlobal(place))

    @staticmethod
    def _on_key(widget: QWidget, keys: str) -> QShortcut:
        return QShortcut(QKeySequence(keys), widget, context=Qt.ShortcutContext.WidgetShortcut)


def _entry(action: QAction) -> QPushButton:
    name = action.text().rstrip("…")
    entry = button(f" {name}", action.trigger, flat=True)
    entry.setIcon(action.icon())
    entry.setAccessibleName(name)
    entry.setToolTip(action.toolTip())
    entry.setStyleSheet("text-align: left; padding-left: 8px")
    return entry


def _by_age(chats: list[Chat]) -> list[Row]:
    midnight = datetime.combine(date.today(), datetime.min.time())
    ages = {"Today": 0, "Yesterday": 1, "Last 7 days": 7, "Last 30 days": 30}
    starts = {name: time.mktime((midnight - timedelta(days)).timetuple()) for name, days in ages.items()}
    rows, last = [], ""
    for chat in chats:
        age = next((name for name, start in starts.items() if chat.updated >= start), "Earlier")
        if (heading := "Pinned" if chat.pinned else age) != last:
            rows.append(Row(heading))
            last = heading
        rows.append(Row(chat.name, chat.id))
    return rows
