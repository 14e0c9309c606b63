import sys

import pytest
from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLabel

from radeonchat.app.doctor import report as doctor
from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import detect
from radeonchat.runtime import Runtime
from radeonchat.ui.doctor import DoctorDialog
from radeonchat.ui.doctor.log_page import LogPage
from radeonchat.ui.look import theme
from tests.support import machines as m
from tests.support.machines import lay_out

PATIENCE_MS = 60_000
linux_tree = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux file tree")


@pytest.fixture
def bridge(qapp, bridge_to, tmp_path, monkeypatch):
    theme.apply_theme(qapp, "light")
    lay_out(tmp_path, m.RX_7600_XT)
    monkeypatch.setattr(doctor, "detect", lambda root: detect(tmp_path))
    runtime = Runtime(SettingsStore(), lambda: detect(tmp_path))
    yield bridge_to(runtime)
    runtime.close()


@linux_tree
def test_the_doctor_shows_and_copies_its_report(qtbot, bridge, monkeypatch):
    monkeypatch.setenv("HIP_PATH", "/home/ada/<b>gone")
    dialog = DoctorDialog(bridge, SettingsStore())
    qtbot.addWidget(dialog)
    page = dialog.report_page
    qtbot.waitUntil(page.copy_button.isEnabled, timeout=PATIENCE_MS)
    shown = "\n".join(label.text() for label in page.findChildren(QLabel))
    assert "AMD Radeon RX 7600 XT" in shown and "HIP_PATH" in shown
    page.copy_button.click()
    copied = QGuiApplication.clipboard().text()
    assert "gfx1102" in copied and "HIP_PATH" in copied and "/ada" not in copied
    monkeypatch.delenv("HIP_PATH")
    page.again_button.click()
    qtbot.waitUntil(page.copy_button.isEnabled, timeout=PATIENCE_MS)
    assert not any("HIP_PATH" in finding.title for finding in page.report.findings)


@pytest.mark.parametrize("way", ["pasted", "long", "dropped", "gone"])
def test_a_log_is_explained_however_it_arrives(qtbot, tmp_path, way):
    page = LogPage()
    qtbot.addWidget(page)
    log = "slot idle\n" * (50_000 if way == "long" else 2) + "ggml_vulkan: device lost on Vulkan0"
    given = QMimeData()
    if way in ("pasted", "long"):
        given.setText(log)
    else:
        (tmp_path / "dropped").write_bytes(log.encode("utf-16"))
        given.setUrls([QUrl.fromLocalFile(tmp_path / way)])
    page.box.insertFromMimeData(given)
    qtbot.waitUntil(lambda: page.banner is not None, timeout=PATIENCE_MS)
    assert page.banner.finding.cause == ("file_not_found" if way == "gone" else "device_lost")
    assert page.box.toPlainText() == (log if way == "pasted" else "")
