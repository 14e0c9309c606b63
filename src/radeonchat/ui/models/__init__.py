"""Choosing and getting models: the first-run page, the library and the hub."""

from radeonchat.ui.models.dialog import ModelsDialog
from radeonchat.ui.models.welcome import Welcome

__all__ = ["ModelsDialog", "Welcome"]
