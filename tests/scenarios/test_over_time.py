"""What the runtime notices and remembers while it runs, on a described machine with a stand-in GPU."""

import signal
import sys
from pathlib import Path

import pytest

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB, MIB
from radeonchat.inference import Delta
from radeonchat.runtime.loading import self_test
from tests.support.fake_engines import lay_rocm
from tests.support.machines import RADEON_780M, RX_7600_XT, device_folder, hold_memory, write
from tests.support.running import chat, start_reply, wait_until, workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the described machines are Linux")


def causes(state):
    return [finding.cause for finding in state.findings]


def test_a_spill_turns_the_chip_red_offers_a_refit_and_clears_by_itself(computer):
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan")
    runtime = computer.runtime
    placed = computer.chat(context=2**19).loaded.placement.gpus["Vulkan0"].total
    (worker,) = workers()

    hold_memory(computer.root, RX_7600_XT, worker.pid, vram=placed - 200 * MIB, evicted=200 * MIB)
    spill = wait_until(lambda: next((f for f in runtime.state.findings if f.cause == "spilled_to_ram"), None))
    assert (spill.action, runtime.state.health) == ("refit", "bad")
    assert spill.title.startswith("200 MiB")

    hold_memory(computer.root, RX_7600_XT, worker.pid, vram=placed, evicted=0)
    wait_until(lambda: runtime.state.health == "good")


def test_the_budget_follows_other_programs(computer):
    computer.has(RX_7600_XT)
    readings = []
    computer.runtime.subscribe_readings(readings.append)
    computer.runtime.set_readings_visible(True)
    wait_until(lambda: readings)
    before = computer.runtime.state.budget.gpus[0].free_bytes
    write(device_folder(computer.root, RX_7600_XT), "mem_info_vram_used", readings[-1].vram_used + 5 * GIB)
    wait_until(lambda: computer.runtime.state.budget.gpus[0].free_bytes == before - 5 * GIB)


def test_only_a_failure_that_repeats_is_remembered_and_retest_clears_it(computer):
    computer.has(RX_7600_XT)
    journal = computer.gpu_engine("vulkan", fault="segfault")
    starts = []
    for _ in range(3):
        state = computer.chat()
        starts.append(len(journal.path.read_text()))
    assert starts[0] < starts[1]
    assert (state.loaded.backend, state.findings[0].action) == ("cpu", "retest")
    computer.runtime.retest().result()
    assert computer.runtime.state.findings[0].action != "retest"


def test_the_self_test_catches_a_hang(computer, monkeypatch):
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan", fault="hang")
    monkeypatch.setattr(self_test, "SELF_TEST_SECONDS", 3)
    state = computer.chat()
    assert (state.loaded.backend, causes(state)) == ("cpu", ["engine_hung"])


def test_the_race_is_offered_once_when_a_second_backend_arrives(computer):
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan")
    assert causes(computer.chat()) == []
    computer.gpu_engine("rocm", rocm=lay_rocm(computer.root, loadable=True))
    assert causes(computer.chat()) == ["race_available"]
    assert causes(computer.chat()) == []


def test_the_chosen_gpu_is_remembered(computer):
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan")
    computer.chat()
    computer.runtime.apply(LoadOptions(device=RX_7600_XT.pci, layers=1)).result()
    loaded = computer.runtime.load(computer.model).result()
    assert (loaded.device, loaded.placement.layers) == (RX_7600_XT.pci, 1)


def test_a_race_that_no_gpu_could_enter_does_not_keep_the_gpu_out(computer, one_round):
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan")
    card = device_folder(computer.root, RX_7600_XT)
    write(card, "mem_info_vram_used", 16 * GIB)
    assert causes(computer.chat(context=256, threads=1)) == ["no_layers_offloaded"]
    assert computer.runtime.find_fastest(lambda text, fraction: None).result().winner.backend == "cpu"
    write(card, "mem_info_vram_used", GIB)
    assert computer.chat().loaded.backend == "vulkan"


def test_after_a_lost_device_the_model_starts_with_smaller_batches_and_says_so(computer):
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan")
    before = computer.chat().loaded.plan
    job = start_reply(computer.runtime, chat("Hi", max_tokens=None), lambda event: isinstance(event, Delta))
    (worker,) = workers()
    Path(f"/proc/{worker.pid}/fd/2").write_text("what():  vk::Queue::submit: ErrorDeviceLost\n")
    worker.send_signal(signal.SIGABRT)
    assert job.result().error.cause == "device_lost"
    after = computer.chat().loaded.plan
    assert after.micro_batch < before.micro_batch
    assert after.context == before.context
    assert [each.action for each in computer.runtime.state.findings if "reset" in each.cause] == ["retest"]
    computer.runtime.retest().result()
    assert computer.runtime.state.loaded.plan.micro_batch == before.micro_batch
    assert "reduced_after_reset" not in causes(computer.runtime.state)


def test_an_integrated_gpu_without_room_is_said_to_lack_ram(computer):
    computer.has(RADEON_780M)
    computer.gpu_engine("vulkan")
    write(device_folder(computer.root, RADEON_780M), "mem_info_vram_used", 64 * GIB)
    (banner,) = computer.chat(context=256).findings
    assert banner.cause == "no_layers_offloaded" and "RAM" in banner.title and "GPU" not in banner.fix
