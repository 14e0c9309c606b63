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
from radeonchat.engines import BackendStatus, Engine, backend_status, find_engines
from radeonchat.engines.installing.offers import WHEEL_HIP
from radeonchat.engines.rocm.fit import hip_too_old
from radeonchat.engines.rocm.runtime import RocmRuntime, find_rocm_runtimes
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
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.loading.setups import find_setups

_GPU_BACKENDS: tuple[Backend, ...] = ("vulkan", "rocm")
_SEVERITIES = ("error", "warning", "info")


class BackendCheck(Struct, frozen=True):
    """Whether one backend can use one GPU."""

    status: BackendStatus
    usable_bytes: int | None

    @property
    def reason(self) -> Finding | None:
        """What an install would not cure."""
        return None if self.status.state == "installable" else self.status.reason


class GpuReport(Struct, frozen=True):
    gpu: Gpu
    checks: tuple[BackendCheck, ...]
    users: tuple[GpuUser, ...]


class EngineView(Struct, frozen=True):
    """The GPUs that a backend's installed engine lists."""

    backend: Backend
    devices: tuple[Device, ...] = ()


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
    engines = find_engines()
    asked = [
        name for name in _GPU_BACKENDS if root is None and any(name in each.backends for each in engines)
    ]
    views = tuple(_engine_view(backend, machine, settings) for backend in asked)  # this updates their states
    report = DoctorReport(
        machine=machine,
        gpus=tuple(_gpu_report(gpu, machine) for gpu in sorted(machine.gpus, key=lambda gpu: gpu.index)),
        preferred=preferred,
        engines=engines,
        views=views,
        vulkan=vulkan_files(machine),
        rocm=tuple(find_rocm_runtimes(machine)),
        driver_hip=driver_hip_versions(machine) if machine.os == "windows" else (),
        findings=(),
    )
    findings = [*machine.findings, *_gpu_findings(report), *harmful_variables(os.environ, machine.os)]
    if root is None:  # this machine's engines say nothing about a copy of another
        findings += _engine_findings(report)
    findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
    once = {finding.title: finding for finding in reversed(findings)}
    return msgspec.structs.replace(report, findings=tuple(sorted(once.values(), key=findings.index)))


def _engine_view(backend: Backend, machine: Machine, settings: Settings) -> EngineView:
    for setup in find_setups(backend, machine, settings.gpu or None, True, MachineCache(), threading.Event()):
        if not isinstance(setup, Finding):
            return EngineView(backend, tuple(target.device for target in setup.targets))
    return EngineView(backend)


def _gpu_report(gpu: Gpu, machine: Machine) -> GpuReport:
    checks = tuple(
        BackendCheck(backend_status(backend, machine, gpu), usable_bytes(gpu, backend, machine))
        for backend in _GPU_BACKENDS
    )
    return GpuReport(gpu, checks, read_once(gpu, machine, with_users=True).users)


def _gpu_findings(report: DoctorReport) -> Iterator[Finding]:
    gpu, machine = report.preferred, report.machine
    if gpu is None or gpu.vendor != "amd":
        return
    # Where an engine could be asked, its answer beats a guess from files.
    if report.vulkan.rules_out_radeons and not any(view.backend == "vulkan" for view in report.views):
        yield finding_for("vulkan_driver_missing", os=machine.os)
    old_hip = report.driver_hip and WHEEL_HIP not in report.driver_hip
    if old_hip and not backend_obstacle(gpu, "rocm", machine):
        yield msgspec.structs.replace(hip_too_old(gpu.gfx, ""), severity="info")


def _engine_findings(report: DoctorReport) -> Iterator[Finding]:
    if not report.engines:
        yield finding_for("engine_missing", title="No engine is installed.")
        return
    if report.preferred is None:
        return
    statuses = [check.status for each in report.gpus if each.gpu == report.preferred for check in each.checks]
    works = any(status.usable for status in statuses)
    for status in statuses:
        if status.reason and any(view.backend == status.backend for view in report.views):
            yield msgspec.structs.replace(status.reason, severity="warning" if works else "error")
    if not works and statuses[0].state == "installable":
        title = f"No installed engine can use the {report.preferred.short_name}, so models run on the CPU."
        yield finding_for("engine_missing", title=title, severity="warning")
