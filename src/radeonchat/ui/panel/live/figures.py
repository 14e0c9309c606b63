"""What the live panel says about one reading."""

from msgspec import Struct

from radeonchat.base.text import GIB, format_bytes
from radeonchat.hardware import Reading
from radeonchat.runtime import State

UNKNOWN = "unknown"


class Figure(Struct, frozen=True):
    text: str
    value: float | None = None  # None leaves a gap in the graph
    top: float | None = None  # of the graph; None lets it follow the values
    ours: float | None = None  # the model's part of the value
    note: str = ""


def has_gpu(reading: Reading, state: State) -> bool:
    """The engine may report a GPU that the OS does not show, as in a container."""
    return reading.vram_total is not None or state.machine is None or bool(state.machine.gpus)


def figures(reading: Reading, state: State) -> dict[str, Figure]:
    of_gpu = {
        "vram": _vram(reading),
        "gpu": _measured(reading.gpu_percent, "%", 100),
        "shared": _shared(reading),
        "temperature": _measured(reading.temperature_c, " °C", 110),
        "power": _measured(reading.power_w, " W"),
    }
    if reading.asleep:
        of_gpu = dict.fromkeys(of_gpu, Figure("asleep"))
    return of_gpu | {
        "speed": _speed(state),
        "ram": _memory(reading.ram_used, reading.ram_total),
        "cpu": _measured(reading.cpu_percent, "%", 100),
    }


def _measured(value: float | None, unit: str, top: float | None = None) -> Figure:
    return Figure(UNKNOWN) if value is None else Figure(f"{value:.0f}{unit}", value, top)


def _memory(used: int | None, total: int | None, ours: int | None = None, note: str = "") -> Figure:
    if used is None:
        return Figure(f"{UNKNOWN} of {format_bytes(total)}" if total else UNKNOWN, note=note)
    text = f"{used / GIB:.1f} of {total / GIB:.1f} GiB" if total else format_bytes(used)
    return Figure(text, used, total, ours, note)


def _vram(reading: Reading) -> Figure:
    used, total, ours = reading.vram_used, reading.vram_total, reading.vram_ours
    if used is None or not ours:
        return _memory(used, total)
    note = f"RadeonChat {format_bytes(ours)} · other programs {format_bytes(max(0, used - ours))}"
    note += f"\n{format_bytes(reading.evicted)} pushed out to RAM" if reading.evicted else ""
    return _memory(used, total, min(ours, used), note)


def _shared(reading: Reading) -> Figure:
    used, ours = reading.shared_used, reading.shared_ours
    if used is None:
        return Figure(UNKNOWN)
    # The desktop's few megabytes must not fill the graph and look like a spill.
    top = GIB if used < GIB else None
    return Figure(format_bytes(used), used, top, ours, f"RadeonChat {format_bytes(ours)}" if ours else "")


def _speed(state: State) -> Figure:
    speed = state.tokens_per_second
    if state.loaded is None or not speed:
        return Figure("idle" if state.loaded else "no model")
    text = f"{speed:.0f} tok/s" if speed >= 10 else f"{speed:.1f} tok/s"
    return Figure(text, speed) if state.phase == "writing" else Figure(f"{text} (last reply)")
