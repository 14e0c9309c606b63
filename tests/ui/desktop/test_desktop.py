"""The tray icon, closing, and starting at login."""

import configparser
import socket
import sys
from urllib.parse import urlsplit

import pytest
from PySide6.QtWidgets import QSystemTrayIcon

from radeonchat.base.settings import SettingsStore
from radeonchat.ui.desktop import autostart
from radeonchat.ui.window import main_window


@pytest.fixture
def desktop(open_app, monkeypatch):
    """Opens the window on a desktop with or without a tray. `user.told` holds the tray's messages."""

    def open_on(*, tray=True, **changes):
        told, ended = [], []
        monkeypatch.setattr(QSystemTrayIcon, "isSystemTrayAvailable", lambda: tray)
        monkeypatch.setattr(QSystemTrayIcon, "showMessage", lambda _, title, words: told.append(words))
        SettingsStore().save(**{"api_enabled": True, "api_port": 0} | changes)
        user = open_app()
        user.told, user.ended = told, ended
        user.window.ended.connect(lambda: ended.append(True))
        user.wait(lambda: user.window.app.api_url or not user.settings.current.api_enabled)
        return user

    return open_on


def test_the_api_outlives_the_window_and_the_tray_brings_it_back_or_quits(desktop):
    user = desktop()
    url, menu = user.window.app.api_url, user.window.tray.menu
    user.wait(user.window.header.api.isVisible)
    user.window.close()
    assert user.window.isHidden() and not user.ended and url in user.told[0]
    socket.create_connection(("127.0.0.1", urlsplit(url).port)).close()
    menu.aboutToShow.emit()
    entries = {action.text(): action for action in menu.actions()}
    assert {"No model is loaded", f"The API is at {url}", "Unload the model"} < set(entries)
    entries["Open RadeonChat"].trigger()
    assert user.window.isVisible()
    user.window.close()
    entries["Quit"].trigger()
    assert user.ended


@pytest.mark.parametrize("case", [{"tray": False}, {"api_enabled": False}, {"keep_in_tray": False}])
def test_closing_quits_with_no_tray_or_nothing_to_keep_running(desktop, case):
    user = desktop(**case)
    user.window.close()
    assert user.ended and not user.told


@pytest.mark.parametrize("tray", [True, False])
def test_a_start_at_login_shows_the_window_only_where_there_is_no_tray(desktop, qtbot, monkeypatch, tray):
    monkeypatch.setattr(main_window, "TRAY_PATIENCE_MS", 0)
    user = desktop(tray=tray, api_enabled=False)
    user.window.hide()
    user.window.open_in_tray()
    qtbot.wait(50)
    assert user.window.isHidden() == tray


@pytest.mark.skipif(sys.platform != "linux", reason="Windows keeps this in the registry")
def test_start_at_login_is_an_entry_that_the_desktop_reads(desktop, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    entry = tmp_path / "autostart" / "radeonchat.desktop"
    user = desktop(api_enabled=False)
    user.press("Ctrl+,")
    user.wait(user.dialog().login.isEnabled)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", '/opt/my "$apps" 100%/python')
        user.dialog().login.click()
        user.wait(entry.exists)
    parser = configparser.RawConfigParser()
    parser.read(entry)
    assert (
        parser["Desktop Entry"]["Exec"] == r'"/opt/my \\"\\$apps\\" 100%%/python" "-m" "radeonchat" "--tray"'
    )
    assert autostart.starts_at_login()
    entry.write_text(entry.read_text() + "Hidden=true\n")
    assert not autostart.starts_at_login()
    user.dialog().login.click()
    user.wait(lambda: not entry.exists())
