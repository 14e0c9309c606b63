"""A conversation as a model is given it."""

from typing import Any, Literal, Self

from msgspec import Struct

Role = Literal["system", "user", "assistant", "tool"]


class Text(Struct, frozen=True, tag=True):
    text: str


class Image(Struct, frozen=True, tag=True):
    """An upright RGB picture within the size limits, as PNG or JPEG. `documents` makes these."""

    sha256: str
    media_type: str
    data: bytes

    @classmethod
    def of(cls, media_type: str, data: bytes) -> Self:
        import hashlib  # loads OpenSSL, which the window does not need to start

        return cls(hashlib.sha256(data).hexdigest(), media_type, data)


Part = Text | Image


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # a JSON object as text; a client's past calls may hold anything


class Message(Struct, frozen=True):
    role: Role
    parts: tuple[Part, ...]
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    pinned: bool = False  # its turn leaves a full context after the others (it holds an attachment)

    @classmethod
    def of(cls, role: Role, text: str, *fields: Any, **named_fields: Any) -> Self:
        return cls(role, (Text(text),) if text else (), *fields, **named_fields)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(part for part in self.parts if isinstance(part, Image))
