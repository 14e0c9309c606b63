import errno
import hashlib
import os
import random
import select
import shutil
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from radeonchat.base.download import Progress, download, partial_bytes, partial_files
from radeonchat.base.findings import Cancelled
from tests.support.hub import TOKEN
from tests.support.model_files import refusal

CONTENT = random.Random(0).randbytes(300_000)
KNOWN = {"size": len(CONTENT), "sha256": hashlib.sha256(CONTENT).hexdigest()}


@pytest.fixture
def url(hub):
    hub.add("a/b", {"file.bin": CONTENT})
    return hub.file_url("a/b", "file.bin")


@pytest.fixture
def target(tmp_path):
    return tmp_path / "new folder [1]" / "файл [x].bin"


@pytest.fixture
def half_done(hub, url, target):
    hub.cuts = [100_000, 0, 0, 0]
    assert refusal(download, url, target, **KNOWN).cause == "connection_lost"
    assert (target.exists(), partial_bytes(target)) == (False, 100_000)
    hub.requests.clear()


def stalled(hub, pool, url, target, cancel=None):
    """A download that has begun, on a connection that has gone silent."""
    hub.stall_after, begun = 0, threading.Event()
    future = pool.submit(download, url, target, cancel=cancel, on_progress=lambda p: p.total and begun.set())
    assert begun.wait(60)
    return future


@pytest.mark.parametrize("known", [KNOWN, {}])
def test_a_download_reports_progress_and_leaves_only_the_file(url, target, known):
    seen = []
    assert download(url, target, on_progress=seen.append, **known).read_bytes() == CONTENT
    assert list(target.parent.iterdir()) == [target]
    assert (seen[0].done, seen[-1].done, seen[-1].total) == (0, len(CONTENT), len(CONTENT))


@pytest.mark.parametrize("known", [KNOWN, {}])
def test_cut_connections_are_resumed_for_as_long_as_they_make_headway(hub, url, target, known):
    hub.cuts = [50_000] * 5
    assert download(url, target, **known).read_bytes() == CONTENT
    assert hub.ranges() == [None, *(f"bytes={n * 50_000}-" for n in range(1, 6))]
    assert hub.sent == len(CONTENT)


def test_a_later_call_resumes(hub, url, target, half_done):
    assert download(url, target, **KNOWN).read_bytes() == CONTENT
    assert hub.ranges() == ["bytes=100000-"]


def test_an_ignored_range_is_not_appended(hub, url, target, half_done):
    hub.ignore_ranges = True
    assert download(url, target, **KNOWN).read_bytes() == CONTENT
    assert len(hub.ranges()) == 1


def test_a_server_that_ignores_ranges_and_always_cuts_is_given_up_on(hub, url, target):
    hub.ignore_ranges, hub.cuts = True, [1000] * 50
    assert refusal(download, url, target, **KNOWN).cause == "connection_lost"
    assert len(hub.ranges()) == 4


def test_a_range_from_the_wrong_place_starts_over(hub, url, target, half_done):
    hub.refusals = [("signature", 206, {"Content-Range": "bytes 5-19/300000"})]
    assert download(url, target, **KNOWN).read_bytes() == CONTENT


@pytest.mark.parametrize("length", [100_000, 300_000, 400_000])
def test_a_spoilt_partial_file_is_fetched_again(url, target, half_done, length):
    partial_files(target)[0].write_bytes(b"x" * length)
    assert download(url, target, **KNOWN).read_bytes() == CONTENT


def test_a_new_version_is_never_joined_to_an_old_one(hub, target, half_done):
    hub.add("a/b", {"file.bin": CONTENT[::-1]})
    assert download(hub.file_url("a/b", "file.bin"), target).read_bytes() == CONTENT[::-1]
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("wrong", [{"sha256": "0" * 64}, {"size": 1000}, {"size": 400_000}])
def test_the_wrong_content_never_replaces_the_target(url, target, wrong):
    target.parent.mkdir()
    target.write_bytes(b"old")
    assert refusal(download, url, target, **KNOWN | wrong).cause == "checksum_mismatch"
    assert [path.read_bytes() for path in target.parent.iterdir()] == [b"old"]


def test_what_is_already_there_is_not_fetched(hub, url, target):
    download(url, target, **KNOWN)
    download(url, target, **KNOWN)
    assert hub.sent == len(CONTENT)


def test_the_token_does_not_follow_a_redirect_to_another_origin(hub, url, target):
    download(url, target, headers={"Authorization": f"Bearer {TOKEN}"})
    assert [(server, "Authorization" in sent) for server, _, sent in hub.requests] == [
        ("hub", True),
        ("cdn", False),
    ]


def test_cancel_ends_a_silent_connection(hub, url, target):
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        future = stalled(hub, pool, url, target, cancel)
        cancel.set()
        with pytest.raises(Cancelled):
            future.result(30)
    assert not target.exists()


