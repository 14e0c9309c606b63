"""The small parts that every page is made of. Whatever text they are given stays plain text."""

import re
from collections.abc import Callable, Collection
from typing import Literal

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QGuiApplication, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from radeonchat.base.findings import Action, Finding, Severity
from radeonchat.ui import theme
from radeonchat.ui.theme import Token

Role = Literal[
    "body", "title", "heading", "strong", "section", "caption", "muted", "ok", "warning", "error", "code",
    "primary", "danger", "fold", "switch", "entry",
]  # fmt: skip
Surface = Literal["page", "sidebar", "hairline", "card", "info", "warning", "error"]
Click = Callable[[], object]
Item = QWidget | QLayout | None  # None is a stretch

SEVERITY_ICONS: dict[Severity, tuple[str, Token]] = {
    "info": ("info", "accent"),
    "warning": ("warning", "warning"),
    "error": ("warning-circle", "error"),
}
ACTION_LABELS: dict[str, str] = {
    "retry": "Try again",
    "refit": "Fit it again",
    "retest": "Retest",
    "grow_context": "Grow the context",
    "pick_template": "Pick a template",
    "pick_vision_model": "Choose a model that can see",
    "enable_game_mode": "Turn on game mode",
    "find_fastest": "Find the fastest",
    "open_engines": "Open engines",
    "open_doctor": "Check this computer",
    "open_models": "Open models",
    "open_tools": "Open tools",
    "continue_tools": "Let it go on",
}
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_COMMAND = re.compile(r"`([^`]+)`")  # as a finding's fix marks one


def _restyle(widget: QWidget, name: str, value: object) -> None:
    if widget.property(name) != value:
        widget.setProperty(name, value)
        if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
            widget.style().unpolish(widget)
            widget.style().polish(widget)
            widget.update()


def set_role(widget: QWidget, role: Role) -> None:
    """Buttons take "primary" and "danger", progress bars "warning" and "error", text boxes "code"."""
    _restyle(widget, "role", role)


def set_surface(widget: QWidget, surface: Surface) -> None:
    widget.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
    _restyle(widget, "surface", surface)


def set_bare(view: QWidget) -> None:
    """Takes the border and background off a text box, list or table."""
    _restyle(view, "bare", True)


def set_tooltip(widget: QWidget, text: str) -> None:
    widget.setToolTip(tooltip(text))


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is HTML, so it is always given escaped HTML."""
    wrap = "pre-wrap" if len(text) > 60 else "pre"
    return f'<p style="white-space:{wrap}">{text.translate(_ENTITIES)}</p>' if text else ""


def literal(text: str) -> str:
    """For buttons, menus and tabs, where "&" would mark a shortcut."""
    return text.replace("&", "&&")


def quote_commands(fix: str) -> str:
    return _COMMAND.sub(r"“\1”", fix)


def announce(widget: QWidget, text: str) -> None:
    """Has a screen reader say `text`."""
    from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent

    if QAccessible.isActive():
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(widget, text))


def label(text: str = "", role: Role = "body", *, wrap: bool = False, selectable: bool = False) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setWordWrap(wrap)
    if selectable:
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    set_role(widget, role)
    return widget


class ElidedLabel(QLabel):
    """One line that ends in "…" rather than widen its layout."""

    def __init__(self, text: str = "", role: Role = "body") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        set_role(self, role)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        shown = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment() | Qt.TextFlag.TextSingleLine, shown)


class IconLabel(QWidget):
    def __init__(self, name: str, colour_token: Token = "muted", size: int = 16) -> None:
        super().__init__()
        self._size = size
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.set_icon(name, colour_token)

    def set_icon(self, name: str, colour_token: Token = "muted") -> None:
        self._icon = theme.icon(name, colour_token)
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(theme.px(self._size), theme.px(self._size))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())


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


def _fill(layout: QBoxLayout, items: tuple[Item, ...], spacing: int, margin: int) -> None:
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)


def row(*items: Item, spacing: int = 8, margin: int = 0) -> QHBoxLayout:
    layout = QHBoxLayout()
    _fill(layout, items, spacing, margin)
    return layout


def column(*items: Item, spacing: int = 8, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout()
    _fill(layout, items, spacing, margin)
    return layout


def clear(layout: QLayout) -> None:
    """Empties a layout and deletes what was in it."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(content)
    content.setAutoFillBackground(False)
    return area


