"""A whole text in one selectable piece: a reply's source, a long message, an attachment."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from radeonchat.ui import theme, widgets


def show_text(parent: QWidget, title: str, text: str) -> None:
    dialog = QDialog(parent.window())
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    size = widgets.label(f"{len(text):,} characters", "caption")
    copy = widgets.CopyButton(lambda: text, "Copy all")
    buttons = widgets.row(size, None, copy, widgets.button("Close", dialog.accept))
    dialog.setLayout(widgets.column(widgets.code_box(text, title), buttons, spacing=12, margin=16))
    dialog.resize(theme.px(720), theme.px(520))
    dialog.show()
