"""Which GPUs exist, what can run on them, and their live readings."""

from radeonchat.hardware.backends import backend_obstacle, unusable_cards, usable_bytes, why_no_gpu
from radeonchat.hardware.cards import Target, target_info
from radeonchat.hardware.choice import match_gpu, normal_address, preferred_gpu
from radeonchat.hardware.detection import detect
from radeonchat.hardware.installed import VulkanFiles, driver_hip_versions, system_folder, vulkan_files
from radeonchat.hardware.leftovers import harmful_variables
from radeonchat.hardware.machine import Gpu, GpuUser, Machine, Reading, short_name
from radeonchat.hardware.monitor import Monitor, read_once
from radeonchat.hardware.spill import SpillWatch
from radeonchat.hardware.users import held_bytes

__all__ = [
    "Gpu",
    "GpuUser",
    "Machine",
    "Monitor",
    "Reading",
    "SpillWatch",
    "Target",
    "VulkanFiles",
    "backend_obstacle",
    "detect",
    "driver_hip_versions",
    "harmful_variables",
    "held_bytes",
    "match_gpu",
    "normal_address",
    "preferred_gpu",
    "read_once",
    "short_name",
    "system_folder",
    "target_info",
    "unusable_cards",
    "usable_bytes",
    "vulkan_files",
    "why_no_gpu",
]
