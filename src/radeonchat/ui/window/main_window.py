"""The main window: lays out the parts, and connects them to the session and the app."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer, Signal
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDropEvent,
    QHideEvent,
    QPaintEvent,
    QShowEvent,
)
from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

from radeonchat.app import App
from radeonchat.base import folders
from radeonchat.base.findings import Finding
from radeonchat.base.program import APP_NAME
from radeonchat.chat import Change, ChatSession
from radeonchat.ui.actions import Actions
from radeonchat.ui.background import RuntimeBridge, on_gui_thread
from radeonchat.ui.composer.message_box import can_attach
from radeonchat.ui.dialogs.opener import Dialogs
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import row, set_surface
from radeonchat.ui.widgets.tab_order import order_by_region
from radeonchat.ui.window.commands import Commands
from radeonchat.ui.window.frame import Frame
from radeonchat.ui.window.notices import Notices

if TYPE_CHECKING:
    from radeonchat.runtime import State
    from radeonchat.ui.desktop.tray import Tray

_FIRST_PAINT_PATIENCE_MS = 1000
TRAY_PATIENCE_MS = 15_000  # at login, the desktop's panel may come up after us

log = logging.getLogger(__name__)


class MainWindow(QWidget):
    started = Signal()
    ended = Signal()  # it has closed, and nothing is to keep running

    def __init__(self, app: App) -> None:
        super().__init__()
        self.app, settings = app, app.settings
        self.bridge = bridge = RuntimeBridge(app, self)
        self.tray: Tray | None = None
        self._quitting = self._loss_accepted = False
        self._starter: QTimer | None = None
        self.session = ChatSession(
            lambda: bridge.runtime, settings, on_gui_thread(self, lambda call: call()), self._on_change
        )
        self.commands = Actions(self)
        self.frame = Frame(bridge, settings, self.session, self.commands)
        self.sidebar, self.header, self.view = self.frame.sidebar, self.frame.header, self.frame.view
        self.dialogs = Dialogs(self, bridge, self.session)
        self._handlers = Commands(self.commands, self.frame, self.dialogs, self.session)
        self.notices = Notices(self.frame, self.dialogs, self.session)
        self.setLayout(row(self.frame))
        set_surface(self, "page")
        self.setAcceptDrops(True)
        self.setMinimumSize(560, 440)
        if not self.restoreGeometry(QByteArray.fromBase64(settings.current.geometry.encode(errors="ignore"))):
            room = self.screen().availableSize() * 0.9  # the title bar and borders come on top
            self.resize(room.boundedTo(QSize(1200, 800)))
        self._connect_parts()
        self._on_change(Change.OPENED | Change.DRAFT)

    def _connect_parts(self) -> None:
        models, view = self.app.models, self.view
        models.on_settled = on_gui_thread(self, self._on_model_settled)
        self.bridge.state_changed.connect(self._on_state)
        self.bridge.reading.connect(self.header.gauge.show_reading)
        self.commands.quit.triggered.connect(self.quit)
        self.sidebar.export_wanted.connect(lambda chat_id: self.dialogs.files.export_chat(chat_id))
        view.composer.files_given.connect(self.open_files)
        view.composer.box.key_typed.connect(models.warm_up)
        for source in (view, self.dialogs):
            source.model_chosen.connect(models.open)
            source.model_to_adjust.connect(self.frame.adjust_model)
        self.dialogs.tray_toggled.connect(self.refresh_tray)
        self.dialogs.api_changed.connect(self._on_api_change)
        self.dialogs.files_chosen.connect(self.open_files)

    # ---- Starting and ending ----

    def open(self, model: str) -> None:
        """Shows the window, and starts the rest once it is on the screen, or would be if it were in view."""
        self._starter = QTimer(self, singleShot=True)
        self._starter.timeout.connect(lambda: self.start(model))
        self._starter.start(_FIRST_PAINT_PATIENCE_MS)
        self.show()

    def open_in_tray(self) -> None:
        """Starts without the window, which appears only if there turns out to be no tray."""

        def show_unless_in_tray() -> None:
            self.refresh_tray()
            if not self._is_in_tray() and self.isHidden():
                self.showMinimized()

        self.start()
        QTimer.singleShot(TRAY_PATIENCE_MS, self, show_unless_in_tray)

    def start(self, model: str = "") -> None:
        """Brings back the last chat, and opens `model` or else the last one."""
        QApplication.setWindowIcon(theme.app_icon())  # only now, since SVG is slow to load
        self.notices.follow_settings()
        self.session.start()
        self._on_state(self.bridge.state)
        self.bridge.runtime.set_readings_visible(self.isVisible())
        self.frame.arrange()
        self.app.models.start(model)
        self.dialogs.resume_api()
        self.refresh_tray()
        self.started.emit()

    def refresh_tray(self) -> None:
        if self.tray:
            self.tray.refresh()
        elif self.app.settings.current.keep_in_tray and QSystemTrayIcon.isSystemTrayAvailable():
            from radeonchat.ui.desktop.tray import Tray

            self.tray = Tray(self, self.bridge, self.commands, self.summon)

    def summon(self, model: str = "") -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()
        if model:
            self.app.models.open_named(model)

    def quit(self) -> None:
        if self.session.history.save_problem and not self._loss_accepted:
            self.summon()
            self.dialogs.confirm_loss(self._quit_anyway)
        else:
            self._quitting = True
            self.close()
            self.ended.emit()

    def shut_down(self) -> None:
        """After the window has closed: waits for the last save, and for the workers to go."""
        if self.tray:
            self.tray.icon.hide()
        self.session.close()
        self.bridge.close()
        self.app.close()

    def report_bug(self, error: BaseException) -> None:
        log.error("unexpected error", exc_info=error)
        fix = f"If it repeats, please report it with the log from {folders.log_dir()}."
        self.session.history.report(
            Finding("unknown", "Something unexpected went wrong.", fix, detail=repr(error))
        )

    def _is_in_tray(self) -> bool:
        return bool(self.tray and self.tray.is_there)

    def _quit_anyway(self) -> None:
        self._loss_accepted = True
        self.quit()

    def open_files(self, paths: list[Path]) -> None:
        """A model is loaded, and anything else is attached."""
        self.view.composer.attach([path for path in paths if path.suffix.lower() != ".gguf"])
        if models := [path for path in paths if path.suffix.lower() == ".gguf"]:
            self.app.models.open(models[0])

    # ---- Changes in the chat, the runtime and the API ----

    def _on_change(self, change: Change) -> None:
        self.view.show_change(change)
        if change == Change.REPLY:
            return
        if change & Change.CHATS:
            self.sidebar.refresh()
        if change & Change.OPENED:
            self._handlers.chats.on_opened()
        if change & Change.FINDINGS:
            self.notices.refresh()
        if change & (Change.OPTIONS | Change.PRESETS):
            self.frame.refresh_options()
        title = self.session.chat.title
        self.setWindowTitle(f"{title} – {APP_NAME}" if title else APP_NAME)
        self._handlers.enable_for_chat()

    def _on_state(self, state: State) -> None:
        self.session.model_changed()
        self.header.show_state(state)
        self.view.show_state(state)
        self.frame.refresh_options()
        self._handlers.enable_for_model(state)
        self.notices.show_state(state)
        if self.tray:
            self.tray.refresh()

    def _on_api_change(self) -> None:
        self.header.show_api(self.app.api_url)
        self.refresh_tray()

    def _on_model_settled(self, problem: Finding | None) -> None:
        if problem:
            self.session.history.report(problem)
        self.view.expect_model(False)

    # ---- Qt's events ----

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._starter and self._starter.isActive():
            self._starter.start(0)

    def showEvent(self, event: QShowEvent) -> None:
        if self.bridge.started:
            self.bridge.runtime.set_readings_visible(True)

    def hideEvent(self, event: QHideEvent) -> None:
        if self.bridge.started:  # minimising sends this too
            self.bridge.runtime.set_readings_visible(False)

    def focusNextPrevChild(self, forward: bool) -> bool:
        order_by_region(self, self.frame.regions())
        return super().focusNextPrevChild(forward)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if can_attach(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # after a "move", a file manager deletes the file
            event.accept()
            self.view.show_drop_hint()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self.view.drop_hint.hide()

    def dropEvent(self, event: QDropEvent) -> None:
        self.view.drop_hint.hide()
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.view.composer.attach_mime(event.mimeData())

    def closeEvent(self, event: QCloseEvent) -> None:
        """Only the API is a reason to stay: without it, closing gives the GPU back."""
        stays = not self._quitting and self._is_in_tray() and self.app.api_url is not None
        if not (stays or self._quitting) and self.session.history.save_problem:
            event.ignore()
            self.dialogs.confirm_loss(self._quit_anyway)
            return
        self.app.settings.update(geometry=bytes(self.saveGeometry().toBase64().data()).decode())
        self.dialogs.close_all()
        if stays and self.tray:
            self.tray.say_what_keeps_running()
        elif not self._quitting:
            self.ended.emit()
