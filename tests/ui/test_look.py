import re
import threading
from pathlib import Path

import pytest
from PySide6.QtCore import QObject
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QLabel
from shiboken6 import delete

from radeonchat import ui
from radeonchat.base.findings import Cancelled, Finding, failure
from radeonchat.ui import theme, widgets
from radeonchat.ui.background import on_gui_thread, run_in_background
from radeonchat.ui.tokens import DARK, LIGHT

PATIENCE = 120_000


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


def test_a_banner_shows_text_as_text_and_offers_only_what_can_be_done(qtbot):
    finding = Finding("x", "<b>a.gguf</b> failed.", "Try again.", action="retry")
    banner = widgets.Banner(finding)
    qtbot.addWidget(banner)
    assert [label.text() for label in banner.findChildren(QLabel)] == [finding.title, finding.fix]
    with qtbot.waitSignal(banner.action_clicked) as raised:
        banner.action_button.click()
    assert raised.args == ["retry"]
    assert widgets.Banner(finding, actions=()).action_button is None


def test_a_command_in_a_fix_is_quoted_and_can_be_copied(qtbot, qapp):
    banner = widgets.Banner(Finding("x", "No access.", "Run `usermod -aG render $USER`, then log in."))
    qtbot.addWidget(banner)
    assert "Run “usermod -aG render $USER”, then log in." in [
        one.text() for one in banner.findChildren(QLabel)
    ]
    banner.findChild(widgets.CopyButton).click()
    assert qapp.clipboard().text() == "usermod -aG render $USER"


@pytest.mark.parametrize(
    ("error", "expected"),
    [(None, 42), (failure("known", "No."), "known"), (KeyError(), "unknown"), (Cancelled(), "cancelled")],
)
def test_background_work_ends_in_one_callback_on_the_gui_thread(qtbot, qapp, error, expected):
    def work():
        if error:
            raise error
        return 42

    def note(value):
        seen.append((value, threading.current_thread()))

    seen = []
    run_in_background(qapp, work, note, lambda finding: note(finding.cause), lambda: note("cancelled"))
    qtbot.waitUntil(lambda: bool(seen), timeout=PATIENCE)
    assert seen == [(expected, threading.main_thread())]


def test_nothing_is_delivered_to_a_deleted_widget(qtbot, qapp):
    owner, seen = QObject(), []
    on_gui_thread(owner, seen.append)("late")
    on_gui_thread(qapp, seen.append)("in time")
    delete(owner)
    qtbot.waitUntil(lambda: bool(seen), timeout=PATIENCE)
    assert seen == ["in time"]
