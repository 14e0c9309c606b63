"""What each of the window's actions does, and when it can be used."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction

from radeonchat.chat import ChatSession
from radeonchat.ui.actions import Actions
from radeonchat.ui.dialogs.opener import Dialogs
from radeonchat.ui.header.phases import is_loading
from radeonchat.ui.look.appearance import ZOOM_STEP, set_look
from radeonchat.ui.window.chat_navigation import ChatNavigation
from radeonchat.ui.window.frame import Frame

if TYPE_CHECKING:
    from radeonchat.runtime import State

_Handlers = dict[QAction, Callable[[], object]]


class Commands:
    def __init__(self, actions: Actions, frame: Frame, dialogs: Dialogs, session: ChatSession) -> None:
        self._actions, self._frame, self._dialogs, self._session = actions, frame, dialogs, session
        self.chats = ChatNavigation(frame, session)
        for action, handler in (self._for_chats() | self._for_messages() | self._for_the_rest()).items():
            action.triggered.connect(lambda _=False, handler=handler: handler())

    def enable_for_chat(self) -> None:
        actions, session = self._actions, self._session
        at_rest = bool(session.messages) and not session.busy
        for action in (actions.rename, actions.pin, actions.duplicate, actions.delete, actions.export):
            action.setEnabled(not session.chat.blank)
        for action in (
            actions.regenerate,
            actions.copy_reply,
            actions.previous_version,
            actions.next_version,
        ):
            action.setEnabled(at_rest)
        for action in (actions.find_next, actions.find_previous, actions.switch_focus):
            action.setEnabled(bool(session.messages))
        last = session.messages[-1] if at_rest else None
        actions.resume.setEnabled(last is not None and (last.cut_short or last.role == "tool"))
        actions.undo_delete.setEnabled(self.chats.can_undo_delete)

    def enable_for_model(self, state: State) -> None:
        self._actions.unload.setEnabled(
            is_loading(state) or any(host.loaded for host in state.hosts.values())
        )
        for action in (self._actions.template, self._actions.race):
            action.setEnabled(state.model is not None)

    def _for_chats(self) -> _Handlers:
        actions, session, chats, dialogs = self._actions, self._session, self.chats, self._dialogs
        return {
            actions.new_chat: session.new_chat,
            actions.search: chats.search,
            actions.next_chat: lambda: self._frame.sidebar.step(+1),
            actions.previous_chat: lambda: self._frame.sidebar.step(-1),
            actions.rename: chats.rename,
            actions.pin: lambda: session.history.change(session.chat.id, pinned=not session.chat.pinned),
            actions.duplicate: lambda: session.duplicate(session.chat.id),
            actions.delete: lambda: chats.delete(session.chat.id),
            actions.undo_delete: chats.undo_delete,
            actions.export: lambda: dialogs.files.export_chat(session.chat.id),
            actions.export_all: lambda: dialogs.files.export_all(),
            actions.import_chats: lambda: dialogs.files.import_chats(),
        }

    def _for_messages(self) -> _Handlers:
        actions, session, view, dialogs = self._actions, self._session, self._frame.view, self._dialogs
        return {
            actions.find: lambda: view.find_bar.open() if session.messages else self.chats.search(),
            actions.find_next: lambda: view.find_bar.step(+1),
            actions.find_previous: lambda: view.find_bar.step(-1),
            actions.attach: lambda: dialogs.files.choose_attachments(),
            actions.attach_folder: lambda: dialogs.files.choose_folder(),
            actions.regenerate: lambda: session.regenerate(session.messages[-1].id),
            actions.resume: lambda: session.resume(session.messages[-1].id),
            actions.previous_version: lambda: view.transcript.flip_nearest(-1),
            actions.next_version: lambda: view.transcript.flip_nearest(+1),
            actions.copy_reply: lambda: view.transcript.copy_last(),
            actions.switch_focus: view.switch_focus,
            actions.stop: self._escape,
        }

    def _for_the_rest(self) -> _Handlers:
        actions, frame, dialogs = self._actions, self._frame, self._dialogs
        bridge, settings = frame.bridge, frame.bridge.app.settings
        return {
            actions.pick_model: frame.pick_model,
            actions.open_model: lambda: dialogs.files.choose_model(bridge.state.model),
            actions.models: dialogs.show_models,
            actions.get_models: lambda: dialogs.show_models().show_hub(),
            actions.unload: lambda: bridge.runtime.unload(),
            actions.template: dialogs.show_templates,
            actions.race: dialogs.show_race,
            actions.engines: dialogs.show_engines,
            actions.tools: dialogs.show_tools,
            actions.api: dialogs.show_api,
            actions.zoom_in: lambda: set_look(settings, zoom=settings.current.zoom + ZOOM_STEP),
            actions.zoom_out: lambda: set_look(settings, zoom=settings.current.zoom - ZOOM_STEP),
            actions.zoom_reset: lambda: set_look(settings, zoom=1.0),
            actions.settings: lambda: dialogs.show_settings(frame.view.show_markdown),
            actions.doctor: dialogs.show_doctor,
            actions.logs: dialogs.show_logs,
            actions.shortcuts: lambda: dialogs.show_shortcuts(actions.all),
            actions.about: dialogs.show_about,
            actions.open_menu: lambda: actions.drop_menu_from(frame.header.menu),
        }

    def _escape(self) -> None:
        frame = self._frame
        if frame.view.end_search():
            return
        if self._session.busy:
            self._session.stop()
        elif frame.sidebar.search.hasFocus():
            frame.sidebar.search.clear()
        elif is_loading(frame.bridge.state):
            frame.bridge.runtime.stop()
        frame.view.composer.setFocus()
