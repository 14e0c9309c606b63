"""A vision projector, through mtmd: from a picture's pixels to rows that the model reads."""

import ctypes
import importlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import MIB
from radeonchat.worker.native import library
from radeonchat.worker.native.batch import Rows, floats_at
from radeonchat.worker.native.library import llama
from radeonchat.worker.native.model import Model

_TEXT = 0
_WEIGHTS = re.compile(r"model size: +([\d.]+) MiB")
_WORKING = re.compile(r"(\S+) +compute buffer size = +([\d.]+) MiB")
_WIDTHS = re.compile(r"text model \(n_embd = (\d+)\) and mmproj \(n_embd = (\d+)\)")
_log: list[bytes] = []


class NoRoom(Exception):
    """It failed on a GPU. mtmd gives no reason, but the CPU will either work or tell."""


class TileSize(NamedTuple):
    cells: int
    positions: int


class Tile(NamedTuple):
    rows: Rows
    is_causal: bool  # otherwise its cells all see each other, and must be read in one batch
    offsets: NDArray[np.int32]  # a line for each dimension of position
    moves: NDArray[np.int32]  # 1 where that position depends on where the tile starts

    def positions(self, start: int) -> NDArray[np.int32]:
        return self.offsets + self.moves * np.int32(start)


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def _keep_log(_level: int, text: bytes, _user_data: object) -> None:
    _log.append(text)


def _take_log() -> str:
    text = b"".join(_log).decode(errors="replace")
    _log.clear()
    return text


@cache
def _mtmd() -> Any:
    os.environ["MTMD_CPP_LIB"] = str(library.ENGINE_FOLDER)
    try:
        mtmd = importlib.import_module("llama_cpp.mtmd_cpp")
    except (OSError, RuntimeError, AttributeError) as error:
        title = "This engine was built without support for pictures."
        raise failure("no_vision", title, "Install the engine again.", detail=str(error)) from error
    mtmd.mtmd_helper_log_set(_keep_log, None)
    return mtmd


class Projector:
    """`lay_out` may run beside `encode`, but two of `encode` may not."""

    def __init__(self, path: bytes, model: Model, device: str | None, threads: int, max_tokens: int) -> None:
        self._mtmd, self._width, self.device = _mtmd(), model.input_width, device
        parameters = self._mtmd.mtmd_context_params_default()
        parameters.use_gpu = device is not None
        parameters.device = device and library.device_named(device.encode())
        parameters.n_threads, parameters.image_max_tokens = threads, max_tokens
        parameters.print_timings = False
        _take_log()
        self._handle = self._mtmd.mtmd_init_from_file(path, model.handle, parameters)
        log = _take_log()
        if not self._handle:
            raise NoRoom if device else _why_not_loaded(log)
        if not self._mtmd.mtmd_support_vision(self._handle):
            self.close()
            raise wrong_projector("It is for sound, not for pictures.")
        working = _WORKING.findall(log)
        if device and device not in dict(working):  # mtmd goes on without its working memory
            self.close()
            raise NoRoom
        self.is_causal = not self._mtmd.mtmd_decode_use_non_causal(self._handle, None)
        sizes = [(device, mib) for mib in _WEIGHTS.findall(log)] + working
        self.gpu_bytes = round(sum(float(mib) for place, mib in sizes if device and place == device) * MIB)
        self.ram_bytes = round(sum(float(mib) for _, mib in sizes) * MIB) - self.gpu_bytes

    def lay_out(self, size: tuple[int, int]) -> list[list[int] | TileSize]:
        """The tiles of a picture of that size, between the tokens that the model expects around them."""
        mtmd, parts = self._mtmd, list[list[int] | TileSize]()
        with self.chunks(size, None) as chunks:
            for chunk in chunks:
                if mtmd.mtmd_input_chunk_get_type(chunk) == _TEXT:
                    count = ctypes.c_size_t()
                    tokens = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(count))
                    parts.append(delimiters := tokens[: count.value])
                    if min(delimiters, default=0) < 0:
                        raise wrong_projector("The model lacks the tokens that go around its pictures.")
                else:
                    cells = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
                    parts.append(TileSize(cells, mtmd.mtmd_input_chunk_get_n_pos(chunk)))
        return parts

    @contextmanager
    def chunks(self, size: tuple[int, int], pixels: bytes | None) -> Iterator[list[int]]:
        """The engine's own handles for the parts of `lay_out`. Without pixels they can only be counted."""
        mtmd = self._mtmd
        with ExitStack() as stack:
            bitmap = mtmd.mtmd_bitmap_init(
                *size, ctypes.cast(ctypes.c_char_p(pixels), ctypes.POINTER(ctypes.c_uint8))
            )
            stack.callback(mtmd.mtmd_bitmap_free, bitmap)
            chunks = mtmd.mtmd_input_chunks_init()
            stack.callback(mtmd.mtmd_input_chunks_free, chunks)
            marker = mtmd.mtmd_default_marker()
            text = mtmd.mtmd_input_text(marker, len(marker), False, True)
            if mtmd.mtmd_tokenize(self._handle, chunks, ctypes.byref(text), (ctypes.c_void_p * 1)(bitmap), 1):
                title = f"The model cannot take a picture of {size[0]:,} by {size[1]:,} pixels."
                raise failure("bad_picture", title, "Crop or resize it.", detail=_take_log()[-2000:])
            yield [mtmd.mtmd_input_chunks_get(chunks, n) for n in range(mtmd.mtmd_input_chunks_size(chunks))]
        _take_log()

    def encode(self, chunk: int) -> Tile:
        mtmd = self._mtmd
        if mtmd.mtmd_encode_chunk(self._handle, chunk):
            title = "The projector could not read the picture."
            raise NoRoom if self.device else failure("bad_picture", title, detail=_take_log()[-2000:])
        count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
        rows = floats_at(mtmd.mtmd_get_output_embd(self._handle), count * self._width).reshape(count, -1)
        # Such rows would spoil the cache for every slot.
        if not np.isfinite(rows).all():
            raise failure("bad_picture", "The projector's output is not made of usable numbers.")
        offsets = self._positions(chunk, count, 0)
        return Tile(rows.copy(), self.is_causal, offsets, self._positions(chunk, count, 1) - offsets)

    def _positions(self, chunk: int, count: int, start: int) -> NDArray[np.int32]:
        mtmd = self._mtmd
        if not mtmd.mtmd_decode_use_mrope(self._handle):
            return np.tile(np.arange(start, start + count, dtype=np.int32), (4, 1))
        places = (mtmd.mtmd_decoder_pos * count)()
        mtmd.mtmd_helper_image_get_decoder_pos(mtmd.mtmd_input_chunk_get_tokens_image(chunk), start, places)
        time, x, y, z = np.frombuffer(memoryview(places), np.int32).reshape(count, 4).T
        return np.stack([time, y, x, z])

    def close(self) -> None:
        self._mtmd.mtmd_free(self._handle)


def wrong_projector(reason: str, detail: str = "") -> RadeonChatError:
    title = f"The projector does not suit this model. {reason}"
    return failure(
        "wrong_projector", title, "Use the projector that was published with the model.", detail=detail
    )


def _why_not_loaded(log: str) -> RadeonChatError:
    if widths := _WIDTHS.search(log):
        return wrong_projector(f"It is for a model {widths[2]} wide, and this one is {widths[1]} wide.")
    return wrong_projector("The engine cannot read it.", log[-2000:])
