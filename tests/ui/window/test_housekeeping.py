"""Folders, forks, deleting a message, queued follow-ups and the rarer options, as a user reaches them."""

import pytest
from PySide6.QtTest import QTest


@pytest.fixture
def user(open_app):
    user = open_app()
    user.window.resize(1200, 700)
    return user


def row_menu(user, title):
    chats = user.sidebar.list
    chats.customContextMenuRequested.emit(
        chats.visualRect(chats.rows.index(user.listed.index(title))).center()
    )


def test_a_chat_moves_to_a_folder_that_folds_is_renamed_and_is_removed(user):
    user.turn("Lease", "Yes")
    row_menu(user, "Lease")
    user.choose("Move to", "A new folder…")
    user.dialog().setTextValue("Flat")
    user.dialog().accept()
    user.back_to_window()
    user.wait(lambda: user.listed == ["Folders", "Flat", "Lease"])
    user.sidebar.list.clicked.emit(user.sidebar.list.rows.index(1))
    assert user.listed == ["Folders", "Flat"] and user.settings.current.folded_folders == ("Flat",)
    row_menu(user, "Flat")
    user.choose("Rename")
    user.back_to_window()
    user.type("Home")
    user.press("Return")
    user.wait(lambda: user.session.chat.folder == "Home" and "Home" in user.listed)
    row_menu(user, "Home")
    user.choose("Remove the folder, and keep its chats")
    user.wait(lambda: user.listed == ["Today", "Lease"])


def test_a_message_is_forked_from_or_deleted_after_a_question(user):
    user.turn("One", "Alpha")
    user.turn("Two", "Beta")
    rows, first = user.window.view.transcript.rows, user.session.chat.id
    user.click("More", rows[2])
    user.choose("Delete…")
    user.click("Delete", user.dialog())
    user.wait(lambda: [message.text for message in user.session.messages] == ["One", "Alpha", "Beta"])
    user.click("More", rows[1])
    user.choose("Fork to a new chat")
    user.wait(lambda: user.session.chat.id != first and not user.sees("Beta"))
    assert user.sees("Alpha") and user.listed == ["Today", "One (fork)", "One"]


def test_a_follow_up_waits_in_sight_and_the_sidebar_marks_the_chat_that_writes(user):
    user.ask("One")
    user.ask("Too soon")
    user.wait(lambda: user.sees("Sent after this reply: Too soon"))
    user.click("Take it back")
    assert user.composer.box.text() == "Too soon" and not user.sees("Sent after")
    user.press("Return")
    user.press("Ctrl+N")
    assert user.sidebar.list.rows.rows[1].hint == "A reply is being written." and not user.sees("Sent after")
    user.write("Alpha").finish()
    job = user.write("Beta")
    assert job.request.messages[-1].text == "Too soon"
    job.finish()
    user.wait(lambda: not user.sidebar.list.rows.rows[1].icon)


def test_the_rarer_options_reach_the_request(user):
    user.press("Ctrl+P")
    panel = user.window.frame.panel.options
    user.click("More", panel)
    panel.numbers["seed"].setValue(4_000_000_000)
    panel.numbers["presence_penalty"].setValue(1.5)
    QTest.keyClicks(panel.stop, r"END\n")
    QTest.keyClicks(panel.schema, '{"type": "object"}')
    user.composer.setFocus()
    user.ask("Hi")
    request = user.write("{}").request
    assert (request.sampling.seed, request.sampling.presence_penalty) == (4_000_000_000, 1.5)
    assert (request.stop, request.json_schema) == (("END\n",), {"type": "object"})


def test_options_tied_to_a_model_come_with_it(user, tiny):
    def select(family):
        user.window.frame.adjust_model(tiny(family))
        user.wait(lambda: user.session.model and user.session.model.path == tiny(family))

    select("llama")
    panel = user.window.frame.panel.options
    user.press("Ctrl+P")
    panel.system_prompt.setPlainText("Rhyme.")
    panel.keep_menu.popup(panel.pos())
    user.choose(f"Tie to {user.session.model.name}")
    user.back_to_window()
    user.press("Ctrl+N")
    assert panel.system_prompt.toPlainText() == "Rhyme." and user.sees("start like this")
    select("moe")
    assert panel.system_prompt.toPlainText() == ""


def test_settings_switch_on_game_mode_and_clear_the_prompt_caches(user, monkeypatch):
    cleared, clear = [], user.runtime.clear_prompt_caches
    monkeypatch.setattr(user.runtime, "clear_prompt_caches", lambda: cleared.append(True) or clear())
    user.press("Ctrl+,")
    dialog = user.dialog()
    dialog.tabs.setCurrentIndex(1)
    dialog.game_mode.click()
    user.click("Clear now", dialog)
    user.wait(lambda: dialog.clear.text() == "Cleared")
    assert cleared and user.settings.current.game_mode
