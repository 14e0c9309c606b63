"""The conversation on screen."""

from radeonchat.ui.transcript.view import Transcript

__all__ = ["Transcript"]
