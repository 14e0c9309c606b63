"""The HTTP API over the runtime. Starlette and uvicorn are imported only when it starts."""

from radeonchat.server.activity import Exchange
from radeonchat.server.http.addresses import ALL_ADDRESSES, LOOPBACK, is_loopback, parse_origin
from radeonchat.server.service import ApiService

__all__ = ["ALL_ADDRESSES", "LOOPBACK", "ApiService", "Exchange", "is_loopback", "parse_origin"]
