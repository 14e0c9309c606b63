"""Asks for a file: a model, attachments, or chats to import or export."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QStandardPaths, Qt, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from radeonchat.base.program import APP_NAME
from radeonchat.chat import Chat, ChatSession
from radeonchat.ui.background import run_in_background

if TYPE_CHECKING:
    from radeonchat.models import ModelInfo

_MARKDOWN, _JSON = "Markdown, to read (*.md)", "JSON, to import again (*.json)"
_SUFFIXES = {_MARKDOWN: ".md", _JSON: ".json"}


class FileDialogs(QObject):
    model_chosen = Signal(object)  # Path
    files_chosen = Signal(object)  # list[Path]

    def __init__(self, window: QWidget, session: ChatSession) -> None:
        super().__init__(window)
        self._window, self._history = window, session.history
        self._attached_from = ""

    def choose_model(self, model: "ModelInfo | None") -> None:
        start = str(model.path.parent if model else Path.home())
        kinds = "GGUF models (*.gguf *.GGUF);;All files (*)"
        if name := QFileDialog.getOpenFileName(self._window, "Open a model", start, kinds)[0]:
            self.model_chosen.emit(Path(name))

    def choose_attachments(self) -> None:
        title = "Attach documents or pictures"
        if names := QFileDialog.getOpenFileNames(self._window, title, self._attached_from or _documents())[0]:
            self._attached_from = str(Path(names[0]).parent)
            self.files_chosen.emit([Path(name) for name in names])

    def choose_folder(self) -> None:
        start = self._attached_from or _documents()
        if name := QFileDialog.getExistingDirectory(self._window, "Attach a folder", start):
            self._attached_from = str(Path(name).parent)
            self.files_chosen.emit([Path(name)])

    def export_chat(self, chat_id: str) -> None:
        if chat := self._history.get(chat_id):
            self._export(
                [chat], re.sub(r"[^\w\- ]", "", chat.name)[:50].strip() or "Chat", (_MARKDOWN, _JSON)
            )

    def export_all(self) -> None:
        self._export(None, f"{APP_NAME} chats", (_JSON, _MARKDOWN))

    def import_chats(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self._window, "Import chats", _documents(), "JSON (*.json)")
        if name:
            run_in_background(
                self, self._history.importer(Path(name)), self._history.report, self._history.report
            )

    def _export(self, chats: Sequence[Chat] | None, stem: str, kinds: tuple[str, str]) -> None:
        dialog = QFileDialog(self._window, "Export", _documents(), ";;".join(kinds))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        # The dialog adds the suffix itself, so that it asks before replacing the file that is really written.
        dialog.setDefaultSuffix(_SUFFIXES[kinds[0]])
        dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(_SUFFIXES.get(kind, "")))
        dialog.selectFile(stem)

        def write(name: str) -> None:
            report = self._history.report
            run_in_background(self, self._history.exporter(chats, Path(name)), report, report)

        dialog.fileSelected.connect(write)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.open()


def _documents() -> str:
    return QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
