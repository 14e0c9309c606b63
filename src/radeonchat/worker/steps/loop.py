"""One step: a token for every reply that is being written, and a piece of the prompts that are being read.

The engine reuses its graph only while a batch has the same sequences, in the same order, with the same
numbers of tokens. So replies are ordered by slot, and only one that is alone makes guesses.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.worker.drafting.interface import LearnedDrafter
from radeonchat.worker.native.batch import Piece
from radeonchat.worker.native.context import CacheFull, Context
from radeonchat.worker.native.projector import Tile
from radeonchat.worker.pictures import Pictures
from radeonchat.worker.steps.generation import Generation
from radeonchat.worker.steps.pacing import ReadingPace
from radeonchat.worker.steps.scheduler import Scheduler

_SECONDS_BESIDE_WRITERS = 0.25
_SECONDS_BESIDE_READERS = 2.0  # well within the time that a cancel may take

_Parts = list[tuple[Generation, Piece]]


class StepLoop:
    def __init__(
        self, context: Context, scheduler: Scheduler, pictures: Pictures, drafter: LearnedDrafter | None
    ) -> None:
        self._context, self._scheduler, self._pictures, self._drafter = context, scheduler, pictures, drafter
        self._beside_writers = ReadingPace(context, _SECONDS_BESIDE_WRITERS)
        self._beside_readers = ReadingPace(context, _SECONDS_BESIDE_READERS)
        self._pace = self._beside_readers

    def step(self) -> bool:
        """False if nothing can go on until something is posted."""
        scheduler = self._scheduler
        try:
            scheduler.end_finished()
            if scheduler.waiting:
                scheduler.admit()
            return self._step(scheduler.active)
        except CacheFull:
            scheduler.free_some()
        except Exception as error:
            scheduler.fail_active(error)
        return True

    def _step(self, active: list[Generation]) -> bool:
        writers = [each for each in active if each.token is not None]
        if len(writers) > 1:
            writers.sort(key=lambda each: each.sequence.number)
        if len(writers) < len(active) and (not writers or self._beside_writers.is_due):
            self._pace = self._beside_writers if writers else self._beside_readers
            readers = [each for each in active if each.token is None]
            if any(map(self._read_picture, readers)) or self._read_text(writers, readers):
                return True
        if writers:
            self._write(writers, may_guess=len(active) == 1)
        return bool(writers)

    # ---- Writing ----

    def _write(self, writers: list[Generation], *, may_guess: bool) -> None:
        guesses = writers[0].guess() if may_guess else []
        parts = _writing_parts(writers, guesses)
        if self._scheduler.make_room(len(writers) + len(guesses)):
            self._context.decode([piece for _, piece in parts])
            self._keep_written(parts)

    def _keep_written(self, parts: _Parts) -> None:
        # Text and the pipe are dealt with here, while a GPU works on the batch just sent.
        for generation, _ in parts:
            if generation.writer.is_due:
                generation.pass_on()
        index = 0
        for generation, piece in parts:
            sequence, guesses = generation.sequence, piece.tokens[1:]
            sequence.tokens.ids += piece.tokens
            right = generation.sample(index, guesses)
            sequence.drop_last(len(guesses) - right)
            if self._drafter:
                self._drafter.observe(sequence, piece.tokens[: 1 + right], index, True)
            index += len(piece.tokens)

    # ---- Reading ----

    @property
    def _is_shared(self) -> bool:
        scheduler = self._scheduler
        return len(scheduler.active) > 1 or any(each.has_started for each in scheduler.waiting)

    @property
    def _piece_size(self) -> int:
        return self._pace.piece if self._is_shared else self._context.batch_size

    def _read_text(self, writers: list[Generation], readers: list[Generation]) -> bool:
        room = min(self._piece_size, self._context.batch_size - len(writers))
        parts: _Parts = []
        # The shortest first, so that a quick question does not wait for a long document.
        for reader in sorted(readers, key=lambda each: len(each.to_read) - len(each.sequence.tokens)):
            _take_due_checkpoint(reader)
            start = len(reader.sequence.tokens)
            end = min(start + room, reader.to_read.text_ends(start), *reader.checkpoints[:1])
            if end > start:
                outputs = _outputs(reader, end)
                parts.append((reader, reader.sequence.piece(reader.to_read.ids[start:end], outputs)))
                room -= end - start
        count = sum(len(piece.tokens) for _, piece in parts)
        if parts and self._scheduler.make_room(len(writers) + count):
            written = _writing_parts(writers, [])
            with self._reading([reader for reader, _ in parts], count):
                self._context.decode([piece for _, piece in written + parts])
                self._keep_written(written)
                self._keep_read(parts, index=len(writers))
        return bool(parts)

    def _keep_read(self, parts: _Parts, index: int) -> None:
        for reader, piece in parts:
            # A GPU is still busy with this batch, so only those before it count.
            reader.report_reading(len(reader.sequence.tokens))
            reader.sequence.tokens.ids += piece.tokens
            if piece.outputs:
                reader.sample(index + len(piece.tokens) - 1)
            if self._drafter:
                self._drafter.observe(reader.sequence, piece.tokens, index, bool(piece.outputs))
            index += len(piece.tokens)

    def _read_picture(self, reader: Generation) -> bool:
        """A picture's cells need a batch to themselves. False if none is next, or it is not encoded yet."""
        tokens, prompt = reader.sequence.tokens, reader.to_read
        start = len(tokens)
        if prompt.ids[start] >= 0:
            return False
        first = prompt.whole(start)
        try:
            tile = self._pictures.encoded(reader.call, reader.prompt, prompt.images[first])
        except RadeonChatError as error:
            reader.outcome = error
            return True
        if tile is not None:
            _take_due_checkpoint(reader)
            self._read_tile(reader, tile, first)
        return tile is not None

    def _read_tile(self, reader: Generation, tile: Tile, first: int) -> None:
        tokens, span = reader.sequence.tokens, reader.to_read.images[first]
        done = len(tokens) - first
        end = min(done + self._piece_size, span.cells) if tile.is_causal else span.cells
        if not self._scheduler.make_room(end - done):
            return
        positions = tile.positions(reader.to_read.position(first))[:, done:end]
        outputs = _outputs(reader, first + end)
        with self._reading([reader], end - done):
            self._context.decode_rows(
                reader.sequence.number, tile.rows[done:end], positions, outputs, causal=tile.is_causal
            )
            reader.report_reading(len(tokens))
            tokens.images[first] = span
            tokens.ids += [span.id] * (end - done)
            if outputs:
                reader.sample(end - done - 1)

    @contextmanager
    def _reading(self, readers: list[Generation], count: int) -> Iterator[None]:
        """Alone, a reader can be stopped in mid-batch. In company its pieces are timed and kept short."""
        if self._is_shared:
            began = perf_counter()
            yield
            self._context.wait()
            has_more = any(
                len(each.to_read) - len(each.sequence.tokens) > self._pace.piece for each in readers
            )
            self._pace.record(count, perf_counter() - began, has_more=has_more)
            return
        try:
            with self._context.interruptible(readers[0].call.cancelling):
                yield
        except Cancelled:
            readers[0].sequence.recover_from_abort()


def _writing_parts(writers: list[Generation], guesses: list[int]) -> _Parts:
    parts = []
    for writer in writers:
        assert writer.token is not None
        writer.sampler.get_ready(writer.sequence.number)
        parts.append((writer, writer.sequence.piece([writer.token, *guesses], 1 + len(guesses))))
    return parts


def _outputs(reader: Generation, end: int) -> int:
    if end < len(reader.to_read):
        return 0
    reader.sampler.get_ready(reader.sequence.number)
    return 1


def _take_due_checkpoint(reader: Generation) -> None:
    if reader.checkpoints and reader.checkpoints[0] == len(reader.sequence.tokens):
        del reader.checkpoints[0]
        reader.sequence.take_checkpoint(reader.prompt.checkpoints)
