"""What the OS and the chip allow each backend: whether it can run, and with how much memory."""

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.text import GIB
from radeonchat.diagnosis import finding_for
from radeonchat.hardware.cards import target_info
from radeonchat.hardware.machine import Gpu, Machine

_USE_VULKAN = "Use Vulkan."
_PASS_DEVICES = "Start this container with --device /dev/dri --device /dev/kfd."
_NO_GPU_FIXES = {
    "wsl": "Use the Windows version of RadeonChat: Linux inside Windows has no direct access to the card.",
    "container": _PASS_DEVICES,
    "virtual_machine": "This is a virtual machine. Run RadeonChat outside it, or pass a card through to it.",
    "linux": "If one is fitted, check its power cable, and that the firmware settings leave it turned on.",
    "windows": "If one is fitted, install the current AMD Software: Adrenalin Edition, and restart.",
}


def backend_obstacle(gpu: Gpu, backend: str, machine: Machine) -> Finding | None:
    """None if nothing is known to stand in the way. Whether an engine is installed is not asked here."""
    if backend == "cpu":
        return None
    if not gpu.has_driver:
        return _driver_obstacle(gpu, machine)
    if backend == "rocm" and (obstacle := _chip_obstacle(gpu)):
        return obstacle
    needed = [(f"/dev/dri/{gpu.render_node or 'renderD*'}", gpu.render_access, "no backend can use")]
    if backend == "rocm":
        needed.append(("/dev/kfd", gpu.compute_access, "ROCm cannot use"))
    for path, access, loss in needed:
        if access == "denied":
            title = f"This user may not open {path}, so {loss} the {gpu.short_name}."
            return finding_for("gpu_permission", os=machine.os, title=title)
        if access == "missing":
            title = f"{path} does not exist here, so {loss} the {gpu.short_name}."
            fix = _PASS_DEVICES if machine.enclosure == "container" else "Update the kernel, and restart."
            return finding_for("gpu_device_missing", title=title, fix=fix)
    return None


def why_no_gpu(machine: Machine) -> Finding | None:
    """With the one step that fits this computer. None if the system shows a GPU that an engine could use."""
    if not machine.gpus:
        fix = _NO_GPU_FIXES[machine.enclosure or machine.os]
        return finding_for("no_gpu_found", title="The system shows no graphics card.", fix=fix)
    obstacles = [backend_obstacle(gpu, "vulkan", machine) for gpu in machine.gpus]
    return obstacles[0] if all(obstacles) else None


def unusable_cards(machine: Machine) -> list[Finding]:
    """Why each graphics card cannot be used, where only integrated GPUs can."""
    cards = [backend_obstacle(gpu, "vulkan", machine) for gpu in machine.gpus if not gpu.integrated]
    if why_no_gpu(machine) or not all(cards):
        return []
    return [replace(obstacle, severity="warning") for obstacle in cards if obstacle]


def _driver_obstacle(gpu: Gpu, machine: Machine) -> Finding:
    if gpu.driver == "radeon":
        title = f"The {gpu.short_name} uses the old radeon driver, which has neither Vulkan nor ROCm."
        fix = (
            "If the card is from 2012 or later, boot with radeon.si_support=0 radeon.cik_support=0"
            " amdgpu.si_support=1 amdgpu.cik_support=1."
        )
    elif gpu.driver:
        title = f"The {gpu.short_name} is reserved for a virtual machine ({gpu.driver})."
        fix = "Give it back to its own driver, or run RadeonChat in that virtual machine."
    else:
        title = f"No driver is running the {gpu.short_name}."
        return finding_for("gpu_driver_missing", os=machine.os, title=title)
    return finding_for("gpu_driver_missing", title=title, fix=fix)


def _chip_obstacle(gpu: Gpu) -> Finding | None:
    target = target_info(gpu.gfx)
    if gpu.vendor != "amd":
        title = f"ROCm runs only on AMD GPUs, not on the {gpu.short_name}."
    elif target and not target.buildable:
        title = f"ROCm does not support the chip of the {gpu.short_name} ({gpu.gfx})."
    elif gpu.compute_access == "unsupported":
        title = f"The kernel does not offer the {gpu.short_name} to ROCm."
    else:
        return None
    return finding_for("unsupported_gfx", title=title, fix=_USE_VULKAN, action=None)


def usable_bytes(gpu: Gpu, backend: str, machine: Machine) -> int | None:
    """A card's VRAM. For an integrated GPU, the backend's real pool, its shared part capped by free RAM."""
    if not gpu.integrated or gpu.shared_bytes is None:
        return gpu.vram_bytes
    set_aside, shared = gpu.vram_bytes or 0, gpu.shared_bytes
    if backend != "rocm":
        return set_aside + min(shared, machine.ram_available)
    if machine.os == "windows":
        part = shared * 3 // 4 if shared > 1.5 * GIB else shared // 2
        return set_aside + min(part, machine.ram_available)
    # On Linux, ROCm draws on one pool, never on the sum. The kernel's choice of pool shows in its size.
    pool = gpu.rocm_pool_bytes or max(shared, set_aside)
    if pool <= set_aside:
        return pool
    return max(0, min(pool, machine.ram_total * 63 // 64 - 3 * GIB // 2, machine.ram_available))
