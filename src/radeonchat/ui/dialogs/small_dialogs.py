"""Choosing a chat template, the list of shortcuts, closing with unsaved chats, and About."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QComboBox, QDialog, QGridLayout, QLabel, QMessageBox, QWidget

from radeonchat import __version__
from radeonchat.base.program import APP_NAME, ENGINE_VERSION
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import TEMPLATE_NAMES
from radeonchat.runtime import Runtime
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import button, column, label, primary_button, row, scrolling

_TYPING_KEYS = (("Send", "Enter"), ("New line", "Shift+Enter"), ("Edit your last message", "Up"))


class TemplateDialog(QDialog):
    def __init__(self, runtime: Runtime, settings: SettingsStore, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Chat template")
        model = runtime.state.model
        has_own = bool(model and model.chat_template)
        self.choice = QComboBox()
        self.choice.setAccessibleName("Chat template")
        if has_own:
            self.choice.addItem("The model's own", None)
        for name in TEMPLATE_NAMES:
            self.choice.addItem(name, name)
        self.choice.setCurrentText(settings.current.model_templates.get(str(model and model.path), ""))
        self.accepted.connect(lambda: runtime.set_template(self.choice.currentData()))
        advice = (
            "This model brings its own, which is nearly always the right one."
            if has_own
            else "This model brings none. Its page on the web usually names one; ChatML suits most."
        )
        words = label(f"A template lays out a conversation the way the model learnt it. {advice}", wrap=True)
        use = primary_button("Use this template", self.accept)
        use.setDefault(True)
        self.setLayout(
            column(words, self.choice, row(None, button("Cancel", self.reject), use), spacing=16, margin=16)
        )
        self.setMinimumWidth(theme.px(420))


def shortcuts_dialog(actions: Sequence[QAction], parent: QWidget) -> QDialog:
    native = QKeySequence.SequenceFormat.NativeText
    lines = [(action.text().rstrip("…"), action.shortcut().toString(native)) for action in actions]
    lines = [*_TYPING_KEYS, *(line for line in lines if line[1])]
    half = (len(lines) + 1) // 2
    grid = QGridLayout()
    grid.setHorizontalSpacing(16)
    grid.setVerticalSpacing(6)
    grid.setColumnMinimumWidth(2, 16)
    for number, (name, keys) in enumerate(lines):
        side, line = divmod(number, half)
        grid.addWidget(label(name), line, 3 * side)
        grid.addWidget(label(keys, "muted"), line, 3 * side + 1, Qt.AlignmentFlag.AlignRight)
    dialog = QDialog(parent)
    dialog.setWindowTitle("Keyboard shortcuts")
    page = QWidget()
    page.setLayout(column(grid, margin=8))
    dialog.setLayout(column(scrolling(page), row(None, button("Close", dialog.accept)), margin=16))
    dialog.resize(page.sizeHint() + QSize(48, 48 + theme.px(32)))
    return dialog


def loss_question(export: Callable[[], None], close: Callable[[], None], parent: QWidget) -> QDialog:
    box = QMessageBox(parent)
    box.setWindowTitle(APP_NAME)
    box.setText("Your latest changes to your chats could not be saved. Closing now loses them.")
    box.addButton("Export them…", QMessageBox.ButtonRole.ActionRole).clicked.connect(export)
    box.addButton("Close anyway", QMessageBox.ButtonRole.DestructiveRole).clicked.connect(close)
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    return box


def about_dialog(parent: QWidget) -> QDialog:
    picture = QLabel()
    picture.setPixmap(QApplication.windowIcon().pixmap(theme.px(72)))
    words = column(
        label(f"{APP_NAME} {__version__}", "heading", selectable=True),
        label("Chat with local language models on AMD GPUs."),
        label(
            f"Runs on llama.cpp, through llama-cpp-python {ENGINE_VERSION}, and on Qt (LGPL 3).", "caption"
        ),
        label("Free software under the MIT licence. Radeon is a trademark of AMD,", "caption"),
        label("which neither makes nor endorses this program.", "caption"),
        spacing=4,
    )
    dialog = QDialog(parent)
    dialog.setWindowTitle(f"About {APP_NAME}")
    closing = row(None, button("Close", dialog.accept))
    dialog.setLayout(column(row(picture, words, spacing=16), closing, spacing=16, margin=24))
    return dialog
