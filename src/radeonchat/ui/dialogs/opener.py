"""Opens the dialogs. Each one's code is imported on first use, which keeps the window quick to start."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QBoxLayout, QDialog, QWidget

from radeonchat.base import folders
from radeonchat.base.findings import Finding
from radeonchat.chat import ChatSession
from radeonchat.ui.background import RuntimeBridge, on_gui_thread, run_in_background, when_done
from radeonchat.ui.unsaved_settings import UnsavedSettings
from radeonchat.ui.widgets import BannerSlot, resize_within_screen

if TYPE_CHECKING:
    from radeonchat.server import ApiService
    from radeonchat.ui.dialogs.file_dialogs import FileDialogs
    from radeonchat.ui.models import ModelsDialog


class Dialogs(QObject):
    model_chosen = Signal(object)  # Path
    model_to_adjust = Signal(object)  # Path
    files_chosen = Signal(object)  # list[Path]
    api_changed = Signal()
    tray_toggled = Signal()

    def __init__(self, window: QWidget, bridge: RuntimeBridge, session: ChatSession) -> None:
        super().__init__(window)
        self._window, self._bridge, self._session = window, bridge, session
        self._app, self._settings, self._history = bridge.app, bridge.app.settings, session.history
        self._watching_api = False
        self.unsaved_settings = UnsavedSettings(self._settings, self)

    def close_all(self) -> None:
        for dialog in self._window.findChildren(QDialog):
            dialog.close()

    def _warn_while_unsaved(self, dialog: QDialog) -> None:
        """For one that changes settings, since it hides the window's banner."""
        slot = BannerSlot()
        cast(QBoxLayout, dialog.layout()).insertWidget(0, slot)
        slot.show_finding(self.unsaved_settings.finding)
        self.unsaved_settings.changed.connect(slot.show_finding)
        self.unsaved_settings.check()  # a file that could not be read is never written

    # ---- Those that are kept, since a download or a build goes on after they close ----

    @cached_property
    def _models(self) -> "ModelsDialog":
        from radeonchat.ui.models import ModelsDialog

        dialog = ModelsDialog(self._bridge, self._settings, self._window)
        dialog.model_chosen.connect(self.model_chosen)
        dialog.model_to_adjust.connect(self.model_to_adjust)
        self._warn_while_unsaved(dialog)
        return dialog

    @cached_property
    def _engines(self) -> QDialog:
        from radeonchat.ui.engines import EnginesDialog

        return EnginesDialog(self._bridge, self._settings, self._window)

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

        _show_once(RaceDialog(self._bridge, self._window))

    def show_tools(self) -> None:
        from radeonchat.ui.tools import ToolsDialog

        _show_once(ToolsDialog(self._session, self._window))

    def show_doctor(self) -> None:
        from radeonchat.ui.doctor import DoctorDialog

        _show_once(DoctorDialog(self._bridge, self._settings, self._window))

    def show_settings(self, on_markdown: Callable[[bool], None]) -> None:
        from radeonchat.ui.dialogs.settings_dialog import SettingsDialog

        dialog = SettingsDialog(self._app, self._window)
        dialog.markdown.toggled.connect(on_markdown)
        dialog.tray.toggled.connect(self.tray_toggled)
        self._warn_while_unsaved(dialog)
        _show_once(dialog)

    def show_templates(self) -> None:
        from radeonchat.ui.dialogs.small_dialogs import TemplateDialog

        _show_once(TemplateDialog(self._bridge.runtime, self._settings, self._window))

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

            self._watch_api(service)
            dialog = ApiDialog(service, self._settings, self._window)
            self._warn_while_unsaved(dialog)
            _show_once(dialog)

        run_in_background(self, lambda: self._app.api, show, self._history.report)

    def resume_api(self) -> None:
        def resumed(url: str | None) -> None:
            if url:
                self._watch_api(self._app.api)

        when_done(self, self._app.resume_api(), resumed, self._history.report)

    def _watch_api(self, service: "ApiService") -> None:
        if not self._watching_api:
            self._watching_api = True
            service.subscribe(on_gui_thread(self, self.api_changed.emit))
            self.api_changed.emit()


def _fit_to_screen(dialog: QDialog) -> None:
    if dialog.testAttribute(Qt.WidgetAttribute.WA_Resized):  # the others Qt sizes itself
        resize_within_screen(dialog, dialog.size())


def _bring_up(dialog: QDialog) -> None:
    _fit_to_screen(dialog)
    dialog.show()
    dialog.raise_()
    dialog.activateWindow()


def _show_once(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    _fit_to_screen(dialog)
    dialog.open()
