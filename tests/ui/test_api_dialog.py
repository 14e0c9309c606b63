from contextlib import closing

import httpx2
import pytest

from radeonchat.ui.api.dialog import ApiDialog
from radeonchat.ui.widgets import Banner
from tests.support.api import Api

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
        lambda: (item := dialog.requests.topLevelItem(0)) is not None and item.text(2) == "No model",
        timeout=WAIT_MS,
    )
    dialog.switch.click()
    qtbot.waitUntil(lambda: dialog.address.text() == "Off", timeout=WAIT_MS)


def test_other_computers_need_a_key(api, dialog, qtbot):
    dialog.network.click()
    dialog.switch.click()
    qtbot.waitUntil(lambda: dialog.findChild(Banner) is not None, timeout=WAIT_MS)
    assert (dialog.findChild(Banner).finding.cause, api.service.url) == ("api_key_required", None)


def test_a_new_key_is_kept(api, dialog):
    dialog.make_key.click()
    assert api.settings.current.api_key == dialog.key.text() and len(dialog.key.text()) > 30
