"""What planning is given, and what it answers. All sizes are bytes."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import KvType


class GpuBudget(Struct, frozen=True):
    id: str
    name: str
    free_bytes: int  # counting what our own worker holds as free; planning takes its margin off
    total_bytes: int
    backend: str
    integrated: bool = False
    max_allocation: int | None = None
    bandwidth_gbps: float | None = None
    overhead_bytes: int | None = None  # what this machine's driver was seen to hold beyond the buffers
    dedicated_bytes: int = 0  # of an integrated GPU's free memory, the part that is not also system RAM
    vendor: str = ""  # as in hardware.Gpu; with `gfx`, it decides what scratch space the backend takes
    gfx: str | None = None


class Budget(Struct, frozen=True):
    gpus: tuple[GpuBudget, ...]  # the preferred one first; empty for the CPU
    ram_bytes: int  # available
    cpu_cores: int


class GpuPlan(Struct, frozen=True):
    id: str
    weights: int
    cache: int
    working: int
    overhead: int
    share: float  # its number of layers; the engine's tensor split takes these as they are
    limit: int = 0  # what the plan may take: free memory less the margin
    shaders: int = 0  # the part of `overhead` that is this model's, and so not to be remembered for others
    experts: int = 0  # the expert cache

    @property
    def buffers(self) -> int:
        """What the engine allocates; the driver's count is higher by the overhead."""
        return self.weights + self.cache + self.working + self.experts

    @property
    def total(self) -> int:
        return self.buffers + self.overhead


class DraftPlan(Struct, frozen=True):
    kind: Literal["mtp", "model"]
    path: Path | None  # None for a head inside the model's own file
    bytes: int  # its weights, cache and working space, which the plan's other figures include


class ProjectorPlan(Struct, frozen=True):
    """A projector is loaded for the first picture, so a chat without any pays nothing for it."""

    path: Path
    on_gpu: bool  # only where there is room beside the model
    bytes: int  # with its working space; once loaded, it comes on top of the plan's other figures
    max_image_tokens: int


class Plan(Struct, frozen=True):
    fits: bool
    layers: int  # whole on GPUs, as llama.cpp counts them: the blocks and one for the output
    total_layers: int
    cpu_expert_layers: int  # the experts of this many blocks, counted from the first, stay in RAM
    context: int
    kv_type: KvType
    flash_attention: bool | None  # None lets the engine use it where the device can
    micro_batch: int
    threads: int
    mmap: bool
    cpu_tensors: tuple[str, ...]  # regular expressions for tensors of GPU layers that stay in RAM
    gpus: tuple[GpuPlan, ...]  # only those in use
    kv_bytes: int  # on all devices
    gpu_bytes: int
    ram_bytes: int
    expected_tokens_per_second: float
    problem: Finding | None = None  # why it does not fit, by how much, and what would
    notes: tuple[Finding, ...] = ()  # options that were changed or are unwise
    most_layers: int = 0  # where memory runs out, were only the layers raised
    most_context: int = 0  # the same for the context; 0 if not even the shortest fits
    has_experts: bool = False
    slots: int = 1  # requests answered at once; they share `context`
    rollback: int = 0  # guesses that recurrent layers can take back
    cpu_ffn_layers: int = 0  # further layers on GPUs, whose feed-forward weights stay in RAM
    expert_cache_bytes: int = 0  # GPU memory for copies of the experts that are in RAM
    draft: DraftPlan | None = None
    projector: ProjectorPlan | None = None
    embedding: bool = False

    @property
    def summary(self) -> str:
        """Where the model would run, as a sentence."""
        where = "the GPU" if len(self.gpus) == 1 else f"{len(self.gpus)} GPUs"
        if not self.gpus:
            return "The model runs on the CPU."
        if self.cpu_ffn_layers:
            placed = f"{self.layers} of {self.total_layers} layers run on {where}"
            placed += f", and the attention of {self.cpu_ffn_layers} more"
        elif self.expert_cache_bytes:
            placed = (
                f"All layers run on {where}, with the experts in RAM and copies of the busiest on {where}"
            )
        elif self.layers < self.total_layers:
            placed = f"{self.layers} of {self.total_layers} layers run on {where}, the rest on the CPU"
            placed += ", with the experts" if self.cpu_expert_layers else ""
        elif self.cpu_expert_layers:
            placed = f"All layers run on {where}, with the experts of {self.cpu_expert_layers} on the CPU"
        else:
            placed = f"The whole model fits on {where}"
        return placed + ("." if self.kv_type == "f16" else f", using a {self.kv_type.upper()} cache.")

    def loads_like(self, other: "Plan") -> bool:
        """Whether loading `other` in its place would change nothing that a user sees."""
        names = ("layers", "cpu_expert_layers", "cpu_ffn_layers", "context", "kv_type")
        return all(getattr(self, name) == getattr(other, name) for name in names)


class DryRunResult(Struct, frozen=True):
    """What the engine reported for one plan, with a figure for each of `plan.gpus`."""

    plan: Plan
    gpu_cache: tuple[int, ...]
    gpu_working: tuple[int, ...]
    ram_cache: int
    ram_working: int
