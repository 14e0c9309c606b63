"""The window as a user works it, with scripted replies."""

from typing import get_args

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QInputMethodEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QLineEdit, QTextEdit

from radeonchat.base.findings import Action, Finding
from radeonchat.chat import Options
from radeonchat.ui.look import theme
from radeonchat.ui.sidebar.rows import direction_of
from radeonchat.ui.widgets.banner import ACTION_LABELS


@pytest.fixture
def user(open_app):
    return open_app()


def test_enter_sends_and_shift_enter_or_an_input_method_does_not(user):
    user.press("Return")
    user.type("one")
    user.press("Shift+Return")
    user.paste("two\u00a0€")
    QApplication.sendEvent(user.composer.box, QInputMethodEvent("ni", []))
    user.press("Return")
    assert not user.runtime.jobs
    QApplication.sendEvent(user.composer.box, QInputMethodEvent("", []))
    user.press("Return")
    assert user.job.request.messages[-1].text == "one\ntwo\u00a0€"
    user.wait(lambda: user.composer.box.text() == "")


def test_the_first_window_leaves_room_for_its_title_bar(user):
    assert user.window.height() + 50 <= user.window.screen().availableSize().height()


def test_the_composer_grows_to_eight_lines(user):
    heights = []
    for _ in range(10):
        heights.append(user.composer.box.height())
        user.press("Shift+Return")
    assert heights[:8] == sorted(set(heights)) and heights[7] == heights[9]


@pytest.mark.parametrize("way", ["key", "button"])
def test_a_reply_streams_and_can_be_stopped_and_continued(user, way):
    user.ask("Story")
    user.write("Once upon")
    user.wait(lambda: user.sees("Once upon"))
    user.ask("typed ahead")
    assert len(user.runtime.jobs) == 1
    user.press("Esc") if way == "key" else user.click("Stop (Esc)")
    user.click("Continue")
    user.write(" a time")
    user.wait(lambda: user.sees("Once upon a time"))
    assert user.composer.box.text() == "typed ahead"


def test_each_chat_keeps_its_draft_and_the_window_comes_back_as_it_was(user, open_app):
    user.turn("First", "Alpha")
    user.type("unsent")
    user.press("Ctrl+N")
    assert user.composer.box.text() == "" and not user.sees("Alpha")
    user.turn("Second", "Beta")
    user.press("Ctrl+Tab")
    assert user.composer.box.text() == "unsent"
    user.press("Ctrl+=")
    user.press("Ctrl+B")
    user.window.resize(700, 500)
    user = open_app()
    user.wait(lambda: user.sees("Alpha"))
    assert user.composer.box.text() == "unsent" and user.sidebar.isHidden()
    assert (user.window.size().toTuple(), theme.px(100)) == ((700, 500), 110)


def test_rename_pin_delete_and_undo(user):
    user.window.resize(1000, 600)
    user.turn("First", "Alpha")
    user.press("F2")
    user.type("<b>Notes")
    user.press("Return")
    user.wait(lambda: user.listed == ["Today", "<b>Notes"])
    user.window.commands.pin.trigger()
    assert user.listed == ["Pinned", "<b>Notes"]
    user.press("Ctrl+Shift+Backspace")
    assert user.listed == [] and not user.sees("Alpha")
    user.click("Undo")
    user.wait(lambda: user.sees("Alpha"))
    assert user.listed == ["Pinned", "<b>Notes"]


def test_search_opens_the_hit_and_offers_to_clear_itself(user):
    user.turn("First", "An okapi")
    user.press("Ctrl+N")
    user.turn("Second", "A zebra")
    user.press("Ctrl+K")
    user.type("OKA")
    user.wait(lambda: user.listed == ["First"])
    user.press("Return")
    user.wait(lambda: user.sees("An okapi"))
    user.type("zzz")
    user.click("Clear")
    user.wait(lambda: user.listed == ["Today", "Second", "First"])


def test_find_opens_with_its_key_and_esc_clears_it_before_it_stops_a_reply(user):
    def marks():
        return sum(len(page.extraSelections()) for page in user.window.findChildren(QTextEdit))

    user.turn("total, total", "The total")
    user.ask("More")
    user.press("Ctrl+F")
    user.type("total")
    user.wait(lambda: user.sees("3 of 3"))
    user.press("F3")
    assert user.sees("1 of 3") and marks() == 3
    user.press("Esc")
    assert not marks() and user.session.busy and user.composer.box.hasFocus()


def test_a_banners_button_comes_and_goes_with_what_is_possible(user):
    banners, full = user.window.view.banners, Finding("context_full", "Full.", action="grow_context")
    for impossible in ((), ("grow_context",), ()):
        banners.show_findings([full], impossible)
        assert (banners.shown[full].action_button is None) == bool(impossible)


