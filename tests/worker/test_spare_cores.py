"""The number of threads, on a described machine whose cores other programs take and leave."""

from types import SimpleNamespace

import pytest

from radeonchat.worker.native import spare_cores

CORES = 16


class Machine:
    """The clocks of `time` and `psutil`."""

    def __init__(self):
        self.now = self.idle = self.ours = self.slept = 0.0
        self.taken = 0

    def run(self, seconds, threads=0):
        ours = min(threads, CORES - self.taken)
        self.now += seconds
        self.ours += seconds * ours
        self.idle += seconds * (CORES - self.taken - ours)

    def sleep(self, seconds):
        self.slept += seconds
        self.run(seconds)

    def monotonic(self):
        return self.now

    def process_time(self):
        return self.ours

    def cpu_count(self):
        return CORES

    def cpu_times(self):
        return SimpleNamespace(idle=self.idle)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(spare_cores, "time", machine)
    monkeypatch.setattr(spare_cores, "psutil", machine)
    machine.cores = spare_cores.SpareCores()
    return machine


def batch(machine, seconds, may_wait=True):
    threads = machine.cores.threads(CORES, may_wait=may_wait)
    machine.run(seconds, threads)
    machine.cores.note_work()
    return threads


@pytest.mark.parametrize("seconds", [0.3, 5])
def test_threads_follow_other_programs_without_holding_a_reply_up(machine, seconds):
    used = []
    for machine.taken in (0, 0, 10, 10, 10, 0, 0):
        used.append(batch(machine, seconds))
    assert used == [16, 16, 16, 6, 6, 6, 16]
    assert machine.slept == 0


@pytest.mark.parametrize("seconds", [0.5, 600])
@pytest.mark.parametrize(("still_taken", "threads"), [(0, 16), (12, 4), (16, 1)])
def test_a_prompt_after_a_build_gets_the_cores_that_are_free_now(machine, seconds, still_taken, threads):
    batch(machine, 0.2)
    machine.taken = CORES
    machine.run(seconds)
    machine.taken = still_taken
    assert batch(machine, 5) == threads


@pytest.mark.parametrize(("taken", "may_wait"), [(0, True), (2, True), (16, False)])
def test_a_prompt_does_not_wait_where_more_threads_would_gain_little(machine, taken, may_wait):
    machine.taken = taken
    machine.run(60)
    assert batch(machine, 1, may_wait) == max(1, CORES - taken)
    assert machine.slept == 0
