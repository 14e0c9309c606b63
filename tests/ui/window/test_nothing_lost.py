"""What the window does while the disk, or another program, refuses."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLabel, QLineEdit

from radeonchat.base import folders
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Options
from radeonchat.chat.storage import archive
from radeonchat.tools import config_path
from radeonchat.ui import unsaved_settings
from radeonchat.ui.tools.adding import AddDialog


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(archive, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr(unsaved_settings, "RETRY_MS", 100)


def database(**options):
    return closing(sqlite3.connect(folders.data_dir() / "chats.sqlite", **options))


@contextmanager
def locked_database():
    with database(timeout=60) as other:
        other.execute("PRAGMA locking_mode = EXCLUSIVE")
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def unwritable(folder):
    """A file takes the folder's place, which stops even root."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = folder.rename(folder.with_name("kept"))
    folder.write_text("")
    yield
    folder.unlink()
    kept.rename(folder)


def says(dialog, text):
    return any(text in label.text() for label in dialog.findChildren(QLabel) if label.isVisible())


def export_as(user, path):
    user.wait(lambda: isinstance(QApplication.activeModalWidget(), QFileDialog))
    user.dialog().findChild(QLineEdit).setText(str(path))
    user.dialog().accept()
    user.back_to_window()


def test_a_message_is_on_the_disk_when_the_composer_clears(open_app):
    def note_what_is_stored():
        if not user.composer.box.text():
            with database() as other:
                stored.append(any("Precious" in str(row) for row in other.execute("SELECT * FROM messages")))

    user, stored = open_app(), []
    user.type("Precious")
    user.composer.box.textChanged.connect(note_what_is_stored)
    user.ask("")
    assert stored and all(stored)


def test_chats_that_were_locked_at_the_start_come_back_and_are_exported(open_app, tmp_path):
    user = open_app()
    user.turn("Old", "Words")
    user.session.close()
    with locked_database():
        user = open_app()
        user.wait(lambda: user.sees("Your chats could not be read."))
        assert user.listed == []
    user.wait(lambda: "Old" in user.listed and not user.window.view.banners.shown)
    user.press("Ctrl+N")
    user.turn("New", "Words")
    user.window.commands.export_all.trigger()
    export_as(user, tmp_path / "all")
    user.wait(lambda: user.sees("Exported 2 chats"))
    assert len(json.loads((tmp_path / "all.json").read_bytes())["chats"]) == 2


def test_an_export_that_cannot_be_written_is_an_error(open_app, tmp_path):
    user = open_app()
    user.turn("Old", "Words")
    (tmp_path / "drive").write_text("")
    user.press("Ctrl+S")
    user.dialog().fileSelected.emit(str(tmp_path / "drive" / "chat.md"))
    user.wait(lambda: user.session.findings)
    assert [finding.severity for finding in user.session.findings] == ["error"]


def test_a_preset_and_a_folder_that_cannot_be_saved_say_so_and_are_saved_later(open_app, home):
    with unwritable(home / "data"):
        user = open_app()
        user.session.history.save_preset("Mine", Options("Rhyme."))
        user.wait(lambda: user.sees("could not be saved"))
        user.turn("Lease", "Yes")
        user.session.history.move(user.session.chat.id, "Flat")
    user.wait(lambda: not user.window.view.banners.shown)
    user = open_app()
    user.wait(lambda: "Mine" in user.session.history.presets and "Flat" in user.listed)


@pytest.mark.parametrize(
    ("command", "change", "field"),
    [
        ("settings", lambda dialog: dialog.game_mode.click(), "game_mode"),
        ("api", lambda dialog: dialog.options.make_key.click(), "api_key"),
        ("models", lambda dialog: dialog.library.add_folder(str(folders.log_dir())), "model_folders"),
    ],
)
def test_a_setting_that_cannot_be_saved_says_so_until_it_is(open_app, command, change, field):
    user = open_app()
    getattr(user.window.commands, command).trigger()
    user.wait(lambda: user.window.findChild(QDialog))
    dialog = user.window.findChild(QDialog)
    user.settings.flush()
    with unwritable(folders.config_dir()):
        change(dialog)
        user.wait(lambda: says(dialog, "settings could not be saved") and user.banner("not_saved"))
    user.wait(lambda: not says(dialog, "could not be saved") and not user.window.view.banners.shown)
    assert getattr(SettingsStore().current, field)


def test_a_tool_server_that_cannot_be_saved_is_not_listed(open_app):
    user = open_app()
    user.window.commands.tools.trigger()
    page = user.dialog()
    user.click("Add a server…", page)
    adding = page.findChild(AddDialog)
    adding.snippet.setPlainText('{"time": {"command": "no-such-program"}}')
    with unwritable(config_path().parent):
        adding.add.click()
        user.wait(lambda: says(page, config_path().parent.name))
    assert page.servers.count() == 0


def test_an_edit_that_is_refused_stays_in_its_editor(open_app):
    user = open_app()
    user.turn("One", "Alpha")
    user.session.set_options(Options(json_schema="{"))
    user.press("Up")
    user.type(" more")
    user.press("Return")
    user.wait(lambda: user.window.view.banners.shown)
    user.session.set_options(Options())
    user.press("Return")
    assert user.job.request.messages[-1].text == "One more" and user.composer.box.hasFocus()


def test_closing_with_unsaved_chats_asks_first_and_offers_an_export(open_app, home, tmp_path):
    home.mkdir()
    (home / "data").write_text("a file in the folder's place")
    user = open_app()
    user.turn("Precious", "Words")
    user.wait(lambda: user.sees("could not be saved"))
    assert not user.window.close()
    user.click("Export them…", user.dialog())
    export_as(user, tmp_path / "rescued")
    assert user.banner("export_incomplete")  # it cannot know whether the database has more
    assert json.loads((tmp_path / "rescued.json").read_bytes())["chats"][0]["chat"]["title"] == "Precious"
    user.window.close()
    user.click("Close anyway", user.dialog())
    assert user.window.isHidden()
