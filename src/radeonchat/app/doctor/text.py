"""The doctor's report in words, for the terminal, the dialog and the clipboard."""

from collections.abc import Iterable

from msgspec import Struct

from radeonchat import __version__
from radeonchat.app.doctor.report import BackendCheck, DoctorReport, GpuReport
from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES
from radeonchat.base.program import APP_NAME, ENGINE_VERSION
from radeonchat.base.settings import Settings
from radeonchat.base.text import format_bytes
from radeonchat.diagnosis import without_private
from radeonchat.engines import STATE_NAMES
from radeonchat.engines.rocm.runtime import RocmRuntime
from radeonchat.hardware import Gpu, held_bytes
from radeonchat.runtime.state import State

UNKNOWN = "unknown"
NO_PROBLEMS = "No problems found."
_USERS_SHOWN = 5
_ACCESS = {"ok": "may be used", "denied": "permission denied", "missing": "missing"}


class Section(Struct, frozen=True):
    heading: str
    rows: tuple[tuple[str, str], ...]


def sections(report: DoctorReport) -> list[Section]:
    preferred_first = sorted(report.gpus, key=lambda each: each.gpu != report.preferred)
    gpus = [_gpu_section(each, report) for each in preferred_first]
    return [*gpus, _drivers_section(report), _engines_section(report), _computer_section(report)]


def public_text(text: str, settings: Settings) -> str:
    return without_private(text, (settings.hub_token, settings.api_key))


def report_text(report: DoctorReport, settings: Settings, state: State | None = None) -> str:
    """Fit to post in public. It is made of facts about the machine alone, so it holds no chat text."""
    parts = sections(report)
    if state and state.loaded:
        parts.append(Section("Running now", (("Model", state.summary),)))
    lines = []
    for section in parts:
        lines += [section.heading, *(f"  {name:<14} {value}" for name, value in section.rows), ""]
    findings = dict.fromkeys([*report.findings, *(state.findings if state else ())])
    return public_text("\n".join([*lines, *(_finding_lines(findings) or [NO_PROBLEMS])]), settings)


def _finding_lines(findings: Iterable[Finding]) -> list[str]:
    return [f"{each.severity.capitalize()}: {each.title}\n  {each.fix}".rstrip() for each in findings]


def _size(count: int | None) -> str:
    return format_bytes(count) if count else UNKNOWN


def _gpu_section(each: GpuReport, report: DoctorReport) -> Section:
    gpu = each.gpu
    kind = "integrated GPU" if gpu.integrated else "graphics card"
    memory = _size(gpu.vram_bytes)
    if gpu.integrated:
        memory = f"{memory} set aside, and up to {_size(gpu.shared_bytes)} of shared RAM"
    rows = [
        ("Kind", f"{kind}, {gpu.gfx}" if gpu.gfx else kind),
        ("Address", gpu.pci),
        ("Memory", memory),
        ("Driver", ", ".join(filter(None, (gpu.driver, gpu.driver_version))) or UNKNOWN),
        *((BACKEND_NAMES[check.status.backend], _check_text(check, gpu)) for check in each.checks),
    ]
    if each.users:
        named = [f"{user.name} {format_bytes(held_bytes(user, gpu))}" for user in each.users[:_USERS_SHOWN]]
        rest = len(each.users) - _USERS_SHOWN
        rows.insert(3, ("Held by", ", ".join(named) + (f" and {rest} more" if rest > 0 else "")))
    chosen = len(report.gpus) > 1 and gpu == report.preferred
    return Section(f"{gpu.name} (preferred)" if chosen else gpu.name, tuple(rows))


def _check_text(check: BackendCheck, gpu: Gpu) -> str:
    if check.status.state == "unavailable" and check.reason:
        return check.reason.title
    words = [f"{STATE_NAMES[check.status.state]}."]
    if check.reason:
        words.append(check.reason.title)
    if gpu.integrated and check.usable_bytes and not check.reason:
        words.append(f"It can use {format_bytes(check.usable_bytes)} now.")
    return " ".join(words)


def _drivers_section(report: DoctorReport) -> Section:
    vulkan = report.vulkan
    rows = [("Vulkan loader", {True: "installed", False: "not installed", None: UNKNOWN}[vulkan.loader])]
    if vulkan.drivers is not None:
        rows.append(("Vulkan drivers", ", ".join(vulkan.drivers) or "none"))
    runtimes = [_rocm_text(runtime) for runtime in report.rocm]
    rows += [("ROCm", runtime) for runtime in runtimes or ["not installed (Vulkan does not need it)"]]
    if report.machine.os == "windows":
        rows.append(("Driver's HIP", ", ".join(map(str, report.driver_hip)) or "none"))
    radeons = [gpu for gpu in report.machine.gpus if gpu.vendor == "amd" and gpu.render_node]
    files = {str(gpu.render_node): gpu.render_access for gpu in radeons}
    if compute := [gpu.compute_access for gpu in radeons if gpu.compute_access != "unsupported"]:
        files["/dev/kfd"] = compute[0]
    return Section("Vulkan and ROCm", (*rows, *((name, _ACCESS[access]) for name, access in files.items())))


def _rocm_text(runtime: RocmRuntime) -> str:
    # Other packages, such as MPI, pull in HIP alone.
    if not any("rocblas" in name for name in runtime.libraries):
        return f"only a part, without rocBLAS, in {runtime.home}"
    return f"{runtime.version or 'unknown version'} in {runtime.home}"


def _engines_section(report: DoctorReport) -> Section:
    rows = []
    for engine in report.engines:
        backends = ", ".join(BACKEND_NAMES.get(backend, backend.upper()) for backend in engine.backends)
        targets = f" for {' '.join(engine.gfx_targets)}" if engine.gfx_targets else ""
        rows.append((engine.origin.capitalize(), f"{backends}{targets}, in {engine.folder}"))
    for view in report.views:
        devices = [f"{device.description}, {format_bytes(device.free_bytes)} free" for device in view.devices]
        rows += [(f"{BACKEND_NAMES[view.backend]} sees", device) for device in devices or ["no GPU"]]
    return Section("Engines", tuple(rows) or (("Installed", "none"),))


def _computer_section(report: DoctorReport) -> Section:
    machine = report.machine
    ram = f"{_size(machine.ram_total)}, {_size(machine.ram_available)} free" if machine.ram_total else UNKNOWN
    cores = f"{machine.cpu_cores} core{'s' * (machine.cpu_cores != 1)}"
    rows = (
        ("System", f"{machine.os.capitalize()} {machine.os_version}".strip()),
        ("CPU", f"{machine.cpu_name or UNKNOWN}, {cores}"),
        ("RAM", ram),
        (APP_NAME, f"{__version__}, with llama-cpp-python {ENGINE_VERSION}"),
    )
    return Section("Computer", rows)
