"""What each engine did when it last met a GPU. A new engine, runtime or driver starts with no record."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from radeonchat.base import folders
from radeonchat.base.digest import digest
from radeonchat.base.files import write_atomically
from radeonchat.base.findings import Finding
from radeonchat.base.load_options import Backend
from radeonchat.engines.launching.launch import Launch
from radeonchat.hardware import Gpu

Step = Literal["listing", "test"]
Observed = Literal["passed", "failed", "no_gpu", "untested"]


class Observation(Struct, frozen=True):
    state: Observed = "untested"
    reason: Finding | None = None


def note(launch: Launch, gpu: Gpu | None, step: Step, observation: Observation) -> None:
    if _read(file := _file(launch, gpu, step)) != observation:
        with suppress(OSError):
            write_atomically(file, msgspec.json.encode(observation))


def last_observed(launch: Launch, gpu: Gpu | None) -> Observation:
    """A GPU that has gone from the engine's list outweighs a test that it once passed."""
    listing = _read(_file(launch, gpu, "listing"))
    return listing if listing.reason else _read(_file(launch, gpu, "test"))


def forget_observations(backend: Backend | None = None) -> None:
    for name in [backend] if backend else get_args(Backend):
        shutil.rmtree(_folder(name), ignore_errors=True)


def _folder(backend: Backend) -> Path:
    return folders.cache_dir() / "observed" / backend


def _file(launch: Launch, gpu: Gpu | None, step: Step) -> Path:
    subject = (gpu.pci, gpu.name, gpu.driver_version) if gpu and launch.backend != "cpu" else None
    return _folder(launch.backend) / f"{digest(launch.fingerprint, subject)}-{step}.json"


def _read(file: Path) -> Observation:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=Observation)
    return Observation()
