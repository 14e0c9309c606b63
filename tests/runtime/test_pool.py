"""Several requests and several models, through real workers on the CPU."""

import shutil
import threading
from array import array

import pytest
from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import Delta, Message, Started, Text
from radeonchat.models import read_model
from radeonchat.runtime.loading.attempt import prompt_cache_folder
from tests.support.running import WAIT, chat, endless, running, start_reply, wait_until, workers
from tests.support.vision import picture, write_seeing_model

ON_CPU = LoadOptions(backend="cpu", threads=1, context=512)
LONG = "The quick brown fox jumps over the lazy dog. " * 20


def writing(event):
    return getattr(event, "tokens", 0) > 5


def ask(runtime, request, client="chat"):
    return runtime.complete(request, client=client).result(WAIT)


def test_the_window_is_answered_while_three_api_clients_are_and_each_keeps_its_cache(tiny):
    with running(tiny(), context=2**16, slots=4) as runtime:
        prompts = [f"{number} {LONG}" for number in range(3)]
        api = [start_reply(runtime, endless(prompt), writing, "api") for prompt in prompts]
        events = []
        first = runtime.complete(chat(LONG, cache_key="chat"), events.append).result(WAIT)
        assert (first.tokens, runtime.state.host.active) == (12, 3)
        assert next(event for event in events if isinstance(event, Started)).backend == "cpu"
        for job in api:
            job.cancel()
            job.result(WAIT)
        for request in (*map(chat, prompts), chat(LONG, cache_key="chat")):
            again = ask(runtime, request)
            assert again.cached_tokens == again.prompt_tokens - 1


def test_cancelling_or_refusing_one_request_leaves_the_others_alone(tiny):
    with running(tiny(), context=2**16, slots=3) as runtime:
        deltas = []
        kept = runtime.complete(endless("One"), deltas.append)
        dropped = start_reply(runtime, endless("Two"), writing)
        with pytest.raises(RadeonChatError) as refusal:
            ask(runtime, chat("word " * 2**15, overflow="refuse"))
        dropped.cancel()
        assert (refusal.value.finding.cause, dropped.result(WAIT).finish_reason) == (
            "prompt_too_long",
            "cancelled",
        )
        so_far = len(deltas)
        wait_until(lambda: len(deltas) > so_far + 2)
        assert (kept.done(), runtime.state.load_id) == (False, 1)


def test_a_worker_killed_with_four_running_ends_all_four_and_serves_the_fifth(tiny):
    with running(tiny(), context=2**16, slots=4) as runtime:
        seen = [[] for _ in range(4)]
        jobs = [runtime.complete(endless(f"Hi {n}"), seen[n].append, client=f"api{n}") for n in range(4)]
        wait_until(lambda: all(any(map(writing, events)) for events in seen))
        fifth = runtime.complete(chat("Hi"))
        wait_until(lambda: runtime.state.host.waiting == 1)
        workers()[0].kill()
        for job, events in zip(jobs, seen, strict=True):
            reply = job.result(WAIT)
            assert (reply.finish_reason, bool(reply.error.cause)) == ("error", True)
            assert reply.text == "".join(event.text for event in events if isinstance(event, Delta)) != ""
        assert fifth.result(WAIT).tokens == 12


def test_a_request_is_never_answered_by_a_model_chosen_after_it(tiny):
    with running(tiny(), context=2**16, slots=1) as runtime:
        old = runtime.selected_model
        under_way = start_reply(runtime, endless("Hi"), writing)
        queued = [runtime.complete(chat("Hi", model=model), client="api") for model in (old, None)]
        runtime.load(tiny("moe"), ON_CPU).result(WAIT)
        assert under_way.result(WAIT).finish_reason == "cancelled"
        for job in (*queued, runtime.complete(chat("Hi", model=old))):
            with pytest.raises(Cancelled):
                job.result(WAIT)
        assert list(runtime.state.hosts) == [tiny("moe")]


def test_unloading_catches_a_request_that_was_only_just_handed_in(tiny):
    with running(tiny(), context=2**16) as runtime:
        job = runtime.complete(endless("Hi"))
        runtime.unload().result(WAIT)
        ended = threading.Event()
        job.add_done_callback(lambda _job: ended.set())
        assert ended.wait(WAIT) and job.cancelling.is_set()
        assert (runtime.state.loaded, workers()) == (None, [])


def test_with_switching_on_a_second_model_runs_beside_the_selected_one(tiny):
    settings = SettingsStore()
    settings.update(switch_models=True, model_wishes={str(tiny("moe")): ON_CPU})
    with running(tiny(), settings, context=512) as runtime:
        other = ask(runtime, chat("Hi", model=read_model(tiny("moe")).ref), "api")
        assert other.text != ask(runtime, chat("Hi")).text
        assert (runtime.state.selected, len(workers()), runtime.state.load_id) == (tiny(), 2, 1)
        settings.update(idle_unload_minutes=0.001)
        wait_until(lambda: not workers() and list(runtime.state.hosts) == [tiny()])


