"""What the app and its worker say to each other. Imports nothing native.

Everything travels in a `Frame`. A command's id comes back on its events, and on its one answer or `Failed`.
Many commands may be under way at once.
"""

import hashlib
import os
import struct
from typing import BinaryIO, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import KvType
from radeonchat.inference import Reply, ReplyEvent, Request, Vectors

# ---- Devices and placement ----


class Device(Struct, frozen=True):
    name: str  # the engine's: "Vulkan0", "ROCm1"
    backend: str  # "vulkan", "rocm", ...
    description: str
    free_bytes: int
    total_bytes: int
    pci: str | None = None
    integrated: bool = False
    software: bool = False
    max_allocation: int | None = None
    vulkan_index: int | None = None  # in the loader's own list, as GGML_VK_VISIBLE_DEVICES counts
    driver: str = ""
    luid: int | None = None  # Windows' id of the adapter


class Buffers(Struct, frozen=True):
    weights: int = 0
    cache: int = 0
    working: int = 0
    experts: int = 0  # copies of those in RAM
    projector: int = 0  # if it was loaded with the model

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.working + self.experts + self.projector


class Placement(Struct, frozen=True, tag=True):
    """Where the engine's buffers really are."""

    gpus: dict[str, Buffers]  # by Device.name
    ram: Buffers
    layers: int
    total_layers: int
    cpu_expert_layers: int
    context: int
    flash_attention: bool
    slots: int = 1


class DraftSpec(Struct, frozen=True):
    kind: Literal["mtp", "model"]
    path: bytes | None = None  # None for a head inside the model's own file


class ProjectorSpec(Struct, frozen=True):
    path: bytes
    on_gpu: bool
    max_image_tokens: int
    preload: bool = False  # otherwise it is loaded for the first picture


class LoadSpec(Struct, frozen=True):
    path: bytes  # UTF-8 on Windows, the file system's own bytes elsewhere
    later_parts: tuple[bytes, ...] = ()  # of a split model
    devices: tuple[str, ...] = ()  # empty means the CPU
    split: tuple[float, ...] = ()  # each device's share of the layers
    layers: int = 0
    context: int = 4096
    kv_type: KvType = "f16"
    flash_attention: bool | None = None
    micro_batch: int = 512
    threads: int = 4
    mmap: bool = True
    repack: bool = True  # lets the CPU rearrange weights for its newest instructions
    cpu_tensors: tuple[str, ...] = ()  # regular expressions for tensors that stay in RAM
    slots: int = 1  # requests that share the context at once
    rollback: int = 0  # guesses that recurrent layers can take back
    expert_cache_bytes: int = 0  # GPU memory for copies of the experts that are in RAM
    draft: DraftSpec | None = None
    projector: ProjectorSpec | None = None
    embedding: bool = False  # the context embeds texts, and writes none


class DiskCache(Struct, frozen=True):
    folder: bytes
    identity: str  # of the model and the engine; the worker adds what else shapes the cache
    max_bytes: int


def cache_file_prefix(cache_key: str) -> str:
    """How the names of all of a chat's cache files begin."""
    return hashlib.sha256(cache_key.encode()).hexdigest()[:24]


# ---- Commands ----


class ListDevices(Struct, frozen=True, tag=True):
    """Answered by `Devices`."""

    ask_vulkan: bool = False  # also ask the Vulkan loader, for limits and drivers


class Load(Struct, frozen=True, tag=True):
    """Answered by `Placement`."""

    spec: LoadSpec
    disk_cache: DiskCache | None = None


class DryRun(Struct, frozen=True, tag=True):
    """Answered by `Placement`, with cache and working buffers but no weights. Allocates nothing."""

    spec: LoadSpec


class WarmUp(Struct, frozen=True, tag=True):
    """Checks that the logits make sense. Answered by `Done`."""

    # Also runs the batches of a short or a long prompt, so that the driver compiles their shaders.
    shaders: Literal["none", "short", "long"] = "none"
    when_idle: bool = False  # waits for a quiet moment, and ends early once anything else is asked


class Complete(Struct, frozen=True, tag=True):
    """Answered by `Reply`, after any number of `ReplyEvent`s."""

    request: Request


