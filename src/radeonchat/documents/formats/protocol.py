"""What passes between the app and its reader, as one line of JSON each."""

from typing import Literal

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.documents.attachment import Reading

Task = Literal["pdf", "package", "html", "pages as pictures"]


class Order(Struct, frozen=True):
    path: bytes  # since a name need not be valid text
    name: str
    task: Task
    encoding: str | None = None
    pages: tuple[int, int] | None = None


class Answer(Struct, frozen=True):
    """With neither field, it says that the document is of a sound size, and only needs more time."""

    reading: Reading | None = None
    refusal: Finding | None = None
