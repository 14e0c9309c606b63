"""OpenAI's Responses API, with nothing kept between requests."""

from radeonchat.server.dialects.responses.replies import ResponsesDialect

__all__ = ["ResponsesDialect"]
