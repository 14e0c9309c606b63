"""Replies, through the real worker on the CPU."""

import os
import shutil
import signal

import pytest
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import Delta, Progress, Sampling
from radeonchat.runtime import read_speeds
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.learned.records import TuningRecords
from radeonchat.runtime.learned.speeds import add_samples, new_record
from radeonchat.runtime.loading.attempt import prompt_cache_folder
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker.protocol import Load
from tests.support.running import WAIT, chat, endless, running, start_reply, wait_until

FRANCE = "What is the capital of France?"
LONG = "The quick brown fox jumps over the lazy dog. " * 20


def ask(runtime, request):
    return runtime.complete(request).result(WAIT)


def test_the_models_own_template_or_one_that_the_user_picks(smol_model, tmp_path):
    with running(smol_model) as runtime:
        reply = ask(runtime, chat("Hello", max_tokens=200))
        assert reply.finish_reason == "stop"
        assert "<|" not in reply.text

        bare = tmp_path / "bare.gguf"
        bare.write_bytes(
            smol_model.read_bytes().replace(b"tokenizer.chat_template", b"tokenizer.gone_template")
        )
        runtime.load(bare, LoadOptions(backend="cpu")).result(WAIT)
        with pytest.raises(RadeonChatError) as refusal:
            ask(runtime, chat(FRANCE))
        assert (refusal.value.finding.cause, refusal.value.finding.action) == ("no_template", "pick_template")
        runtime.set_template("ChatML")
        assert "Paris" in ask(runtime, chat(FRANCE)).text


def test_a_cut_reply_continues_where_it_stopped(smol_model):
    with running(smol_model) as runtime:
        cut = ask(runtime, chat(FRANCE, max_tokens=4))
        rest = ask(runtime, chat(FRANCE, cut.text, continue_last=True, max_tokens=3))
    assert (cut.finish_reason, cut.tokens) == ("length", 4)
    assert cut.text + rest.text == "The capital of France is Paris."
    assert rest.prompt_tokens - rest.cached_tokens == 1


def test_speculation_guesses_right_and_changes_nothing(smol_model):
    words = "apple, river, candle, mountain, violin, harbour, pepper, window, garden, letter, "
    request = replace(chat(max_tokens=40), prompt=words * 3, sampling=Sampling(seed=1, temperature=0.3))
    with running(smol_model) as runtime:
        guessing, plain = ask(runtime, request), ask(runtime, replace(request, speculation=False))
    assert guessing.text == plain.text
    assert guessing.tokens == plain.tokens == 40
    assert guessing.drafted_tokens > plain.drafted_tokens == 0


def test_each_reply_has_a_fresh_seed_unless_one_is_given(tiny):
    with running(tiny()) as runtime:
        ask(runtime, chat("Hi"))

        def texts(seed):
            request = chat(
                "Hi", sampling=Sampling(temperature=2, seed=seed), max_tokens=30, speculation=False
            )
            return {ask(runtime, request).text for _ in range(3)}

        assert (len(texts(None)), len(texts(5))) == (3, 1)


def test_every_way_of_stopping_has_its_reason(tiny):
    with running(tiny(), context=256) as runtime:
        events = []
        full = runtime.complete(chat("Hi", max_tokens=None), events.append).result(WAIT)
        assert (full.finish_reason, full.prompt_tokens + full.tokens) == ("context_full", 256)
        assert "".join(event.text for event in events if isinstance(event, Delta)) == full.text
        assert [ask(runtime, chat("Hi", max_tokens=n)).tokens for n in (1, 2, 3)] == [1, 2, 3]
        text = ask(runtime, chat("Hi")).text
        stopped = ask(runtime, chat("Hi", stop=(text[5:9],)))
        assert (stopped.finish_reason, stopped.text) == ("stop", text[: text.index(text[5:9])])


def test_lone_surrogates_and_nul_are_answered(tiny):
    with running(tiny()) as runtime:
        assert ask(runtime, chat("a\ud83d\0b")).tokens == 12


def test_stop_while_reading_then_a_clean_answer(smol_model):
    with running(smol_model, context=8192) as runtime:
        job = start_reply(runtime, chat("word " * 8000), until=lambda event: isinstance(event, Progress))
        job.cancel()
        stopped = job.result(WAIT)
        assert (stopped.finish_reason, stopped.tokens, runtime.state.findings) == ("cancelled", 0, ())
        assert "Paris" in ask(runtime, chat(FRANCE)).text
        assert runtime.state.load_id == 1


def test_stop_while_writing_keeps_the_text(tiny):
    with running(tiny(), context=2**17) as runtime:
        job = start_reply(runtime, chat("Hi", max_tokens=None), lambda event: getattr(event, "tokens", 0) > 5)
        runtime.stop()
        reply = job.result(WAIT)
    assert reply.finish_reason == "cancelled"
    assert reply.text


@pytest.mark.parametrize("cache_mib", [0, 64])
def test_another_request_does_not_cost_the_chat_its_cache(tiny, cache_mib):
    settings = SettingsStore()
    settings.update(prompt_cache_mib=cache_mib)
    with running(tiny(), settings) as runtime:
        first = ask(runtime, chat(LONG, cache_key="chat"))
        ask(runtime, chat("Something else"))
        again = ask(runtime, chat(LONG, cache_key="chat"))
    assert again.cached_tokens == first.prompt_tokens - 1
    assert bool(list(prompt_cache_folder().glob("*"))) == bool(cache_mib)


