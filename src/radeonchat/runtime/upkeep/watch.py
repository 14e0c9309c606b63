"""Follows the GPUs' readings: passes them on, notices a spill, and keeps the budget current."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import MIB, format_bytes
from radeonchat.diagnosis import finding_for
from radeonchat.hardware import Gpu, GpuUser, Monitor, Reading, SpillWatch
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.loading.starter import chosen_gpu
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.subscribers import Subscribers
from radeonchat.worker.protocol import Device, Devices, ListDevices

NOTICEABLE = 64 * MIB
_NOTICEABLE_RAM = 512 * MIB
_WORTH_BLAMING = 512 * MIB
_DRIVERS_RESERVE = 768 * MIB  # the most by which an engine sees less free memory than the OS


@dataclass
class Card:
    """A GPU, for as long as the same workers are on it."""

    gpu: Gpu
    pids: set[int]
    held: int  # by our workers, when they were loaded
    spill_watch: SpillWatch | None
    reading: Reading | None = None
    spilled: int = 0
    budgeted: int | None = None  # its free memory in the budget
    others: int = 0  # what other programs held then
    least_others: int | None = None
    grown: int = 0  # how much more than their least they hold now
    engine_view: Device | None = None

    @property
    def largest_user(self) -> GpuUser | None:
        """None unless the card is short of memory, and one program holds much of what is not ours."""
        reading = self.reading
        if not (reading and reading.users and reading.vram_total and reading.vram_used):
            return None
        is_short = reading.vram_total - reading.vram_used < self.spilled + _WORTH_BLAMING
        others = reading.vram_used - (reading.vram_ours or 0)
        return (
            reading.users[0]
            if is_short and reading.users[0].bytes >= max(_WORTH_BLAMING, others / 3)
            else None
        )


class Watch:
    """It runs on the pool's thread. Subscribers get the first GPU's readings; `latest` has every GPU's."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.subscribers = Subscribers[Reading]()
        self.cards: dict[str, Card] = {}  # by PCI address; the selected model's first
        self.latest: dict[str, Reading] = {}  # any thread may read this
        self._monitor: Monitor | None = None
        self._followed: object = None
        self._visible = False
        self._asking: Job[Devices] | None = None
        self._shown_spill: tuple[int, list[str]] = (0, [])
        pool.subscribers.add(lambda _state: self._follow())

    def set_visible(self, visible: bool) -> None:
        self._visible = visible
        self._follow()

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()

    def _workers(self) -> list[Running]:
        hosts = sorted(self._pool.hosts.values(), key=lambda host: host is not self._pool.selected)
        return [host.running for host in hosts if host.running]

    def _follow(self) -> None:
        pool, workers = self._pool, self._workers()
        if pool.machine is None:
            return
        self._monitor = self._monitor or Monitor(pool.machine, partial(pool.post, self._on_reading))
        self._monitor.set_visible(self._visible or any(host.paused_for for host in pool.hosts.values()))
        options = pool.selected.options if pool.selected else LoadOptions()
        in_use = [target.gpu for running in workers for target in running.targets]
        wanted = chosen_gpu(pool.machine, options, pool.settings.current)
        gpus = list({gpu.pci: gpu for gpu in (*in_use, wanted) if gpu}.values())
        pids = [running.worker.pid for running in workers]
        if (gpus, pids) != self._followed:
            self._followed, self.latest = (gpus, pids), {}
            self.cards = {gpu.pci: self._card(gpu, workers) for gpu in gpus}
            self._monitor.watch_all(gpus, pids)
            pool.post(self._show_spill)

    def _card(self, gpu: Gpu, workers: list[Running]) -> Card:
        on_it = [running for running in workers if gpu.pci in running.names]
        pids = {running.worker.pid for running in on_it}
        if (card := self.cards.get(gpu.pci)) and card.pids == pids:
            return card
        placed, held = sum(each.placed[gpu.pci] for each in on_it), sum(each.held[gpu.pci] for each in on_it)
        return Card(gpu, pids, held, SpillWatch(gpu, placed) if placed else None)

    def _on_reading(self, reading: Reading) -> None:
        card = self.cards.get(reading.pci or "")
        if card:
            if reading.vram_used is None and not reading.asleep:
                reading = self._from_the_engine(card, reading)
            elif card.spill_watch:
                spilled = card.spill_watch.update(reading)
                if not (spilled and card.spilled and abs(spilled - card.spilled) < NOTICEABLE):
                    card.spilled = spilled
            self._note_other_programs(card, reading)
            card.reading = reading = _completed(reading, card)
            self.latest = self.latest | {card.gpu.pci: reading}
            self._show_spill()
        if card is next(iter(self.cards.values()), None):
            self._note_ram(reading)
            self._pool.changed()
            self.subscribers.tell(reading)

    def _note_ram(self, reading: Reading) -> None:
        pool = self._pool
        in_use = any(host.running or host.loads for host in pool.hosts.values())
        if pool.budget and reading.ram_total and reading.ram_used is not None and not in_use:
            free = reading.ram_total - reading.ram_used
            if abs(free - pool.budget.ram_bytes) >= _NOTICEABLE_RAM:
                pool.budget = replace(pool.budget, ram_bytes=free)

    def _from_the_engine(self, card: Card, reading: Reading) -> Reading:
        """The OS says nothing of another vendor's memory, so an idle worker is asked."""

        def learn(name: str, job: Job[Devices]) -> None:
            with suppress(RadeonChatError, Cancelled):
                card.engine_view = next((d for d in job.result().gpus if d.name == name), None)

        for host in self._pool.hosts.values():
            running = host.ready if self._visible and not host.active else None
            if running and card.gpu.pci in running.names and (self._asking is None or self._asking.done()):
                self._asking = running.worker.submit(ListDevices(), Devices)
                self._asking.add_done_callback(partial(self._pool.post, learn, running.names[card.gpu.pci]))
        if (device := card.engine_view) is None:
            return reading
        used = device.total_bytes - device.free_bytes
        return replace(reading, vram_total=device.total_bytes, vram_used=used, vram_ours=min(used, card.held))

    def _show_spill(self) -> None:
        spilled = sum(card.spilled for card in self.cards.values())
        blamed = [
            card.largest_user.name for card in self.cards.values() if card.spilled and card.largest_user
        ]
        if (spilled, blamed) == self._shown_spill:
            return  # a banner that was dismissed stays so
        self._shown_spill = spilled, blamed
        for host in self._pool.hosts.values():
            cards = (
                [self.cards[pci] for pci in host.running.placed if pci in self.cards] if host.running else []
            )
            finding = _spill_finding([card for card in cards if card.spilled])
            host.is_spilled = finding is not None
            host.set_finding("spilled_to_ram", finding)

    def _note_other_programs(self, card: Card, reading: Reading) -> None:
        """The budget follows their changes, since the engine may see less free memory than the OS."""
        pool = self._pool
        known = (
            next((gpu for gpu in pool.budget.gpus if gpu.id == card.gpu.pci), None) if pool.budget else None
        )
        if reading.vram_used is None or any(host.loads or host.retiring for host in pool.hosts.values()):
            return
        others = reading.vram_used - (card.held if reading.vram_ours is None else reading.vram_ours)
        card.least_others = others if card.least_others is None else min(card.least_others, others)
        card.grown = others - card.least_others
        if known is None or pool.budget is None:
            return
        if known.free_bytes != card.budgeted:
            # It was measured anew, and a program may have come or gone since.
            implied = known.total_bytes - known.free_bytes
            doubt = card.held if reading.vram_ours is None else 0
            agrees = known.integrated or -NOTICEABLE - doubt < implied - others < _DRIVERS_RESERVE + doubt
            card.others, card.budgeted = others if agrees else implied, known.free_bytes
        if abs(grown := others - card.others) >= NOTICEABLE:
            card.others, card.budgeted = others, min(known.total_bytes, max(0, known.free_bytes - grown))
            gpus = (
                replace(gpu, free_bytes=card.budgeted) if gpu is known else gpu for gpu in pool.budget.gpus
            )
            pool.budget = replace(pool.budget, gpus=tuple(gpus))


def _completed(reading: Reading, card: Card) -> Reading:
    """The one set of numbers that the header, the bar, the graphs and the banner show."""
    if reading.vram_used is None or card.gpu.integrated:
        return reading
    ours = card.held - card.spilled if reading.vram_ours is None else reading.vram_ours
    return replace(reading, vram_ours=max(0, min(ours, reading.vram_used)), evicted=card.spilled)


def _spill_finding(cards: list[Card]) -> Finding | None:
    if not cards:
        return None
    amount = format_bytes(sum(card.spilled for card in cards))
    finding = finding_for(
        "spilled_to_ram", title=f"{amount} of the model was pushed out of GPU memory, which slows replies."
    )
    if user := cards[0].largest_user:
        fix = f"{user.name} holds the most of it. Close that, or fit the model to what is free now."
        return replace(finding, fix=fix)
    return finding
