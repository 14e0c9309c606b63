"""Messages, requests and replies, as they pass between chats or the API and the models."""

from radeonchat.inference.interface import Inference
from radeonchat.inference.messages import Image, Message, Part, Role, Text, ToolCall
from radeonchat.inference.reasoning import Effort, ReasoningControls, reasoning_controls
from radeonchat.inference.replies import (
    CallDelta,
    Delta,
    DrafterKind,
    FinishReason,
    Logprob,
    Progress,
    Reply,
    ReplyEvent,
    Started,
    Vectors,
)
from radeonchat.inference.requests import TEMPLATE_NAMES, Capability, ModelRef, Request, Sampling

__all__ = [
    "TEMPLATE_NAMES",
    "CallDelta",
    "Capability",
    "Delta",
    "DrafterKind",
    "Effort",
    "FinishReason",
    "Image",
    "Inference",
    "Logprob",
    "Message",
    "ModelRef",
    "Part",
    "Progress",
    "ReasoningControls",
    "Reply",
    "ReplyEvent",
    "Request",
    "Role",
    "Sampling",
    "Started",
    "Text",
    "ToolCall",
    "Vectors",
    "reasoning_controls",
]
