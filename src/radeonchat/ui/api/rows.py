"""The rows of the API's pages."""

from PySide6.QtWidgets import QHBoxLayout

from radeonchat.ui.look import theme
from radeonchat.ui.widgets import Item, label, row


def named(name: str, *items: Item) -> QHBoxLayout:
    """A row that begins with a name, in a column of names."""
    title = label(name, "muted")
    title.setFixedWidth(theme.px(96))
    return row(title, *items)
