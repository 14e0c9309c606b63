import queue
import sys
from dataclasses import replace

import pytest

from radeonchat.hardware import Monitor, Reading, SpillWatch, detect, read_once
from radeonchat.hardware.linux import files
from tests.support import machines as m
from tests.support.machines import GIB, MIB, device_folder, hold_memory, lay_out, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux file tree")

CARD, PID, PLACED = m.RX_7600_XT, 4242, 8 * GIB
PATIENCE = 60


def read(root, pid=None):
    machine = detect(root)
    return read_once(machine.gpus[0], machine, pid)


@pytest.fixture
def opened(monkeypatch):
    """The names of the kernel files that get read."""
    names, real = [], files.text
    monkeypatch.setattr(files, "text", lambda path: names.append(path.name) or real(path))
    return names


def test_a_cards_readings(tmp_path):
    hold_memory(lay_out(tmp_path, CARD), CARD, PID, vram=200 * MIB, gtt=30 * MIB, evicted=0)
    assert read(tmp_path, PID) == Reading(
        16 * GIB, 300 * MIB, 200 * MIB, 40 * MIB, 30 * MIB, 0, 3, 41.0, 17.0, 32 * GIB, 4 * GIB, pci=CARD.pci
    )


def test_what_is_not_known_is_not_zero(tmp_path):
    folder = device_folder(lay_out(tmp_path, CARD), CARD)
    for name in (
        "gpu_busy_percent",
        "mem_info_vram_used",
        "hwmon/hwmon4/temp1_input",
        "hwmon/hwmon4/power1_average",
    ):
        write(folder, name, "")
    reading = read(tmp_path, PID)
    assert {reading.gpu_percent, reading.vram_used, reading.vram_ours} == {None}
    assert {reading.temperature_c, reading.power_w} == {None}
    write(folder, "hwmon/hwmon4/power1_input", 9_500_000)
    assert read(tmp_path).power_w == 9.5


def test_each_client_counts_once_and_on_its_own_card(tmp_path):
    lay_out(tmp_path, CARD)
    hold_memory(tmp_path, CARD, PID, vram=GIB, descriptor=5)
    hold_memory(tmp_path, CARD, PID, vram=GIB, descriptor=6)
    hold_memory(tmp_path, m.RAPHAEL_IGPU, PID, vram=GIB, descriptor=7, client=2)
    newer = f"drm-client-id:\t3\ndrm-pdev:\t{CARD.pci}\n"
    newer += "drm-resident-vram:\t2048 MiB\ndrm-memory-vram:\t2097152 KiB"
    write(tmp_path, f"proc/{PID}/fdinfo/8", newer)
    assert read(tmp_path, PID).vram_ours == 3 * GIB


def test_rocms_memory_is_read_from_kfd_where_fdinfo_misses_it(tmp_path):
    hold_memory(lay_out(tmp_path, CARD), CARD, PID, vram=MIB, gtt=9 * GIB)
    write(tmp_path, f"sys/class/kfd/kfd/proc/{PID}/vram_4000", 5 * GIB)
    assert read(tmp_path, PID).vram_ours == 5 * GIB


def test_a_sleeping_card_is_not_asked(tmp_path, opened):
    write(device_folder(lay_out(tmp_path, CARD), CARD), "power/runtime_status", "suspended")
    assert read(tmp_path, PID).asleep
    assert not {"gpu_busy_percent", "temp1_input", "power1_average"} & set(opened)


def test_an_unused_card_without_a_screen_is_left_to_fall_asleep(tmp_path, opened):
    lay_out(tmp_path, replace(CARD, display=False))
    assert read(tmp_path).vram_used == 300 * MIB and "temp1_input" not in opened
    assert read(tmp_path, PID).temperature_c == 41


