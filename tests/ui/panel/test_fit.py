import sys
from contextlib import closing

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QMessageBox

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import GIB, MIB
from radeonchat.hardware import GpuUser, Reading, detect
from radeonchat.runtime import Loaded, Runtime
from radeonchat.runtime.loading.starter import Starter
from radeonchat.ui.panel.fit import FitPanel
from radeonchat.ui.panel.fit.content import verdict
from radeonchat.ui.panel.fit.stacks import stacks_of
from tests.support.machines import RAPHAEL_IGPU, RX_7600_XT, device_folder, hold_memory, lay_out, write
from tests.support.running import state_of
from tests.support.shapes import write_shape
from tests.support.vision import write_seeing_model

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux machine")
PATIENCE_MS = 120_000


@pytest.fixture
def settings():
    return SettingsStore()


@pytest.fixture
def unusable(monkeypatch):
    """The backends that have no working engine; the test's machine may have any."""
    monkeypatch.setattr(Starter, "unusable", lambda *_: dict(found))
    return (found := {})


@pytest.fixture
def runtime(settings, tmp_path, unusable):
    root = lay_out(tmp_path / "machine", RX_7600_XT, RAPHAEL_IGPU)
    with closing(Runtime(settings, lambda: detect(root))) as runtime:
        yield runtime


@pytest.fixture
def open_panel(qtbot, bridge_to, runtime, settings, tmp_path):
    bridge = bridge_to(runtime, settings)

    def open_with(shape):
        panel = FitPanel(bridge, settings)
        panel.layout().addWidget(panel.buttons)
        qtbot.addWidget(panel)
        panel.show()
        assert not panel.apply_button.isVisible()
        runtime.select(write_shape(shape, tmp_path / "model.gguf", random=shape.startswith("tiny")))
        qtbot.waitUntil(panel.apply_button.isVisible, timeout=PATIENCE_MS)
        return panel

    return open_with


def segment(panel, name):
    return next(part.size for part in panel.memory.stacks[0].legend if part.name.startswith(name))


def choose(choice, text):
    choice.activated.emit(choice.findText(text, Qt.MatchFlag.MatchStartsWith))


def test_untouched_it_shows_the_automatic_plan(open_panel):
    panel = open_panel("llama-8b-q8")
    assert (panel.layers.number.value(), panel.context.number.value()) == (33, 32768)
    assert panel.layers.automatic.isChecked() and panel.context.automatic.isChecked()
    assert panel.verdict.text() == "The whole model fits on the GPU."
    assert [
        choice.currentText() for choice in (panel.gpu, panel.backend, panel.advanced.flash_attention)
    ] == [
        "Automatic (RX 7600 XT)",
        "Automatic (Vulkan)",
        "Automatic (on)",
    ]
    assert not panel.better_fit.isVisible()
    assert "an estimate" in panel.figures.text()
    assert (segment(panel, "Other programs"), segment(panel, "Context")) == (300 * MIB, 4 * GIB)
    assert panel.layers.slider.mark is None
    assert panel.context.slider.value() < panel.context.slider.mark < panel.context.slider.maximum()


def test_a_slider_fixes_its_value_and_the_other_adapts_until_auto_is_ticked(open_panel, qtbot, runtime):
    panel = open_panel("llama-8b-q8")
    qtbot.keyClick(panel.context.slider, Qt.Key.Key_End)
    assert (panel.context.number.value(), panel.context.automatic.isChecked()) == (131072, False)
    assert panel.layers.number.value() <= panel.layers.slider.mark < 33 and panel.better_fit.isVisible()
    assert runtime.state.options == LoadOptions() and runtime.state.loaded is None
    panel.context.automatic.click()
    assert (panel.layers.number.value(), panel.context.number.value()) == (33, 32768)


def test_a_typed_context_is_taken_as_it_is(open_panel, qtbot):
    panel = open_panel("llama-8b-q8")
    panel.context.number.selectAll()
    qtbot.keyClicks(panel.context.number, "10000")
    assert (panel.context.number.value(), segment(panel, "Context")) == (10000, 1280 * MIB)


def test_the_bar_follows_other_programs(open_panel, qtbot, runtime, tmp_path):
    panel = open_panel("llama-8b-q8")
    readings = []
    runtime.subscribe_readings(readings.append)
    runtime.set_readings_visible(True)
    qtbot.waitUntil(lambda: bool(readings), timeout=PATIENCE_MS)
    hold_memory(tmp_path / "machine", RX_7600_XT, 4_000_001, vram=9 * GIB, name="blender")
    write(device_folder(tmp_path / "machine", RX_7600_XT), "mem_info_vram_used", 10 * GIB)
    qtbot.waitUntil(lambda: panel.layers.number.value() < 33, timeout=PATIENCE_MS)
    assert (segment(panel, "blender"), segment(panel, "Other programs")) == (9 * GIB, GIB)


def test_during_a_spill_the_bar_adds_up_to_the_reading(open_panel, runtime):
    open_panel("llama-8b-q8")
    plan, state = runtime.preview(LoadOptions()), runtime.state
    loaded = Loaded("vulkan", RX_7600_XT.pci, "RX 7600 XT", plan, None, False)
    reading = Reading(16 * GIB, 15 * GIB, 5 * GIB, evicted=7 * GIB, users=(GpuUser("game", 9 * GIB),))
    running = state_of(state.model, state.machine, state.budget, loaded=loaded)
    (stack,) = stacks_of(plan, running, {RX_7600_XT.pci: reading}, running=True)
    sizes = {part.name: part.size for part in stack.legend}
    assert stack.used == reading.vram_used
    assert sizes["Model"] + sizes["Context"] + sizes["Working space"] == reading.vram_ours
    assert (sizes["game"], sizes["Free"], sizes["Pushed out to RAM"]) == (9 * GIB, GIB, 7 * GIB)


