"""Opens a model with its context and its drafter, holding at most one."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from radeonchat.base.findings import failure
from radeonchat.inference import Progress
from radeonchat.worker.calls import Call
from radeonchat.worker.drafting.interface import LearnedDrafter
from radeonchat.worker.drafting.opening import draft_file_spec, open_drafter
from radeonchat.worker.embedding import embedding_context
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.library import start_engine
from radeonchat.worker.native.model import Model, needs_own_head
from radeonchat.worker.native.spare_cores import SpareCores
from radeonchat.worker.placement import read_placement
from radeonchat.worker.protocol import LoadSpec, Placement


@dataclass
class Opened:
    context: Context
    drafter: LearnedDrafter | None
    placement: Placement


class Loader:
    def __init__(self) -> None:
        self._cores = SpareCores()
        self._log = start_engine()
        self._model: Model | None = None
        self._model_key: object = None
        self._model_log: list[str] = []
        self._opened = ExitStack()

    def open(self, call: Call, spec: LoadSpec, *, dry: bool) -> Opened:
        self._opened.close()
        model = self._weights_for(call, spec, dry)
        log, draft_log = list(self._model_log), list[str]()
        with self._recording(log):
            context = (
                embedding_context(model, spec, self._cores)
                if spec.embedding
                else Context(model, spec, self._cores)
            )
        self._opened.enter_context(closing(context))
        if not (spec.embedding or context.has_memory):
            raise failure("not_a_chat_model", "This model cannot write text.", "Choose a chat model.")
        drafter = None
        if spec.draft and not spec.embedding:
            with self._recording(draft_log):
                if own_file := draft_file_spec(spec):
                    model = Model(own_file, lambda _done: None, call.cancelling, dry)
                    self._opened.enter_context(closing(model))
                drafter = open_drafter(spec, context, model, self._cores)
            self._opened.enter_context(closing(drafter))
        placement = read_placement("".join(log), "".join(draft_log), spec, context.size, dry=dry)
        return Opened(context, drafter, placement)

    def _weights_for(self, call: Call, spec: LoadSpec, dry: bool) -> Model:
        """Weights stay loaded when only the context changes, as after a context that did not fit."""
        places = (spec.devices, spec.split, spec.layers, spec.cpu_tensors)
        key = (dry, spec.path, places, spec.mmap, spec.repack, needs_own_head(spec))
        if self._model and key == self._model_key:
            return self._model
        if self._model:
            self._model.close()
        self._model, self._model_log = None, []
        with self._recording(self._model_log):
            self._model = Model(spec, lambda done: call.send(Progress(done)), call.cancelling, dry)
        self._model_key = key
        return self._model

    @contextmanager
    def _recording(self, texts: list[str]) -> Iterator[None]:
        self._log.record()
        try:
            yield
        finally:
            texts.append(self._log.take())
