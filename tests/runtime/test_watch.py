"""The watch and game mode, fed readings by hand. Workers are only described."""

import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import GIB
from radeonchat.hardware import GpuUser, Reading, detect
from radeonchat.models import read_model
from radeonchat.planning import plan_model
from radeonchat.runtime import Loaded, estimate_budget
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.subscribers import Subscribers
from radeonchat.runtime.upkeep import game_mode, watch
from tests.support.machines import RX_7600_XT, RX_7900_XTX, lay_out
from tests.support.shapes import write_shape

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux machine")
FIRST, SECOND = "0000:03:00.0", "0000:09:00.0"


class Rig:
    """A model with 8 GiB on each of two cards."""

    def __init__(self, folder, monkeypatch):
        cards = (RX_7900_XTX, type(RX_7600_XT)(**vars(RX_7600_XT) | {"pci": SECOND}))
        machine, settings = detect(lay_out(folder / "root", *cards)), SettingsStore()
        model = read_model(write_shape("llama-8b-q8", folder / "model.gguf", random=False))
        budget, held = estimate_budget(machine, settings.current), {FIRST: 8 * GIB, SECOND: 8 * GIB}
        self.running = SimpleNamespace(
            worker=SimpleNamespace(pid=1),
            targets=[SimpleNamespace(gpu=gpu) for gpu in machine.gpus],
            loaded=Loaded("vulkan", FIRST, "both", plan_model(model, budget), None, False),
            names=held,
            placed=held,
            held=held,
        )
        self.host = Host(None, model, LoadOptions())
        self.host.running, self.host.last_used, self.returns = self.running, -1e9, []
        self.pool = SimpleNamespace(
            machine=machine,
            budget=budget,
            settings=settings,
            hosts={model.path: self.host},
            selected=self.host,
            subscribers=Subscribers(),
            post=lambda message, *arguments: message(*arguments),
            changed=lambda: None,
            thread=SimpleNamespace(start=self.returns.append),
        )
        monkeypatch.setattr(watch, "Monitor", self._monitor)
        self.watch = watch.Watch(self.pool)
        self.watch.set_visible(True)

    def _monitor(self, machine, on_reading):
        self._on_reading = on_reading
        return SimpleNamespace(set_visible=lambda visible: None, watch_all=lambda gpus, pids: None)

    def read(self, pci, ours, game, times=1):
        reading = Reading(16 * GIB, ours + game, ours, evicted=8 * GIB - ours, pci=pci)
        for _ in range(times):
            self._on_reading(replace(reading, users=(GpuUser("game", game),)))


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


def test_a_spill_on_the_second_gpu_is_noticed_and_its_budget_follows(rig):
    shown = []
    rig.watch.subscribers.add(shown.append)
    rig.read(FIRST, 8 * GIB, GIB)
    rig.read(SECOND, 8 * GIB, GIB)
    rig.read(SECOND, 6 * GIB, 10 * GIB, times=3)
    (spill,) = rig.host.findings
    assert (spill.title[:7], spill.fix[:10], rig.host.state.trouble) == (
        "2.0 GiB",
        "game holds",
        "Spilled to RAM",
    )
    assert [gpu.free_bytes for gpu in rig.pool.budget.gpus] == [23 * GIB, 6 * GIB]
    assert ([reading.pci for reading in shown], list(rig.watch.latest)) == ([FIRST], [FIRST, SECOND])


def test_no_program_is_blamed_while_the_card_has_room(rig):
    rig.read(SECOND, 6 * GIB, GIB, times=3)
    assert "game" not in rig.host.findings[0].fix


def test_game_mode_waits_twice_as_long_each_time_that_the_game_comes_straight_back(rig):
    rig.pool.settings.update(game_mode=True)
    previews = SimpleNamespace(plan_in=lambda budget, host, options: plan_model(host.model, budget))
    mode, now, waits = game_mode.GameMode(rig.pool, rig.watch, previews, interactive=True), 0, []
    for _ in range(3):
        rig.host.running, rig.host.paused_for = rig.running, ""
        rig.read(SECOND, 8 * GIB, GIB, times=3)
        rig.read(SECOND, 6 * GIB, 10 * GIB, times=3)
        while not rig.host.retiring:
            mode.tick(now := now + 1)
        rig.host.running, rig.host.retiring, left = None, False, now
        rig.read(SECOND, 8 * GIB, GIB, times=3)
        while len(rig.returns) == len(waits):
            mode.tick(now := now + 1)
        waits.append(now - left - 1)
    assert waits == [30, 60, 120]
