"""Games, other models and causes that end, on a described machine with a stand-in GPU."""

import shutil
import sys
import time
from unittest.mock import Mock

import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB, MIB
from radeonchat.engines import store
from radeonchat.inference import Delta
from radeonchat.models import read_model
from radeonchat.runtime.learned.records import TuningRecords, Winner
from radeonchat.runtime.learned.winners import store_winner
from radeonchat.runtime.process import worker_process
from radeonchat.runtime.upkeep import game_mode, keeper, recovery
from tests.support.machines import RX_7600_XT, device_folder, hold_memory, write
from tests.support.running import WAIT, chat, endless, start_reply, wait_until, workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the described machines are Linux")
GAME = 4_000_001  # a process of the described machine
LARGE = 2**19  # a context that makes the tiny model take 256 MiB
PATIENCE = 120


@pytest.fixture(autouse=True)
def radeon(computer, monkeypatch):
    for module, name, seconds in (
        (keeper, "TICK_SECONDS", 0.1),
        (recovery, "FREE_SECONDS", 0.3),
        (recovery, "LOOK_SECONDS", 0.5),
        (recovery, "IDLE_SECONDS", 0.2),
        (game_mode, "NEED_SECONDS", 0.2),
        (game_mode, "IDLE_SECONDS", 0.3),
        (game_mode, "FREE_SECONDS", 0.5),
    ):
        monkeypatch.setattr(module, name, seconds)
    computer.has(RX_7600_XT)


def causes(computer):
    return [f.cause for f in computer.runtime.state.findings if f.cause != "context_beyond_training"]


def fill(computer, used, game=0):
    hold_memory(computer.root, RX_7600_XT, GAME, vram=game, name="Cyberpunk2077")
    write(device_folder(computer.root, RX_7600_XT), "mem_info_vram_used", used)


def next_readings(computer, count):
    readings = []
    unsubscribe = computer.runtime.subscribe_readings(readings.append)
    wait_until(lambda: len(readings) >= count, PATIENCE)
    unsubscribe()
    return readings[-1]


def wait_for_the_gpu(computer):
    wait_until(lambda: computer.runtime.state.health == "good", PATIENCE)
    assert computer.runtime.state.loaded.backend == "vulkan"


def spill(computer):
    """A game fills the card, and pushes 200 MiB of the model out."""
    placed = computer.runtime.state.loaded.placement.gpus["Vulkan0"].total
    (worker,) = workers()
    hold_memory(computer.root, RX_7600_XT, worker.pid, vram=placed, evicted=0)
    fill(computer, GIB + placed)
    next_readings(computer, 2)
    hold_memory(computer.root, RX_7600_XT, worker.pid, vram=placed - 200 * MIB, evicted=200 * MIB)
    fill(computer, 16 * GIB - 20 * MIB, game=15 * GIB)


def test_an_installed_engine_moves_the_model_to_the_gpu(computer):
    assert computer.chat().summary.startswith("Fell back · CPU")
    computer.gpu_engine("vulkan")
    wait_for_the_gpu(computer)
    assert causes(computer) == []


def test_a_repaired_engine_does_too(computer):
    computer.gpu_engine("vulkan", fault="no_device")
    assert computer.chat().loaded.fell_back
    shutil.rmtree(store.engine_home("vulkan"))
    computer.gpu_engine("vulkan")
    wait_for_the_gpu(computer)
    assert causes(computer) == []


def test_an_installed_mesa_does_too(computer, monkeypatch):
    computer.gpu_engine("vulkan")
    write(computer.root, "usr/share/vulkan/icd.d/lvp_icd.x86_64.json", "{}")
    monkeypatch.setenv("VK_LOADER_DRIVERS_DISABLE", "*")  # the stand-in then shows no GPU
    assert computer.chat().loaded.fell_back
    monkeypatch.delenv("VK_LOADER_DRIVERS_DISABLE")
    write(computer.root, "usr/share/vulkan/icd.d/radeon_icd.x86_64.json", "{}")
    wait_for_the_gpu(computer)
    assert causes(computer) == []


def test_a_lack_of_ram_is_no_longer_reported_once_some_is_freed(computer):
    def leave_free(size):
        write(computer.root, "proc/meminfo", f"MemTotal: {32 * GIB >> 10} kB\nMemAvailable: {size >> 10} kB")
        wait_until(lambda: runtime.state.budget and runtime.state.budget.ram_bytes == size, PATIENCE)

    runtime = computer.runtime
    runtime.set_readings_visible(True)
    leave_free(100 * MIB)
    with pytest.raises(RadeonChatError):
        runtime.load(computer.model, LoadOptions(backend="cpu")).result(WAIT)
    next_readings(computer, 3)
    assert causes(computer) == ["out_of_ram"]
    leave_free(8 * GIB)
    wait_until(lambda: not causes(computer), PATIENCE)


