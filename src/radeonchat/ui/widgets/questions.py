"""Small dialogs that ask one thing."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QWidget,
)

from radeonchat.ui.widgets.style import set_role


def ask_name(parent: QWidget, title: str, words: str, verb: str, on_named: Callable[[str], object]) -> None:
    from PySide6.QtWidgets import QInputDialog

    dialog = QInputDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    dialog.setLabelText(words)
    dialog.setOkButtonText(verb)
    dialog.textValueSelected.connect(on_named)
    dialog.open()


def confirm(parent: QWidget, title: str, question: str, verb: str, on_yes: Callable[[], object]) -> None:
    """Asks before something that is risky or cannot be undone. Enter cancels."""
    from PySide6.QtWidgets import QMessageBox

    box = QMessageBox(parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setWindowTitle(title)
    box.setText(question)
    yes = box.addButton(verb, QMessageBox.ButtonRole.DestructiveRole)
    set_role(yes, "danger")
    yes.clicked.connect(lambda: on_yes())
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.open()
