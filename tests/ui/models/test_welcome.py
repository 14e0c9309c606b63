import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from PySide6.QtCore import Qt

from radeonchat.app import App
from radeonchat.app.engine_work import EngineWork, Outcome
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Options
from radeonchat.models import parse_address, starters
from radeonchat.models.stores import locations
from radeonchat.ui.models import Welcome
from radeonchat.ui.window.main_window import MainWindow
from tests.support import hub as local_hub

hub = local_hub.hub
PATIENCE_MS = 300_000


@contextmanager
def the_app(qtbot):
    settings = SettingsStore()
    window = MainWindow(App(settings))
    qtbot.addWidget(window)
    window.open("")
    try:
        yield window
    finally:
        window.close()
        window.shut_down()
        settings.flush()


def test_from_an_empty_home_to_an_answer_in_one_click(qtbot, hub, smol_model, home, tmp_path, monkeypatch):
    def until(condition):
        qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    monkeypatch.setattr(locations, "SYSTEM_ROOT", tmp_path)
    # Whichever starter suits this computer, the local hub answers with the one real model at hand.
    published = hub.add("any/starter", {"starter-Q8_0.gguf": smol_model})
    hub.repos |= {parse_address(starter.address).repo: published for starter in starters()}
    assert not home.exists()
    with the_app(qtbot) as window:
        until(lambda: (page := window.findChild(Welcome)) and page.download_buttons)
        welcome = window.findChild(Welcome)
        recommended = welcome.download_buttons["recommended"]
        until(lambda: recommended.isVisible() and recommended.height() >= recommended.sizeHint().height())
        assert hub.requests == []
        qtbot.mouseClick(recommended, Qt.MouseButton.LeftButton)

        def problems():
            return [row.download.problem for row in welcome.downloads.rows.values() if row.download.problem]

        until(lambda: problems() or not welcome.isVisible())
        assert problems() == []
        window.session.set_options(Options(temperature=0, max_tokens=10))
        typing_goes_to = window.focusWidget()
        assert typing_goes_to is window.view.composer.box
        qtbot.keyClicks(typing_goes_to, "What is the capital of France?")
        qtbot.keyClick(typing_goes_to, Qt.Key.Key_Return)
        until(lambda: len(window.session.messages) == 2 and not window.session.busy)
        assert "Paris" in window.session.messages[-1].text
        chat = window.session.chat.id

    with the_app(qtbot) as window:
        until(lambda: window.session.chat.id == chat and window.session.messages)
        until(lambda: "starter" in window.header.picker.accessibleName())


@pytest.mark.parametrize("opens_another", [False, True])
def test_a_choice_that_waited_for_the_engine_yields_to_a_later_one(
    open_app, tiny, monkeypatch, opens_another
):
    arrived, chosen = threading.Event(), []

    def install(_work, backend):
        arrived.wait()
        return Outcome(backend, "installed", None)

    monkeypatch.setattr(EngineWork, "install", install)
    user = open_app(real=True)
    user.wait(lambda: (page := user.window.findChild(Welcome)) and page.engine._machine)
    notice = user.window.findChild(Welcome).engine
    notice._show(SimpleNamespace(backend="vulkan", download_bytes=1))
    notice.fetch()
    try:
        notice.once_fetched(lambda: chosen.append("first"))
        assert not chosen
        if opens_another:
            user.window.open_files([tiny()])
            user.wait(lambda: user.runtime.state.loaded)
    finally:
        arrived.set()
    user.wait(lambda: not notice._fetching)
    assert chosen == ([] if opens_another else ["first"])
