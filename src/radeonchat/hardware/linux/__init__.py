"""Linux: everything comes from the files under /sys, /proc and /dev."""

from radeonchat.hardware.linux.host import cpu_times, describe, memory
from radeonchat.hardware.linux.sensors import GpuSensors

__all__ = ["GpuSensors", "cpu_times", "describe", "memory"]
