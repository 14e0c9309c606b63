import sys

import pytest

from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import Reading, detect
from radeonchat.runtime import Runtime, State
from radeonchat.ui.look import theme
from radeonchat.ui.panel.live import LivePanel
from radeonchat.ui.panel.live.figures import figures as figures_of
from radeonchat.ui.panel.live.graph import Graph
from tests.support import machines as m
from tests.support.machines import GIB, device_folder, lay_out, write

PATIENCE_MS = 60_000
linux_tree = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux file tree")


@pytest.fixture
def bridge(qapp, bridge_to, tmp_path):
    theme.apply_theme(qapp, "light")
    lay_out(tmp_path, m.RX_7600_XT)
    runtime = Runtime(SettingsStore(), lambda: detect(tmp_path))
    yield bridge_to(runtime)
    runtime.close()


def figures(panel):
    return {key: tile.value.text() for key, tile in panel.tiles.items()}


@linux_tree
def test_the_shown_panel_follows_the_card(qtbot, bridge, tmp_path):
    panel = LivePanel(bridge)
    qtbot.addWidget(panel)
    assert set(figures(panel).values()) == {"unknown", "no model"}
    bridge.runtime.set_readings_visible(True)
    qtbot.waitUntil(lambda: figures(panel)["temperature"] == "41 °C", timeout=PATIENCE_MS)
    assert (figures(panel)["vram"], figures(panel)["power"]) == ("0.3 of 16.0 GiB", "17 W")
    write(device_folder(tmp_path, m.RX_7600_XT), "hwmon/hwmon4/temp1_input", "")
    qtbot.waitUntil(lambda: figures(panel)["temperature"] == "unknown", timeout=PATIENCE_MS)
    write(device_folder(tmp_path, m.RX_7600_XT), "power/runtime_status", "suspended")
    qtbot.waitUntil(lambda: figures(panel)["gpu"] == "asleep", timeout=PATIENCE_MS)


@linux_tree
def test_vram_is_split_between_the_model_and_other_programs(qtbot, bridge):
    panel = LivePanel(bridge)
    qtbot.addWidget(panel)
    bridge.reading.emit(Reading(16 * GIB, 10 * GIB, 8 * GIB, gpu_percent=0))
    assert panel.tiles["vram"].note.text() == "RadeonChat 8.0 GiB · other programs 2.0 GiB"
    assert (figures(panel)["gpu"], figures(panel)["power"]) == ("0%", "unknown")


def test_a_little_shared_memory_does_not_look_like_a_spill():
    figure = figures_of(Reading(shared_used=GIB // 32, shared_ours=0), State())["shared"]
    assert figure.value < figure.top / 10 and not figure.note


@linux_tree
def test_without_a_gpu_its_graphs_are_left_out(qtbot, bridge, tmp_path):
    panel = LivePanel(bridge)
    qtbot.addWidget(panel)
    bridge.state_changed.emit(State(machine=detect(tmp_path / "nothing")))
    bridge.reading.emit(Reading())
    assert {key for key, tile in panel.tiles.items() if tile.isVisibleTo(panel)} == {"speed", "ram", "cpu"}
    bridge.reading.emit(Reading(vram_total=GIB))
    assert panel.tiles["vram"].isVisibleTo(panel)


def test_a_graph_keeps_one_minute_and_leaves_unknown_values_out(qtbot):
    graph = Graph("accent", 40)
    qtbot.addWidget(graph)
    graph.resize(240, 40)
    for second in range(200):
        graph.add(second, None if 160 <= second < 180 else 90, None, 100)
    assert len(graph.points) == 61
    picture = graph.grab().toImage()
    before, gap, after = (picture.pixelColor(x, 30) for x in (40, 120, 200))
    assert before == after != gap and gap == theme.colour("bubble")
