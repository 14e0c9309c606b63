"""`radeonchat engines`: list, install, build, remove and inspect."""

import threading
from pathlib import Path
from typing import get_args

import click
import msgspec

from radeonchat import engines, hardware
from radeonchat.base.download import Progress
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.base.program import ENGINE_VERSION
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.cli.output import findings_json, json_option, note, print_json, say, show_progress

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
    return machine, hardware.preferred_gpu(machine, SettingsStore().current.gpu)


@command.command("list")
@json_option
def list_backends(as_json: bool) -> None:
    """Show whether each backend is ready, can be installed, or is not for this GPU."""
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
            lines.append(str(status.engine.folder))
        elif step := _NEXT_STEPS.get(status.state):
            lines.append(f"radeonchat engines {step} {status.backend}")
        elif status.reason:
            lines.append(status.reason.fix)
        for line in lines:
            say(f"{'':<8}{line}")


def _status_json(status: engines.BackendStatus) -> dict[str, object]:
    return {
        "backend": status.backend,
        "state": status.state,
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
    machine, gpu = _this_machine()
    warnings = []
    try:
        if wheel:
            note(f"{wheel.name} is taken on trust: there is no published hash to check a file against.")
            engines.install_from_file(wheel, backend, machine, _show, threading.Event())
        else:
            warnings = engines.install_engine(backend, machine, gpu, _show, threading.Event())
    finally:
        show_progress("")
    for warning in warnings:
        note(f"Warning: {warning.message}")
    _test_and_report(backend, "installed", as_json)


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

    def show_download(progress: Progress) -> None:
        if progress.bytes_per_second:  # the log shows the rest
            _show(progress)

    engines.build_engine(recipe, show_download, note, threading.Event(), source)
    _test_and_report(backend, "built", as_json)


def _show(progress: Progress) -> None:
    show_progress(f"{progress.label}: {progress.summary}" if progress.done else progress.label)


def _test_and_report(backend: Backend, done: str, as_json: bool) -> None:
    from radeonchat.cli.running import command_runtime, wait_for

    note(f"The {BACKEND_NAMES[backend]} engine is {done}. Testing it.")
    with command_runtime(SettingsStore(), warm_shaders=False) as runtime:
        problem = wait_for(runtime.self_test(backend, only_installed=engines.is_installed(backend)))
    if as_json:
        status = next(one for one in engines.backend_statuses(*_this_machine()) if one.backend == backend)
        findings = findings_json(filter(None, [problem, *status.notes]))
        print_json(_status_json(status) | {"passed": problem is None, "findings": findings})
    elif problem:
        say(f"{BACKEND_NAMES[backend]} is {done}, but does not work yet. {problem.message}")
    else:
        say(f"{BACKEND_NAMES[backend]} is {done} and passed its test.")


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
        "Needs": contents.rocm_libraries,
        "System": contents.systems,
        "Version": [f"llama-cpp-python {contents.version}"] if contents.version else [],
        "CPU code": ["with AVX" if contents.has_avx else "without AVX"] if "cpu" in contents.backends else [],
    }
    for name, values in rows.items():
        if values:
            say(f"{name:<17}{', '.join(values)}")
