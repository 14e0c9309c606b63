"""Pictures in requests. They come as data: no address is ever fetched, and no path opened."""

import base64
import hashlib
import threading
from urllib.parse import unquote

from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.text import MIB
from radeonchat.documents import read_picture
from radeonchat.inference import Image
from radeonchat.server.errors import invalid, unsupported

_KEPT_BYTES = 64 * MIB
_STANDARD_ALPHABET = str.maketrans("-_", "+/", " \t\r\n=")

# A client sends its whole history with every turn, and a photo takes a second to decode.
_decoded: dict[bytes, Image] = {}  # the least recently used first
_decoding = threading.Lock()  # one at a time, which bounds the memory


def not_as_data(place: str) -> RadeonChatError:
    return unsupported(place, "must hold the picture itself, in base64: no address or file is ever opened")


def picture(text: str, place: str) -> Image:
    """From a `data:` URL, or from bare base64."""
    if text[:5].lower() == "data:":
        text = unquote(text.partition(",")[2])
    elif ":" in text[:100] or "." in text[:4096]:
        raise not_as_data(place)
    key = hashlib.sha256(text.encode()).digest()
    with _decoding:
        image = _decoded[key] = _decoded.pop(key) if key in _decoded else _read(text, place)
        while sum(len(kept.data) for kept in _decoded.values()) > _KEPT_BYTES or len(_decoded) > 256:
            del _decoded[next(iter(_decoded))]
    return image


def _read(text: str, place: str) -> Image:
    digits = text.translate(_STANDARD_ALPHABET)
    try:
        data = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise invalid(place, "is not valid base64") from None
    try:
        return read_picture(data, place)
    except RadeonChatError as error:
        raise RadeonChatError(replace(error.finding, param=place)) from error
