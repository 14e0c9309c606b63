"""What the runtime tells the fronts: one frozen snapshot after each change."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES, Backend, LoadOptions
from radeonchat.hardware import Machine
from radeonchat.models import ModelInfo
from radeonchat.planning import Budget, Plan
from radeonchat.runtime.learned.speeds import SpeedHistory
from radeonchat.runtime.learned.winners import Outlook
from radeonchat.worker.protocol import Placement, ProjectorLoaded

Phase = Literal["idle", "checking", "loading", "warming", "ready", "reading", "writing", "measuring"]
Health = Literal["none", "good", "partial", "bad"]


class Loaded(Struct, frozen=True):
    """A running model: what was planned, and what was then measured."""

    backend: Backend
    device: str  # as in LoadOptions.device; "cpu" for the CPU
    device_name: str
    plan: Plan
    placement: Placement
    fell_back: bool  # it runs on another backend than the one asked for, or than the GPU deserves
    used_bytes: int | None = None  # GPU memory by the driver's count
    setbacks: tuple[str, ...] = ()  # the causes of what was found while loading
    projector: ProjectorLoaded | None = None  # once a picture has called for it
    suits_long_chats: bool = True  # if not, the first long chat loads it again, with the feed-forward split


class HostState(Struct, frozen=True):
    """One model, whether or not it is running. A request for one that is not loads it."""

    model: ModelInfo
    options: LoadOptions = LoadOptions()
    phase: Phase = "idle"
    progress: float | None = None
    loaded: Loaded | None = None
    findings: tuple[Finding, ...] = ()
    tokens_per_second: float | None = None
    load_id: int = 0  # changes whenever a load begins
    active: int = 0  # requests being answered
    waiting: int = 0  # requests waiting for a slot, or for the load
    paused_for: str = ""  # the program that game mode gave the GPU to
    outlook: Outlook | None = None
    is_spilled: bool = False
    had_long_chat: bool = False

    @property
    def trouble(self) -> str:
        """In a few words, why the model is not where it should be."""
        if self.loaded is None:
            return f"Paused for {self.paused_for}" if self.paused_for else ""
        if self.is_spilled:
            return "Spilled to RAM"
        return "Fell back" if self.loaded.fell_back else ""

    @property
    def health(self) -> Health:
        if self.loaded is None:
            return "none"
        if self.trouble:
            return "bad"
        placement = self.loaded.placement
        whole = placement.layers == placement.total_layers and not placement.cpu_expert_layers
        return "good" if whole else "partial"

    @property
    def summary(self) -> str:
        """Like "RX 7600 XT · Vulkan · 33/33 layers · 31 tok/s", after any trouble."""
        if self.loaded is None:
            return self.trouble
        placement = self.loaded.placement
        if self.loaded.backend == "cpu":
            parts = ["CPU", f"0/{placement.total_layers} layers on a GPU"]
        else:
            parts = [self.loaded.device_name, BACKEND_NAMES[self.loaded.backend]]
            parts.append(f"{placement.layers}/{placement.total_layers} layers")
        if self.trouble:
            parts.insert(0, self.trouble)
        if self.loaded.plan.cpu_ffn_layers:
            parts.append(f"attention of {self.loaded.plan.cpu_ffn_layers} more")
        if placement.cpu_expert_layers:
            parts.append("experts on CPU")
        if speed := self.tokens_per_second:
            parts.append(f"{speed:.0f} tok/s" if speed >= 10 else f"{speed:.1f} tok/s")
        return " · ".join(parts)


class State(Struct, frozen=True):
    machine: Machine | None = None  # None until detection has finished
    budget: Budget | None = None  # free memory, counting what our own workers hold as free
    selected: Path | None = None  # the user's choice; it stays after an unload
    hosts: dict[Path, HostState] = {}  # the selected model, and any other that is running or asked for
    notices: tuple[Finding, ...] = ()  # findings that belong to no host
    unusable: dict[Backend, str] = {}  # in a few words, why a backend cannot run on the chosen GPU
    speeds: SpeedHistory = SpeedHistory()

    # ---- Views of the selected host ----

    @property
    def host(self) -> HostState | None:
        return self.hosts.get(self.selected) if self.selected else None

    @property
    def model(self) -> ModelInfo | None:
        return self.host.model if self.host else None

    @property
    def options(self) -> LoadOptions:
        return self.host.options if self.host else LoadOptions()

    @property
    def phase(self) -> Phase:
        return self.host.phase if self.host else "idle"

    @property
    def progress(self) -> float | None:
        return self.host.progress if self.host else None

    @property
    def loaded(self) -> Loaded | None:
        return self.host.loaded if self.host else None

    @property
    def tokens_per_second(self) -> float | None:
        return self.host.tokens_per_second if self.host else None

    @property
    def load_id(self) -> int:
        return self.host.load_id if self.host else 0

    @property
    def health(self) -> Health:
        return self.host.health if self.host else "none"

    @property
    def trouble(self) -> str:
        return self.host.trouble if self.host else ""

    @property
    def summary(self) -> str:
        return self.host.summary if self.host else ""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The selected host's and the notices, then those of other hosts that have another cause."""
        own = (*(self.host.findings if self.host else ()), *self.notices)
        others = {finding.cause: finding for host in self.hosts.values() for finding in host.findings}
        return (*own, *(other for other in others.values() if all(other.cause != f.cause for f in own)))
