"""How much memory a plan may use, from the OS's readings and the engine's."""

from msgspec.structs import replace

from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.base.settings import Settings
from radeonchat.hardware import (
    Gpu,
    Machine,
    backend_obstacle,
    preferred_gpu,
    read_once,
    short_name,
    usable_bytes,
)
from radeonchat.planning import Budget, GpuBudget
from radeonchat.worker.protocol import Device


def cpu_budget(machine: Machine) -> Budget:
    return Budget((), machine.ram_available, machine.cpu_cores)


def estimate_budget(machine: Machine, settings: Settings) -> Budget:
    """From the OS alone: no engine is started. The chosen GPU comes first."""
    chosen = preferred_gpu(machine, settings.gpu or None)
    usable = [gpu for gpu in machine.gpus if backend_obstacle(gpu, "vulkan", machine) is None]
    budgets = [_from_os(gpu, "vulkan", machine) for gpu in sorted(usable, key=lambda gpu: gpu != chosen)]
    return replace(cpu_budget(machine), gpus=tuple(budget for budget in budgets if budget))


def _from_os(gpu: Gpu, backend: Backend, machine: Machine) -> GpuBudget | None:
    total = usable_bytes(gpu, backend, machine)
    if not total:
        return None
    used = read_once(gpu, machine, None).vram_used or 0
    carve_out = gpu.vram_bytes or 0
    # ROCm on Linux uses one pool, and a larger one than the carve-out is all system RAM.
    all_ram = backend == "rocm" and machine.os == "linux" and total > carve_out
    return GpuBudget(
        id=gpu.pci,
        name=gpu.short_name,
        free_bytes=max(0, total - used),
        total_bytes=total,
        backend=backend,
        integrated=bool(gpu.integrated),
        vendor=gpu.vendor,
        gfx=gpu.gfx,
        bandwidth_gbps=gpu.bandwidth_gbps,
        dedicated_bytes=max(0, carve_out - used) if gpu.integrated and not all_ram else 0,
    )


def device_budget(device: Device, gpu: Gpu | None, backend: Backend, machine: Machine) -> GpuBudget:
    """The lower of the two views: some drivers report all memory as free."""
    name = (
        f"Software Vulkan ({device.description.split()[0]})"
        if device.software
        else short_name(device.description)
    )
    shares_ram = device.integrated or device.software
    budget = (_from_os(gpu, backend, machine) if gpu else None) or GpuBudget(
        id=gpu.pci if gpu else device.pci or device.name,
        name=name,
        free_bytes=min(device.free_bytes, machine.ram_available) if shares_ram else device.free_bytes,
        total_bytes=device.total_bytes,
        backend=backend,
        integrated=shares_ram,
        vendor=gpu.vendor if gpu else "",
        gfx=gpu.gfx if gpu else None,
    )
    return replace(
        budget, free_bytes=min(budget.free_bytes, device.free_bytes), max_allocation=device.max_allocation
    )


def budget_for(budget: Budget, options: LoadOptions) -> Budget:
    """The GPUs that these options allow: the chosen one, then discrete cards that could share the model."""
    if options.backend == "cpu" or not budget.gpus:
        return replace(budget, gpus=())
    first = next((gpu for gpu in budget.gpus if gpu.id == options.device), budget.gpus[0])
    others = [gpu for gpu in budget.gpus if gpu is not first and not (gpu.integrated or first.integrated)]
    return replace(budget, gpus=(first, *others))
