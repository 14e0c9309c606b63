"""What the user is told about a turn or a deletion, each with the one action that helps."""

from collections.abc import Sequence

from msgspec.structs import replace

from radeonchat.base.findings import Action, Finding
from radeonchat.chat.records.messages import ChatMessage
from radeonchat.inference import Reply

TRIMMED = "context_trimmed"
NO_VISION = "no_vision"
PICTURE_LOST = Finding(
    "picture_lost",
    "A picture in this chat is damaged, so the model cannot see it.",
    "Attach it again.",
    "warning",
)

_ACTIONS: dict[str, Action] = {
    "prompt_too_long": "grow_context",
    "no_template": "pick_template",
    "template_error": "pick_template",
    "no_model": "open_models",
    NO_VISION: "pick_vision_model",
}


def refused(finding: Finding) -> Finding:
    return replace(finding, action=_ACTIONS.get(finding.cause, finding.action))


def trimmed(message: ChatMessage) -> Finding | None:
    if not (count := sum(end - start for start, end in message.left_out)):
        return None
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


def pictures_unseen(model: str) -> Finding:
    title = f"{model} cannot see the pictures in this chat, and answers without them."
    return Finding(NO_VISION, title, "They stay in the chat.", "warning", action="pick_vision_model")


def many_rounds(rounds: int) -> Finding:
    title = f"The model has called tools {rounds} times in a row without answering."
    return Finding("tool_rounds", title, "It goes on only if you say so.", "warning", action="continue_tools")


def tools_missing(ids: Sequence[str]) -> Finding:
    names = ", ".join(ids[:3]) + (f" and {len(ids) - 3} more" if len(ids) > 3 else "")
    title = f"The model was not offered {names}: the server is off, has changed, or lacks that tool."
    return Finding("tool_not_found", title, "See the Tools page.", "warning", action="open_tools")


def not_erased(reason: Finding) -> Finding:
    title = "A cache with text that you deleted is still on the disk."
    return Finding(reason.cause, title, reason.message, "warning")


def keywords_only(reason: Finding) -> Finding:
    title = "The embedding model cannot be used, so long files are searched by keywords alone."
    return Finding(reason.cause, title, reason.message, "warning")
