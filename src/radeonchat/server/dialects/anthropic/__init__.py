"""Anthropic's Messages API."""

from radeonchat.server.dialects.anthropic.replies import AnthropicDialect, anthropic_error

__all__ = ["AnthropicDialect", "anthropic_error"]
