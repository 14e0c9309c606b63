"""The one table of colours."""

from typing import Literal

from msgspec import Struct
from PySide6.QtGui import QColor, QPalette

Token = Literal[
    "page", "sidebar", "bubble", "hairline", "edge", "outline", "hover", "selected",
    "text", "muted", "disabled", "accent", "accent_hover", "accent_soft", "on_accent",
    "ok", "ok_soft", "warning", "warning_soft", "error", "error_soft", "mark", "blue", "teal", "pink",
]  # fmt: skip


class Tokens(Struct, frozen=True):
    """Colours as "#rrggbb". A `_soft` one is a background for text of the same name."""

    dark: bool
    page: str
    sidebar: str
    bubble: str
    hairline: str
    edge: str  # of buttons and menus: between a hairline and an input's outline
    outline: str
    hover: str
    selected: str
    text: str
    muted: str
    disabled: str
    accent: str
    accent_hover: str
    accent_soft: str
    on_accent: str
    ok: str
    ok_soft: str
    warning: str
    warning_soft: str
    error: str
    error_soft: str
    mark: str  # behind the matches of a search
    blue: str  # these three carry no meaning: for charts and code
    teal: str
    pink: str


LIGHT = Tokens(
    dark=False, page="#FFFFFF", sidebar="#F5F5F7", bubble="#ECECF0", hairline="#DCDCE2", edge="#C6C6CF",
    outline="#82828E", hover="#E9E9EE", selected="#E1DFF7", text="#1C1C21", muted="#5C5C68",
    disabled="#9696A1", accent="#4F46C8", accent_hover="#423AB0", accent_soft="#EFEEFB", on_accent="#FFFFFF",
    ok="#17703A", ok_soft="#E6F4EA", warning="#8A5700", warning_soft="#FCF3DF", error="#B8231F",
    error_soft="#FCECEB", mark="#FFE38C", blue="#1A5FB4", teal="#0A6C74", pink="#A62A78",
)  # fmt: skip
DARK = Tokens(
    dark=True, page="#1B1B1F", sidebar="#141417", bubble="#29292F", hairline="#36363E", edge="#484852",
    outline="#7A7A86", hover="#2C2C33", selected="#35334F", text="#ECECF0", muted="#A3A3AF",
    disabled="#6C6C77", accent="#A5A0FF", accent_hover="#B9B5FF", accent_soft="#28273A", on_accent="#141417",
    ok="#62CE8B", ok_soft="#1E3027", warning="#E8B550", warning_soft="#332B1D", error="#FF8F87",
    error_soft="#382426", mark="#5C4A16", blue="#7DB9FF", teal="#5CCFD6", pink="#F296CF",
)  # fmt: skip

_Role = QPalette.ColorRole
_ROLES: dict[QPalette.ColorRole, Token] = {
    _Role.Window: "sidebar", _Role.Base: "page", _Role.AlternateBase: "bubble", _Role.Button: "page",
    _Role.WindowText: "text", _Role.Text: "text", _Role.ButtonText: "text", _Role.BrightText: "error",
    _Role.PlaceholderText: "muted", _Role.Highlight: "accent", _Role.HighlightedText: "on_accent",
    _Role.Accent: "accent", _Role.Link: "accent", _Role.LinkVisited: "accent", _Role.ToolTipBase: "page",
    _Role.ToolTipText: "text", _Role.Light: "hairline", _Role.Midlight: "hairline", _Role.Mid: "edge",
    _Role.Dark: "edge", _Role.Shadow: "outline",
}  # fmt: skip


def palette_of(tokens: Tokens) -> QPalette:
    palette = QPalette()
    for role, token in _ROLES.items():
        palette.setColor(role, QColor(getattr(tokens, token)))
    for role in (_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.PlaceholderText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(tokens.disabled))
    return palette


def high_contrast_tokens(palette: QPalette) -> Tokens:
    """The system's own colours, for the widgets that paint themselves."""
    page, text = palette.color(_Role.Base), palette.color(_Role.Text).name()
    colours = dict.fromkeys(Tokens.__struct_fields__[1:], text)
    backgrounds = ["page", "sidebar", "bubble", "hover", "selected", "on_accent", "mark"]
    colours |= dict.fromkeys(backgrounds + [name for name in colours if name.endswith("_soft")], page.name())
    colours["accent"] = palette.color(_Role.Link).name()
    colours["disabled"] = palette.color(QPalette.ColorGroup.Disabled, _Role.Text).name()
    return Tokens(page.lightness() < 128, **colours)