def test_two_downloads_cannot_write_one_file(hub, url, target):
    with ThreadPoolExecutor() as pool:
        future = stalled(hub, pool, url, target)
        assert refusal(download, url, target).cause == "busy"
        hub.flow.set()
        assert future.result().read_bytes() == CONTENT


def test_passing_trouble_is_waited_out(hub, url, target):
    hub.refusals = [("resolve", 429, {"RateLimit": '"resolvers";r=0;t=0'}), ("resolve", 503, {})]
    assert download(url, target, **KNOWN).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("status", "headers", "cause", "words"),
    [
        (429, {"RateLimit": '"resolvers";r=0;t=240'}, "rate_limited", "240 seconds"),
        (429, {"Retry-After": "90"}, "rate_limited", "90 seconds"),
        (429, {"RateLimit": '"api";r=2900;t=240', "Retry-After": "30"}, "rate_limited", "30 seconds"),
        (429, {}, "rate_limited", "a few minutes"),
        (404, {}, "not_found", "404"),
        (403, {}, "download_refused", "403"),
        (407, {}, "proxy_error", "proxy"),
    ],
)
def test_refusals_are_not_retried(hub, url, target, status, headers, cause, words):
    hub.refusals = [("resolve", status, headers)]
    finding = refusal(download, url, target)
    assert (finding.cause, len(hub.requests)) == (cause, 1)
    assert words in finding.message


def test_being_offline_is_said_plainly(hub, target):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        finding = refusal(download, f"http://127.0.0.1:{deaf.getsockname()[1]}/x", target)
    assert (finding.cause, finding.title) == ("offline", "Cannot reach 127.0.0.1.")
    assert not list(target.parent.iterdir())


@pytest.fixture
def proxied(url, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


class _Socks(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read(3)
        self.wfile.write(b"\5\0")
        request = self.rfile.read(10)
        self.server.asked.append(port := int.from_bytes(request[8:]))
        self.wfile.write(b"\5\0" + request[2:])
        with socket.create_connection(("127.0.0.1", port)) as far:
            while (source := select.select([self.request, far], [], [])[0][0]) and (
                data := source.recv(65536)
            ):
                (far if source is self.request else self.request).sendall(data)


@pytest.mark.parametrize("scheme", ["socks", "socks5"])
def test_a_socks_proxy_is_used(url, target, proxied, monkeypatch, scheme):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Socks) as proxy:
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{proxy.server_address[1]}/")
        try:
            assert download(url, target, **KNOWN).read_bytes() == CONTENT
        finally:
            proxy.shutdown()
    assert f":{proxy.asked[0]}/" in url


def test_a_huge_file_is_asked_for_in_bounded_ranges(hub, url, target, monkeypatch):
    monkeypatch.setattr("radeonchat.base.download.LONGEST_RANGE", 120_000)
    assert download(url, target, **KNOWN).read_bytes() == CONTENT
    assert hub.ranges() == ["bytes=0-119999", "bytes=120000-239999", "bytes=240000-"]


def test_the_more_specific_proxy_is_used(hub, url, target, proxied, monkeypatch):
    monkeypatch.setenv("http_proxy", hub.cdn)
    monkeypatch.setenv("all_proxy", "gopher://127.0.0.1")
    assert download(url, target, **KNOWN).read_bytes() == CONTENT
    assert [(server, path) for server, path, _ in hub.requests] == [("cdn", url)]


def test_an_unusable_proxy_is_named_without_its_password(url, target, proxied, monkeypatch):
    monkeypatch.setenv("all_proxy", "gopher://me:hunter2@127.0.0.1")
    finding = refusal(download, url, target)
    assert finding.cause == "proxy_error"
    assert "hunter2" not in repr(finding)


@pytest.mark.parametrize("known", [KNOWN, {}])
def test_too_little_space_is_refused_beforehand(url, target, monkeypatch, known):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**20))
    finding = refusal(download, url, target, **known)
    assert (finding.cause, partial_bytes(target)) == ("disk_full", 0)
    assert "only 1 MiB is free" in finding.title


def test_a_disk_that_fills_up_keeps_what_arrived(url, target, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert refusal(download, url, target, **KNOWN).cause == "disk_full"
    assert (target.exists(), partial_bytes(target)) == (False, len(CONTENT))


def test_progress_in_words():
    assert Progress(2**30, 2**32, 40 * 2**20, 77).summary == "1.0 GiB of 4.0 GiB · 40 MiB/s · 77 s left"
    assert Progress(2**30, 2**32, 2**19, 6144).summary.endswith("1 h 42 min left")
    assert Progress(2**21, None).summary == "2 MiB"


def test_a_sign_in_page_does_not_cost_what_has_arrived(hub, url, target, half_done):
    hub.refusals = [("signature", 200, {"Content-Type": "text/html"})]
    assert "sign-in page" in refusal(download, url, target, **KNOWN).fix
    assert partial_bytes(target) == 100_000
