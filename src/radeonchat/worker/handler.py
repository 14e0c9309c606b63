"""Carries out the app's commands, holding at most one model."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from radeonchat.base.findings import failure
from radeonchat.inference import Progress, Request
from radeonchat.worker import protocol
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.devices import list_devices
from radeonchat.worker.native.library import start_engine
from radeonchat.worker.native.model import Model
from radeonchat.worker.placement import read_placement
from radeonchat.worker.running import RunningModel
from radeonchat.worker.spare_cores import SpareCores


class CommandHandler:
    def __init__(self, send: Callable[[protocol.Event], None], cancel: threading.Event) -> None:
        self._send, self._cancel = send, cancel
        self._cores = SpareCores()
        self._log = start_engine()
        self._model: Model | None = None
        self._model_key: object = None
        self._model_log = ""
        self._context: Context | None = None
        self._running: RunningModel | None = None

    def handle(self, command: protocol.Command) -> protocol.Event:
        match command:
            case protocol.ListDevices(ask_vulkan):
                return list_devices(ask_vulkan)
            case protocol.DryRun(spec):
                return self._open(spec, dry=True)[2]
            case protocol.Load(spec, disk):
                model, context, placement = self._open(spec, dry=False)
                if disk:
                    disk = replace(
                        disk, identity=f"{disk.identity} {spec.kv_type} {placement.flash_attention}"
                    )
                self._running = RunningModel(model, context, disk, self._send, self._cancel)
                return placement
        if self._running is None:
            raise failure("no_model", "No model is loaded.")
        match command:
            case protocol.Complete(request):
                return self._running.complete(request)
            case protocol.Count(request=Request() as request):
                return protocol.Counted(len(self._running.prompts.build(request).tokens))
            case protocol.Count(text):
                return protocol.Counted(self._running.prompts.count(text))
            case protocol.Probe(batch, singles):
                return self._running.probe(batch, singles)
            case protocol.Measure():
                return self._running.measure(command)
            case protocol.WarmUp(shaders):
                self._running.warm_up(shaders)
            case protocol.SaveCache():
                self._running.caches.put_away()
            case protocol.Forget(key):
                self._running.caches.forget(key)
        return protocol.Done()

    def _open(self, spec: protocol.LoadSpec, dry: bool) -> tuple[Model, Context, protocol.Placement]:
        if self._context:
            self._context.close()
        self._context = self._running = None
        model = self._weights_for(spec, dry)
        self._log.record()
        try:
            self._context = Context(model, spec, self._cores)
        finally:
            log = self._model_log + self._log.take()
        if not self._context.has_memory:
            raise failure("not_a_chat_model", "This model cannot write text.", "Choose a chat model.")
        return model, self._context, read_placement(log, spec, self._context.size, dry=dry)

    def _weights_for(self, spec: protocol.LoadSpec, dry: bool) -> Model:
        """Weights stay loaded when only the context changes, as after a context that did not fit."""
        key = (
            dry,
            spec.path,
            spec.devices,
            spec.split,
            spec.layers,
            spec.mmap,
            spec.repack,
            spec.cpu_tensors,
        )
        if self._model and key == self._model_key:
            return self._model
        if self._model:
            self._model.close()
        self._model = None
        self._log.record()
        try:
            self._model = Model(spec, lambda done: self._send(Progress(done)), self._cancel, dry)
        finally:
            self._model_log = self._log.take()
        self._model_key = key
        return self._model
