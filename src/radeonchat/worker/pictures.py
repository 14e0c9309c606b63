"""Pictures in prompts: loads the projector for the first, lays them out in cells, and encodes each once.

Work on a GPU takes turns with the steps, on the engine's thread. Work on the CPU runs beside them.
"""

import hashlib
import io
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, failure
from radeonchat.base.text import MIB
from radeonchat.inference import Image
from radeonchat.worker import protocol
from radeonchat.worker.cache.tokens import ImageSpan, Tokens
from radeonchat.worker.calls import Call, Post
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.devices import list_devices
from radeonchat.worker.native.projector import NoRoom, Projector, Tile, TileSize
from radeonchat.worker.prompts.builder import Prompt

if TYPE_CHECKING:
    import PIL.Image

_KEPT_BYTES = 256 * MIB
_KEPT_LAYOUTS = 1024
_LEFT_FREE_ON_GPU = 128 * MIB

T = TypeVar("T")
_Layout = list[list[int] | ImageSpan]


class Pictures:
    def __init__(
        self,
        context: Context,
        spec: protocol.LoadSpec,
        post: Post,
        announce: Callable[[protocol.Event], None],
    ) -> None:
        self._context, self._spec = context, spec
        self._post, self._announce = post, announce
        self.has_projector = spec.projector is not None
        self._projector: Projector | None = None
        self._loading = threading.RLock()
        self._layouts: dict[str, _Layout] = {}
        self._encoder = ThreadPoolExecutor(1, "pictures")
        self._encodings: OrderedDict[str, Future[dict[int, Tile]]] = OrderedDict()

    # ---- On the engine's thread ----

    def preload(self, placement: protocol.Placement) -> protocol.Placement:
        self._projector = projector = self._load(lambda work: work())
        gpus = {
            name: replace(buffers, projector=projector.gpu_bytes if name == projector.device else 0)
            for name, buffers in placement.gpus.items()
        }
        return replace(placement, gpus=gpus, ram=replace(placement.ram, projector=projector.ram_bytes))

    def encoded(self, call: Call, prompt: Prompt, span: ImageSpan) -> Tile | None:
        """None while it is being encoded. Something is posted when that is over."""
        if span.sha256 not in self._encodings:
            self._make_room()
            image = next(
                part for part in prompt.parts if isinstance(part, Image) and self._key(part) == span.sha256
            )
            encoding = self._encoder.submit(self._encode, image, call)
            encoding.add_done_callback(lambda _encoding: self._post(lambda: None))
            self._encodings[span.sha256] = encoding
        self._encodings.move_to_end(span.sha256)
        encoding = self._encodings[span.sha256]
        if not encoding.done():
            return None
        if error := encoding.exception():
            del self._encodings[span.sha256]
            if isinstance(error, Cancelled):  # by another request with the same picture
                return self.encoded(call, prompt, span)
        return encoding.result()[span.tile]

    def close(self) -> None:
        self._encoder.shutdown(wait=False, cancel_futures=True)
        if self._projector and all(encoding.done() for encoding in self._encodings.values()):
            self._projector.close()

    def _make_room(self) -> None:
        """The latest stay, for edits and pauses, and so that each slot keeps the one that it is reading."""
        size = 0
        for age, (sha256, encoding) in enumerate(reversed(list(self._encodings.items()))):
            if encoding.done() and not encoding.exception():
                size += sum(tile.rows.nbytes for tile in encoding.result().values())
                if size > _KEPT_BYTES and age >= self._spec.slots:
                    del self._encodings[sha256]

    # ---- On the thread that builds prompts ----

    def cells(self, image: Image) -> int:
        return len(self.lay_out([image]))

    def lay_out(self, parts: Sequence[list[int] | Image]) -> Tokens:
        tokens = Tokens()
        for part in parts:
            for piece in self._layout(part) if isinstance(part, Image) else [part]:
                if isinstance(piece, ImageSpan):
                    tokens.add_image(piece)
                else:
                    tokens.ids += piece
        return tokens

    def _layout(self, image: Image) -> _Layout:
        if image.sha256 not in self._layouts:
            with _opened(image) as picture, self._loading:
                self._projector = self._projector or self._load(self._on_engine_thread)
                parts, is_causal = self._projector.lay_out(picture.size), self._projector.is_causal
            cells = max(part.cells for part in parts if isinstance(part, TileSize))
            if not is_causal and cells > self._context.batch_size:
                title = (
                    f"This model reads a picture in one batch of {cells:,} tokens, and the batch is smaller."
                )
                raise failure("too_large", title, "Raise the micro-batch or the context.")
            if len(self._layouts) >= _KEPT_LAYOUTS:
                self._layouts.clear()
            self._layouts[image.sha256] = [
                ImageSpan(self._key(image), number, *part) if isinstance(part, TileSize) else part
                for number, part in enumerate(parts)
            ]
        return self._layouts[image.sha256]

    # ---- Loading and encoding ----

    def _encode(self, image: Image, call: Call) -> dict[int, Tile]:
        with _opened(image) as picture:
            size, pixels = picture.size, picture.convert("RGB").tobytes()
        while True:
            projector, tiles = self._projector, {}
            assert projector is not None
            try:
                with projector.chunks(size, pixels) as chunks:
                    for number, part in enumerate(projector.lay_out(size)):
                        if call.cancelling.is_set():
                            raise Cancelled
                        if isinstance(part, TileSize):
                            work = partial(projector.encode, chunks[number])
                            tiles[number] = self._on_engine_thread(work) if projector.device else work()
                return tiles
            except NoRoom:
                with self._loading:
                    self._projector = self._load(None)
                    self._on_engine_thread(projector.close)

    def _load(self, on_gpu: Callable[[Callable[[], Projector]], Projector] | None) -> Projector:
        spec, projector = self._spec, None
        wants_gpu = bool(spec.projector and spec.projector.on_gpu and spec.devices)
        if wants_gpu and on_gpu:
            with suppress(NoRoom):
                projector = on_gpu(partial(self._open, spec.devices[0]))
        projector = projector or self._open(None)
        no_room = wants_gpu and not projector.device
        self._announce(
            protocol.ProjectorLoaded(projector.device, projector.gpu_bytes, projector.ram_bytes, no_room)
        )
        return projector

    def _open(self, device: str | None) -> Projector:
        context, wanted = self._context, self._spec.projector
        assert wanted is not None
        # A driver would rather spill into RAM, and slow every token, than refuse.
        free = sum(gpu.free_bytes for gpu in list_devices(False).gpus if gpu.name == device) if device else 0
        if free < self._file_size + _LEFT_FREE_ON_GPU and device:
            raise NoRoom
        open_for = partial(Projector, wanted.path, context.model, device, self._spec.threads)
        most = min(wanted.max_image_tokens, context.size // 2)
        projector = open_for(most)
        if not projector.is_causal and most > context.batch_size:
            projector.close()
            projector = open_for(context.batch_size)
        if projector.gpu_bytes > free:
            projector.close()
            raise NoRoom
        return projector

    @cached_property
    def _file_size(self) -> int:
        assert self._spec.projector is not None
        try:
            return Path(os.fsdecode(self._spec.projector.path)).stat().st_size
        except OSError as error:
            raise failure("no_vision", "The model's projector is gone.", "Download it again.") from error

    def _key(self, image: Image) -> str:
        """What a picture's cells hold depends on the projector too, and they outlive it on disk."""
        assert self._spec.projector is not None
        made_by = (self._spec.projector.path, self._file_size, self._spec.projector.max_image_tokens)
        return hashlib.sha256(repr((image.sha256, made_by)).encode()).hexdigest()

    def _on_engine_thread(self, work: Callable[[], T]) -> T:
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        self._post(run)
        return outcome.result()


@contextmanager
def _opened(image: Image) -> Iterator["PIL.Image.Image"]:
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(image.data), formats=["PNG", "JPEG"]) as picture:
            yield picture
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise failure("bad_picture", "A picture is damaged.", "Attach it again.") from error