def test_the_cache_outlives_a_restart_and_goes_with_its_chat(tiny):
    with running(tiny()) as runtime:
        ask(runtime, chat(LONG, cache_key="chat"))
    with running(tiny(), kv_type="q8_0") as runtime:
        assert ask(runtime, chat(LONG, cache_key="chat")).cached_tokens == 0
    with running(tiny()) as runtime:
        assert ask(runtime, chat(LONG, cache_key="chat")).cached_tokens > 600
        runtime.forget_chat("chat").result(WAIT)
    assert list(prompt_cache_folder().iterdir()) == []


def test_an_idle_model_is_unloaded_and_the_next_message_reloads_it(tiny):
    settings = SettingsStore()
    with running(tiny(), settings) as runtime:
        settings.update(idle_unload_minutes=0.001)
        wait_until(lambda: runtime.state.loaded is None)
        assert ask(runtime, chat("Hi")).tokens == 12


def test_a_file_that_changed_under_the_model_is_noticed(tiny, tmp_path):
    path = shutil.copy(tiny(), tmp_path / "model.gguf")
    with running(path, context=256) as runtime:
        runtime.unload().result(WAIT)
        ask(runtime, chat("Hi"))
        with path.open("r+b") as file:
            file.seek(0, 2)
            file.write(bytes(32))
        ask(runtime, chat("Hi"))
        assert runtime.state.load_id == 3


def test_a_bad_file_leaves_the_running_model_alone(tiny, tmp_path):
    (bad := tmp_path / "bad.gguf").write_text("<!DOCTYPE html>")
    with running(tiny()) as runtime:
        with pytest.raises(RadeonChatError):
            runtime.load(bad).result(WAIT)
        assert [finding.cause for finding in runtime.state.findings] == ["corrupt_model"]
        assert runtime.state.loaded is not None


def test_a_context_too_large_for_ram_shrinks_and_says_so(smol_model):
    with running(smol_model, context=2**24) as runtime:
        assert runtime.state.loaded.placement.context < 2**24
        assert runtime.state.findings[0].cause == "out_of_ram"
        assert "instead of 16,777,216" in runtime.state.findings[0].title


def test_options_are_remembered_for_the_model(tiny):
    settings = SettingsStore()
    with running(tiny(), settings) as runtime:
        runtime.apply(LoadOptions(backend="cpu", context=768)).result(WAIT)
        assert runtime.load(tiny("moe")).result(WAIT).placement.context != 768
        assert runtime.load(tiny()).result(WAIT).placement.context == 768
        assert runtime.grown_options().context == 1536
        assert runtime.grown_options(at_least=4000).context == 6144


def test_a_chat_deleted_just_before_closing_leaves_no_cache(tiny):
    with running(tiny(), context=2**17) as runtime:
        start_reply(
            runtime, chat(LONG, cache_key="chat", max_tokens=None), lambda event: isinstance(event, Delta)
        )
        runtime.forget_chat("chat")
    assert list(prompt_cache_folder().glob("*")) == []


def test_a_reply_stops_when_nobody_can_take_it(tiny):
    def closed_pipe(event):
        raise BrokenPipeError

    with running(tiny(), context=2**17) as runtime:
        assert (
            runtime.complete(chat("Hi", max_tokens=None), closed_pipe).result(WAIT).finish_reason
            == "cancelled"
        )


def test_a_crash_in_loading_is_retried_without_repacking_and_that_is_remembered(tiny, monkeypatch):
    loads = crash_loads(monkeypatch, lambda spec: spec.repack)
    with running(tiny()) as runtime:
        runtime.apply(runtime.state.options).result(WAIT)
        assert (loads, runtime.state.findings) == ([True, False, False], ())


def test_a_crash_on_the_cpu_never_blames_the_gpu(tiny, monkeypatch):
    crash_loads(monkeypatch, lambda spec: True)
    with pytest.raises(RadeonChatError) as crash, running(tiny()):
        pass
    assert crash.value.finding.title == "The engine crashed on the CPU."
    assert "graphics" not in crash.value.finding.message


def crash_loads(monkeypatch, crashes):
    """Ends the worker as a bad instruction would. Returns whether each load repacked."""
    loads, submit = [], WorkerProcess.submit

    def submit_and_crash(worker, command, *arguments, **named):
        if isinstance(command, Load):
            loads.append(command.spec.repack)
            if crashes(command.spec):
                os.kill(worker.pid, signal.SIGSEGV)
        return submit(worker, command, *arguments, **named)

    monkeypatch.setattr(WorkerProcess, "submit", submit_and_crash)
    return loads


def test_a_measured_speed_replaces_the_estimate_after_a_restart(tiny):
    with running(tiny()) as runtime:
        model, plan = runtime.state.model, runtime.state.loaded.plan
        ask(runtime, chat("Too short to tell"))
        reply = ask(runtime, endless("Hi", max_tokens=40, speculation=False))
    assert read_speeds().pace(model, plan) == (reply.tokens_per_second, "measured")


def test_a_slower_engine_is_reported(tiny):
    with running(tiny()) as runtime:
        before = new_record(runtime.state.model, runtime.state.loaded.plan, "cpu", "", "an older engine")
        add_samples(TuningRecords(), before, [10**6] * 5)
        for _ in range(5):
            ask(runtime, endless("Hi", max_tokens=32, speculation=False))
        (finding,) = wait_until(lambda: runtime.state.findings)
    assert finding.title.endswith("slower since the engine changed.")


def test_what_another_process_learned_is_kept():
    window, command = MachineCache(), MachineCache()
    window.read()
    command.note_device_loss("first")
    window.note_device_loss("second")
    assert MachineCache().read().device_losses == {"first": 1, "second": 1}
