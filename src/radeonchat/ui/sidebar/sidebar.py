"""The list of chats, and the search over them."""

from functools import partial

from PySide6.QtCore import QModelIndex, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QMenu, QPushButton, QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Chat, ChatSession, Hit
from radeonchat.ui.look import theme
from radeonchat.ui.sidebar.listing import FOLDER, chat_row, rows_of
from radeonchat.ui.sidebar.rows import RowList
from radeonchat.ui.widgets import ask_name, button, column, empty_state, literal, set_role, set_surface

_SEARCH_DELAY_MS = 120


class Sidebar(QWidget):
    chat_chosen = Signal(str, object)  # the chat's id, and the Hit that led there or None
    delete_wanted = Signal(str)
    export_wanted = Signal(str)

    def __init__(
        self, session: ChatSession, settings: SettingsStore, top: QAction, bottom: list[QAction]
    ) -> None:
        super().__init__()
        self._session, self._settings = session, settings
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
        self.list = RowList("Chats", hover_icon="dots-three-bold")
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.list.icon_clicked.connect(self._show_menu)
        self.list.clicked.connect(self._choose)
        self.list.doubleClicked.connect(lambda index: self.rename(self.list.key_at(index)))
        self.list.customContextMenuRequested.connect(self._show_menu)
        self.list.rows.renamed.connect(self._renamed, Qt.ConnectionType.QueuedConnection)
        self.list.itemDelegate().closeEditor.connect(self.mark_current)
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
        elif self._session.history.get(chat_id):  # a closed folder or a search hides its row
            ask_name(self, "Rename the chat", "Name:", "Rename", partial(self._renamed, chat_id))

    def _typed(self, query: str) -> None:
        self._clear.setVisible(bool(query))
        self._query_is_new = True
        self._pause.start()

    def _show(self, hits: list[Hit]) -> None:
        if self.list.state() == RowList.State.EditingState:  # new rows would end the renaming
            return self._pause.start()
        history, writing = self._session.history, self._session.writing
        searching = bool(self.search.text().strip())
        self._hits = {hit.chat_id: hit for hit in hits}
        if searching:
            rows = [
                chat_row(chat, writing, hit.excerpt) for hit in hits if (chat := history.get(hit.chat_id))
            ]
        else:
            rows = rows_of(history.chats, self._settings.current.folded_folders, writing)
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
        key = self.list.key_at(index)
        if key.startswith(FOLDER):
            folded = {*self._settings.current.folded_folders} ^ {key.removeprefix(FOLDER)}
            self._settings.update(folded_folders=tuple(sorted(folded & {*self._session.history.folders})))
            self.refresh()
            if self.list.hasFocus():
                self.list.select(key)
        elif key:
            self.chat_chosen.emit(key, self._hits.get(key))

    def _renamed(self, key: str, name: str) -> None:
        if not key.startswith(FOLDER):
            self._session.history.rename(key, name)
        elif name.strip():
            self._session.history.rename_folder(key.removeprefix(FOLDER), name)

    def _delete_current(self) -> None:
        if key := self.list.key_at(self.list.currentIndex()):
            self.delete_wanted.emit(key)

    def _show_menu(self, place: QPoint) -> None:
        history, key = self._session.history, self.list.key_at(self.list.indexAt(place))
        if not key:
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction(theme.icon("pencil-simple"), "Rename", partial(self.rename, key))
        if chat := history.get(key):
            self._add_chat_commands(menu, chat)
        else:
            dissolve = partial(history.rename_folder, key.removeprefix(FOLDER), "")
            menu.addAction(
                theme.icon("folder-simple-minus"), "Remove the folder, and keep its chats", dissolve
            )
        menu.popup(self.list.viewport().mapToGlobal(place))

    def _add_chat_commands(self, menu: QMenu, chat: Chat) -> None:
        history = self._session.history
        pin = ("push-pin-slash", "Unpin") if chat.pinned else ("push-pin", "Pin")
        menu.addAction(theme.icon(pin[0]), pin[1], lambda: history.change(chat.id, pinned=not chat.pinned))
        folders, move = menu.addMenu(theme.icon("folder-simple"), "Move to"), partial(history.move, chat.id)
        for folder in history.folders:
            folders.addAction(literal(folder), partial(move, folder)).setEnabled(folder != chat.folder)
        folders.addSeparator()
        folders.addAction("A new folder…", lambda: ask_name(self, "New folder", "Name:", "Create", move))
        if chat.folder:
            folders.addAction("No folder", partial(move, ""))
        menu.addAction(theme.icon("copy"), "Duplicate", partial(self._session.duplicate, chat.id))
        menu.addAction(theme.icon("export"), "Export…", lambda: self.export_wanted.emit(chat.id))
        menu.addSeparator()
        menu.addAction(theme.icon("trash", "error"), "Delete", lambda: self.delete_wanted.emit(chat.id))

    @staticmethod
    def _on_key(widget: QWidget, keys: str) -> QShortcut:
        return QShortcut(QKeySequence(keys), widget, context=Qt.ShortcutContext.WidgetShortcut)


def _entry(action: QAction) -> QPushButton:
    name = action.text().rstrip("…")
    entry = button(f" {name}", action.trigger, flat=True)
    entry.setIcon(action.icon())
    entry.setAccessibleName(name)
    entry.setToolTip(action.toolTip())
    set_role(entry, "entry")
    return entry
