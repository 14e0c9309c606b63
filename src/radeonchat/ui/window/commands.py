"""What each command of the window, and each banner's button, does."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction

from radeonchat.base.findings import Action, Finding
from radeonchat.ui.appearance import ZOOM_STEP, set_look
from radeonchat.ui.header.phases import is_loading

if TYPE_CHECKING:
    from radeonchat.runtime import State
    from radeonchat.ui.window.main_window import MainWindow

Handler = Callable[[], object]


def connect_commands(window: MainWindow) -> None:
    for action, handler in (_chat_commands(window) | _other_commands(window)).items():
        action.triggered.connect(lambda _=False, handler=handler: handler())


def _chat_commands(window: MainWindow) -> dict[QAction, Handler]:
    actions, session, view, chats = window.commands, window.session, window.view, window.chats
    dialogs = window.dialogs
    return {
        actions.new_chat: session.new_chat,
        actions.search: chats.search,
        actions.find: lambda: view.find_bar.open() if session.messages else chats.search(),
        actions.find_next: lambda: view.find_bar.step(+1),
        actions.find_previous: lambda: view.find_bar.step(-1),
        actions.next_chat: lambda: window.sidebar.step(+1),
        actions.previous_chat: lambda: window.sidebar.step(-1),
        actions.rename: chats.rename,
        actions.pin: lambda: session.history.change(session.chat.id, pinned=not session.chat.pinned),
        actions.duplicate: lambda: session.duplicate(session.chat.id),
        actions.delete: lambda: chats.delete(session.chat.id),
        actions.undo_delete: chats.undo_delete,
        actions.export: lambda: dialogs.files.export_chat(session.chat.id),
        actions.export_all: lambda: dialogs.files.export_all(),
        actions.import_chats: lambda: dialogs.files.import_chats(),
        actions.attach: lambda: dialogs.files.choose_attachments(),
        actions.regenerate: lambda: session.regenerate(session.messages[-1].id),
        actions.resume: lambda: session.resume(session.messages[-1].id),
        actions.previous_version: lambda: view.transcript.flip_nearest(-1),
        actions.next_version: lambda: view.transcript.flip_nearest(+1),
        actions.copy_reply: lambda: view.transcript.copy_last(),
        actions.switch_focus: view.switch_focus,
        actions.stop: lambda: _escape(window),
    }


def _other_commands(window: MainWindow) -> dict[QAction, Handler]:
    actions, dialogs, bridge, settings = window.commands, window.dialogs, window.bridge, window.app.settings
    return {
        actions.pick_model: window.pick_model,
        actions.open_model: lambda: dialogs.files.choose_model(bridge.state.model),
        actions.models: dialogs.show_models,
        actions.get_models: lambda: dialogs.show_models().show_hub(),
        actions.unload: lambda: bridge.runtime.unload(),
        actions.template: dialogs.show_templates,
        actions.race: dialogs.show_race,
        actions.engines: dialogs.show_engines,
        actions.api: dialogs.show_api,
        actions.zoom_in: lambda: set_look(settings, zoom=settings.current.zoom + ZOOM_STEP),
        actions.zoom_out: lambda: set_look(settings, zoom=settings.current.zoom - ZOOM_STEP),
        actions.zoom_reset: lambda: set_look(settings, zoom=1.0),
        actions.settings: lambda: dialogs.show_settings(window.view.show_markdown, window.refresh_tray),
        actions.doctor: dialogs.show_doctor,
        actions.logs: dialogs.show_logs,
        actions.shortcuts: lambda: dialogs.show_shortcuts(actions.all),
        actions.about: dialogs.show_about,
        actions.open_menu: lambda: actions.drop_menu_from(window.header.menu),
        actions.quit: window.quit,
    }


def apply_fix(window: MainWindow, finding: Finding) -> None:
    models, session, dialogs = window.app.models, window.session, window.dialogs
    fixes: dict[Action | None, Handler] = {
        "retry": session.retry if finding in session.findings else models.reload,
        "refit": models.refit,
        "retest": window.bridge.runtime.retest,
        "grow_context": lambda: models.grow_context(window.view.composer.tokens_needed),
        "pick_template": dialogs.show_templates,
        "pick_vision_model": lambda: window.pick_model("vision"),
        "enable_game_mode": models.enable_game_mode,
        "find_fastest": dialogs.show_race,
        "open_engines": dialogs.show_engines,
        "open_doctor": dialogs.show_doctor,
        "open_models": dialogs.show_models,
    }
    session.clear_notice(finding)
    fixes[finding.action]()


def enable_for_chat(window: MainWindow) -> None:
    actions, session = window.commands, window.session
    at_rest = bool(session.messages) and not session.busy
    for action in (actions.rename, actions.pin, actions.duplicate, actions.delete, actions.export):
        action.setEnabled(not session.chat.blank)
    for action in (actions.regenerate, actions.copy_reply, actions.previous_version, actions.next_version):
        action.setEnabled(at_rest)
    for action in (actions.find_next, actions.find_previous, actions.switch_focus):
        action.setEnabled(bool(session.messages))
    actions.resume.setEnabled(at_rest and session.messages[-1].cut_short)
    actions.undo_delete.setEnabled(window.chats.can_undo_delete)


def enable_for_model(window: MainWindow, state: State) -> None:
    window.commands.unload.setEnabled(is_loading(state) or any(host.loaded for host in state.hosts.values()))
    for action in (window.commands.template, window.commands.race):
        action.setEnabled(state.model is not None)


def _escape(window: MainWindow) -> None:
    if window.view.end_search():
        return
    if window.session.busy:
        window.session.stop()
    elif window.sidebar.search.hasFocus():
        window.sidebar.search.clear()
    elif is_loading(window.bridge.state):
        window.bridge.runtime.stop()
    window.view.composer.setFocus()
