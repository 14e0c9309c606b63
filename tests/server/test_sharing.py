"""Many clients, the window's chat and a worker that dies."""

from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx2
import openai
import pytest

from radeonchat.inference import Message, Request, Sampling
from radeonchat.runtime import MAX_QUEUED
from tests.support.api import ENDLESS, PATIENCE, user
from tests.support.running import wait_until

LONG = {"max_tokens": 1900, "logit_bias": ENDLESS}


def echo(api, number, stream):
    """A request whose reply can only be its own number."""
    wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": number}}}
    reply = api.chat("Hi", response_format=wanted, stream=stream)
    if stream:
        return int("".join(chunk.choices[0].delta.content or "" for chunk in reply))
    return int(reply.choices[0].message.content)


def test_sixteen_clients_some_leaving_get_their_own_replies(empty_api, tiny):
    api = empty_api.load(tiny(), slots=4)

    def client(number):
        if number % 4 == 0:
            with api.chat("Count.", stream=True, **LONG) as leaving:
                next(leaving)
        return echo(api, number, stream=number % 2 == 0)

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(client, range(100, 116))) == list(range(100, 116))


@pytest.mark.parametrize("stream", [True, False])
def test_a_disconnect_cancels_the_work(api, stream):
    with pytest.raises(httpx2.ReadTimeout), api.occupied():
        api.http.post(
            "/v1/chat/completions", json={"messages": user("Hi"), "stream": stream, **LONG}, timeout=1
        )
    wait_until(lambda: api.service.recent[0].outcome == "disconnected")
    assert api.service.recent[0].tokens < LONG["max_tokens"]


def test_leaving_in_mid_stream_cancels_the_work(api):
    with api.chat("Count.", stream=True, **LONG) as stream:
        next(stream), next(stream)
    wait_until(lambda: api.service.recent[0].outcome == "disconnected")
    assert 0 < api.service.recent[0].tokens < LONG["max_tokens"]


def test_the_queue_is_bounded_and_the_window_keeps_its_turn(api):
    done_before_the_chat = []
    with ThreadPoolExecutor(MAX_QUEUED + 1) as pool:
        with api.occupied():
            futures = [pool.submit(api.chat, "Hi", max_tokens=1) for _ in range(MAX_QUEUED + 1)]
            refusal = next(as_completed(futures, PATIENCE)).exception()
            chat = api.runtime.complete(Request((Message.of("user", "Hi"),), max_tokens=1))
            chat.add_done_callback(
                lambda job: done_before_the_chat.extend(filter(lambda f: f.done(), futures))
            )
        assert isinstance(refusal, openai.RateLimitError) and refusal.response.headers["retry-after"]
        assert sum(future.exception() is None for future in futures) == MAX_QUEUED
    assert len(done_before_the_chat) <= 3  # the refused one, and the turn under way


def test_a_request_does_not_cost_the_chat_its_cache(api):
    def turn(*messages):
        request = Request(messages, sampling=Sampling(temperature=0), max_tokens=4, cache_key="open-chat")
        return api.runtime.complete(request).result(PATIENCE)

    question = Message.of("user", "Remember these numbers: " + ", ".join(map(str, range(40))))
    first = turn(question)
    api.chat([{"role": "system", "content": "Something else entirely."}, *user("Hello")])
    api.http.post("/v1/completions", json={"prompt": "Once", "max_tokens": 2}).raise_for_status()
    second = turn(question, Message.of("assistant", first.text), Message.of("user", "And now?"))
    assert second.cached_tokens >= first.prompt_tokens


def test_a_worker_that_dies_gives_an_error_and_the_next_request_works(api):
    stream = api.chat("Count.", stream=True, **LONG)
    next(stream), next(stream)
    api.worker().kill()
    with pytest.raises(openai.APIError) as error:
        list(stream)
    assert error.value.type == "server_error"
    assert echo(api, 7, stream=False) == 7


def test_a_reply_that_the_app_stops_is_an_error(api):
    stream = api.chat("Count.", stream=True, **LONG)
    next(stream), next(stream)
    api.runtime.stop()
    with pytest.raises(openai.APIError, match="stopped"):
        list(stream)


def test_switching_the_api_off_ends_its_requests(empty_api, smol_model):
    stream = empty_api.load(smol_model).chat("Count.", stream=True, **LONG)
    next(stream)
    empty_api.service.stop()
    with pytest.raises(openai.APIError, match="stopped"):
        list(stream)
    assert empty_api.service.url is None


def test_a_waiting_request_is_never_answered_by_the_next_model(empty_api, smol_model, tiny):
    api = empty_api.load(smol_model)
    with ThreadPoolExecutor(1) as pool, api.occupied():
        waiting = pool.submit(api.chat, "Hi")
        wait_until(lambda: api.service.recent and api.latest.model)
        api.load(tiny())
    assert (waiting.exception().status_code, waiting.exception().code) == (503, "cancelled")
