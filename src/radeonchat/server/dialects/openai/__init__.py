"""OpenAI's chat completions and text completions."""

from radeonchat.server.dialects.openai.chat import ChatDialect
from radeonchat.server.dialects.openai.errors import openai_error
from radeonchat.server.dialects.openai.text import TextDialect

__all__ = ["ChatDialect", "TextDialect", "openai_error"]
