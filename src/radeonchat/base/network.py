"""The HTTP client, and plain words for what can go wrong on the network."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from radeonchat import __version__
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 15
SILENCE_SECONDS = 60
RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0, 8.0)
LONGEST_POLITE_WAIT = 20


class NetworkError(RadeonChatError):
    """A failed request. `status` is 0 if no answer came."""

    def __init__(self, finding: Finding, status: int = 0, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(finding)
        self.status = status
        self.headers = headers or {}


def http_client() -> httpx2.Client:
    """Honours the system's proxy and certificates. A redirect to another origin drops Authorization."""
    import httpx2

    from radeonchat.base.proxies import SystemProxies

    return httpx2.Client(
        transport=SystemProxies(),
        follow_redirects=True,
        timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        headers={"User-Agent": f"radeonchat/{__version__}"},
    )


@contextmanager
def get(client: httpx2.Client, url: str, headers: Mapping[str, str]) -> Iterator[httpx2.Response]:
    """A successful response whose body is still to be read. Every failure is a NetworkError."""
    import httpx2
    from socksio import SOCKSError

    try:
        with client.stream("GET", url, headers=headers) as response:
            if not response.is_success:
                raise NetworkError(_refusal(response), response.status_code, response.headers)
            yield response
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NetworkError(_breakdown(error, urlsplit(url).hostname or "The server")) from None
    except SOCKSError:
        raise NetworkError(_PROXY_REFUSED) from None


def check_cancelled(cancel: threading.Event | None) -> None:
    if cancel is not None and cancel.is_set():
        raise Cancelled


def wait_to_retry(error: NetworkError, failures: int, cancel: threading.Event | None) -> None:
    """Waits before the next try, or raises `error` if another try cannot help. `failures` starts at 1."""
    check_cancelled(cancel)
    passing = error.finding.cause in ("connection_lost", "offline", "server_error", "rate_limited")
    if not passing or failures > len(RETRY_DELAYS):
        raise error
    delay = RETRY_DELAYS[failures - 1]
    if error.status == 429:
        asked = _seconds_to_wait(error.headers)
        if asked is None or asked > LONGEST_POLITE_WAIT or failures > 2:
            raise error
        delay = asked
    if (cancel or threading.Event()).wait(delay):
        raise Cancelled


def _seconds_to_wait(headers: Mapping[str, str]) -> int | None:
    # The time to the next window matters only once no requests (r) are left in this one.
    found = re.search(r"\br=0\s*;\s*t=([0-9]{1,9})", headers.get("RateLimit", ""))
    found = found or re.fullmatch(r"([0-9]{1,9})", headers.get("Retry-After", ""))
    return int(found[1]) if found else None


def _refusal(response: httpx2.Response) -> Finding:
    host, status = response.url.host, response.status_code
    if status == 429:
        seconds = _seconds_to_wait(response.headers)
        when = "a few minutes" if seconds is None else f"{seconds} seconds"
        return Finding(
            "rate_limited", f"{host} has had too many requests from here.", f"Try again in {when}."
        )
    if status == 407:
        return _PROXY_REFUSED
    if status >= 500 or status == 408:
        return Finding("server_error", f"{host} is having trouble (HTTP {status}).", "Try again later.")
    if status in (404, 410):
        return Finding("not_found", f"{host} does not have that file (HTTP {status}).", "Check the address.")
    return Finding("download_refused", f"{host} refused the request (HTTP {status}).")


_PROXY_REFUSED = Finding(
    "proxy_error", "The proxy refused the connection.", "Check the proxy's address, user name and password."
)


def _breakdown(error: Exception, host: str) -> Finding:
    from urllib.request import getproxies

    import httpx2

    detail = type(error).__name__  # its text may quote a header or a signed address
    if isinstance(error, httpx2.ProxyError):
        return _PROXY_REFUSED
    if isinstance(error, httpx2.ConnectError) and "certificate" in str(error).lower():
        fix = "Check this computer's date. On a company network, set SSL_CERT_FILE to its certificate."
        return Finding("bad_certificate", f"The certificate of {host} is not trusted.", fix, detail=detail)
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        proxy = " and the proxy" if getproxies().keys() & {"http", "https", "all"} else ""
        return Finding(
            "offline", f"Cannot reach {host}.", f"Check the internet connection{proxy}.", detail=detail
        )
    if isinstance(error, httpx2.NetworkError | httpx2.TimeoutException | httpx2.RemoteProtocolError):
        return connection_lost(host)
    return Finding("download_failed", f"The request to {host} failed.", "Check the address.", detail=detail)


def connection_lost(host: str) -> Finding:
    return Finding(
        "connection_lost",
        f"The connection to {host} broke off.",
        "Try again: downloads carry on where they stopped.",
    )
