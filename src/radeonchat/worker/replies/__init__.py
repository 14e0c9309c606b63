"""The shape of a model's output: what it may write, and how that splits into answer, reasoning and calls."""

from radeonchat.worker.replies.matching import Constraint, Constraints
from radeonchat.worker.replies.parser import ReplyParser
from radeonchat.worker.replies.tool_prompt import describe_tools

__all__ = ["Constraint", "Constraints", "ReplyParser", "describe_tools"]