def test_an_embedder_is_a_second_host(tiny):
    settings = SettingsStore()
    settings.update(embedding_model=str(tiny("bert")))
    with running(tiny(), settings, context=2**16) as runtime:
        reply = start_reply(runtime, endless("Hi"), writing)
        vectors = runtime.embed(runtime.embedder(), ["one", "two \ud83d"], client="api").result(WAIT)
        assert [sum(x * x for x in array("f", row)) for row in vectors.rows] == pytest.approx(
            [1, 1], abs=1e-3
        )
        assert (reply.done(), len(workers()), runtime.state.hosts[tiny("bert")].findings) == (False, 2, ())
        with pytest.raises(RadeonChatError) as refusal:
            runtime.embed(runtime.selected_model, ["one"], client="api").result(WAIT)
        assert refusal.value.finding.cause == "not_an_embedding_model"


def test_counting_is_exact_while_loaded_and_loads_nothing_otherwise(tiny):
    with running(tiny()) as runtime:
        request = chat(LONG, system="Be brief.")
        assert runtime.count(request).result(WAIT) == ask(runtime, request).prompt_tokens
        runtime.unload().result(WAIT)
        assert len(LONG) / 4 < runtime.count(request).result(WAIT) < len(LONG) / 3
        assert workers() == []


def test_prompt_caches_that_belong_to_no_chat_can_be_cleared(tiny):
    with running(tiny()) as runtime:
        for key in ("ask", "chat"):
            ask(runtime, chat(f"{key} {LONG}", cache_key=key))
        runtime.unload().result(WAIT)
        ask(runtime, chat(f"other {LONG}", cache_key="still in memory"))
        runtime.clear_prompt_caches(keep=["chat"]).result(WAIT)
    assert len(list(prompt_cache_folder().iterdir())) == 1
    with running(tiny()) as runtime:
        assert ask(runtime, chat(f"chat {LONG}", cache_key="chat")).cached_tokens > 600


def test_a_file_cut_under_the_model_shows_as_a_failure_until_it_is_whole_again(tiny, tmp_path):
    path = shutil.copy(tiny(), tmp_path / "model.gguf")
    with running(path, context=256) as runtime:
        path.write_bytes(tiny().read_bytes()[:-1000])
        with pytest.raises(RadeonChatError):
            ask(runtime, chat("Hi"))
        assert (runtime.state.loaded, runtime.state.findings[0].cause) == (None, "corrupt_model")
        shutil.copy(tiny(), path)
        assert (ask(runtime, chat("Hi")).tokens, runtime.state.findings) == (12, ())


def test_a_deleted_model_is_no_longer_selected(tiny):
    settings = SettingsStore()
    with running(tiny(), settings) as runtime:
        runtime.forget_model(tiny()).result(WAIT)
        assert (runtime.state.model, settings.current.last_model, workers()) == (None, "", [])


def test_a_remembered_draft_that_has_gone_is_done_without(tiny, tmp_path):
    settings = SettingsStore()
    wanted = replace(ON_CPU, draft=str(tmp_path / "gone.gguf"))
    settings.update(model_wishes={str(tiny()): wanted})
    with running(tiny("moe"), settings) as runtime:
        with pytest.raises(RadeonChatError):
            runtime.load(tiny(), wanted).result(WAIT)
        assert runtime.load(tiny()).result(WAIT).plan.draft is None
        assert [(f.cause, f.severity) for f in runtime.state.findings] == [("file_not_found", "warning")]


def test_a_draft_that_the_engine_cannot_load_is_done_without(tiny, tmp_path):
    broken = tmp_path / "draft.gguf"
    broken.write_bytes(tiny().read_bytes().replace(b"blk.1.ffn_up.weight", b"blk.1.ffn_xx.weight"))
    with running(tiny(), draft=str(broken)) as runtime:
        assert [finding.cause for finding in runtime.state.findings] == ["draft_failed"]
        assert (runtime.state.loaded.plan.draft, ask(runtime, chat("Hi")).tokens) == (None, 12)


def test_the_projector_beside_a_model_is_loaded_for_the_first_picture(tmp_path):
    with running(write_seeing_model("qwen", tmp_path)[0]) as runtime:
        assert "vision" in runtime.selected_model.capabilities
        ask(runtime, chat("Hi"))
        assert runtime.state.loaded.projector is None
        ask(runtime, replace(chat(), messages=(Message("user", (picture(1), Text("What is this?"))),)))
        assert runtime.state.loaded.projector.ram_bytes > 0
