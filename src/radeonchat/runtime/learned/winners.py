"""When a race is worth offering, and what the last one decided."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.engines import launches
from radeonchat.hardware import Gpu, Machine
from radeonchat.models import ModelInfo
from radeonchat.runtime.learned.records import TuningRecords, Winner


class Outlook(Struct, frozen=True):
    """What decides a load besides the options and the free memory."""

    winner: Winner | None = None  # of the last race with this setup
    engines: tuple[Backend, ...] = ()  # those that are installed, and that nothing keeps from the chosen GPU
    setup: str = ""  # changes with the GPU, its driver and those engines
    vulkan_drivers: str = ""


def outlook_for(records: TuningRecords, model: ModelInfo, machine: Machine, gpu: Gpu | None) -> Outlook:
    engines: dict[Backend, str] = {}
    for backend in ("vulkan", "rocm", "cpu"):
        try:
            engines[backend] = launches(backend, [gpu] if gpu else [], machine)[0].fingerprint
        except RadeonChatError:
            continue
    setup = digest(gpu and (gpu.pci, gpu.driver_version), engines)
    winner = records.read().winners.get(digest(model.fingerprint, setup))
    return Outlook(winner, tuple(engines), setup)


def with_winner(options: LoadOptions, winner: Winner | None, backend: Backend) -> LoadOptions:
    """What the race found, wherever the user has fixed nothing."""
    if winner is None or winner.backend != backend:
        return options
    found = {name: value for name, value in asdict(winner.options).items() if getattr(options, name) is None}
    if options.kv_type:
        found.pop("flash_attention", None)  # a quantised cache needs it
    return replace(options, **found)


def store_winner(
    records: TuningRecords, model: ModelInfo, outlook: Outlook, winner: Winner
) -> Finding | None:
    """Why it could not be saved, if so."""
    with records.editing() as tuning:
        tuning.winners[digest(model.fingerprint, outlook.setup)] = winner
        tuning.race_offers.add(outlook.setup)
    if problem := records.unsaved:
        return replace(problem, title=f"The winner could not be saved for later. {problem.title}")
    return None


def race_offer(records: TuningRecords, outlook: Outlook, unusable: dict[Backend, str]) -> Finding | None:
    """Once for each set of drivers and engines: if there is a choice, or an earlier result is now stale."""
    has_choice = all(backend in outlook.engines and backend not in unusable for backend in ("vulkan", "rocm"))
    if outlook.setup in records.read().race_offers or not (has_choice or records.read().winners):
        return None
    with records.editing() as tuning:
        tuning.race_offers.add(outlook.setup)
    title = "Both Vulkan and ROCm are installed." if has_choice else "A driver or an engine has changed."
    fix = "A short test shows which settings are fastest on this computer."
    return Finding("race_available", title, fix, "info", action="find_fastest")
