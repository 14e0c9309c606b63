"""Connections that do nothing, streams that have nothing to say, and the list of recent requests."""

import socket
import threading
from contextlib import ExitStack, closing

import openai
import pytest

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.inference import Delta, Reply, Started
from radeonchat.server import completions
from radeonchat.server.http import bodies, connections
from tests.support.api import PATIENCE, Api, ScriptedRuntime, events_of, user
from tests.support.running import wait_until

STREAMS = {
    "/v1/chat/completions": ({"messages": user("Hi")}, ": working", "[DONE]"),
    "/v1/completions": ({"prompt": "Hi"}, ": working", "[DONE]"),
    "/v1/messages": ({"messages": user("Hi")}, "event: ping", "message_stop"),
    "/v1/responses": ({"input": "Hi"}, "event: response.in_progress", "response.completed"),
    "/api/chat": ({"messages": user("Hi")}, '"content":""', '"done":true'),
    "/api/generate": ({"prompt": "Hi"}, '"response":""', '"done":true'),
}


def connect(api):
    return socket.create_connection(("127.0.0.1", api.http.base_url.port), PATIENCE)


@pytest.mark.parametrize("sent", [b"", b"POST /v1/compl"])
def test_a_connection_without_a_request_is_closed(scripted, monkeypatch, sent):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.1)
    with connect(scripted) as connection:
        connection.sendall(sent)
        assert connection.recv(1) == b""


def test_a_body_that_stops_coming_times_out(scripted, monkeypatch):
    monkeypatch.setattr(bodies, "SILENT_SECONDS", 0.1)
    with connect(scripted) as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_silent_connections_give_way_to_a_request(scripted, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)
    monkeypatch.setattr(connections, "HEADER_SECONDS", 2 * PATIENCE)
    with ExitStack() as stack:
        oldest, *_others, newest = (stack.enter_context(connect(scripted)) for _ in range(12))
        newest.sendall(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert (newest.recv(12), oldest.recv(1)) == (b"HTTP/1.1 200", b"")


@pytest.mark.parametrize("route", STREAMS)
def test_no_stream_is_silent(scripted, monkeypatch, route):
    """The reply goes on only after signs of life: while it waits, and while it is written."""
    monkeypatch.setattr(completions, "QUIET_SECONDS", 0.02)
    (body, sign, ending), lines = STREAMS[route], []

    def wait_for_signs():
        known = len(lines)
        wait_until(lambda: sum(sign in line for line in lines[known:]) >= 3)

    def script(on_event, _cancel):
        wait_for_signs()
        on_event(Started(5, 0, ()))
        on_event(Delta(tokens=1))
        wait_for_signs()
        return Reply("", "stop")

    scripted.runtime.script = script
    with scripted.http.stream("POST", route, json=body | {"stream": True}) as response:
        for line in response.iter_lines():
            lines.append(line)
    assert ending in "".join(lines[-3:])


@pytest.mark.parametrize("route", STREAMS)
def test_a_failure_in_mid_stream_ends_it_with_the_cause(scripted, route):
    def script(on_event, _cancel):
        on_event(Started(5, 0, ()))
        on_event(Delta("Half", tokens=1))
        raise RadeonChatError(Finding("worker_killed", "The engine was killed."))

    scripted.runtime.script = script
    response = scripted.http.post(route, json=STREAMS[route][0] | {"stream": True})
    assert "Half" in response.text and "worker_killed" in str(events_of(response)[-1])
    assert STREAMS[route][2] not in response.text
    assert (scripted.latest.outcome, scripted.latest.status) == ("worker_killed", 500)


def test_stopping_does_not_wait_for_a_stuck_engine(tiny, caplog):
    release = threading.Event()
    with closing(Api(runtime=ScriptedRuntime)) as api:
        api.select(tiny()).runtime.script = lambda on_event, _: (on_event(Delta("a")), release.wait(PATIENCE))
        next(stream := api.chat("Hi", stream=True))
        api.service.stop()
        release.set()
        with pytest.raises(openai.APIError, match="stopped"):
            list(stream)
    assert not [record for record in caplog.records if record.exc_info]


def test_every_request_is_listed_and_polls_only_once(scripted):
    scripted.chat("A secret", extra_body={"mirostat": 2})
    scripted.http.post("/v1/messages", content=b"{")
    scripted.http.post("/nowhere")
    scripted.http.post("/api/embed", json={"input": "a"})
    for _ in range(3):
        scripted.http.get("/health")
    wait_until(lambda: scripted.latest.times == 3)
    listed = scripted.service.recent[:5]
    assert [(exchange.route, exchange.outcome) for exchange in listed] == [
        ("/health", "done"),
        ("/api/embed", "no_embedder"),
        ("/nowhere", "unknown_url"),
        ("/v1/messages", "invalid_json"),
        ("/v1/chat/completions", "done"),
    ]
    assert (listed[4].notes, listed[4].cached_tokens) == (("Not used: mirostat.",), 8)
    assert "not valid JSON" in listed[3].notes[0] and "secret" not in str(listed)
