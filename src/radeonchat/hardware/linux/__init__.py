"""Linux: everything comes from the files under /sys, /proc and /dev."""

from radeonchat.hardware.linux.host import Linux

__all__ = ["Linux"]
