"""What the graphics drivers have installed, as far as files can tell."""

import os
from pathlib import Path

from msgspec import Struct

from radeonchat.hardware.linux import files
from radeonchat.hardware.machine import Machine

_DATA_FOLDERS = (
    "etc",
    "usr/local/share",
    "usr/share",
    "usr/lib/x86_64-linux-gnu/GL",
    "run/opengl-driver/share",
)
_DRIVER_NAMES = {
    "radeon": "RADV (Mesa)",
    "amd": "AMDVLK",
    "intel": "Intel",
    "nvidia": "NVIDIA",
    "lvp": "lavapipe (software)",
}


class VulkanFiles(Struct, frozen=True):
    loader: bool | None  # None where it cannot be told
    drivers: tuple[str, ...] | None

    @property
    def rules_out_radeons(self) -> bool:
        if self.loader is False:
            return True
        return self.drivers is not None and not {"RADV (Mesa)", "AMDVLK"} & set(self.drivers)


def vulkan_files(machine: Machine) -> VulkanFiles:
    if machine.os == "windows":
        # The graphics driver installs the loader, and is the Vulkan driver.
        return VulkanFiles(_in_system32(machine, "vulkan-1.dll"), None)
    if not files.exists(machine.root / "usr/share"):
        return VulkanFiles(None, None)
    manifests = [
        manifest
        for folder in _DATA_FOLDERS
        for manifest in files.children(machine.root / folder / "vulkan/icd.d")
    ]
    loader = None
    if machine.root == Path("/"):
        from ctypes.util import find_library

        loader = find_library("vulkan") is not None
        for folder in _listed("XDG_DATA_DIRS"):
            manifests += files.children(folder / "vulkan/icd.d")
        manifests = _listed("VK_DRIVER_FILES") or _listed("VK_ICD_FILENAMES") or manifests
    makers = {manifest.name.partition("_")[0] for manifest in manifests if files.exists(manifest)}
    return VulkanFiles(loader, tuple(name for maker, name in _DRIVER_NAMES.items() if maker in makers))


def driver_hip_versions(machine: Machine) -> tuple[int, ...]:
    """The HIP runtimes that Windows' Adrenalin driver brought."""
    names = {5: "amdhip64.dll", 6: "amdhip64_6.dll", 7: "amdhip64_7.dll"}
    return tuple(version for version, name in names.items() if _in_system32(machine, name))


def system_folder(machine: Machine) -> Path:
    """Windows' own libraries, and its drivers'."""
    return Path(os.environ.get("SYSTEMROOT", machine.root / "Windows"), "System32")


def _in_system32(machine: Machine, name: str) -> bool:
    return files.exists(system_folder(machine) / name)


def _listed(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]