class Count(Struct, frozen=True, tag=True):
    """Answered by `Counted`: the tokens of the untrimmed prompt."""

    request: Request


class Embed(Struct, frozen=True, tag=True):
    """Answered by `Vectors`, after any number of `Progress` events."""

    texts: tuple[str, ...]
    truncate: bool = False


class Probe(Struct, frozen=True, tag=True):
    """Reads `batch` at once, then `singles` one by one. Answered by `Logits`, a row for each step."""

    batch: tuple[int, ...]
    singles: tuple[int, ...]


class Measure(Struct, frozen=True, tag=True):
    """Times reading and writing, on an emptied context. Answered by `Speed`."""

    prompt_tokens: int
    tokens: int
    seconds: float | None = None  # a slow machine stops each half early, after about this long


class SaveCache(Struct, frozen=True, tag=True):
    """Writes the chats' prompt caches to disk. Answered by `Done`."""


class Forget(Struct, frozen=True, tag=True):
    """The chat was deleted, so its prompt cache must not be saved. Answered by `Done`."""

    cache_key: str


class Cancel(Struct, frozen=True, tag=True):
    """Stops the command whose id its frame carries. Not answered."""


Command = (
    ListDevices
    | Load
    | DryRun
    | WarmUp
    | Complete
    | Count
    | Embed
    | Probe
    | Measure
    | SaveCache
    | Forget
    | Cancel
)

# ---- Results ----


class Devices(Struct, frozen=True, tag=True):
    gpus: tuple[Device, ...]
    vulkan_drivers: int = 0  # devices that the Vulkan loader knows, usable or not


class Counted(Struct, frozen=True, tag=True):
    tokens: int


class Logits(Struct, frozen=True, tag=True):
    rows: tuple[bytes, ...]  # float32


class Speed(Struct, frozen=True, tag=True):
    prompt_tokens_per_second: float
    tokens_per_second: float


class Done(Struct, frozen=True, tag=True):
    pass


class ProjectorLoaded(Struct, frozen=True, tag=True):
    """Sent unasked, when the first picture has brought the projector into memory."""

    device: str | None  # None is the CPU
    gpu_bytes: int
    ram_bytes: int
    no_room: bool = False  # it was meant for the GPU


class Heartbeat(Struct, frozen=True, tag=True):
    """Sent every second during a command, to tell a slow worker from a frozen one."""


class Failed(Struct, frozen=True, tag=True):
    """The cause "engine_error" means that the reason is on stderr, before `END_OF_ERRORS`."""

    finding: Finding


Event = (
    ReplyEvent
    | Devices
    | Placement
    | Reply
    | Vectors
    | Counted
    | Logits
    | Speed
    | Done
    | ProjectorLoaded
    | Heartbeat
    | Failed
)

Body = TypeVar("Body")


class Frame(Struct, Generic[Body], frozen=True, array_like=True):
    id: int
    body: Body


UNASKED = 0  # the id of events that belong to no command
END_OF_ERRORS = b"-- end of errors --\n"

_LENGTH = struct.Struct("<I")
_encoder = msgspec.msgpack.Encoder(enc_hook=os.fsencode)  # for a request's path
_commands = msgspec.msgpack.Decoder(Frame[Command], dec_hook=lambda kind, value: kind(os.fsdecode(value)))
_events = msgspec.msgpack.Decoder(Frame[Event])


def encode(number: int, message: Command | Event) -> bytes:
    body = _encoder.encode(Frame(number, message))
    return _LENGTH.pack(len(body)) + body


def _receive(pipe: BinaryIO) -> bytes | None:
    head = pipe.read(_LENGTH.size)
    if len(head) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(head)
    body = pipe.read(length)
    return body if len(body) == length else None


def receive_command(pipe: BinaryIO) -> Frame[Command] | None:
    """None once the other end has gone."""
    body = _receive(pipe)
    return None if body is None else _commands.decode(body)


def receive_event(pipe: BinaryIO) -> Frame[Event] | None:
    body = _receive(pipe)
    return None if body is None else _events.decode(body)
