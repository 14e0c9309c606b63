"""Tools in the window: the page of servers, a chat's picker, consent, and calls in the transcript."""

from radeonchat.ui.tools.call_row import CallRow
from radeonchat.ui.tools.consent import ConsentCard
from radeonchat.ui.tools.page import ToolsDialog
from radeonchat.ui.tools.picker import ToolPicker

__all__ = ["CallRow", "ConsentCard", "ToolPicker", "ToolsDialog"]
