"""Finds out whether a backend can be used here, and on which devices, by asking a throwaway worker."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.base.settings import Settings
from radeonchat.engines import Launch, launches
from radeonchat.engines.launching.no_device import why_not_listed
from radeonchat.engines.launching.observations import Observation, note
from radeonchat.hardware import Gpu, Machine, backend_obstacle, detect, match_gpu, preferred_gpu
from radeonchat.models import ModelInfo
from radeonchat.planning import Budget, GpuBudget
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.loading.budgets import budget_for, cpu_budget, device_budget, estimate_budget
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker.protocol import Device, Devices, ListDevices

# A virus scanner reads every library on its first use.
LISTING_SECONDS = 90.0
_VISIBLE = "GGML_VK_VISIBLE_DEVICES"
_KEEP_AWAKE_SECONDS = "2"


class Target(NamedTuple):
    """One GPU as the engine, the OS and the planner see it."""

    device: Device
    gpu: Gpu | None
    budget: GpuBudget


class EngineSetup(Struct, frozen=True):
    """A way to run models: an engine, its environment and its GPUs, the chosen one first."""

    backend: Backend
    environment: dict[str, str]
    launch: Launch
    targets: tuple[Target, ...]
    budget: Budget
    machine: Machine
    chosen: Gpu | None  # the GPU that was asked for, which the engine may not list

    def key(self, target: Target) -> str:
        """Changes with anything that could change how this engine behaves on that GPU."""
        switches = sorted(item for item in self.environment.items() if item[0].startswith("GGML_VK_DISABLE"))
        driver = target.gpu.driver_version if target.gpu else None
        return self.backend + digest(
            self.launch.fingerprint,
            target.budget.id,
            target.device.description,
            target.device.driver,
            driver,
            switches,
        )

    def model_key(self, model: ModelInfo) -> str:
        return digest(model.fingerprint, [self.key(target) for target in self.targets[:1]])

    def narrowed(self, targets: Sequence[Target]) -> tuple[dict[str, str], tuple[str, ...]]:
        """An environment in which no other GPU is touched, and the names that these devices have in it."""
        environment, names = dict(self.environment), tuple(target.device.name for target in targets)
        if self.backend == "rocm" and targets and sys.platform == "win32":
            # Only now is HIP's order known. An integrated GPU left visible can make rocBLAS abort.
            environment["HIP_VISIBLE_DEVICES"] = ",".join(name.removeprefix("ROCm") for name in names)
            return environment, tuple(f"ROCm{number}" for number in range(len(targets)))
        if self.backend != "vulkan" or not targets:
            return environment, names
        if not targets[0].budget.integrated:
            # A card with no display falls asleep, and its memory is moved out to RAM.
            environment.setdefault("GGML_VK_KEEPALIVE", _KEEP_AWAKE_SECONDS)
        if all(target.device.vulkan_index is not None for target in targets):
            environment[_VISIBLE] = ",".join(str(target.device.vulkan_index) for target in targets)
            names = tuple(f"Vulkan{number}" for number in range(len(targets)))
        return environment, names


def list_devices(environment: dict[str, str], launch: Launch, cancel: threading.Event) -> tuple[Devices, str]:
    """By a throwaway worker, with what the engine printed."""
    with WorkerProcess(environment) as worker:
        command = ListDevices(ask_vulkan=launch.backend == "vulkan")
        return worker.call(command, Devices, cancel, patience=LISTING_SECONDS, stop_seconds=0), worker.errors


Lister = Callable[[dict[str, str], Launch, threading.Event], tuple[Devices, str]]


def find_setups(
    backend: Backend,
    machine: Machine,
    device: str | None,
    several: bool,
    records: MachineCache,
    cancel: threading.Event,
    lister: Lister = list_devices,
    *,
    asked_for: bool = False,
) -> Iterator[EngineSetup | Finding]:
    """For each engine of that backend, best first: its setup, or why there is none."""
    chosen = preferred_gpu(machine, device)
    gpus = [chosen] if chosen else []
    if several:
        gpus += [
            g
            for g in machine.gpus
            if g != chosen and not g.integrated and not backend_obstacle(g, backend, machine)
        ]
    try:
        candidates = launches(backend, gpus, machine)
    except RadeonChatError as error:
        yield error.finding
        return
    for launch in candidates:
        if backend == "cpu":
            # A driver that crashes on start-up must not take the last resort with it.
            environment = launch.environment | {"VK_LOADER_DRIVERS_DISABLE": "*", "GGML_DISABLE_VULKAN": "1"}
            yield EngineSetup(backend, environment, launch, (), cpu_budget(machine), machine, chosen)
            continue
        try:
            setup = _gpu_setup(launch, machine, gpus, device, records, cancel, lister, asked_for)
        except RadeonChatError as error:
            yield error.finding
        else:
            overheads = records.read().overheads
            targets = tuple(
                target._replace(
                    budget=replace(target.budget, overhead_bytes=overheads.get(setup.key(target)))
                )
                for target in setup.targets
            )
            yield replace(
                setup, targets=targets, budget=replace(setup.budget, gpus=tuple(t.budget for t in targets))
            )


def _gpu_setup(
    launch: Launch,
    machine: Machine,
    wanted: Sequence[Gpu],
    device: str | None,
    records: MachineCache,
    cancel: threading.Event,
    lister: Lister,
    asked_for: bool,
) -> EngineSetup:
    """Notes for each wanted GPU whether the engine lists it."""
    backend, chosen = launch.backend, next(iter(wanted), None)
    subjects: Sequence[Gpu | None] = wanted or (None,)
    key = backend + digest(launch.fingerprint, [(gpu.pci, gpu.driver_version) for gpu in wanted])
    try:
        with records.remembering_failures(key):
            environment, targets, errors, drivers = _list_targets(launch, machine, chosen, cancel, lister)
    except RadeonChatError as error:
        for gpu in subjects:
            note(launch, gpu, "listing", Observation("failed", error.finding))
        raise
    for gpu in subjects:
        unseen = (
            Observation("no_gpu", why_not_listed(backend, gpu, machine, errors, drivers))
            if not _lists(targets, gpu)
            else None
        )
        note(launch, gpu, "listing", unseen or Observation())
    if not targets:
        raise RadeonChatError(why_not_listed(backend, chosen, machine, errors, drivers, asked_for))

    def rank(target: Target) -> tuple[int, ...]:
        named = device is not None and device.lower() in (
            target.budget.id.lower(),
            target.device.name.lower(),
        )
        is_chosen = chosen is not None and target.gpu == chosen
        return (
            not named,
            target.device.software,
            not is_chosen,
            target.budget.integrated,
            -target.budget.total_bytes,
        )

    ranked = tuple(sorted(targets, key=rank))
    return EngineSetup(backend, environment, launch, ranked, cpu_budget(machine), machine, chosen)


def _lists(targets: Sequence[Target], gpu: Gpu | None) -> bool:
    """A real GPU that could not be matched to the system's may be this one."""
    return any(not gpu or one.gpu == gpu or not (one.gpu or one.device.software) for one in targets)


