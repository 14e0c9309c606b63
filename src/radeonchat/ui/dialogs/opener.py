"""Opens the dialogs. Each one's code is imported on first use, which keeps the window quick to start."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QWidget

from radeonchat.base import folders
from radeonchat.base.findings import Finding
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import ChatSession
from radeonchat.ui.background import run_in_background
from radeonchat.ui.window.runtime_link import RuntimeLink

if TYPE_CHECKING:
    from radeonchat.server import ApiService
    from radeonchat.ui.dialogs.file_dialogs import FileDialogs
    from radeonchat.ui.models import ModelsDialog


class Dialogs(QObject):
    model_chosen = Signal(object)  # Path
    files_chosen = Signal(object)  # list[Path]

    def __init__(
        self, window: QWidget, link: RuntimeLink, settings: SettingsStore, session: ChatSession
    ) -> None:
        super().__init__(window)
        self._window, self._link, self._settings, self._history = window, link, settings, session.history
        self._session = session
        self._service: ApiService | None = None
        self._service_lock = threading.Lock()

    def close_all(self) -> None:
        for dialog in self._window.findChildren(QDialog):
            dialog.close()

    # ---- Those that are kept, since a download or a build goes on after they close ----

    @cached_property
    def _models(self) -> "ModelsDialog":
        from radeonchat.ui.models import ModelsDialog

        dialog = ModelsDialog(self._link.bridge, self._settings, self._window)
        dialog.model_chosen.connect(self.model_chosen)
        return dialog

    @cached_property
    def _engines(self) -> QDialog:
        from radeonchat.ui.engines import EnginesDialog

        return EnginesDialog(self._link.bridge, self._settings, self._window)

    @cached_property
    def files(self) -> "FileDialogs":
        from radeonchat.ui.dialogs.file_dialogs import FileDialogs

        files = FileDialogs(self._window, self._session)
        files.model_chosen.connect(self.model_chosen)
        files.files_chosen.connect(self.files_chosen)
        return files

    def show_models(self) -> "ModelsDialog":
        _bring_up(self._models)
        return self._models

    def show_engines(self) -> None:
        _bring_up(self._engines)

    # ---- Those that are built each time ----

    def show_race(self) -> None:
        from radeonchat.ui.engines import RaceDialog

        _show_once(RaceDialog(self._link.bridge, self._window))

    def show_doctor(self) -> None:
        from radeonchat.ui.machine import DoctorDialog

        _show_once(DoctorDialog(self._link.bridge, self._settings, self._window))

    def show_settings(self, on_markdown: Callable[[bool], None]) -> None:
        from radeonchat.ui.dialogs.settings_dialog import SettingsDialog

        dialog = SettingsDialog(self._settings, self._window)
        dialog.markdown.toggled.connect(on_markdown)
        _show_once(dialog)

    def show_templates(self) -> None:
        from radeonchat.ui.dialogs.small_dialogs import TemplateDialog

        _show_once(TemplateDialog(self._link.runtime, self._settings, self._window))

    def show_shortcuts(self, actions: Sequence[QAction]) -> None:
        from radeonchat.ui.dialogs.small_dialogs import shortcuts_dialog

        _show_once(shortcuts_dialog(actions, self._window))

    def show_about(self) -> None:
        from radeonchat.ui.dialogs.small_dialogs import about_dialog

        _show_once(about_dialog(self._window))

    def show_logs(self) -> None:
        from PySide6.QtCore import QUrl
        from PySide6.QtGui import QDesktopServices

        if not QDesktopServices.openUrl(QUrl.fromLocalFile(folders.log_dir())):
            self._history.report(Finding("logs", f"The logs are in {folders.log_dir()}.", severity="info"))

    def confirm_loss(self, on_confirmed: Callable[[], None]) -> None:
        from radeonchat.ui.dialogs.small_dialogs import loss_question

        _show_once(loss_question(self.files.export_all, on_confirmed, self._window))

    # ---- The API server ----

    def show_api(self) -> None:
        def show(service: "ApiService") -> None:
            from radeonchat.ui.api.dialog import ApiDialog

            _show_once(ApiDialog(service, self._settings, self._window))

        run_in_background(self, self._api, show, self._history.report)

    def resume_api(self) -> None:
        if self._settings.current.api_enabled:
            run_in_background(self, lambda: self._api().start(), None, self._history.report)

    def stop_api(self) -> None:
        if self._service:
            self._service.stop()

    def _api(self) -> "ApiService":
        with self._service_lock:
            from radeonchat.server import ApiService

            self._service = self._service or ApiService(self._link.runtime, self._settings)
            return self._service


def _bring_up(dialog: QDialog) -> None:
    dialog.show()
    dialog.raise_()
    dialog.activateWindow()


def _show_once(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()
