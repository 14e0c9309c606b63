"""A file as a message carries it."""

from msgspec import Struct


class Attachment(Struct, frozen=True):
    name: str
    text: str
