"""When a race is worth offering, and what the last one decided."""

from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.engines import launches
from radeonchat.hardware import Gpu, Machine
from radeonchat.models import ModelInfo
from radeonchat.runtime.loading.ladder import AUTOMATIC_ORDER
from radeonchat.runtime.machine_cache import MachineCache, Winner
from radeonchat.runtime.state import Outlook


def installed_backends(machine: Machine, gpu: Gpu | None) -> dict[Backend, str]:
    """Each backend that has an engine for that GPU, with that engine's fingerprint."""
    found: dict[Backend, str] = {}
    for backend in AUTOMATIC_ORDER:
        try:
            found[backend] = launches(backend, [gpu] if gpu else [], machine)[0].fingerprint
        except RadeonChatError:
            continue
    return found


def _setup_key(machine: Machine, gpu: Gpu | None) -> str:
    return digest(gpu and (gpu.pci, gpu.driver_version), installed_backends(machine, gpu))


def outlook_for(records: MachineCache, model: ModelInfo, machine: Machine, gpu: Gpu | None) -> Outlook:
    winners = records.read().winners
    winner = winners.get(digest(model.fingerprint, _setup_key(machine, gpu))) if winners else None
    return Outlook(winner, installed_backends(machine, gpu))


def with_winner(options: LoadOptions, winner: Winner | None, backend: Backend) -> LoadOptions:
    """What the race found, wherever the user has fixed nothing."""
    if winner and winner.backend == backend and options.flash_attention is None and not options.kv_type:
        return replace(options, flash_attention=winner.flash_attention)
    return options


def store_winner(
    records: MachineCache, model: ModelInfo, machine: Machine, gpu: Gpu | None, winner: Winner
) -> None:
    setup = _setup_key(machine, gpu)
    with records.editing() as learned:
        learned.winners[digest(model.fingerprint, setup)] = winner
        learned.race_offers.add(setup)


def race_offer(records: MachineCache, machine: Machine, gpu: Gpu | None) -> tuple[Finding, ...]:
    """Once for each set of drivers and engines: if there is a choice, or an earlier result is now stale."""
    both_installed = {"vulkan", "rocm"} <= installed_backends(machine, gpu).keys()
    has_choice = both_installed and not records.read().failures
    setup = _setup_key(machine, gpu)
    if setup in records.read().race_offers or not (has_choice or records.read().winners):
        return ()
    with records.editing() as learned:
        learned.race_offers.add(setup)
    title = "Both Vulkan and ROCm can run this model." if has_choice else "A driver or an engine has changed."
    fix = "A short test shows which settings are fastest on this computer."
    return (Finding("race_available", title, fix, "info", action="find_fastest"),)
