"""The main window: lays out the parts, and connects them to the session and the runtime."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDragLeaveEvent, QDropEvent, QPaintEvent
from PySide6.QtWidgets import QWidget

from radeonchat.base import folders
from radeonchat.base.findings import Action, Finding
from radeonchat.base.program import APP_NAME
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Change, ChatSession, Hit
from radeonchat.ui.background import on_gui_thread
from radeonchat.ui.composer.message_box import local_files
from radeonchat.ui.dialogs.opener import Dialogs
from radeonchat.ui.widgets import row, set_surface
from radeonchat.ui.window.actions import Actions
from radeonchat.ui.window.frame import Frame
from radeonchat.ui.window.look import ZOOM_STEP, set_look
from radeonchat.ui.window.model_control import ModelControl
from radeonchat.ui.window.notices import outdated
from radeonchat.ui.window.phases import is_loading
from radeonchat.ui.window.runtime_link import RuntimeLink

if TYPE_CHECKING:
    from radeonchat.runtime import Runtime, State

_FIRST_PAINT_PATIENCE_MS = 1000

log = logging.getLogger(__name__)


class MainWindow(QWidget):
    started = Signal()

    def __init__(self, start_runtime: Callable[[], Runtime], settings: SettingsStore) -> None:
        super().__init__()
        self._settings = settings
        self._hit: Hit | None = None
        self._deleted = ""
        self._may_close = False
        self._shown_state: State | None = None
        self._starter: QTimer | None = None
        self._link = link = RuntimeLink(start_runtime, self)
        self.session = ChatSession(
            lambda: link.runtime, settings, on_gui_thread(self, lambda call: call()), self._on_change
        )
        self.commands = commands = Actions(self)
        self.frame = Frame(link, settings, self.session, commands)
        self.sidebar, self.header, self.view = self.frame.sidebar, self.frame.header, self.frame.view
        self.models = ModelControl(self, link, settings, self.session.history.report)
        self.dialogs = Dialogs(self, link, settings, self.session)
        self.setLayout(row(self.frame))
        set_surface(self, "page")
        self.setAcceptDrops(True)
        self.setMinimumSize(560, 440)
        if not self.restoreGeometry(QByteArray.fromBase64(settings.current.geometry.encode(errors="ignore"))):
            room = self.screen().availableSize() * 0.9  # the title bar and borders come on top
            self.resize(room.boundedTo(QSize(1200, 800)))
        self._connect_parts()
        self._connect_commands()
        self._on_change(Change.OPENED | Change.DRAFT)

    def open(self, model: str) -> None:
        """Shows the window, and starts the rest once it is on the screen, or would be if it were in view."""
        self._starter = QTimer(self, singleShot=True)
        self._starter.timeout.connect(lambda: self.start(model))
        self._starter.start(_FIRST_PAINT_PATIENCE_MS)
        self.show()

    def start(self, model: str = "") -> None:
        """Brings back the last chat, and opens `model` or else the last one."""
        report = self.session.history.report
        self._settings.on_problem = on_gui_thread(self, report)
        if self._settings.problem:
            report(self._settings.problem)
        self.session.start()
        self._on_state(self._link.state)
        self.frame.arrange()
        self.models.start(model)
        self.dialogs.resume_api()
        self.started.emit()

    def summon(self, model: str) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()
        if model:
            self.models.open_named(model)

    def shut_down(self) -> None:
        """After the window has closed: waits for the last save, and for the worker to go."""
        self.session.close()
        self.dialogs.stop_api()
        self._link.close()

    def report_bug(self, error: BaseException) -> None:
        log.error("unexpected error", exc_info=error)
        fix = f"If it repeats, please report it with the log from {folders.log_dir()}."
        self.session.history.report(
            Finding("unknown", "Something unexpected went wrong.", fix, detail=repr(error))
        )

    def open_files(self, paths: list[Path]) -> None:
        """A model is loaded, and anything else is attached."""
        self.view.composer.attach([path for path in paths if path.suffix.lower() != ".gguf"])
        if models := [path for path in paths if path.suffix.lower() == ".gguf"]:
            self.models.open(models[0])

    def _connect_parts(self) -> None:
        self._link.state_changed.connect(self._on_state)
        self.sidebar.chat_chosen.connect(self._open_chat)
        self.sidebar.delete_wanted.connect(self._delete)
        self.sidebar.export_wanted.connect(lambda chat_id: self.dialogs.files.export_chat(chat_id))
        self.view.composer.files_given.connect(self.open_files)
        self.view.composer.box.key_typed.connect(self.models.warm_up)
        self.view.banners.action_clicked.connect(self._apply_fix)
        self.view.banners.dismissed.connect(self._dismiss)
        self.view.model_chosen.connect(self.models.open)
        self.dialogs.model_chosen.connect(self.models.open)
        self.dialogs.files_chosen.connect(self.open_files)
        self.models.expected.connect(self.view.expect_model)

    def _connect_commands(self) -> None:
        commands, session, dialogs = self.commands, self.session, self.dialogs
        handlers: dict[QAction, Callable[[], object]] = {
            commands.new_chat: session.new_chat,
            commands.search: self._search,
            commands.find: lambda: self.view.find_bar.open() if session.messages else self._search(),
            commands.find_next: lambda: self.view.find_bar.step(+1),
            commands.find_previous: lambda: self.view.find_bar.step(-1),
            commands.next_chat: lambda: self.sidebar.step(+1),
            commands.previous_chat: lambda: self.sidebar.step(-1),
            commands.rename: self._rename,
            commands.pin: lambda: session.history.change(session.chat.id, pinned=not session.chat.pinned),
            commands.delete: lambda: self._delete(session.chat.id),
            commands.undo_delete: lambda: session.restore(self._deleted),
            commands.export: lambda: dialogs.files.export_chat(session.chat.id),
            commands.export_all: lambda: dialogs.files.export_all(),
            commands.import_chats: lambda: dialogs.files.import_chats(),
            commands.attach: lambda: dialogs.files.choose_attachments(),
            commands.regenerate: lambda: session.regenerate(session.messages[-1].id),
            commands.copy_reply: lambda: self.view.transcript.copy_last(),
            commands.stop: self._escape,
            commands.pick_model: lambda: self.models.pick(self.header.picker, commands),
            commands.open_model: lambda: dialogs.files.choose_model(self._link.state.model),
            commands.models: dialogs.show_models,
            commands.get_models: lambda: dialogs.show_models().show_hub(),
            commands.unload: lambda: self._link.runtime.unload(),
            commands.template: dialogs.show_templates,
            commands.race: dialogs.show_race,
            commands.engines: dialogs.show_engines,
            commands.api: dialogs.show_api,
            commands.zoom_in: lambda: set_look(self._settings, zoom=self._settings.current.zoom + ZOOM_STEP),
            commands.zoom_out: lambda: set_look(self._settings, zoom=self._settings.current.zoom - ZOOM_STEP),
            commands.zoom_reset: lambda: set_look(self._settings, zoom=1.0),
            commands.settings: lambda: dialogs.show_settings(self.view.show_markdown),
            commands.doctor: dialogs.show_doctor,
            commands.logs: dialogs.show_logs,
            commands.shortcuts: lambda: dialogs.show_shortcuts(commands.all),
            commands.about: dialogs.show_about,
            commands.open_menu: lambda: commands.drop_menu_from(self.header.menu),
            commands.quit: self.close,
        }
        for action, handler in handlers.items():
            action.triggered.connect(lambda _=False, handler=handler: handler())

    # ---- News ----

    def _on_change(self, change: Change) -> None:
        self.view.show_change(change)
        if change == Change.REPLY:
            return
        session, commands = self.session, self.commands
        if change & Change.CHATS:
            self.sidebar.refresh()
        if change & Change.OPENED:
            self.sidebar.mark_current()
            self._reveal_hit()
        if change & Change.FINDINGS:
            self._show_findings()
        if change & (Change.OPTIONS | Change.PRESETS):
            self.frame.refresh_options()
        self.setWindowTitle(f"{session.chat.title} – {APP_NAME}" if session.chat.title else APP_NAME)
        for action in (commands.rename, commands.pin, commands.delete, commands.export):
            action.setEnabled(not session.chat.blank)
        for action in (commands.regenerate, commands.copy_reply):
            action.setEnabled(bool(session.messages) and not session.busy)
        for action in (commands.find_next, commands.find_previous):
            action.setEnabled(bool(session.messages))
        deleted = session.history.get(self._deleted)
        commands.undo_delete.setEnabled(bool(deleted and deleted.deleted))

    def _on_state(self, state: State) -> None:
        before, self._shown_state = self._shown_state or state, state
        for finding in outdated(self.session.findings, before, state):
            self.session.clear_notice(finding)
        self.header.show_state(state)
        self.view.show_state(state)
        self.frame.refresh_options()
        self.commands.unload.setEnabled(state.loaded is not None or is_loading(state))
        for action in (self.commands.template, self.commands.race):
            action.setEnabled(state.model is not None)
        self._show_findings()

    def _show_findings(self) -> None:
        findings = (*self._link.state.findings, *self.session.findings)
        wants_growth = any(finding.action == "grow_context" for finding in findings)
        impossible: set[Action] = (
            {"grow_context"} if wants_growth and not self._link.runtime.grown_options() else set()
        )
        self.view.banners.show_findings(findings, impossible)

    def _dismiss(self, finding: Finding) -> None:
        for other in self._link.state.findings:
            if other.title == finding.title:
                self._link.runtime.dismiss(other)
        self.session.dismiss(finding)

    def _apply_fix(self, finding: Finding) -> None:
        about_the_chat = finding in self.session.findings
        fixes: dict[Action | None, Callable[[], object]] = {
            "retry": self.session.retry if about_the_chat else self.models.reload,
            "refit": self.models.refit,
            "retest": self._link.runtime.retest,
            "grow_context": lambda: self.models.grow_context(self.view.composer.tokens_needed),
            "pick_template": self.dialogs.show_templates,
            "find_fastest": self.dialogs.show_race,
            "open_engines": self.dialogs.show_engines,
            "open_doctor": self.dialogs.show_doctor,
            "open_models": self.dialogs.show_models,
        }
        self.session.clear_notice(finding)
        fixes[finding.action]()

    # ---- Chats ----

    def _open_chat(self, chat_id: str, hit: Hit | None) -> None:
        self._hit = hit
        self.session.open(chat_id, hit.message_id if hit else None)

    def _reveal_hit(self) -> None:
        hit, self._hit = self._hit, None
        if hit and hit.message_id and hit.chat_id == self.session.chat.id:
            self.view.transcript.mark(self.sidebar.search.text().replace('"', " ").split())
            self.view.transcript.reveal(hit.message_id)
        if not (hit and self.sidebar.search.hasFocus()):
            self.view.composer.setFocus()

    def _delete(self, chat_id: str) -> None:
        if chat := self.session.history.get(chat_id):
            self._deleted = chat_id
            self.session.delete(chat_id)
            self.view.undo_bar.offer(chat.name)

    def _search(self) -> None:
        self.frame.show_sidebar(True)
        self.sidebar.search.setFocus()
        self.sidebar.search.selectAll()

    def _rename(self) -> None:
        self.frame.show_sidebar(True)
        chats = self.sidebar.list
        self.sidebar.rename(chats.key_at(chats.currentIndex()) or self.session.chat.id)

    def _escape(self) -> None:
        if self.view.end_search():
            return
        if self.session.busy:
            self.session.stop()
        elif self.sidebar.search.hasFocus():
            self.sidebar.search.clear()
        elif is_loading(self._link.state):
            self._link.runtime.stop()
        self.view.composer.setFocus()

    # ---- Qt's events ----

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._starter and self._starter.isActive():
            self._starter.start(0)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if local_files(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # after a "move", a file manager deletes the file
            event.accept()
            self.view.show_drop_hint()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self.view.drop_hint.hide()

    def dropEvent(self, event: QDropEvent) -> None:
        self.view.drop_hint.hide()
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.open_files(local_files(event.mimeData()))

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.session.history.save_problem and not self._may_close:
            event.ignore()
            self.dialogs.confirm_loss(self._close_anyway)
            return
        self._settings.update(geometry=bytes(self.saveGeometry().toBase64().data()).decode())
        self.dialogs.close_all()

    def _close_anyway(self) -> None:
        self._may_close = True
        self.close()
