"""Causes with their plain titles and fixes, and the way from a log to its cause."""

from radeonchat.diagnosis.causes import finding_for, has_trait
from radeonchat.diagnosis.exits import explain_exit
from radeonchat.diagnosis.log_text import MAX_LOG_BYTES, read_log
from radeonchat.diagnosis.privacy import without_private
from radeonchat.diagnosis.signs import explain, explain_any_log

__all__ = [
    "MAX_LOG_BYTES",
    "explain",
    "explain_any_log",
    "explain_exit",
    "finding_for",
    "has_trait",
    "read_log",
    "without_private",
]
