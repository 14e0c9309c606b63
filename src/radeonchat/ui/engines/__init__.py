"""The Engines page, and the race between backends."""

from radeonchat.ui.engines.page import EnginesDialog
from radeonchat.ui.engines.race import RaceDialog

__all__ = ["EnginesDialog", "RaceDialog"]