@pytest.fixture
def watched(tmp_path):
    """A monitor that takes one reading for each `step`, so that the files change between readings."""
    monitors = []

    class Watched:
        def __init__(self, card=CARD, pid=PID):
            self.root, self.card = lay_out(tmp_path, card), card
            machine = detect(self.root)
            self.gpu, self.spill = machine.gpus[0], SpillWatch(machine.gpus[0], PLACED)
            self._readings, self.resume = queue.Queue(), queue.Queue()
            self.monitor = Monitor(machine, self._take, interval=0)
            monitors.append(self)
            self.monitor.watch_all([self.gpu], [pid] if pid else [])
            if pid:
                self.next()

        def _take(self, reading):
            self._readings.put(reading)
            self.resume.get(timeout=PATIENCE)

        def next(self, timeout=PATIENCE):
            return self._readings.get(timeout=timeout)

        def step(self):
            self.resume.put(None)
            return self.next()

        def spills(self, count, device=(), **memory):
            if memory:
                hold_memory(self.root, self.card, PID, **memory)
            for name, value in dict(device).items():
                write(device_folder(self.root, self.card), name, value)
            return [self.spill.update(self.step()) for _ in range(count)]

    yield Watched
    for each in monitors:
        each.monitor.watch_all([], [])
        each.monitor.set_visible(False)
        each.resume.put(None)
        each.monitor.close()


def test_polling_needs_a_viewer_or_a_model(watched):
    watch = watched(pid=None)
    with pytest.raises(queue.Empty):
        watch.next(timeout=0.2)
    watch.monitor.set_visible(True)
    assert watch.next().vram_used == 300 * MIB
    watch.monitor.set_visible(False)
    watch.resume.put(None)
    with pytest.raises(queue.Empty):
        watch.next(timeout=0.2)
    watch.monitor.watch_all([watch.gpu], [PID])
    assert watch.next().vram_used == 300 * MIB


def test_cpu_load_is_measured_between_readings(watched):
    watch = watched()
    write(watch.root, "proc/stat", "cpu  130 0 110 860 0 0 0 0 0 0")
    assert watch.step().cpu_percent == 40


@pytest.mark.parametrize("counts_evictions", [True, False], ids=["new kernel", "old kernel"])
def test_a_spill_is_raised_in_three_readings_and_clears_itself(watched, counts_evictions):
    def state(out):
        return {"vram": PLACED - out, "gtt": GIB + out, "evicted": out if counts_evictions else None}

    watch = watched()
    assert watch.spills(4, **state(0)) == [0] * 4
    assert watch.spills(4, **state(3 * GIB)) == [0, 0, 3 * GIB, 3 * GIB]
    assert watch.spills(1, **state(0)) == [3 * GIB]  # one good reading is as odd as one bad one
    assert watch.spills(3, **state(5 * GIB))[-1] == 5 * GIB
    assert watch.spills(3, **state(0)) == [5 * GIB, 5 * GIB, 0]


def test_a_model_that_never_fitted_is_a_spill(watched):
    assert watched().spills(3, vram=6 * GIB, gtt=2 * GIB + 200 * MIB)[-1] == 2 * GIB


def test_a_spill_shows_in_the_cards_totals_where_the_process_has_no_figures(watched):
    watch = watched()
    assert watch.spills(3, {"mem_info_vram_used": 9 * GIB, "mem_info_gtt_used": GIB}) == [0] * 3
    assert watch.spills(3, {"mem_info_gtt_used": 3 * GIB}) == [0] * 3  # the card has room: not ours
    assert watch.spills(3, {"mem_info_vram_used": 16 * GIB, "mem_info_gtt_used": 5 * GIB})[-1] == 2 * GIB
    assert watch.spills(3, {"mem_info_vram_used": 9 * GIB, "mem_info_gtt_used": 3 * GIB})[-1] == 0


def test_pinned_host_buffers_are_no_spill(watched):
    watch = watched()
    assert watch.spills(4, vram=PLACED, gtt=GIB) + watch.spills(4, vram=PLACED, gtt=12 * GIB) == [0] * 8


def test_an_apus_shared_memory_is_no_spill(watched):
    assert watched(m.STRIX_HALO).spills(5, vram=400 * MIB, gtt=PLACED, evicted=7 * GIB) == [0] * 5


def test_odd_readings_are_no_spill(watched):
    watch, spills = watched(), []
    for _ in range(3):
        spills += watch.spills(1, vram=PLACED, evicted=0) + watch.spills(2, vram=GIB, evicted=7 * GIB)
    assert spills == [0] * 9


def test_a_sleeping_card_is_no_spill(watched):
    asleep = {"power/runtime_status": "suspended"}
    assert watched().spills(5, asleep, vram=0, gtt=PLACED, evicted=PLACED) == [0] * 5


def test_a_counter_that_misses_the_model_is_no_spill(watched):
    assert watched().spills(5, vram=2 * MIB, gtt=8 * MIB) == [0] * 5
