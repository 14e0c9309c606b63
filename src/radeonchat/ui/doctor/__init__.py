"""“Check this computer”: the report on its GPU and drivers, and the page that explains a log."""

from radeonchat.ui.doctor.dialog import DoctorDialog

__all__ = ["DoctorDialog"]