def test_every_fix_has_a_button_and_a_handler(user):
    assert set(get_args(Action)) == set(ACTION_LABELS) == set(user.window.notices.fixes)


def test_the_keyboard_reaches_the_messages_their_versions_and_continue(user):
    user.turn("Story", "First")
    user.press("Ctrl+R")
    user.answer("Second", "length")
    user.press("Ctrl+J")
    user.press("Shift+Tab")
    assert user.window.view.transcript.isAncestorOf(QApplication.focusWidget())
    user.press("Alt+Left")
    assert user.sees("First")
    user.press("Alt+Right")
    user.press("F6")
    assert user.sees("Second") and user.composer.box.hasFocus()
    user.press("Ctrl+Shift+R")
    user.answer(" half")
    assert user.session.messages[-1].text == "Second half"


def test_a_title_runs_in_the_direction_of_its_first_letter():
    assert direction_of("2 שאלות על Python") == Qt.LayoutDirection.RightToLeft
    assert direction_of("Python و أنا") == Qt.LayoutDirection.LeftToRight


def test_the_panel_edits_this_chats_options_and_saves_them_as_a_preset(user):
    user.press("Ctrl+P")
    panel = user.window.frame.panel.options
    QTest.keyClicks(panel.system_prompt, "Be brief.")
    panel.numbers["temperature"].setValue(0.25)
    panel.numbers["top_k"].setValue(7)
    user.click("Reset Top K")
    assert user.session.chat.options == Options("Be brief.", temperature=0.25)
    assert user.composer.preset.text().strip() == "Custom"
    user.session.history.save_preset("Mine", user.session.chat.options)
    user.press("Ctrl+N")
    assert panel.system_prompt.toPlainText() == ""
    QTest.keyClick(panel.presets, Qt.Key.Key_End)
    user.ask("Hi")
    request = user.job.request
    assert (request.messages[0].text, request.sampling.temperature) == ("Be brief.", 0.25)


def test_scrolling_the_panel_changes_no_value_that_passes_under_the_pointer(user):
    user.press("Ctrl+P")
    box, place = user.window.frame.panel.options.numbers["temperature"], QPointF(5, 5)
    keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(
        box, QWheelEvent(place, place, QPoint(), QPoint(0, -120), *keys, Qt.ScrollPhase.NoScrollPhase, False)
    )
    assert user.session.chat.options == Options()


def test_at_the_smallest_size_the_panel_takes_the_sidebars_place(user):
    user.window.resize(800, 560)
    user.wait(user.sidebar.isVisible)
    user.press("Ctrl+J")
    user.wait(lambda: user.sidebar.isHidden() and user.window.frame.panel.isVisible())
    user.press("Ctrl+B")
    assert user.sidebar.isVisible() and user.window.frame.panel.isHidden() and user.window.width() == 800


def test_banners_never_push_the_composer_out_and_can_be_dismissed(user):
    for number in range(12):
        user.session.history.report(Finding(f"cause{number}", f"Problem {number}.", "Fix it. " * 30))
    user.wait(lambda: user.window.view.banners.verticalScrollBar().maximum())
    assert user.window.view.banners.height() < user.window.height() / 2
    user.click("Dismiss", user.banner("cause0"))
    assert len(user.window.view.banners.shown) == 11


def test_settings_take_effect_at_once(user):
    user.turn("Hi", "**bold**")
    user.press("Ctrl+,")
    dialog = user.dialog()
    dialog.theme.setCurrentText("Dark")
    dialog.idle.setValue(10)
    dialog.markdown.click()
    user.click("Close", dialog)
    user.wait(lambda: user.sees("**bold**"))
    assert theme.current().dark and user.settings.current.idle_unload_minutes == 10


@pytest.mark.parametrize(
    "command", ["models", "engines", "tools", "api", "doctor", "shortcuts", "about", "settings"]
)
def test_every_dialog_opens(user, command):
    getattr(user.window.commands, command).trigger()
    user.wait(lambda: any(dialog.isVisible() for dialog in user.window.findChildren(QDialog)))
    assert not user.session.findings


def test_every_control_has_a_name_and_no_two_commands_share_a_key(user):
    user.turn("Hi", "Hello")
    user.press("Ctrl+P")
    buttons = [button for button in user.window.findChildren(QAbstractButton) if button.isVisible()]
    assert all(b.accessibleName() or b.text() or isinstance(b.parent(), QLineEdit) for b in buttons)
    keys = [key.toString() for action in user.window.commands.all for key in action.shortcuts()]
    user.press("F10")
    assert [entry.text() for entry in user.window.commands.menu.actions()][3] == "&Help"
    user.window.commands.menu.close()
    assert all(keys) and len(keys) == len(set(keys))
