"""Going between chats: opening one at a search's hit, renaming, and deleting with a way back."""

from radeonchat.chat import ChatSession, Hit
from radeonchat.ui.window.frame import Frame


class ChatNavigation:
    def __init__(self, frame: Frame, session: ChatSession) -> None:
        self._frame, self._sidebar, self._view, self._session = frame, frame.sidebar, frame.view, session
        self._hit: Hit | None = None
        self._deleted = ""
        frame.sidebar.chat_chosen.connect(self.open)
        frame.sidebar.delete_wanted.connect(self.delete)

    def open(self, chat_id: str, hit: Hit | None) -> None:
        self._hit = hit
        self._session.open(chat_id, hit.message_id if hit else None)

    def on_opened(self) -> None:
        hit, self._hit = self._hit, None
        self._sidebar.mark_current()
        if hit and hit.message_id and hit.chat_id == self._session.chat.id:
            self._view.transcript.mark(self._sidebar.search.text().replace('"', " ").split())
            self._view.transcript.reveal(hit.message_id)
        if not (hit and self._sidebar.search.hasFocus()):
            self._view.composer.setFocus()

    def search(self) -> None:
        self._frame.show_sidebar(True)
        self._sidebar.search.setFocus()
        self._sidebar.search.selectAll()

    def rename(self) -> None:
        self._frame.show_sidebar(True)
        chats = self._sidebar.list
        chosen = chats.key_at(chats.currentIndex()) if chats.hasFocus() else ""
        self._sidebar.rename(chosen or self._session.chat.id)

    def delete(self, chat_id: str) -> None:
        if chat := self._session.history.get(chat_id):
            self._deleted = chat_id
            self._session.delete(chat_id)
            self._view.undo_bar.offer(chat.name)

    @property
    def can_undo_delete(self) -> bool:
        chat = self._session.history.get(self._deleted)
        return bool(chat and chat.deleted)

    def undo_delete(self) -> None:
        self._session.restore(self._deleted)
