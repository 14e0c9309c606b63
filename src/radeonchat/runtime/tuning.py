"""When a race is worth offering, and what the last one decided."""

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.wishes import Backend
from radeonchat.engines import launches
from radeonchat.hardware import Machine
from radeonchat.models import ModelInfo
from radeonchat.runtime.ladder import AUTOMATIC_ORDER
from radeonchat.runtime.records import Records, Winner
from radeonchat.runtime.routes import digest


def installed_backends(machine: Machine) -> dict[Backend, str]:
    """Each backend that has an engine for the best GPU, with that engine's fingerprint."""
    found: dict[Backend, str] = {}
    for backend in AUTOMATIC_ORDER:
        try:
            found[backend] = launches(backend, machine.gpus[:1], machine)[0].fingerprint
        except RadeonChatError:
            continue
    return found


def _setup_key(machine: Machine) -> str:
    return digest([(gpu.pci, gpu.driver_version) for gpu in machine.gpus], installed_backends(machine))


def stored_winner(records: Records, model: ModelInfo, machine: Machine) -> Winner | None:
    winners = records.read().winners
    return winners.get(digest(model.fingerprint, _setup_key(machine))) if winners else None


def store_winner(records: Records, model: ModelInfo, machine: Machine, winner: Winner) -> None:
    setup = _setup_key(machine)
    with records.editing() as learned:
        learned.winners[digest(model.fingerprint, setup)] = winner
        learned.race_offers.add(setup)


def race_offer(records: Records, machine: Machine) -> tuple[Finding, ...]:
    """Once for each set of drivers and engines: if there is a choice, or an earlier result is now stale."""
    has_choice = {"vulkan", "rocm"} <= installed_backends(machine).keys()
    setup = _setup_key(machine)
    if setup in records.read().race_offers or not (has_choice or records.read().winners):
        return ()
    with records.editing() as learned:
        learned.race_offers.add(setup)
    title = "Both Vulkan and ROCm can run this model." if has_choice else "A driver or an engine has changed."
    fix = "A short test shows which settings are fastest on this computer."
    return (Finding("race_available", title, fix, "info", action="find_fastest"),)