class _Listing(NamedTuple):
    environment: dict[str, str]  # that shows the targets
    targets: list[Target]
    errors: str  # what the engine printed
    vulkan_drivers: int


def _list_targets(
    launch: Launch, machine: Machine, chosen: Gpu | None, cancel: threading.Event, lister: Lister
) -> _Listing:
    backend = launch.backend

    def attempt(variables: dict[str, str]) -> _Listing:
        listed, errors = lister(environment := launch.environment | variables, launch, cancel)
        if not listed.gpus and listed.vulkan_drivers and os.environ.get(_VISIBLE) and not variables:
            # With no real GPU to hide, the inherited variable can only mean "use software Vulkan".
            return attempt({_VISIBLE: os.environ[_VISIBLE]})
        targets = []
        for found in (found for found in listed.gpus if found.backend == backend):
            gpu = (
                None if found.software else match_gpu(machine.gpus, found.pci, found.description, found.luid)
            )
            targets.append(Target(found, gpu, device_budget(found, gpu, backend, machine)))
        return _Listing(environment, targets, errors, listed.vulkan_drivers)

    first = attempt({})
    if backend == "vulkan" and machine.os == "windows" and chosen and not _lists(first.targets, chosen):
        # AMD's layer for laptops with two GPUs can hide either of them.
        second = attempt({"DISABLE_LAYER_AMD_SWITCHABLE_GRAPHICS_1": "1"})
        return second if _lists(second.targets, chosen) else first
    return first


def survey_budget(
    machine: Machine, settings: Settings, records: MachineCache, cancel: threading.Event
) -> Budget | None:
    """What the first GPU backend that works would have to plan with."""
    for backend in ("vulkan", "rocm"):
        for setup in find_setups(backend, machine, settings.gpu or None, True, records, cancel):
            if isinstance(setup, EngineSetup):
                return setup.budget
    return None


def current_budget(settings: Settings) -> Budget:
    """For the command line: the engine's view where it has one, else the OS's."""
    machine = detect()
    budget = survey_budget(machine, settings, MachineCache(), threading.Event()) or estimate_budget(
        machine, settings
    )
    return budget_for(budget, LoadOptions())
