"""Installs and removes engines and AMD's runtime, with no pip, root or compiler."""

import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.download import Progress, download, sha256_of
from radeonchat.base.findings import Finding, failure
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.engines import store
from radeonchat.engines.discovery import find_engines
from radeonchat.engines.installing import index
from radeonchat.engines.installing.offers import missing_runtime, offer_for
from radeonchat.engines.installing.wheels import check_wheel, is_engine_file, unpack_wheel
from radeonchat.engines.launching.observations import forget_observations
from radeonchat.engines.launching.windows_libraries import supply_libraries
from radeonchat.engines.rocm.runtime import WHEEL_LIBRARIES, WHEEL_PACKAGES
from radeonchat.hardware import Gpu, Machine

OnProgress = Callable[[Progress], None]


def install_engine(
    backend: Backend, machine: Machine, gpu: Gpu | None, on_progress: OnProgress, cancel: threading.Event
) -> list[Finding]:
    """Downloads what `backend` lacks for this GPU, and returns warnings that the user must see.

    After a cancel or a failure, the next call carries on.
    """
    offer, warnings = offer_for(backend, machine, gpu), []
    with store.exclusive():
        if offer.wheel:
            with store.replacing_folder(store.engine_home(backend)) as staging:
                warnings += fetch_engine(backend, staging, machine, on_progress, cancel)
            store.tidy_after_change(backend)
        if backend == "rocm" and gpu:
            engines = [engine for engine in find_engines() if "rocm" in engine.backends]
            if target := missing_runtime(engines, gpu, machine):
                warnings += _install_runtime(target, on_progress, cancel)
        shutil.rmtree(store.downloads_home(backend), ignore_errors=True)
    return warnings


def fetch_engine(
    backend: Backend, folder: Path, machine: Machine, on_progress: OnProgress, cancel: threading.Event
) -> list[Finding]:
    """Unpacks upstream's engine into `folder`, and returns warnings that the user must see."""
    link = index.engine_wheel(backend, machine.os)
    wheel = _fetch(link, backend, f"Downloading the {BACKEND_NAMES[backend]} engine", on_progress, cancel)
    warnings = _unchecked(link, wheel)
    _unpack_engine(wheel, folder, backend, machine, on_progress, cancel)
    wheel.unlink()
    return warnings


def install_from_file(
    wheel: Path, backend: Backend, machine: Machine, on_progress: OnProgress, cancel: threading.Event
) -> None:
    """Uses no network."""
    with store.exclusive():
        with store.replacing_folder(store.engine_home(backend)) as staging:
            _unpack_engine(wheel, staging, backend, machine, on_progress, cancel)
        store.tidy_after_change(backend)


def is_installed(backend: Backend) -> bool:
    """By this app: an install of ROCm may have added only the runtime to an engine from elsewhere."""
    return store.engine_home(backend).is_dir()


def remove_engine(backend: Backend) -> int:
    """The bytes that it freed."""
    with store.exclusive():
        folders = store.folders_of(backend)
        freed = store.folder_bytes(*folders)
        for folder in folders:
            store.discard(folder)
        store.tidy_after_change(backend)
    forget_observations(backend)
    return freed


def _fetch(
    link: index.Link, backend: Backend, label: str, on_progress: OnProgress, cancel: threading.Event
) -> Path:
    return download(
        link.url,
        store.downloads_home(backend) / link.name,
        sha256=link.sha256,
        on_progress=lambda progress: on_progress(replace(progress, label=label)),
        cancel=cancel,
    )


def _unchecked(link: index.Link, file: Path) -> list[Finding]:
    if link.sha256:
        return []
    title = f"{link.host} publishes no hash for {link.name}, so the download could not be checked."
    fix = f"Its SHA-256 is {sha256_of(file)}. Compare that with its release page, or build from source."
    return [Finding("unverified_download", title, fix, "warning")]


def _unpack_engine(
    wheel: Path,
    folder: Path,
    backend: Backend,
    machine: Machine,
    on_progress: OnProgress,
    cancel: threading.Event,
) -> None:
    on_progress(Progress(0, None, label="Checking the wheel"))
    check_wheel(wheel, backend, machine.os)
    unpack_wheel(wheel, folder, is_engine_file, on_progress, cancel)
    if machine.os == "windows":
        supply_libraries(folder / store.LIBRARY_FOLDER, machine)


def _install_runtime(target: str, on_progress: OnProgress, cancel: threading.Event) -> list[Finding]:
    home = store.rocm_runtime_home()
    # Kernels that were fetched for another GPU of this machine stay.
    records = home.glob("rocm_sdk_device_*.dist-info")
    targets = {
        target,
        *(record.name.removeprefix("rocm_sdk_device_").partition("-")[0] for record in records),
    }
    links = index.rocm_runtime_wheels(sorted(targets))
    wheels = [
        _fetch(
            link, "rocm", f"Downloading AMD's ROCm runtime ({number} of {len(links)})", on_progress, cancel
        )
        for number, link in enumerate(links, 1)
    ]
    with store.replacing_folder(home) as staging:
        for wheel in wheels:
            unpack_wheel(wheel, staging, lambda _: True, on_progress, cancel)
        for name in WHEEL_LIBRARIES:
            if not any((staging / package / "lib" / name).is_file() for package in WHEEL_PACKAGES):
                title = (
                    f"AMD's ROCm {index.ROCM_RUNTIME_VERSION} came without {name}, which the engine needs."
                )
                raise failure(
                    "rocm_runtime_missing", title, "Install ROCm 7 with the system's package manager."
                )
    return [warning for link, wheel in zip(links, wheels, strict=True) for warning in _unchecked(link, wheel)]
