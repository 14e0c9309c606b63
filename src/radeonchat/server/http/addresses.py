"""Where the API listens, and the addresses of those who call it."""

import errno
import ipaddress
import re
import socket

from radeonchat.base.findings import failure

LOOPBACK = "127.0.0.1"
ALL_ADDRESSES = "0.0.0.0"

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?)(/.*)?")
_DEFAULT_PORT = re.compile(r"(http://.*):80|(https://.*):443")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_origin(address: str) -> str:
    """The origin of a page's address, as a browser sends it."""
    found = _ORIGIN.fullmatch(address.strip().lower())
    if not found:
        title = f"“{address[:100]}” is not the address of a web page."
        raise failure(
            "api_address", title, "Give it in full, such as http://localhost:3000, with no wildcard."
        )
    usual = _DEFAULT_PORT.fullmatch(found[1])
    return usual[1] or usual[2] if usual else found[1]


def listen(host: str, port: int) -> socket.socket:
    try:
        address = ipaddress.ip_address(LOOPBACK if host.lower() == "localhost" else host)
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        listener = socket.create_server((str(address), port), family=family)
    except ValueError as error:
        fix = f"Give one of this computer's, such as {LOOPBACK}."
        raise failure("api_address", f"“{host}” is not an IP address.", fix) from error
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            title = f"Port {port} is in use by another program, or by another RadeonChat."
            raise failure("port_in_use", title, "Choose another port.") from error
        title = f"The API cannot listen on {host}, port {port}."
        raise failure("api_address", title, "Choose another address or port.", detail=str(error)) from error
    # Connections inherit this. Without it, each small write can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
