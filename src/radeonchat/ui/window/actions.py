"""The former place of the actions."""

from radeonchat.ui.actions import Actions

__all__ = ["Actions"]
