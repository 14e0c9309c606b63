"""The conversation on screen."""

from radeonchat.ui.transcript.find import FindBar
from radeonchat.ui.transcript.view import Transcript

__all__ = ["FindBar", "Transcript"]
