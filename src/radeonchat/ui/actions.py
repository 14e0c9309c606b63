"""Every command of the window, with its shortcut and its place in the menu."""

from PySide6.QtCore import QPoint
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from radeonchat.base.program import APP_NAME
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import IconButton


class Actions:
    def __init__(self, window: QWidget) -> None:
        self._window = window
        self.all: list[QAction] = []
        add = self._add
        self.new_chat = add("New chat", "note-pencil", "Ctrl+N")
        self.search = add("Search chats", "magnifying-glass", "Ctrl+K", "Ctrl+Shift+F")
        self.find = add("Find in this chat", "text-aa", "Ctrl+F")
        self.find_next = add("Next match", "", "F3")
        self.find_previous = add("Previous match", "", "Shift+F3")
        self.next_chat = add("Next chat", "", "Ctrl+Tab", "Ctrl+PgDown")
        self.previous_chat = add("Previous chat", "", "Ctrl+Shift+Tab", "Ctrl+PgUp")
        self.rename = add("Rename", "pencil-simple", "F2")
        self.pin = add("Pin or unpin", "push-pin")
        self.duplicate = add("Duplicate", "copy")
        self.delete = add("Delete", "trash", "Ctrl+Shift+Backspace")
        self.undo_delete = add("Undo delete", "arrow-u-up-left", "Ctrl+Shift+T")
        self.export = add("Export this chat…", "export", "Ctrl+S")
        self.export_all = add("Export all chats…")
        self.import_chats = add("Import chats…")
        self.attach = add("Attach files…", "paperclip", "Ctrl+U")
        self.attach_folder = add("Attach a folder…", "folder-simple")
        self.regenerate = add("Regenerate the last reply", "arrow-clockwise", "Ctrl+R")
        self.resume = add("Continue the last reply", "play", "Ctrl+Shift+R")
        self.previous_version = add("Previous version of a message", "", "Alt+Left")
        self.next_version = add("Next version of a message", "", "Alt+Right")
        self.switch_focus = add("Go to the messages, and back", "", "F6")
        self.copy_reply = add("Copy the last reply", "copy", "Ctrl+Shift+C")
        self.stop = add("Stop", "", "Esc")
        self.pick_model = add("Choose a model", "", "Ctrl+L")
        self.open_model = add("Open a model file…", "folder-open", "Ctrl+O")
        self.models = add("Models…", "cube", "Ctrl+M")
        self.get_models = add("Get models…", "download-simple")
        self.unload = add("Unload the model", "eject", "Ctrl+E")
        self.template = add("Chat template…", "brackets-curly")
        self.race = add("Find the fastest…", "gauge")
        self.engines = add("Engines…", "cpu")
        self.tools = add("Tools…", "wrench")
        self.api = add("API server…", "share-network")
        self.sidebar = add("Show or hide the chats", "list", "Ctrl+B")
        self.panel = add("Show or hide the panel", "sliders-horizontal", "Ctrl+J")
        self.gpu_panel = add("GPU and memory", "", "Ctrl+G")
        self.chat_panel = add("System prompt and sampling", "", "Ctrl+P")
        self.zoom_in = add("Zoom in", "magnifying-glass-plus", "Ctrl++", "Ctrl+=")
        self.zoom_out = add("Zoom out", "magnifying-glass-minus", "Ctrl+-")
        self.zoom_reset = add("Actual size", "", "Ctrl+0")
        self.settings = add("Settings…", "gear-six", "Ctrl+,")
        self.doctor = add("Check this computer…", "first-aid-kit")
        self.logs = add("Open the log folder", "file-text")
        self.shortcuts = add("Keyboard shortcuts", "keyboard", "F1")
        self.about = add(f"About {APP_NAME}", "info")
        self.open_menu = add("Menu", "", "F10")
        self.quit = add("Quit", "", "Ctrl+Q")
        self.menu = QMenu(window)

    def drop_menu_from(self, anchor: QWidget) -> None:
        if self.menu.isEmpty():
            self._fill_menu()
        self.menu.popup(
            anchor.mapToGlobal(QPoint(anchor.width() - self.menu.sizeHint().width(), anchor.height()))
        )

    @staticmethod
    def button(action: QAction) -> IconButton:
        widget = IconButton(action.data(), action.text().rstrip("…"), action.trigger)
        widget.setToolTip(action.toolTip())
        return widget

    def _add(self, text: str, icon: str = "", *keys: str) -> QAction:
        action = QAction(text, self._window)
        action.setShortcuts([QKeySequence(key) for key in keys])
        action.setToolTip(text.rstrip("…") + (f" ({keys[0]})" if keys else ""))
        if icon:
            action.setIcon(theme.icon(icon))
            action.setData(icon)
        self._window.addAction(action)
        self.all.append(action)
        return action

    def _fill_menu(self) -> None:
        submenus = {
            "&Chat": (
                (self.new_chat, self.search, self.find),
                (self.attach, self.attach_folder),
                (self.regenerate, self.resume, self.copy_reply),
                (self.rename, self.pin, self.duplicate, self.delete, self.undo_delete),
                (self.export, self.export_all, self.import_chats),
            ),
            "&Model": (
                (self.models, self.get_models, self.open_model, self.unload),
                (self.template, self.race),
            ),
            "&View": (
                (self.sidebar, self.panel, self.gpu_panel, self.chat_panel),
                (self.zoom_in, self.zoom_out, self.zoom_reset),
            ),
            "&Help": ((self.doctor, self.logs), (self.shortcuts, self.about)),
        }
        for title, groups in submenus.items():
            submenu = self.menu.addMenu(title)
            for group in groups:
                submenu.addActions(group)
                submenu.addSeparator()
        self.menu.addSeparator()
        self.menu.addActions((self.engines, self.tools, self.api, self.settings))
        self.menu.addSeparator()
        self.menu.addAction(self.quit)
