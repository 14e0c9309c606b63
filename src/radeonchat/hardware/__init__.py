"""Which GPUs exist, what can run on them, and their live readings."""

from radeonchat.hardware.backends import backend_obstacle, usable_bytes
from radeonchat.hardware.cards import Target, target_info
from radeonchat.hardware.choice import match_gpu, normal_address, preferred_gpu
from radeonchat.hardware.detection import detect
from radeonchat.hardware.machine import Gpu, Machine, Reading, short_name
from radeonchat.hardware.monitor import Monitor, read_once
from radeonchat.hardware.spill import SpillWatch

__all__ = [
    "Gpu",
    "Machine",
    "Monitor",
    "Reading",
    "SpillWatch",
    "Target",
    "backend_obstacle",
    "detect",
    "match_gpu",
    "normal_address",
    "preferred_gpu",
    "read_once",
    "short_name",
    "target_info",
    "usable_bytes",
]