def test_a_failed_load_is_no_longer_reported_once_the_card_can_be_reached(computer):
    computer.gpu_engine("vulkan")
    (computer.root / "dev/dri").rename(computer.root / "dev/hidden")
    with pytest.raises(RadeonChatError):
        computer.runtime.load(computer.model, LoadOptions(backend="vulkan"), strict=True).result(WAIT)
    assert len(causes(computer)) == 1
    time.sleep(2 * recovery.LOOK_SECONDS)
    assert len(causes(computer)) == 1
    (computer.root / "dev/hidden").rename(computer.root / "dev/dri")
    wait_until(lambda: not causes(computer), PATIENCE)
    assert computer.runtime.state.loaded is None


def test_freed_memory_does_too_but_not_during_a_reply(computer):
    computer.gpu_engine("vulkan")
    fill(computer, 16 * GIB)
    computer.chat(context=2**16)
    assert causes(computer) == ["no_layers_offloaded"]
    job = start_reply(computer.runtime, endless("Hi"), lambda event: isinstance(event, Delta))
    fill(computer, GIB)
    next_readings(computer, 3)
    assert (job.done(), computer.runtime.state.load_id) == (False, 1)
    job.cancel()
    wait_for_the_gpu(computer)
    next_readings(computer, 2)
    assert (causes(computer), computer.runtime.state.load_id) == ([], 2)


def test_a_spill_names_the_game_offers_game_mode_once_and_is_undone_when_the_game_ends(computer):
    computer.gpu_engine("vulkan")
    computer.chat(context=LARGE)
    spill(computer)
    wait_until(lambda: causes(computer) == ["spilled_to_ram", "game_mode_available"], PATIENCE)
    state, reading = computer.runtime.state, next_readings(computer, 1)
    banner = next(finding for finding in state.findings if finding.cause == "spilled_to_ram")
    assert (banner.title[:7], banner.fix.split()[0], reading.evicted // MIB) == (
        "200 MiB",
        "Cyberpunk2077",
        200,
    )
    assert state.summary.startswith("Spilled to RAM")
    fill(computer, GIB)  # the driver leaves what it evicted in RAM
    wait_until(lambda: computer.runtime.state.load_id == 2 and computer.runtime.state.loaded, PATIENCE)
    assert (causes(computer), computer.settings.current.game_mode_offered) == ([], True)


def test_game_mode_waits_for_the_reply_keeps_the_cache_and_comes_back(computer):
    computer.settings.update(game_mode=True)
    computer.gpu_engine("vulkan")
    runtime, story = computer.runtime, "Once upon a time. " * 30
    computer.chat(context=LARGE)
    job = start_reply(runtime, endless(story, cache_key="chat"), lambda event: isinstance(event, Delta))
    spill(computer)
    wait_until(lambda: causes(computer) == ["spilled_to_ram"], PATIENCE)
    next_readings(computer, 2)
    assert not job.done()
    job.cancel()
    wait_until(lambda: runtime.state.summary == "Paused for Cyberpunk2077", PATIENCE)
    assert (causes(computer), workers()) == (["paused_for_game"], [])

    fill(computer, 16 * GIB - 100 * MIB, game=15 * GIB)
    next_readings(computer, 3)
    assert runtime.state.loaded is None
    fill(computer, GIB)
    wait_until(lambda: causes(computer) == ["back_on_gpu"], PATIENCE)
    reply = runtime.complete(chat(story, cache_key="chat")).result(WAIT)
    assert (reply.cached_tokens > 400, causes(computer), runtime.state.health) == (True, [], "good")


def test_a_message_during_the_game_is_answered_in_what_is_free(computer):
    computer.settings.update(game_mode=True)
    computer.gpu_engine("vulkan")
    computer.chat(context=LARGE)
    spill(computer)
    wait_until(lambda: computer.runtime.state.trouble.startswith("Paused"), PATIENCE)
    assert computer.runtime.complete(chat("Hi")).result(WAIT).tokens == 12
    next_readings(computer, 3)
    assert (computer.runtime.state.loaded.backend, causes(computer)) == ("cpu", ["no_layers_offloaded"])


