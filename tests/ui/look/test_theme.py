import re
from pathlib import Path

import pytest
from PySide6.QtGui import QColor

from radeonchat import ui
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import DARK, LIGHT


def contrast(*colours):
    def luminance(colour):
        channels = QColor(colour).getRgbF()[:3]
        red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("tokens", [LIGHT, DARK], ids=["light", "dark"])
def test_every_ink_can_be_read_on_every_surface(tokens):
    inks = ("text", "muted", "accent", "ok", "warning", "error", "blue", "teal", "pink")
    pairs = [(ink, surface) for ink in inks for surface in ("page", "sidebar", "bubble")]
    pairs += [(ink, f"{ink}_soft") for ink in ("accent", "ok", "warning", "error")]
    pairs += [("on_accent", "accent"), ("muted", "selected")]
    assert [pair for pair in pairs if contrast(*(getattr(tokens, name) for name in pair)) < 4.5] == []


def test_colours_are_written_in_one_file():
    files = Path(ui.__file__).parent.rglob("*.py")
    assert [f.name for f in files if re.search(r"#[0-9a-fA-F]{6}\b", f.read_text("utf-8"))] == ["tokens.py"]


def test_an_icon_follows_the_theme(qapp):
    icon = theme.icon("square-fill", "accent")
    for mode, tokens in (("dark", DARK), ("light", LIGHT)):
        theme.apply_theme(qapp, mode)
        assert icon.pixmap(32).toImage().pixelColor(16, 16) == QColor(tokens.accent)
