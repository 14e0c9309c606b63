"""Pictures, with M-RoPE positions (qwen) and with attention that is not causal (gemma)."""

import ctypes
import io
import os
import threading

import PIL.Image
import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import Image, Text
from radeonchat.worker import protocol
from radeonchat.worker.native import projector
from radeonchat.worker.native.library import llama
from tests.support.vision import picture, write_projector, write_seeing_model
from tests.worker.in_process import Worker, ask, assert_as_if_fresh, words

FIRST, SECOND = picture(1), picture(2, (64, 160))


@pytest.fixture(scope="module", params=["qwen", "gemma"])
def pair(request, tmp_path_factory):
    return write_seeing_model(request.param, tmp_path_factory.mktemp("vision"))


@pytest.fixture
def encodings(monkeypatch):
    done, encode = [], projector.Projector.encode
    monkeypatch.setattr(projector.Projector, "encode", lambda *given: (done.append(1), encode(*given))[1])
    return done


def seeing(pair, disk=None, preload=False, **spec):
    wanted = protocol.ProjectorSpec(os.fsencode(pair[1]), False, 1024, preload)
    return Worker(pair[0], disk, projector=wanted, **{"flash_attention": False} | spec)


def by_the_engines_own_helper(pair, text, images, count):
    """Greedy tokens, with mtmd placing and decoding the whole prompt, as for llama-mtmd-cli."""
    mtmd = projector._mtmd()
    model = llama.llama_model_load_from_file(os.fsencode(pair[0]), llama.llama_model_default_params())
    settings, seeing_settings = llama.llama_context_default_params(), mtmd.mtmd_context_params_default()
    settings.n_ctx, settings.flash_attn_type, settings.n_threads, settings.n_threads_batch = 2048, 0, 1, 1
    seeing_settings.n_threads = 1
    context = llama.llama_init_from_model(model, settings)
    eyes = mtmd.mtmd_init_from_file(os.fsencode(pair[1]), model, seeing_settings)
    bitmaps = [
        mtmd.mtmd_bitmap_init(*each.size, (ctypes.c_uint8 * (3 * each.width * each.height))(*each.tobytes()))
        for each in (PIL.Image.open(io.BytesIO(image.data)) for image in images)
    ]
    prompt = f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n".encode()
    chunks, position = mtmd.mtmd_input_chunks_init(), ctypes.c_int32()
    parts = ctypes.byref(mtmd.mtmd_input_text(prompt, len(prompt), False, True))
    assert not mtmd.mtmd_tokenize(eyes, chunks, parts, (ctypes.c_void_p * len(images))(*bitmaps), len(images))
    assert not mtmd.mtmd_helper_eval_chunks(eyes, context, chunks, 0, 0, 512, True, ctypes.byref(position))
    greedy, pieces, piece = llama.llama_sampler_init_greedy(), [], ctypes.create_string_buffer(64)
    for _ in range(count):
        token = (llama.llama_token * 1)(llama.llama_sampler_sample(greedy, context, -1))
        size = llama.llama_token_to_piece(llama.llama_model_get_vocab(model), token[0], piece, 64, 0, True)
        pieces.append(piece.raw[:size])
        assert not llama.llama_decode(context, llama.llama_batch_get_one(token, 1))
    return mtmd.mtmd_helper_get_n_tokens(chunks), pieces


@pytest.mark.parametrize("micro_batch", [32, 512])
def test_the_reply_is_what_the_engines_own_helper_gives(pair, micro_batch):
    request = ask((Text("This:"), FIRST, Text("And this:"), SECOND, Text("Why?")), logprobs=0, max_tokens=24)
    worker = seeing(pair, micro_batch=micro_batch)
    reply = worker.call(request)
    cells, expected = by_the_engines_own_helper(
        pair, "This:<__media__>And this:<__media__>Why?", [FIRST, SECOND], 24
    )
    assert [each.token for each in reply.logprobs] == expected
    assert len(set(expected)) > 3
    assert reply.prompt_tokens == cells == worker.call(protocol.Count(request=request)).tokens


def test_a_picture_that_must_be_read_at_once_is_scaled_to_the_batch(tmp_path):
    pair, large = write_seeing_model("gemma4", tmp_path), picture(1, (240, 240))
    request = ask((large, Text("Why?")), logprobs=0)
    reply = seeing(pair, micro_batch=512).call(request)
    expected = by_the_engines_own_helper(pair, "<__media__>Why?", [large], 12)
    assert (reply.prompt_tokens, [each.token for each in reply.logprobs]) == expected
    assert 100 < seeing(pair, micro_batch=128).call(request).prompt_tokens < 128 + 50 < reply.prompt_tokens


