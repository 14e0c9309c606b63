"""The shape of a model's output: what it may write, and how that splits into answer, reasoning and calls."""

from radeonchat.worker.replies.calls.reader import joined_calls
from radeonchat.worker.replies.constraints import Constraints
from radeonchat.worker.replies.parser import ReplyParser

__all__ = ["Constraints", "ReplyParser", "joined_calls"]
