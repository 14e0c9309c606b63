"""Who gets in."""

import json
import os
import subprocess
import sys
from contextlib import closing

import httpx2
import openai
import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.server import ALL_ADDRESSES, ApiService
from tests.support.api import PATIENCE, Api, user


def test_it_is_off_by_default(empty_api):
    empty_api.service.apply()
    assert empty_api.service.url is None


def test_host_and_origin(empty_api):
    def status(**headers):
        return empty_api.http.get("/v1/models", headers=headers).status_code

    assert empty_api.service.url.startswith("http://127.0.0.1:")
    for host in ("localhost", "LocalHost:8765", "127.0.0.1:1", "[::1]:8765"):
        assert status(host=host) == 200
    for host in (
        "site.example",
        "localhost.site.example",
        "127.0.0.1.site.example:80",
        "0.0.0.0",
        "a@localhost",
    ):
        assert status(host=host) == 403
    for origin in ("https://site.example", "null", "http://localhost:3000"):
        assert status(origin=origin) == 403
    assert status(**{"sec-fetch-site": "cross-site"}) == 403
    preflight = empty_api.http.options("/v1/chat/completions", headers={"origin": "https://site.example"})
    assert preflight.status_code == 403 and "access-control-allow-origin" not in preflight.headers


def test_a_key_guards_every_route():
    with closing(Api(key="secret")) as api:
        assert api.client.models.list().data == []
        with pytest.raises(openai.AuthenticationError):
            api.client.with_options(api_key="secre").models.list()
        assert api.http.get("/health").status_code == 401
        assert api.http.get("/health", headers={"authorization": b"Bearer \xe9"}).status_code == 401
        assert api.service.recent[0].outcome == "invalid_api_key"


def test_what_keeps_it_from_starting(empty_api):
    second = ApiService(empty_api.runtime, empty_api.settings)
    for options, cause in [
        ({"host": ALL_ADDRESSES}, "api_key_required"),
        ({"key": "clé"}, "api_key_invalid"),
        ({"host": "", "key": "k"}, "api_address"),
        ({"port": empty_api.http.base_url.port}, "port_in_use"),
    ]:
        with pytest.raises(RadeonChatError):
            second.start(**options)
        assert (second.problem.cause, second.url) == (cause, None)


def test_it_starts_again_on_the_same_port(empty_api):
    empty_api.client.models.list()
    empty_api.service.start(port=empty_api.http.base_url.port)
    assert empty_api.client.models.list().data == []


def test_the_serve_command(smol_model):
    command = [sys.executable, "-m", "radeonchat", "serve", smol_model, "--context", "256", "--json"]
    environment = os.environ | {"RADEONCHAT_API_KEY": "secret"}
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, env=environment) as server:
        try:
            url = httpx2.URL(json.loads(server.stdout.readline())["url"])
            with httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
                assert http.get("/health").status_code == 401
                http.headers["authorization"] = "Bearer secret"
                assert http.get("/health").json()["context"] == 256
                reply = http.post("/v1/chat/completions", json={"messages": user("Hi"), "max_tokens": 1})
                assert reply.json()["usage"]["completion_tokens"] == 1
            clash = subprocess.run([*command, "--port", str(url.port)], capture_output=True)
            assert (clash.returncode, json.loads(clash.stdout)["error"]["cause"]) == (1, "port_in_use")
        finally:
            server.terminate()
        assert server.stdout.read() == b""
    assert server.returncode == 0 or sys.platform == "win32"
