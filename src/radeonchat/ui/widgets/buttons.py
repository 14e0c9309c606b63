"""Buttons with words, with an icon, for copying and for folding."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import (
    QAbstractButton,
    QPushButton,
    QToolButton,
    QWidget,
)

from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets.style import set_role
from radeonchat.ui.widgets.text import literal, set_tooltip

Click = Callable[[], object]


def _wire(widget: QAbstractButton, on_click: Click | None) -> None:
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # the focus ring is for the keyboard
    widget.setCursor(Qt.CursorShape.PointingHandCursor)
    if on_click:
        widget.clicked.connect(lambda: on_click())


def button(text: str, on_click: Click | None = None, *, icon: str = "", flat: bool = False) -> QPushButton:
    widget = QPushButton(literal(text))
    widget.setAutoDefault(False)
    widget.setFlat(flat)
    widget.setIconSize(QSize(theme.px(20), theme.px(16)))
    if icon:
        widget.setIcon(theme.icon(icon))
    _wire(widget, on_click)
    return widget


def primary_button(text: str, on_click: Click | None = None, *, icon: str = "") -> QPushButton:
    widget = button(text, on_click)
    if icon:
        widget.setIcon(theme.icon(icon, "on_accent"))
    set_role(widget, "primary")
    return widget


class IconButton(QToolButton):
    """`name` is both its tooltip and what a screen reader says."""

    def __init__(self, icon: str, name: str, on_click: Click | None = None, *, size: int = 20) -> None:
        super().__init__()
        self._size = size
        self.set_icon(icon, name)
        self._zoom()
        theme.changed.connect(self._zoom)
        _wire(self, on_click)

    def set_icon(self, icon: str, name: str, colour_token: Token = "muted") -> None:
        self.setIcon(theme.icon(icon, colour_token))
        self.setAccessibleName(name)
        set_tooltip(self, name)

    def _zoom(self) -> None:
        self.setIconSize(QSize(theme.px(self._size), theme.px(self._size)))
        self.setFixedSize(theme.px(self._size + 12), theme.px(self._size + 12))


class CopyButton(IconButton):
    """Copies what `text` returns at the time of the click, and shows that it did."""

    def __init__(self, text: Callable[[], str], name: str = "Copy", *, size: int = 16) -> None:
        super().__init__("copy", name, size=size)
        self._text, self._name = text, name
        self.clicked.connect(self._copy)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self._text())
        self.set_icon("check", "Copied", "ok")
        QTimer.singleShot(1500, self, self._reset)

    def _reset(self) -> None:
        self.set_icon("copy", self._name)


class FoldButton(QToolButton):
    """A caret and a title. Checked means open; `body`, if given, shows and hides with it."""

    def __init__(self, title: str, body: QWidget | None = None) -> None:
        super().__init__()
        self._body = body
        self.setText(literal(title))
        self.setCheckable(True)
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        set_role(self, "fold")
        _wire(self, None)
        self.toggled.connect(self._fold)
        self._fold(False)

    def _fold(self, is_open: bool) -> None:
        self.setIcon(theme.icon("caret-down" if is_open else "caret-right", "muted"))
        if self._body:
            self._body.setVisible(is_open)


class SmallButton(QToolButton):
    """An icon and a muted word, as under the message box."""

    def __init__(self, icon: str, hint: str) -> None:
        super().__init__()
        self.setIcon(theme.icon(icon, "muted"))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setAccessibleDescription(hint)
        set_tooltip(self, hint)
        set_role(self, "fold")
        _wire(self, None)
        theme.changed.connect(self._zoom)
        self._zoom()

    def _zoom(self) -> None:
        self.setIconSize(QSize(theme.px(16), theme.px(16)))
