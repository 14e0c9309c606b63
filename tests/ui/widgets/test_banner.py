from PySide6.QtWidgets import QLabel

from radeonchat.base.findings import Finding
from radeonchat.ui import widgets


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
