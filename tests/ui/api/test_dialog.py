from contextlib import closing

import httpx2
import pytest
from PySide6.QtWidgets import QPushButton

from radeonchat.base import folders
from radeonchat.ui.api.dialog import ApiDialog
from radeonchat.ui.widgets import Banner
from tests.support.api import Api
from tests.support.shapes import write_shape

WAIT_MS = 60_000


@pytest.fixture
def api():
    with closing(Api()) as served:
        served.service.stop()
        served.settings.update(api_port=0)
        yield served


@pytest.fixture
def dialog(api, qtbot):
    widget = ApiDialog(api.service, api.settings)
    qtbot.addWidget(widget)
    return widget


def test_the_switch_shows_the_address_and_requests(api, dialog, qtbot):
    assert (dialog.switch.isChecked(), dialog.address.text()) == (False, "Off")
    dialog.switch.click()
    qtbot.waitUntil(lambda: dialog.address.text() != "Off", timeout=WAIT_MS)
    assert api.settings.current.api_enabled
    httpx2.post(f"{dialog.address.text()}/completions", json={"prompt": "a"}, trust_env=False, timeout=60)
    qtbot.waitUntil(
        lambda: (item := dialog.recent.requests.topLevelItem(0)) is not None and item.text(2) == "No model",
        timeout=WAIT_MS,
    )
    assert dialog.recent.notes.text().startswith("No model is chosen.")
    dialog.switch.click()
    qtbot.waitUntil(lambda: dialog.address.text() == "Off", timeout=WAIT_MS)


def test_other_computers_need_a_key(api, dialog, qtbot):
    dialog.options.network.click()
    dialog.switch.click()
    qtbot.waitUntil(lambda: dialog.findChild(Banner) is not None, timeout=WAIT_MS)
    assert (dialog.findChild(Banner).finding.cause, api.service.url) == ("api_key_required", None)


def test_a_new_key_is_kept(api, dialog):
    dialog.options.make_key.click()
    assert api.settings.current.api_key == dialog.options.key.text() and len(dialog.options.key.text()) > 30


def test_the_settings_to_copy_follow_the_port_the_key_and_the_context(api, dialog, qtbot, tiny):
    page = dialog.connecting
    api.load(tiny())
    dialog.options.make_key.click()
    dialog.switch.click()
    qtbot.waitUntil(lambda: bool(api.service.url) and api.service.url in page.steps[0].text, timeout=WAIT_MS)
    assert api.settings.current.api_key in page.steps[0].text and "=2048 " in page.steps[0].text
    page.programs.setCurrentText("aider")
    assert "2,048 tokens is too small for aider" in page.warning.finding.title
    page.warning.findChildren(Banner)[-1].action_button.click()
    qtbot.waitUntil(lambda: page.warning.finding is None and "8192" in page.steps[0].text, timeout=WAIT_MS)


def test_web_pages_and_switching_are_stored(api, dialog):
    page = dialog.options
    page.switching.click()
    for text, problem in (("HTTP://Localhost:3000/chat, https://a.example:443", False), ("*", True)):
        page.origins.setText(text)
        page.origins.editingFinished.emit()
        assert api.settings.current.api_origins == ("http://localhost:3000", "https://a.example")
        assert bool(page.problem.finding) == problem
    assert api.settings.current.switch_models


def test_close_shows_what_is_wrong_with_the_web_pages_instead_of_dropping_them(api, dialog):
    (close,) = (each for each in dialog.findChildren(QPushButton) if each.text() == "Close")
    dialog.show()
    dialog.options.origins.setText("http://localhost:3000, localhost:8080")
    close.click()
    assert dialog.isVisible() and dialog.options.problem.isVisible()
    dialog.options.origins.setText("http://localhost:3000")
    close.click()
    assert not dialog.isVisible() and api.settings.current.api_origins == ("http://localhost:3000",)


def test_the_embedder_is_chosen_from_the_library(api, qtbot):
    folders.models_dir().mkdir(parents=True)
    write_shape("tiny-llama", folders.models_dir() / "chat.gguf")
    embedder = write_shape("tiny-llama", folders.models_dir() / "vectors.gguf", keys={"pooling_type": 1})
    qtbot.addWidget(dialog := ApiDialog(api.service, api.settings))
    qtbot.waitUntil(lambda: dialog.options.embedder.count() == 2, timeout=WAIT_MS)
    qtbot.keyClicks(dialog.options.embedder, "v")
    assert api.settings.current.embedding_model == str(embedder)
