"""What a turn asks to have done."""

from typing import Any

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.chat.records.messages import ChatMessage
from radeonchat.tools import Tool


class Save(Struct, frozen=True):
    """Add the message, or replace the one with its id."""

    message: ChatMessage


class Remove(Struct, frozen=True):
    message: ChatMessage


class Report(Struct, frozen=True):
    finding: Finding


class Gather(Struct, frozen=True):
    """Fetch the pictures, the tools and the passages, for a `Prepared`."""


class Generate(Struct, frozen=True):
    pass


class AskConsent(Struct, frozen=True):
    tool: Tool


class RunTool(Struct, frozen=True):
    tool: Tool
    arguments: dict[str, Any]


class Cancel(Struct, frozen=True):
    """Stop the retrieval, the reply or the call that is under way."""


Effect = Save | Remove | Report | Gather | Generate | AskConsent | RunTool | Cancel