def test_an_embedder_runs_on_the_cpu_rather_than_push_the_chat_model_out(computer, tiny):
    computer.gpu_engine("vulkan")
    runtime, embedder = computer.runtime, read_model(tiny("bert"), "embedding").ref
    computer.chat(context=LARGE)
    fill(computer, 16 * GIB - 200 * MIB)
    runtime.embed(embedder, ["one"], client="api").result(WAIT)
    assert (runtime.state.hosts[embedder.path].loaded.backend, causes(computer)) == (
        "cpu",
        ["embedder_on_cpu"],
    )
    assert (runtime.state.health, runtime.state.load_id) == ("good", 1)
    next_readings(computer, 2)
    fill(computer, GIB)
    wait_until(lambda: not causes(computer), PATIENCE)
    runtime.embed(embedder, ["one"], client="api").result(WAIT)
    assert runtime.state.hosts[embedder.path].loaded.backend == "vulkan"


def test_a_switched_to_model_displaces_the_selected_one_once_that_is_idle(computer, tmp_path):
    other = shutil.copy(computer.model, tmp_path / "other.gguf")
    computer.settings.update(switch_models=True, model_wishes={str(other): LoadOptions(context=LARGE)})
    computer.gpu_engine("vulkan")
    runtime = computer.runtime

    def count_the_models(state):
        fill(
            computer,
            16 * GIB - 1300 * MIB + sum(h.loaded.plan.gpu_bytes for h in state.hosts.values() if h.loaded),
        )

    fill(computer, 16 * GIB - 1300 * MIB)
    runtime.subscribe(count_the_models)
    assert computer.chat(context=LARGE).health == "good"
    chatting = start_reply(runtime, endless("Hi"), lambda event: isinstance(event, Delta))
    guest = runtime.complete(chat("Hi", model=read_model(other).ref), client="api")
    wait_until(lambda: other in runtime.state.hosts and runtime.state.hosts[other].load_id)
    next_readings(computer, 3)
    assert not (guest.done() or chatting.done())
    chatting.cancel()
    assert guest.result(WAIT).tokens == 12
    assert (runtime.state.loaded, causes(computer), runtime.state.hosts[other].health) == (
        None,
        ["displaced"],
        "good",
    )
    runtime.complete(chat("Hi")).result(WAIT)
    assert (list(runtime.state.hosts), causes(computer), runtime.state.health) == (
        [computer.model],
        [],
        "good",
    )


def test_a_missing_file_is_no_longer_reported_once_it_is_back(computer, tmp_path):
    with pytest.raises(RadeonChatError):
        computer.runtime.select(path := tmp_path / "on a drive.gguf").result(WAIT)
    assert causes(computer) == ["file_not_found"]
    shutil.copy(computer.model, path)
    wait_until(lambda: not causes(computer), PATIENCE)

    computer.runtime.select(path).result(WAIT)
    path.unlink()
    with pytest.raises(RadeonChatError):
        computer.runtime.complete(chat("Hi")).result(WAIT)
    assert causes(computer) == ["file_not_found"]
    shutil.copy(computer.model, path)
    wait_until(lambda: not causes(computer), PATIENCE)


def test_the_preview_shows_a_cpu_that_won_and_another_race_ends_that(computer):
    computer.gpu_engine("vulkan")
    runtime = computer.runtime
    model = runtime.select(computer.model).result(WAIT)

    def let_win(backend):
        store_winner(TuningRecords(), model, runtime.state.host.outlook, Winner(backend))
        runtime.refresh().result(WAIT)

    assert runtime.preview(LoadOptions()).gpus
    let_win("cpu")
    assert runtime.preview(LoadOptions()).gpus == ()
    assert (computer.chat().loaded.backend, causes(computer)) == ("cpu", ["cpu_won_race"])
    let_win("vulkan")
    wait_for_the_gpu(computer)
    assert causes(computer) == []


def test_a_second_load_starts_one_process(computer, monkeypatch):
    computer.gpu_engine("vulkan")
    computer.chat()
    spy = Mock(wraps=worker_process.start_child)
    monkeypatch.setattr(worker_process, "start_child", spy)
    assert (computer.chat().health, spy.call_count) == ("good", 1)


def test_the_race_reads_the_power_and_the_preview_follows_its_result(computer, one_round):
    computer.gpu_engine("vulkan", fault="slow_flash_attention")
    runtime = computer.runtime
    computer.chat(context=2048, flash_attention=True, threads=1)
    race = runtime.find_fastest(lambda text, fraction: None).result(WAIT)
    slow = race.runs[0]
    assert slow.tokens_per_joule == pytest.approx(slow.tokens_per_second / 17)
    assert "micro-batch 1,024" in [run.variant for run in race.runs]
    runtime.unload().result(WAIT)
    preview = runtime.preview(runtime.state.options)
    assert preview.flash_attention is False
    assert runtime.state.speeds.pace(runtime.state.model, preview).source == "measured"
