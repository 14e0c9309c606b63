"""The worker for a load. Starting one is slow, so one is used for all that it can be."""

import threading

from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.load_options import LoadOptions
from radeonchat.engines import Launch
from radeonchat.hardware import Machine
from radeonchat.runtime.learned.records import Listing, TuningRecords
from radeonchat.runtime.loading.setups import LISTING_SECONDS, EngineSetup, Target, list_devices
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker.protocol import Device, Devices, ListDevices


class SpareWorker:
    """It may have listed the devices, or hold the weights of a plan whose context did not fit."""

    def __init__(self, tuning: TuningRecords, machine: Machine, options: LoadOptions) -> None:
        self._tuning = tuning
        self._all_gpus = options.all_gpus
        drivers = [(gpu.pci, gpu.driver_version) for gpu in machine.gpus]
        self._choice = (drivers, options.device, options.all_gpus)
        self._kept: tuple[dict[str, str], WorkerProcess] | None = None

    def worker_for(self, environment: dict[str, str]) -> WorkerProcess:
        if not (self._kept and self._kept[0] == environment and self._kept[1].alive):
            self.close()
            self._kept = environment, WorkerProcess(environment)
        return self._kept[1]

    def hand_over(self) -> None:
        self._kept = None

    def close(self) -> None:
        if self._kept:
            self._kept[1].close()
        self._kept = None

    def list_devices(
        self, environment: dict[str, str], launch: Launch, cancel: threading.Event
    ) -> tuple[Devices, str]:
        """Asks a worker that sees only the GPU of last time, if that is still there. It then loads."""
        if known := self._tuning.read().listings.get(self._key(launch, environment)):
            worker = self.worker_for(environment | known.variables)
            command = ListDevices(launch.backend == "vulkan")
            listed = worker.call(command, Devices, cancel, patience=LISTING_SECONDS, stop_seconds=0)
            if [_identity(device) for device in listed.gpus] == [_identity(known.device)]:
                return replace(listed, gpus=(replace(listed.gpus[0], name=known.device.name),)), worker.errors
            self.close()
        return list_devices(environment, launch, cancel)

    def remember(self, setup: EngineSetup, used: tuple[Target, ...]) -> None:
        """Only where no later plan could want another GPU."""
        unused = [target for target in setup.targets if target not in used]
        if (
            used != setup.targets[:1]
            or self._all_gpus
            or not all(target.budget.integrated for target in unused)
        ):
            return
        variables = dict(setup.narrowed(used)[0].items() - setup.environment.items())
        listing = Listing(variables, replace(used[0].device, free_bytes=0))
        with self._tuning.editing() as tuning:
            tuning.listings[self._key(setup.launch, setup.environment)] = listing

    def _key(self, launch: Launch, environment: dict[str, str]) -> str:
        added = sorted(environment.items() - launch.environment.items())
        return digest(launch.backend, launch.fingerprint, added, self._choice)


def _identity(device: Device) -> tuple[object, ...]:
    return device.backend, device.description, device.pci, device.vulkan_index, device.driver
