"""A local server that follows Hugging Face's documented API, with a second one as its CDN."""

import hashlib
import io
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

import pytest

from radeonchat.base import network

TOKEN = "hf_0123456789secret"
HASHED_UP_TO = 400 * 2**20  # larger files are sparse shapes, of which only the header is read


@dataclass
class Repo:
    files: dict  # path: bytes, or a Path to serve
    licence: str | None = "apache-2.0"
    gated: bool = False
    private: bool = False
    architecture: str = "llama"
    listing: dict = field(default_factory=dict)

    def open(self, path):
        content = self.files[path]
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    @property
    def commit(self):
        return hashlib.sha1(json.dumps(self.listing).encode()).hexdigest()


class LocalHub:
    def __init__(self):
        self.repos = {}
        self.requests = []  # (server, path, headers)
        self.refusals = []  # (pattern, status, headers): each answers one matching request
        self.lists_by_branch_only = False  # as some mirrors do
        self.cuts = []  # for each coming file transfer, the bytes after which the connection drops
        self.stall_after = None  # transfers go silent at this offset, until `flow` is set
        self.flow = threading.Event()
        self.ignore_ranges = False
        self.page_size = 3
        self.link_host = None
        self.sent = 0
        self._servers = [self._serve(name) for name in ("hub", "cdn")]
        self.url, self.cdn = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)

    def add(self, name, files, **options):
        repo = self.repos[name] = Repo(dict(files), **options)
        for path in files:
            with repo.open(path) as file:
                size = file.seek(0, 2)
                file.seek(0)
                digest = hashlib.file_digest(file, "sha256").hexdigest() if size < HASHED_UP_TO else "0" * 64
            entry = {"type": "file", "path": path, "size": size, "oid": digest[::-1][:40]}
            large = path.lower().endswith((".gguf", ".safetensors"))
            repo.listing[path] = entry | ({"lfs": {"oid": digest, "size": size}} if large else {})
        return repo

    def file_url(self, name, path):
        return f"{self.url}/{name}/resolve/{self.repos[name].commit}/{quote(path)}"

    def ranges(self):
        return [headers.get("Range") for server, _, headers in self.requests if server == "cdn"]

    def close(self):
        self.flow.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def _serve(self, name):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.hub, server.role = self, name
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_GET(self):
        hub = self.hub = self.server.hub
        hub.requests.append((self.server.role, self.path, self.headers))
        url = urlsplit(self.path)
        path, self.query = unquote(url.path), parse_qs(url.query)
        if refusal := next((each for each in hub.refusals if re.search(each[0], self.path)), None):
            hub.refusals.remove(refusal)
            return self._answer(refusal[1], b"<html>No</html>", refusal[2])
        if path == "/api/models":
            words = self.query.get("search", [""])[0].lower().split()
            names = (name for name in hub.repos if all(word in name.lower() for word in words))
            return self._page([self._model(name) for name in names])
        name, verb, commit, file = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)(?:/(.*))?)?", path, re.DOTALL
        ).groups()
        name = next((known for known in hub.repos if known.lower() == name.lower()), name)
        repo, token = hub.repos.get(name), self.headers.get("Authorization")
        if self.server.role == "cdn":
            return self._transfer(repo, file)
        if token not in (None, f"Bearer {TOKEN}"):
            return self._answer(401)
        if repo is None or (repo.private and not token):
            return self._answer(404, headers={"X-Error-Code": "RepoNotFound"}) if token else self._answer(401)
        if commit not in (None, "main", repo.commit):
            return self._answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if verb == "tree":
            if commit == repo.commit and hub.lists_by_branch_only:
                return self._answer(404)
            return self._page([{"type": "directory", "path": "docs", "size": 0}, *repo.listing.values()])
        if verb != "resolve":
            return self._answer(200, json.dumps(self._model(name)).encode())
        if repo.gated and not token:
            return self._answer(401, headers={"X-Error-Code": "GatedRepo"})
        if file not in repo.files:
            return self._answer(404, headers={"X-Error-Code": "EntryNotFound"})
        return self._answer(302, headers={"Location": f"{hub.cdn}{url.path}?signature=abc"})

    def _model(self, name):
        repo = self.hub.repos[name]
        return {
            "id": name,
            "sha": repo.commit,
            "downloads": 1234 * len(name),
            "gated": "manual" if repo.gated else False,
            "cardData": {"license": repo.licence} if repo.licence else None,
            "gguf": {"architecture": repo.architecture},
        }

    def _page(self, items):
        start = int(self.query.get("cursor", ["0"])[0])
        end, headers = start + self.hub.page_size, {}
        if end < len(items):
            query = urlencode(self.query | {"cursor": [end]}, doseq=True)
            headers["Link"] = (
                f'<{self.hub.link_host or self.hub.url}{urlsplit(self.path).path}?{query}>; rel="next"'
            )
        self._answer(200, json.dumps(items[start:end]).encode(), headers)

    def _transfer(self, repo, path):
        hub = self.hub
        with repo.open(path) as file:
            size = file.seek(0, 2)
            start, end, status, headers = 0, size, 200, {}
            if not hub.ignore_ranges and (
                span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            ):
                start, end, status = int(span[1]), min(int(span[2] or size) + 1, size), 206
                if start >= size:
                    return self._answer(416)
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
            self._answer(status, headers=headers, length=end - start)
            if hub.cuts:
                end, self.close_connection = min(end, start + hub.cuts.pop(0)), True
            file.seek(start)
            while (at := file.tell()) < end:
                if hub.stall_after is not None and at >= hub.stall_after:
                    hub.flow.wait()
                block = file.read(min(2**14, end - at))
                hub.sent += len(block)
                self.wfile.write(block)
        return None

    def _answer(self, status, body=b"", headers=None, length=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": length or len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def hub(monkeypatch):
    server = LocalHub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(network, "RETRY_DELAYS", (0, 0, 0))
    yield server
    server.close()
