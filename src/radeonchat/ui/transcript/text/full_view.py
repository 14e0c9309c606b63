"""What is too long for the transcript, in a window of its own."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from radeonchat.ui import widgets
from radeonchat.ui.look import theme


def show_text(parent: QWidget, title: str, text: str) -> None:
    show_whole(parent, title, widgets.code_box(text, title), f"{len(text):,} characters", lambda: text)


def show_whole(parent: QWidget, title: str, content: QWidget, size: str, as_text: Callable[[], str]) -> None:
    dialog = QDialog(parent.window())
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    copy, close = widgets.CopyButton(as_text, "Copy all"), widgets.button("Close", dialog.accept)
    buttons = widgets.row(widgets.label(size, "caption"), None, copy, close)
    dialog.setLayout(widgets.column(content, buttons, spacing=12, margin=16))
    dialog.resize(theme.px(720), theme.px(520))
    dialog.show()
