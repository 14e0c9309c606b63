"""The shape of a model's output: what it may write, and how that splits into answer, reasoning and calls."""

from radeonchat.worker.replies.parser import ReplyParser
from radeonchat.worker.replies.tool_prompt import describe_tools

__all__ = ["ReplyParser", "describe_tools"]
