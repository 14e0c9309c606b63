"""Pictures and documents in requests. They come as data: no address is ever fetched, and no path opened."""

import base64
import hashlib
import re
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import MIB
from radeonchat.documents import Reading, no_vision, picture_reading, read_attachments, with_attachments
from radeonchat.documents.kinds import HTML_SUFFIXES
from radeonchat.inference import Image, ModelRef
from radeonchat.server.dialects.translation import check_length
from radeonchat.server.errors import invalid, unsupported

MAX_PICTURES, MAX_DOCUMENTS = 1000, 100
_KEPT_READINGS, _KEPT_BYTES = 256, 64 * MIB
_STANDARD_ALPHABET = str.maketrans("-_", "+/", " \t\r\n=")
_HTML_URL = re.compile(r"data:(text/html|application/xhtml\+xml)[;,]", re.IGNORECASE)

# A client sends its whole history with every turn, and a photo takes a second to decode.
_kept: dict[tuple[str, bytes], Reading] = {}  # the least recently used first
_keeping = threading.Lock()
# One of each at a time bounds the memory, and a long document holds up nobody's pictures.
_one_picture, _one_document = threading.Lock(), threading.Lock()


class Attachments:
    """Those of one request. They are counted as they are read, since a small file can hold a long text."""

    def __init__(self, model: ModelRef) -> None:
        self._model = model
        self._pictures = 0
        self._texts: list[str] = []

    def picture(self, data: str | None, place: str) -> Image:
        """From a `data:` URL, or from bare base64."""
        self._count_picture()
        return _read(data, place, _read_picture).images[0]

    def document(self, data: str | None, name: str | None, place: str) -> str | Image:
        """Read as the window reads an attached file. Only the model can tell the user what was left out."""
        if len(self._texts) >= MAX_DOCUMENTS:
            raise failure("request_too_large", f"The request has over {MAX_DOCUMENTS} documents.")
        is_page = (name or "").lower().endswith(HTML_SUFFIXES) or _HTML_URL.match(data or "")
        reading = _read(data, place, _read_page if is_page else _read_document)
        if reading.images:
            self._count_picture()
            return reading.images[0]
        attachment = replace(reading.attachments[0], name=name or "document")
        guess = [f"Its encoding was guessed: {attachment.encoding}."] if attachment.encoding else []
        self._texts.append(text := with_attachments(" ".join([*attachment.notes, *guess]), [attachment]))
        check_length(self._texts)
        return text

    def _count_picture(self) -> None:
        if "vision" not in self._model.capabilities:
            raise RadeonChatError(no_vision(self._model.name))
        self._pictures += 1
        if self._pictures > MAX_PICTURES:
            raise failure("request_too_large", f"The request has over {MAX_PICTURES:,} pictures.")


def _read(text: str | None, place: str, reader: Callable[[bytes], Reading]) -> Reading:
    if text and text[:5].lower() == "data:":
        header, _, text = text.partition(",")
        if "base64" not in header.lower():
            raise invalid(place, "is a data URL that is not in base64")
    elif not text or ":" in text[:100] or "." in text[:4096]:
        raise unsupported(place, "must hold the data itself, in base64: no address or file is ever opened")
    key = (reader.__name__, hashlib.sha256(text.encode()).digest())
    reading = _kept.get(key) or _decode(text, place, reader)
    with _keeping:
        _kept.pop(key, None)
        _kept[key] = reading
        while len(_kept) > _KEPT_READINGS or sum(map(_size, _kept.values())) > _KEPT_BYTES:
            del _kept[next(iter(_kept))]
    return reading


def _decode(text: str, place: str, reader: Callable[[bytes], Reading]) -> Reading:
    for character in "+/=\r\n":  # in a URL they may be escaped; `unquote` would need gigabytes for a long one
        text = text.replace(f"%{ord(character):02X}", character).replace(f"%{ord(character):02x}", character)
    digits = text.translate(_STANDARD_ALPHABET)
    try:
        data = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise invalid(place, "is not valid base64") from None
    try:
        return reader(data)
    except RadeonChatError as error:
        finding = error.finding
        raise RadeonChatError(replace(finding, title=f"`{place}`: {finding.title}", param=place)) from error


def _read_picture(data: bytes) -> Reading:
    with _one_picture:
        return picture_reading(data, "The picture")


def _read_page(data: bytes) -> Reading:
    return _read_document(data, ".html")  # unlike the other kinds, its first bytes do not tell


def _read_document(data: bytes, suffix: str = "") -> Reading:
    with _one_document, tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"The document{suffix}")).write_bytes(data)
        return read_attachments([file])


def _size(reading: Reading) -> int:
    return sum(len(image.data) for image in reading.images) + len(reading.attachments[0].text)
