"""What the user is told about a reply, each with the one action that helps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from radeonchat.base.findings import Action, Finding
from radeonchat.chat.messages import ChatMessage

if TYPE_CHECKING:
    from radeonchat.inference import Reply

TRIMMED = "context_trimmed"

_ACTIONS: dict[str, Action] = {
    "prompt_too_long": "grow_context",
    "no_template": "pick_template",
    "template_error": "pick_template",
    "no_model": "open_models",
}


def refused(finding: Finding) -> Finding:
    return replace(finding, action=_ACTIONS.get(finding.cause, finding.action))


def trimmed(message: ChatMessage) -> Finding:
    count = sum(end - start for start, end in message.left_out)
    earlier = "one earlier message" if count == 1 else f"{count:,} earlier messages"
    title = f"This chat has outgrown the context, so the model no longer sees {earlier}."
    return Finding(TRIMMED, title, "Everything stays in your history.", "info", action="grow_context")


def after(reply: Reply) -> Finding | None:
    if reply.error:
        return replace(reply.error, action="retry")
    if reply.finish_reason == "context_full":
        title = "The reply stopped because the context is full."
        return Finding(
            "context_full", title, "Continue it, or start a new chat.", "warning", action="grow_context"
        )
    return None
