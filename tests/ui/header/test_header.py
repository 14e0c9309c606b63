"""The header and the model picker, on a described Radeon."""

import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from radeonchat.base import folders
from radeonchat.base.findings import Finding
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB
from radeonchat.runtime import Loaded
from radeonchat.worker.protocol import Buffers, Placement
from tests.support.machines import RX_7600_XT, device_folder, lay_out, write
from tests.support.model_files import write_projector
from tests.support.running import state_of
from tests.support.shapes import write_shape

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux machine")
SIZES = (1280, 720), (800, 560), (560, 440)


@pytest.fixture
def user(open_app, tmp_path):
    return open_app(root=lay_out(tmp_path / "machine", RX_7600_XT))


def is_whole(widget):
    return widget.visibleRegion().boundingRect().width() >= widget.sizeHint().width()


def test_vram_and_load_are_in_the_header_at_every_size(user, tmp_path, qtbot):
    gauge, card = user.window.header.gauge, device_folder(tmp_path / "machine", RX_7600_XT)
    write(card, "mem_info_vram_used", 5 * GIB)
    write(card, "gpu_busy_percent", 87)
    user.wait(lambda: gauge.text() == "VRAM 5.0 / 16.0 GiB, GPU load 87%")
    for size in SIZES:
        for _ in ("open", "shut"):
            user.window.resize(*size)
            user.press("Ctrl+J")
            user.wait(lambda: is_whole(gauge))
    write(card, "gpu_busy_percent", 12)
    user.wait(lambda: gauge.text().endswith("12%"))


@pytest.mark.parametrize("severity", ["warning", "error"])
def test_trouble_is_named_in_the_chip_at_every_size_in_its_banners_colour(user, tiny, severity):
    model = user.runtime.select(tiny()).result()
    user.wait(lambda: user.window.header.gauge.isVisible() and user.runtime.preview(LoadOptions()))
    placement = Placement({}, Buffers(), 3, 3, 0, 512, True)
    loaded = Loaded(
        "vulkan", RX_7600_XT.pci, "RX 7600 XT", user.runtime.preview(LoadOptions()), placement, False
    )
    state = state_of(
        model, loaded=loaded, is_spilled=True, findings=(Finding("spilled_to_ram", "Spilled.", "", severity),)
    )
    user.window.bridge.state_changed.disconnect()
    user.window.header.show_state(state)
    chip = user.window.header.chip
    for size in SIZES:
        user.window.resize(*size)
        user.wait(lambda: is_whole(chip) and is_whole(user.window.header.gauge))
        assert chip.text().startswith("Spilled") and chip.ink == severity


def test_the_picker_shows_fit_speed_and_marks_and_can_choose_without_loading(user):
    for name in ("plain", "seeing"):
        (folders.models_dir() / name).mkdir(parents=True)
        seeing = write_shape("tiny-llama", folders.models_dir() / name / f"{name}.gguf")
    write_projector(
        seeing.with_name("mmproj-seeing.gguf"),
        width=user.runtime.select(seeing).result().number("embedding_length"),
    )
    user.runtime.select(folders.models_dir() / "plain" / "plain.gguf").result()
    user.wait(lambda: user.runtime.state.budget)
    user.press("Ctrl+L")
    picker = user.window.frame.picker
    user.wait(lambda: len([row for row in picker.list.rows.rows if "tok/s" in row.aside_note]) == 2)
    QTest.keyClicks(picker.filter, "vision")
    [row] = picker.list.rows.rows
    assert (row.key, row.aside) == (str(seeing), "Fits the GPU") and "vision" in row.note
    QTest.keyClick(picker.filter, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    user.wait(lambda: user.runtime.state.selected == seeing and user.window.frame.panel.fit.isVisible())
    assert user.runtime.state.phase == "idle" and user.runtime.state.loaded is None