def card(*items: Item) -> QFrame:
    frame = QFrame()
    set_surface(frame, "card")
    frame.setLayout(column(*items, margin=16))
    return frame


def hairline(*, vertical: bool = False) -> QWidget:
    line = QWidget()
    set_surface(line, "hairline")
    (line.setFixedWidth if vertical else line.setFixedHeight)(1)
    return line


def code_box(text: str = "", name: str = "Details") -> QPlainTextEdit:
    """Read-only monospace text: a log, a command."""
    box = QPlainTextEdit()
    box.setPlainText(text)
    box.setReadOnly(True)
    box.setTabChangesFocus(True)
    box.setAccessibleName(name)
    set_role(box, "code")
    return box


def ask_name(parent: QWidget, title: str, words: str, verb: str, on_named: Callable[[str], object]) -> None:
    from PySide6.QtWidgets import QInputDialog

    dialog = QInputDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(title)
    dialog.setLabelText(words)
    dialog.setOkButtonText(verb)
    dialog.textValueSelected.connect(on_named)
    dialog.open()


def empty_state(icon: str, sentence: str, *buttons: QWidget) -> QWidget:
    text = label(sentence, "muted", wrap=True)
    text.setAlignment(Qt.AlignmentFlag.AlignCenter)
    page = QWidget()
    picture = row(None, IconLabel(icon, size=32), None)
    page.setLayout(column(None, picture, text, row(None, *buttons, None), None, spacing=12, margin=16))
    return page


class Banner(QFrame):
    """A finding: what happened, the one button that fixes it, and folded details to copy.

    `actions` names those that the caller can carry out; None means all of them.
    """

    action_clicked = Signal(str)
    dismissed = Signal()

    def __init__(
        self, finding: Finding, *, dismissible: bool = False, actions: Collection[Action] | None = None
    ) -> None:
        super().__init__()
        self.finding = finding
        set_surface(self, finding.severity)
        self.setAccessibleName(f"{finding.severity.capitalize()}: {finding.message}")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        words = column(label(finding.title, "strong", wrap=True, selectable=True), spacing=4)
        if finding.fix:
            words.addWidget(label(quote_commands(finding.fix), wrap=True, selectable=True))
        buttons: list[QWidget] = []
        self.action_button: QPushButton | None = None
        if (action := finding.action) and (actions is None or action in actions):
            self.action_button = button(ACTION_LABELS[action], lambda: self.action_clicked.emit(action))
            buttons.append(self.action_button)
        elif command := _COMMAND.search(finding.fix):
            copy = CopyButton(lambda: command[1], "Copy the command")
            buttons += [ElidedLabel(command[1], "code"), copy]
        details = self._details(finding.detail) if finding.detail else None
        if details:
            buttons.append(FoldButton("Details", details))
        if buttons:
            words.addSpacing(4)
            words.addLayout(row(*buttons, None))
        if details:
            words.addWidget(details)
        layout = row(column(IconLabel(*SEVERITY_ICONS[finding.severity], size=18), None), margin=12)
        layout.addLayout(words, 1)
        if dismissible:
            close = IconButton("x", "Dismiss", self.dismissed.emit, size=12)
            layout.addWidget(close, alignment=Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)

    @staticmethod
    def _details(text: str) -> QWidget:
        box = code_box(text)
        box.setMaximumHeight(theme.px(120))
        details = QWidget()
        details.setLayout(row(box, column(CopyButton(lambda: text, "Copy the details"), None), spacing=4))
        return details
