"""Sends each request through the proxy that the system names for it, SOCKS included."""

import re
from urllib.request import getproxies, proxy_bypass

import httpx2

from radeonchat.base.findings import failure


class SystemProxies(httpx2.BaseTransport):
    """httpx2's own routing refuses to start if any setting is unusable, even one that it would never use."""

    def __init__(self) -> None:
        self._settings = getproxies()
        self._transports: dict[str | None, httpx2.HTTPTransport] = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = self._settings.get(request.url.scheme) or self._settings.get("all")
        if proxy and proxy_bypass(request.url.netloc.decode("ascii")):
            proxy = None
        if proxy not in self._transports:
            self._transports[proxy] = _transport(proxy)
        return self._transports[proxy].handle_request(request)

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()


def _transport(proxy: str | None) -> httpx2.HTTPTransport:
    if proxy:
        # Desktops write socks:// for version 5.
        proxy = re.sub("^socks://", "socks5h://", proxy) if "://" in proxy else f"http://{proxy}"
    try:
        return httpx2.HTTPTransport(proxy=proxy)
    except (ValueError, httpx2.InvalidURL):
        # The error's own text may hold the proxy's password.
        fix = "Set HTTPS_PROXY or ALL_PROXY to an http:// or socks5:// address, or unset them."
        raise failure("proxy_error", "The proxy setting cannot be used.", fix) from None
