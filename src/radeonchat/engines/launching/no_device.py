"""Why an engine that started does not list a GPU, and the one step that helps."""

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.diagnosis import explain, finding_for
from radeonchat.engines.rocm.fit import dropped_on_windows
from radeonchat.hardware import Gpu, Machine, backend_obstacle, vulkan_files, why_no_gpu


def why_not_listed(
    backend: Backend,
    gpu: Gpu | None,
    machine: Machine,
    errors: str,
    vulkan_drivers: int,
    asked_for: bool = False,
) -> Finding:
    """`errors` is what the engine printed, and `vulkan_drivers` how many devices the Vulkan loader knows.

    On a computer with no GPU, a missing Vulkan driver matters only to someone who `asked_for` that backend.
    """
    if gpu and (obstacle := backend_obstacle(gpu, backend, machine)):
        return obstacle
    if backend == "rocm" and (logged := explain(errors)).cause not in ("none", "unknown", "no_gpu_found"):
        return logged
    if gpu:
        return replace(_vulkan(gpu, machine) if backend == "vulkan" else _rocm(gpu, machine), detail=errors)
    if backend == "vulkan" and asked_for and not vulkan_drivers:
        return finding_for("vulkan_driver_missing", os=machine.os, detail=errors)
    absent = why_no_gpu(machine) or finding_for("no_gpu_found")
    if absent.cause != "no_gpu_found":
        return absent
    needs = "ROCm needs an AMD GPU that the amdgpu driver runs. " * (
        backend == "rocm" and machine.os == "linux"
    )
    title = f"{BACKEND_NAMES[backend]} sees no GPU in this computer."
    return replace(absent, title=title, fix=needs + absent.fix, detail=errors)


def _vulkan(gpu: Gpu, machine: Machine) -> Finding:
    missing, files = finding_for("vulkan_driver_missing", os=machine.os), vulkan_files(machine)
    if gpu.vendor != "amd":
        title = f"No Vulkan driver lists the {gpu.short_name}."
        return replace(missing, title=title, fix="Install or update that card's graphics driver.")
    if files.loader is not False and "RADV (Mesa)" in (files.drivers or ()):
        title = f"Mesa's Vulkan driver is installed, but does not recognise the {gpu.short_name}."
        fix = (
            "Update Mesa, from your distribution's backports if need be: it is probably older than the card."
        )
        return replace(missing, title=title, fix=fix)
    if machine.os == "windows" and files.loader:
        return replace(missing, title=f"The graphics driver does not offer the {gpu.short_name} to Vulkan.")
    return missing


def _rocm(gpu: Gpu, machine: Machine) -> Finding:
    if machine.os == "linux":
        fix = "Use Vulkan, or update ROCm and the kernel: ROCm lists only the cards that both of them know."
    elif dropped_on_windows(gpu.gfx):
        fix = "Use Vulkan: AMD's current ROCm for Windows leaves this card out."
    else:
        fix = "Use Vulkan, or update AMD Software: Adrenalin Edition, which brings ROCm's runtime."
    return finding_for("no_gpu_found", title=f"ROCm does not see the {gpu.short_name}.", fix=fix)
