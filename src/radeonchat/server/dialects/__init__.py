"""The APIs that clients speak. Each translates straight to `Request`, and back from the reply's events."""

from radeonchat.server.dialects.dialect import Dialect, FindModel, Note

__all__ = ["Dialect", "FindModel", "Note"]
