"""Marks that the style sheet picks a widget's look by."""

from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QWidget,
)

Role = Literal[
    "body", "title", "heading", "strong", "section", "caption", "muted", "ok", "warning", "error", "code",
    "primary", "danger", "fold", "switch", "entry",
]  # fmt: skip
Surface = Literal["page", "sidebar", "hairline", "card", "info", "warning", "error"]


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