def test_a_follow_up_encodes_nothing_also_after_a_restart(pair, tmp_path, encodings):
    worker, question = seeing(pair, tmp_path), (FIRST, Text("What is it?"))
    first = worker.call(ask(question, cache_key="chat"))
    follow_up = ask(question, "A thing.", "Why?", cache_key="chat")
    assert worker.call(follow_up).cached_tokens >= first.prompt_tokens - 16
    worker.call(protocol.SaveCache())
    restarted = seeing(pair, tmp_path)
    assert restarted.call(follow_up).cached_tokens >= first.prompt_tokens - 16
    assert len(encodings) == 1
    assert_as_if_fresh(restarted, ask(question, "A thing.", "Why?", "So.", "How?", cache_key="chat"))


def test_another_picture_or_question_is_never_taken_for_the_cached_one(pair, encodings):
    worker, intro = seeing(pair, slots=2), Text(words(100, 1))
    worker.call(ask((intro, FIRST, Text("What?"))))
    worker.call(ask((intro, FIRST, Text("Who?"))))
    assert len(encodings) == 1
    assert_as_if_fresh(worker, ask((intro, FIRST, Text("Where?"))))
    assert_as_if_fresh(worker, ask((intro, picture(3), Text("What?"))))


def test_a_stop_inside_a_picture_keeps_none_of_it(pair):
    worker, request = seeing(pair, micro_batch=32), ask((Text(words(60, 1)), SECOND, Text("What?")))
    call = worker.submit(request)
    worker.run_until(lambda: any(getattr(event, "fraction", 0) > 0.4 for event in call.events))
    call.cancel()
    worker.wait(call)
    assert_as_if_fresh(worker, request)


def test_others_write_while_a_picture_is_encoded(pair, monkeypatch):
    may_finish, encode = threading.Event(), projector.Projector.encode
    worker, requests = seeing(pair, slots=2), [ask((FIRST, Text("What?"))), ask("Hi", max_tokens=40)]
    monkeypatch.setattr(projector.Projector, "encode", lambda *given: may_finish.wait(120) and encode(*given))
    looking, writing = worker.submit_together(*requests)
    worker.wait(writing)
    assert not looking.written
    may_finish.set()
    assert [reply.text for reply in worker.wait(looking, writing)] == [
        seeing(pair).call(r).text for r in requests
    ]


def test_drafters_pass_over_pictures(pair, monkeypatch):
    monkeypatch.setattr(
        "radeonchat.worker.drafting.costs.StepCosts.best_drafted", lambda _, c, __: (1 + min(len(c), 3), 99)
    )
    draft = (
        protocol.DraftSpec("mtp")
        if "qwen" in pair[0].name
        else protocol.DraftSpec("model", os.fsencode(pair[0]))
    )
    reply = seeing(pair, draft=draft, rollback=3).call(
        ask((FIRST, Text("What?")), speculation=True, max_tokens=30)
    )
    assert reply.drafted_tokens
    assert reply.text == seeing(pair).call(ask((FIRST, Text("What?")), max_tokens=30)).text


def test_the_projector_is_loaded_for_the_first_picture_and_reported(pair):
    worker = seeing(pair)
    worker.call(ask("Hi"))
    assert not worker.announced
    worker.call(ask((FIRST, SECOND)))
    (loaded,) = worker.announced
    assert (loaded.device, loaded.gpu_bytes, loaded.no_room) == (None, 0, False)
    assert seeing(pair, preload=True).placement.ram.projector == loaded.ram_bytes > pair[1].stat().st_size


def cause_of(worker, image):
    with pytest.raises(RadeonChatError) as refusal:
        worker.call(ask((image, Text("What?"))))
    assert worker.call(ask("Text still works")).tokens
    return refusal.value.finding.cause, refusal.value.finding.title


def test_refusals_name_their_reason(pair, tmp_path):
    assert cause_of(Worker(pair[0]), FIRST)[0] == "no_vision"
    assert cause_of(seeing((pair[0], tmp_path / "gone.gguf")), FIRST)[0] == "no_vision"
    wider = write_projector("gemma", tmp_path / "wider.gguf", model_width=256)
    cause, title = cause_of(seeing((pair[0], wider)), FIRST)
    assert (cause, "256 wide" in title) == ("wrong_projector", True)
    for damaged in (b"GIF89a", FIRST.data[:-60]):
        assert cause_of(seeing(pair), Image.of("image/png", damaged))[0] == "bad_picture"


@pytest.mark.parametrize("size", [(1, 1), (4000, 2), (2000, 1500)])
def test_any_shape_of_picture_fits(pair, size):
    assert seeing(pair, context=1024).call(ask((picture(0, size), Text("What?")))).tokens == 12
