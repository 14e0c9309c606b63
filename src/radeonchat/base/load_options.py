"""What the user fixed about how a model runs. None means automatic."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Backend = Literal["rocm", "vulkan", "cpu"]
KvType = Literal["f16", "q8_0", "q4_0"]

BACKEND_NAMES: dict[str, str] = {"rocm": "ROCm", "vulkan": "Vulkan", "cpu": "CPU"}
MIN_CONTEXT = 32
MAX_CONTEXT = 2**24
MAX_LAYERS = 2**16
MAX_THREADS = 512
MAX_SLOTS = 16


class LoadOptions(Struct, frozen=True, omit_defaults=True):
    backend: Backend | None = None
    device: str | None = None  # a PCI address, or the engine's name for a device that has none
    all_gpus: bool = False
    layers: Annotated[int, Meta(ge=0, le=MAX_LAYERS)] | None = None
    context: Annotated[int, Meta(ge=MIN_CONTEXT, le=MAX_CONTEXT)] | None = None
    kv_type: KvType | None = None
    cpu_expert_layers: Annotated[int, Meta(ge=0, le=MAX_LAYERS)] | None = None
    flash_attention: bool | None = None
    threads: Annotated[int, Meta(ge=1, le=MAX_THREADS)] | None = None
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)] | None = None  # requests answered at once
    micro_batch: Annotated[int, Meta(ge=32, le=8192)] | None = None
    cpu_ffn_layers: Annotated[int, Meta(ge=0, le=MAX_LAYERS)] | None = None  # 0 moves only whole layers
    expert_cache: bool | None = None
    mtp: bool | None = None
    draft: str | None = None  # the path of a smaller model that guesses ahead
    projector: str | None = None  # a path, in place of the one found beside the model
