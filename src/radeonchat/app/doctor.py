"""Examines the machine: what there is, what can run on it, and what stands in the way."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import Backend
from radeonchat.base.settings import Settings
from radeonchat.diagnosis import finding_for
from radeonchat.engines import BackendStatus, Engine, backend_statuses, find_engines
from radeonchat.engines.rocm_runtime import RocmRuntime, find_rocm_runtimes
from radeonchat.hardware import (
    Gpu,
    GpuUser,
    Machine,
    VulkanFiles,
    backend_obstacle,
    detect,
    driver_hip_versions,
    harmful_variables,
    preferred_gpu,
    read_once,
    usable_bytes,
    vulkan_files,
)
from radeonchat.runtime import Device
from radeonchat.runtime.loading.setups import find_setups
from radeonchat.runtime.machine_cache import MachineCache

_GPU_BACKENDS: tuple[Backend, ...] = ("vulkan", "rocm")
_SEVERITIES = ("error", "warning", "info")


class BackendCheck(Struct, frozen=True):
    """One backend's way to one GPU."""

    backend: Backend
    state: str  # as in BackendStatus
    reason: Finding | None
    usable_bytes: int | None


class GpuReport(Struct, frozen=True):
    gpu: Gpu
    routes: tuple[BackendCheck, ...]
    users: tuple[GpuUser, ...]


class EngineView(Struct, frozen=True):
    """The GPUs that a backend's installed engine lists, or why it lists none."""

    backend: Backend
    devices: tuple[Device, ...] = ()
    problem: Finding | None = None


class DoctorReport(Struct, frozen=True):
    machine: Machine
    gpus: tuple[GpuReport, ...]  # in the OS's order
    preferred: Gpu | None
    engines: tuple[Engine, ...]
    views: tuple[EngineView, ...]
    vulkan: VulkanFiles
    rocm: tuple[RocmRuntime, ...]
    driver_hip: tuple[int, ...]
    findings: tuple[Finding, ...]  # the worst first


def examine(settings: Settings, root: Path | None = None) -> DoctorReport:
    """With `root`, of the Linux machine copied there, and no engine is started."""
    machine = detect(root)
    preferred = preferred_gpu(machine, settings.gpu)
    gpus = tuple(_gpu_report(gpu, machine) for gpu in sorted(machine.gpus, key=lambda gpu: gpu.index))
    engines = find_engines()
    asked = [
        name for name in _GPU_BACKENDS if root is None and any(name in each.backends for each in engines)
    ]
    report = DoctorReport(
        machine=machine,
        gpus=gpus,
        preferred=preferred,
        engines=engines,
        views=tuple(_engine_view(backend, machine, settings) for backend in asked),
        vulkan=vulkan_files(machine),
        rocm=tuple(find_rocm_runtimes(machine)),
        driver_hip=driver_hip_versions(machine) if machine.os == "windows" else (),
        findings=(),
    )
    findings = [*machine.findings, *_gpu_findings(report), *harmful_variables(os.environ, machine.os)]
    if root is None:  # this machine's engines say nothing about a copy of another
        findings += _engine_findings(report)
    findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
    once = {finding.title: finding for finding in findings}
    return msgspec.structs.replace(report, findings=tuple(once.values()))


def _engine_view(backend: Backend, machine: Machine, settings: Settings) -> EngineView:
    problems = []
    for route in find_setups(backend, machine, settings.gpu or None, True, MachineCache(), threading.Event()):
        if not isinstance(route, Finding):
            return EngineView(backend, tuple(target.device for target in route.targets))
        problems.append(route)
    return EngineView(backend, problem=problems[0])


def _gpu_report(gpu: Gpu, machine: Machine) -> GpuReport:
    statuses = {status.backend: status for status in backend_statuses(machine, gpu)}
    routes = tuple(_route(statuses[backend], gpu, machine) for backend in _GPU_BACKENDS)
    return GpuReport(gpu, routes, read_once(gpu, machine, with_users=True).users)


def _route(status: BackendStatus, gpu: Gpu, machine: Machine) -> BackendCheck:
    obstacle = backend_obstacle(gpu, status.backend, machine)
    state = "unavailable" if obstacle else status.state
    reason = obstacle or (status.reason if state in ("buildable", "unavailable") else None)
    return BackendCheck(status.backend, state, reason, usable_bytes(gpu, status.backend, machine))


def _gpu_findings(report: DoctorReport) -> Iterator[Finding]:
    gpu, machine = report.preferred, report.machine
    if gpu is None or gpu.vendor != "amd":
        return
    # Where an engine could be asked, its answer beats a guess from files.
    if report.vulkan.rules_out_radeons and not any(view.backend == "vulkan" for view in report.views):
        yield finding_for("vulkan_driver_missing", os=machine.os)
    if report.driver_hip and 7 not in report.driver_hip and not backend_obstacle(gpu, "rocm", machine):
        title = f"The graphics driver has HIP {max(report.driver_hip)}, and the ROCm engine needs HIP 7."
        fix = "Update AMD Software: Adrenalin Edition. Vulkan works without it."
        yield Finding("rocm_runtime_missing", title, fix, "info")


def _engine_findings(report: DoctorReport) -> Iterator[Finding]:
    if not report.engines:
        yield finding_for("engine_missing", title="No engine is installed.")
        return
    if report.preferred:
        severity = "warning" if any(view.devices for view in report.views) else "error"
        problems = (view.problem for view in report.views if view.problem)
        yield from (msgspec.structs.replace(problem, severity=severity) for problem in problems)
    routes = next((each.routes for each in report.gpus if each.gpu == report.preferred), ())
    states = {route.state for route in routes}
    if report.preferred and "ready" not in states and "installable" in states:
        title = f"No installed engine can use the {report.preferred.short_name}, so models run on the CPU."
        yield finding_for("engine_missing", title=title, severity="warning")