def test_without_an_engine_it_says_that_load_would_use_the_cpu(open_panel, unusable):
    unusable.update(vulkan="Can be installed", rocm="Failed")
    panel = open_panel("llama-8b-q8")
    assert (
        panel.verdict.text().startswith("It will run on the CPU until")
        and "tokens/s" not in panel.figures.text()
    )
    assert [panel.backend.itemText(row) for row in range(3)] == [
        "Automatic (CPU)",
        "Vulkan (can be installed)",
        "ROCm (failed)",
    ]


def test_the_projector_is_in_the_bar_with_where_it_runs(qtbot, open_panel, runtime, tmp_path):
    panel = open_panel("tiny-llama")
    (tmp_path / "seeing").mkdir()
    runtime.select(write_seeing_model("qwen", tmp_path / "seeing")[0])
    qtbot.waitUntil(lambda: "Pictures are read on the GPU" in panel.figures.text(), timeout=PATIENCE_MS)
    assert segment(panel, "Reading pictures") == runtime.preview(LoadOptions()).projector.bytes


def test_only_suitable_drafts_are_offered_and_the_chosen_one_is_planned(
    open_panel, qtbot, settings, tmp_path
):
    (library := tmp_path / "library").mkdir()
    for name, shape in ("small", "llama-1b"), ("as large", "llama-8b-q4"), ("stranger", "tiny-llama"):
        write_shape(shape, library / f"{name}.gguf", random=False)
    settings.update(model_folders=(str(library),))
    panel = open_panel("llama-8b-q8")
    panel.context.number.setValue(4096)
    alone, draft = segment(panel, "Model"), panel.advanced.draft
    panel.advanced_button.click()
    qtbot.waitUntil(lambda: draft.count() > 1, timeout=PATIENCE_MS)
    assert [draft.itemText(row).split(" (")[0] for row in range(draft.count())] == ["None", "small"]
    choose(draft, "small")
    qtbot.waitUntil(lambda: segment(panel, "Model") > alone, timeout=PATIENCE_MS)


def test_a_click_beside_the_groove_brings_the_handle_there(open_panel, qtbot):
    slider = open_panel("llama-8b-q8").layers.slider
    qtbot.mouseClick(slider, Qt.MouseButton.LeftButton, pos=QPoint(slider.width() // 2, 1))
    assert slider.value() in (16, 17)


def test_over_the_limit_it_turns_red_and_asks_before_loading(open_panel, runtime, monkeypatch):
    applied = []
    monkeypatch.setattr(runtime, "apply", applied.append)
    panel = open_panel("llama-8b-q8")
    panel.context.number.setValue(131072)
    panel.layers.number.setValue(33)
    choose(panel.advanced.cache_type, "F16")
    assert panel.verdict.property("role") == "error" and "more GPU memory" in panel.verdict.text()
    assert segment(panel, "Too much") > 8 * GIB
    for answer, expected in ("Cancel", []), ("Load", [LoadOptions(layers=33, context=131072, kv_type="f16")]):
        panel.apply_button.click()
        question = next(box for box in panel.findChildren(QMessageBox) if box.isVisible())
        next(button for button in question.buttons() if answer in button.text()).click()
        assert applied == expected


def test_apply_loads_and_remembers_and_unload_frees(open_panel, qtbot, runtime, settings):
    panel = open_panel("tiny-moe")
    choose(panel.backend, "CPU")
    panel.context.number.setValue(1024)
    assert panel.memory.stacks[0].title == "RAM" and not panel.layers.isEnabled()
    panel.apply_button.click()
    qtbot.waitUntil(panel.unload_button.isEnabled, timeout=PATIENCE_MS)
    assert runtime.state.loaded.placement.context == 1024
    assert list(settings.current.model_wishes.values()) == [LoadOptions(backend="cpu", context=1024)]
    assert not panel.apply_button.isEnabled()
    panel.unload_button.click()
    qtbot.waitUntil(lambda: panel.apply_button.text() == "Load", timeout=PATIENCE_MS)
    panel.reset_button.click()
    assert (panel.backend.currentText(), panel.context.number.value()) == ("Automatic (Vulkan)", 8192)


@pytest.mark.parametrize(("fell_back", "said"), [(False, "pushed out"), (True, "first choice")])
def test_the_verdict_is_never_green_under_a_warning_chip(open_panel, runtime, fell_back, said):
    open_panel("llama-8b-q8")
    plan = runtime.preview(LoadOptions())
    loaded = Loaded("vulkan", RX_7600_XT.pci, "RX 7600 XT", plan, None, fell_back)
    state = state_of(runtime.state.model, loaded=loaded, is_spilled=not fell_back)
    words, role = verdict(plan, LoadOptions(), state, running=True)
    assert said in words and role == "warning"


def test_the_remembered_gpu_is_shown_and_can_be_given_up(open_panel, runtime, settings, monkeypatch):
    monkeypatch.setattr(runtime, "apply", lambda options: None)
    settings.update(gpu=RAPHAEL_IGPU.pci)
    panel = open_panel("tiny-llama")
    assert panel.gpu.currentText() == panel.memory.stacks[0].title != "RX 7600 XT"
    choose(panel.gpu, "Automatic")
    assert panel.gpu.currentText() == "Automatic (RX 7600 XT)"
    panel.apply_button.click()
    assert settings.current.gpu == ""
