"""`radeonchat engines`: list, install, build, remove and inspect."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click
import msgspec

from radeonchat import engines, hardware
from radeonchat.base.download import Progress
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.base.program import ENGINE_VERSION
from radeonchat.base.text import format_bytes
from radeonchat.cli.output import findings_json, json_option, note, print_json, say, show_progress
from radeonchat.cli.settings import open_settings

if TYPE_CHECKING:
    from radeonchat.app.engine_work import EngineWork, Outcome

_backend_argument = click.argument("backend", type=click.Choice(get_args(Backend), case_sensitive=False))
_FILE = click.Path(path_type=Path, readable=False)
_NEXT_STEPS = {"installable": "install", "buildable": "build"}


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List, install, build, remove or inspect the engines that run models."""
    context.default_map = {name: {"as_json": as_json} for name in command.commands}
    if context.invoked_subcommand is None:
        context.invoke(list_backends, as_json=as_json)


def _this_machine() -> tuple[hardware.Machine, hardware.Gpu | None]:
    machine = hardware.detect()
    return machine, hardware.preferred_gpu(machine, open_settings().current.gpu)


@command.command("list")
@json_option
def list_backends(as_json: bool) -> None:
    """Show how each backend last fared, or whether it can be installed for this GPU."""
    machine, gpu = _this_machine()
    statuses = engines.backend_statuses(machine, gpu)
    if as_json:
        print_json([_status_json(status) for status in statuses])
        return
    subject = (
        f"{gpu.name} ({gpu.gfx})" if gpu and gpu.gfx else gpu.name if gpu else "a system that shows no GPU"
    )
    say(f"Engines of llama-cpp-python {ENGINE_VERSION} for {subject}")
    for status in statuses:
        say(f"\n{BACKEND_NAMES[status.backend]:<8}{engines.STATE_NAMES[status.state]}. {status.summary}")
        lines = [finding.message for finding in status.notes]
        if status.engine:
            lines += [str(status.engine.folder), *([status.reason.message] if status.reason else [])]
        elif step := _NEXT_STEPS.get(status.state):
            lines.append(f"radeonchat engines {step} {status.backend}")
        elif status.reason:
            lines.append(status.reason.fix)
        for line in lines:
            say(f"{'':<8}{line}")


def _status_json(status: engines.BackendStatus) -> dict[str, object]:
    return {
        "backend": status.backend,
        "state": status.availability,
        "observed": status.observed,
        "summary": status.summary,
        "version": ENGINE_VERSION,
        "path": status.engine and str(status.engine.folder),
        "origin": status.engine and status.engine.origin,
        "gfx_targets": status.engine.gfx_targets if status.engine else (),
        "download_bytes": status.download_bytes,
        "removable_bytes": status.removable_bytes,
        "findings": findings_json(filter(None, [status.reason, *status.notes])),
    }


@command.command()
@_backend_argument
@click.option(
    "--from", "wheel", type=_FILE, help="A wheel of llama-cpp-python to use, in place of a download."
)
@json_option
def install(backend: Backend, wheel: Path | None, as_json: bool) -> None:
    """Install a ready-made engine, and test it. For ROCm on Linux, also AMD's runtime if none fits."""
    if wheel:
        note(f"{wheel.name} is taken on trust: there is no published hash to check a file against.")
    _add(lambda work: work.install_file(backend, wheel) if wheel else work.install(backend), as_json)


@command.command()
@_backend_argument
@click.option(
    "--target", "targets", multiple=True, metavar="GFX", help="Build ROCm for this in place of the GPU."
)
@click.option("--source", type=_FILE, help="llama-cpp-python's source release, in place of a download.")
@click.option("--jobs", type=click.IntRange(1, 1024), help="Compilers at once. Default: by cores and memory.")
@json_option
def build(
    backend: Backend, targets: tuple[str, ...], source: Path | None, jobs: int | None, as_json: bool
) -> None:
    """Build an engine from source for this computer, and test it. It takes ten minutes to an hour."""
    recipe = engines.prepare_build(backend, *_this_machine(), targets, jobs)
    _add(lambda work: work.build(recipe, note, source), as_json)


def _show(progress: Progress) -> None:
    if progress.label != "Compiling":  # the log shows that
        show_progress(f"{progress.label}: {progress.summary}" if progress.done else progress.label)


def _add(add: Callable[["EngineWork"], "Outcome"], as_json: bool) -> None:
    from radeonchat.app.engine_work import EngineWork
    from radeonchat.cli.running import command_runtime

    machine, gpu = _this_machine()
    try:
        with command_runtime(open_settings(), warm_shaders=False) as runtime:
            outcome = add(EngineWork(runtime, machine, gpu, _show, threading.Event()))
    finally:
        show_progress("")
    for warning in outcome.warnings:
        note(f"Warning: {warning.message}")
    if as_json:
        status = engines.backend_status(outcome.backend, machine, gpu)
        notes = [one for one in status.notes if not outcome.problem or one.cause != outcome.problem.cause]
        findings = findings_json(filter(None, [outcome.problem, *outcome.warnings, *notes]))
        print_json(_status_json(status) | {"passed": outcome.problem is None, "findings": findings})
    else:
        say(outcome.finding.message)


@command.command()
@_backend_argument
@json_option
def remove(backend: Backend, as_json: bool) -> None:
    """Delete an engine that was installed or built here, with its runtime and unfinished downloads."""
    freed = engines.remove_engine(backend)
    if as_json:
        print_json({"backend": backend, "freed_bytes": freed})
    elif freed:
        say(f"Removed {BACKEND_NAMES[backend]}, which freed {format_bytes(freed)}.")
    else:
        say(f"Nothing to remove: RadeonChat has not installed or built a {BACKEND_NAMES[backend]} engine.")


@command.command()
@click.argument("path", type=_FILE)
@json_option
def inspect(path: Path, as_json: bool) -> None:
    """Say which backends and GPU targets a folder, wheel, zip or tar holds, without running it."""
    contents = engines.inspect_path(path)
    if as_json:
        print_json(msgspec.to_builtins(contents))
        return
    unread = ["could not be read"] if "rocm" in contents.backends else []
    rows = {
        "Backends": contents.backends or ["none"],
        "GPU targets": contents.gfx_targets or unread,
        "rocBLAS kernels": contents.rocblas_targets,
        "Needs": sorted(
            {name for names in (contents.rocm_libraries, *contents.needs.values()) for name in names}
        ),
        "Pictures": ["yes" if contents.has_mtmd else "no: it lacks mtmd"] if contents.has_llama else [],
        "System": contents.systems,
        "Version": [f"llama-cpp-python {contents.version}"] if contents.version else [],
        "CPU code": ["with AVX" if contents.has_avx else "without AVX"] if "cpu" in contents.backends else [],
    }
    for name, values in rows.items():
        if values:
            say(f"{name:<17}{', '.join(values)}")
