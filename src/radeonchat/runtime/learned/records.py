"""What has been measured on this machine, and how its loads went."""

import statistics

from msgspec import Struct

from radeonchat.base import folders
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.runtime.learned.machine_cache import LearnedFile
from radeonchat.worker.protocol import Device


class Winner(Struct, frozen=True):
    backend: Backend
    options: LoadOptions = LoadOptions()  # only those that the race decided
    beat_a_gpu: bool = True  # a CPU that won because no GPU could start must not keep the GPU out afterwards


class SpeedRecord(Struct, frozen=True):
    """How fast one model wrote with one plan, under one driver and engine."""

    model: str  # its fingerprint
    plan: str  # a digest of what in the plan decides the speed
    place: str  # the GPUs, and whether the CPU has a share
    backend: Backend
    driver: str
    engine: str
    estimate: float  # the planner's, in tokens a second
    samples: tuple[float, ...] = ()  # the latest last
    day: str = ""  # of the latest
    compared: bool = False  # the user has been told that it is slower than the one before

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


class Listing(Struct, frozen=True):
    """The variables with which an engine sees only the GPU that it ran on, and what it calls that GPU."""

    variables: dict[str, str]
    device: Device


class Tuning(Struct):
    winners: dict[str, Winner] = {}
    race_offers: set[str] = set()
    speeds: tuple[SpeedRecord, ...] = ()  # the most recently used last
    listings: dict[str, Listing] = {}
    unpacked: set[str] = set()  # engines that crash on repacked weights


class TuningRecords(LearnedFile[Tuning]):
    def __init__(self) -> None:
        super().__init__(folders.data_dir() / "tuning.json", Tuning)
