"""Who gets in."""

import json
import os
import subprocess
import sys
from contextlib import closing

import httpx2
import openai
import pytest

from radeonchat.base import folders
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
        assert api.latest.outcome == "invalid_api_key"
        assert api.anthropic.models.list().data == api.ollama.list().models == []
        assert api.http.get("/api/tags", headers={"x-api-key": "wrong"}).status_code == 401


def test_the_right_key_may_use_any_host_but_no_other_origin():
    with closing(Api(key="secret")) as api:
        docker = {"host": "host.docker.internal:8765", "x-api-key": "secret"}
        assert api.http.get("/v1/models", headers=docker).status_code == 200
        assert api.http.get("/v1/models", headers=docker | {"x-api-key": "no"}).status_code == 403
        assert api.http.get("/v1/models", headers=docker | {"origin": "https://a.example"}).status_code == 403


@pytest.mark.parametrize(
    "origin", ["app://obsidian.md", "vscode-webview://abc", "tauri://localhost", "https://listed.example"]
)
def test_desktop_apps_and_listed_pages_may_ask_and_read(origin):
    with closing(Api(key="secret")) as api:
        api.settings.update(api_origins=("HTTPS://Listed.example:443/page", "*"))
        page = {"origin": origin, "sec-fetch-site": "cross-site"}
        asking = api.http.options("/api/chat", headers=page | {"access-control-request-headers": "x-api-key"})
        assert (asking.status_code, asking.headers["access-control-allow-headers"]) == (204, "x-api-key")
        for key, status in (("secret", 200), ("wrong", 401)):
            answer = api.http.get("/v1/models", headers=page | {"x-api-key": key})
            assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, origin)
        for other in ("https://listed.example.net", "http://listed.example", "https://app", "null"):
            assert (
                api.http.get("/v1/models", headers={"origin": other, "x-api-key": "secret"}).status_code
                == 403
            )


@pytest.mark.parametrize(
    "stored", [b'{"api_key": "secret",}', b'{"api_key": 123456}', b'{"api_key": "secret", "gpu": "\xfc"}']
)
def test_damaged_settings_never_open_an_api_that_had_a_key(stored):
    folders.config_dir().mkdir(parents=True)
    (folders.config_dir() / "settings.json").write_bytes(stored)
    for _start in range(2):
        with closing(Api(key=None)) as api:
            assert api.http.get("/v1/models").status_code == 401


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
    command += ["--parallel", "2", "--origin", "https://notes.example/app"]
    environment = os.environ | {"RADEONCHAT_API_KEY": "secret"}
    with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, env=environment) as server:
        try:
            url = httpx2.URL(json.loads(server.stdout.readline())["url"])
            with httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
                assert http.get("/health").status_code == 401
                http.headers["authorization"] = "Bearer secret"
                health = http.get("/health", headers={"origin": "https://notes.example"}).json()
                assert (health["context"], health["slots"]) == (256, 2)
                reply = http.post("/v1/chat/completions", json={"messages": user("Hi"), "max_tokens": 1})
                assert reply.json()["usage"]["completion_tokens"] == 1
            clash = subprocess.run([*command, "--port", str(url.port)], capture_output=True)
            assert (clash.returncode, json.loads(clash.stdout)["error"]["cause"]) == (1, "port_in_use")
        finally:
            server.terminate()
        assert server.stdout.read() == b""
    assert server.returncode == 0 or sys.platform == "win32"
