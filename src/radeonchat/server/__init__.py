"""The OpenAI-compatible API over the runtime. Starlette and uvicorn are imported only when it starts."""

from radeonchat.server.activity import Exchange
from radeonchat.server.addresses import ALL_ADDRESSES, LOOPBACK, is_loopback
from radeonchat.server.service import ApiService, new_key

__all__ = ["ALL_ADDRESSES", "LOOPBACK", "ApiService", "Exchange", "is_loopback", "new_key"]
