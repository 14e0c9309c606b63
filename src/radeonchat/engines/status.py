"""Where each backend stands on this machine: the one value that every page, report and banner shows."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.base.text import format_bytes
from radeonchat.engines.discovery import Engine
from radeonchat.engines.installing.offers import obstacle, offer_for
from radeonchat.engines.launching.launch import Launch, launches
from radeonchat.engines.launching.observations import Observed, last_observed
from radeonchat.engines.rocm.fit import dropped_on_windows
from radeonchat.engines.store import fast_cpu_home, folder_bytes, folders_of
from radeonchat.hardware import Gpu, Machine

State = Observed | Literal["needs_permission", "installable", "buildable", "unavailable"]
STATE_NAMES: dict[State, str] = {
    "passed": "Passed its test",
    "untested": "Not tested yet",
    "failed": "Failed",
    "no_gpu": "Sees no GPU",
    "needs_permission": "Needs permission",
    "installable": "Can be installed",
    "buildable": "Can be built",
    "unavailable": "Not for this computer",
}
_ORIGINS = {
    "environment": "Named by LLAMA_CPP_LIB_PATH",
    "installed": "Installed",
    "built": "Built on this computer",
    "bundled": "Included with RadeonChat",
    "pip": "Came with llama-cpp-python",
}


class BackendStatus(Struct, frozen=True):
    backend: Backend
    state: State
    summary: str  # a sentence or two
    download_bytes: int | None = None  # an estimate
    reason: Finding | None = None  # why it is not usable
    engine: Engine | None = None  # the one that a load would use, or would try first if none works
    notes: tuple[Finding, ...] = ()
    removable_bytes: int = 0

    @property
    def usable(self) -> bool:
        return self.state in ("passed", "untested")

    @property
    def availability(self) -> str:
        """Ready if there is an engine, however it fared; else installable, buildable or unavailable."""
        return "ready" if self.engine else "unavailable" if self.observed else self.state

    @property
    def observed(self) -> str | None:
        return None if self.state in ("installable", "buildable", "unavailable") else self.state


def backend_statuses(machine: Machine, gpu: Gpu | None) -> tuple[BackendStatus, ...]:
    order: tuple[Backend, ...] = ("vulkan", "rocm", "cpu")
    return tuple(backend_status(backend, machine, gpu) for backend in order)


def backend_status(backend: Backend, machine: Machine, gpu: Gpu | None) -> BackendStatus:
    try:
        status = _as_observed(launches(backend, [gpu] if gpu else [], machine), gpu)
    except RadeonChatError as error:
        status = _without_engine(backend, machine, gpu, error.finding)
    return replace(status, removable_bytes=folder_bytes(*folders_of(backend)))


def _as_observed(found: tuple[Launch, ...], gpu: Gpu | None) -> BackendStatus:
    """A load goes down this list until one works."""
    seen = [last_observed(launch, gpu) for launch in found]
    place = next((place for place, observation in enumerate(seen) if not observation.reason), 0)
    # A folder of links stands just before the engine that it was made from.
    launch = next(one for one in found[place:] if not one.engine.folder.is_relative_to(fast_cpu_home()))
    notes = list(launch.notes)
    for skipped, observation in zip(found[:place], seen, strict=False):
        if observation.reason and not skipped.engine.folder.is_relative_to(fast_cpu_home()):
            title = f"The engine in {skipped.engine.folder} is passed over. {observation.reason.title}"
            notes.append(replace(observation.reason, title=title, severity="warning"))
    state, reason, summary = seen[place].state, seen[place].reason, f"{_ORIGINS[launch.engine.origin]}."
    return BackendStatus(launch.backend, state, summary, None, reason, launch.engine, tuple(notes))


def _without_engine(backend: Backend, machine: Machine, gpu: Gpu | None, reason: Finding) -> BackendStatus:
    reason = (barred := obstacle(backend, machine, gpu)) or reason
    if reason.cause == "gpu_permission":
        return BackendStatus(backend, "needs_permission", reason.title, reason=reason)
    if not barred and reason.cause in ("library_missing", "vulkan_driver_missing"):
        return BackendStatus(backend, "failed", reason.title, reason=reason)
    # A finding that points elsewhere, to the driver say, is not cured by any engine.
    if barred or reason.action != "open_engines":
        return BackendStatus(backend, "unavailable", reason.title, reason=reason)
    try:
        offer = offer_for(backend, machine, gpu)
    except RadeonChatError as error:
        state: State = "buildable" if error.finding.action == "open_engines" else "unavailable"
        return BackendStatus(backend, state, error.finding.title, reason=error.finding)
    what = " and ".join(["the engine"] * offer.wheel + ["AMD's ROCm runtime"] * bool(offer.runtime_target))
    words = [f"Installing downloads {what}, about {format_bytes(offer.download_bytes)}."]
    if reason.cause != "engine_missing":
        words.insert(0, reason.title)
    elif backend == "vulkan" and gpu is None:
        words.insert(0, "The system shows no graphics card, so this is unlikely to help.")
    if backend == "rocm" and machine.os == "windows" and gpu and dropped_on_windows(gpu.gfx):
        words.append(
            "AMD no longer supports this card in it, so it may find no GPU. Vulkan is the safe choice."
        )
    return BackendStatus(backend, "installable", " ".join(words), offer.download_bytes, reason)
