"""The machine in the window: live readings, and the doctor."""

from radeonchat.ui.machine.doctor import DoctorDialog
from radeonchat.ui.machine.live import LivePanel

__all__ = ["DoctorDialog", "LivePanel"]
