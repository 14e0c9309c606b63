"""The small parts that every page is made of."""

from radeonchat.ui.widgets.banner import Banner, BannerSlot, quote_commands
from radeonchat.ui.widgets.buttons import (
    CopyButton,
    FoldButton,
    IconButton,
    SmallButton,
    button,
    primary_button,
)
from radeonchat.ui.widgets.layouts import (
    Item,
    card,
    clear,
    column,
    discard,
    empty_state,
    hairline,
    resize_within_screen,
    row,
    scrolling,
)
from radeonchat.ui.widgets.questions import ask_name, confirm
from radeonchat.ui.widgets.style import Role, set_bare, set_role, set_surface
from radeonchat.ui.widgets.text import (
    ElidedLabel,
    IconLabel,
    announce,
    label,
    literal,
    set_tooltip,
    tooltip,
)
from radeonchat.ui.widgets.text_boxes import WrappingBox, code_box, has_endless_word

__all__ = [
    "Banner", "BannerSlot", "CopyButton", "ElidedLabel", "FoldButton", "IconButton", "IconLabel", "Item",
    "Role", "SmallButton", "WrappingBox", "announce", "ask_name", "button", "card", "clear", "code_box",
    "column", "confirm", "discard", "empty_state", "hairline", "has_endless_word", "label", "literal",
    "primary_button", "quote_commands", "resize_within_screen", "row", "scrolling", "set_bare",
    "set_role", "set_surface", "set_tooltip", "tooltip",
]  # fmt: skip
