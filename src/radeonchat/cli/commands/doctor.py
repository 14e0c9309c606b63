"""radeonchat doctor"""

from pathlib import Path

import click
import msgspec

from radeonchat.app.doctor.report import DoctorReport, GpuReport, examine
from radeonchat.app.doctor.text import public_text, report_text
from radeonchat.base.settings import Settings
from radeonchat.cli.output import findings_json, json_option, print_json, say
from radeonchat.cli.settings import open_settings

_GPU_KEYS = (
    "pci", "vendor", "name", "gfx", "vram_bytes", "integrated", "shared_bytes", "driver", "driver_version",
)  # fmt: skip


@click.command("doctor")
@click.option(
    "--sysroot",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Examine the copy of a Linux machine's sys/, proc/, dev/ and opt/ in DIR. Starts no engine.",
)
@json_option
def command(sysroot: Path | None, as_json: bool) -> None:
    """Check the GPUs, drivers and engines.

    The report leaves out user names, tokens and chat text.
    """
    settings = open_settings().current
    report = examine(settings, sysroot)
    if as_json:
        print_json(_public(_report_json(report), settings))
    else:
        say(report_text(report, settings))


def _report_json(report: DoctorReport) -> dict[str, object]:
    machine = report.machine
    return {
        "gpus": [_gpu_json(each) for each in report.gpus],
        "preferred": report.preferred.pci if report.preferred else None,
        "os": machine.os,
        "cpu": machine.cpu_name,
        "cpu_cores": machine.cpu_cores,
        "ram_bytes": machine.ram_total or None,
        "available_ram_bytes": machine.ram_available if machine.ram_total else None,
        "vulkan": msgspec.to_builtins(report.vulkan),
        "rocm": [{"version": runtime.version, "path": str(runtime.home)} for runtime in report.rocm],
        "engines": [
            {"path": str(each.folder), "backends": each.backends, "gfx_targets": each.gfx_targets}
            for each in report.engines
        ],
        "engine_devices": [msgspec.to_builtins(device) for view in report.views for device in view.devices],
        "findings": findings_json(report.findings),
    }


def _gpu_json(each: GpuReport) -> dict[str, object]:
    backends = {
        check.status.backend: {
            "state": check.status.availability,
            "observed": check.status.observed,
            "reason": check.reason.message if check.reason else None,
            "usable_bytes": check.usable_bytes,
        }
        for check in each.checks
    }
    users = [{"name": user.name, "bytes": user.bytes} for user in each.users]
    return {key: getattr(each.gpu, key) for key in _GPU_KEYS} | {"backends": backends, "users": users}


def _public(value: object, settings: Settings) -> object:
    if isinstance(value, dict):
        return {key: _public(item, settings) for key, item in value.items()}
    if isinstance(value, list):
        return [_public(item, settings) for item in value]
    return public_text(value, settings) if isinstance(value, str) else value
