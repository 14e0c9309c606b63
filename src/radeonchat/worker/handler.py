"""Passes each of the app's commands to what carries it out."""

import importlib
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from radeonchat.base.findings import failure
from radeonchat.worker import protocol
from radeonchat.worker.calls import Call, Post
from radeonchat.worker.embedding import Embedder
from radeonchat.worker.loading import Loader
from radeonchat.worker.native.devices import list_devices

if TYPE_CHECKING:
    from radeonchat.worker.running import RunningModel

# These need the context to themselves.
_EXCLUSIVE = (protocol.Load, protocol.DryRun, protocol.WarmUp, protocol.Probe, protocol.Measure)


class CommandHandler:
    def __init__(self, post: Post, announce: Callable[[protocol.Event], None]) -> None:
        self._post, self._announce = post, announce
        self._loader = Loader()
        self._running: RunningModel | Embedder | None = None
        self._deferred: deque[tuple[Call, protocol.Command]] = deque()
        self._idle_work: deque[tuple[Call, protocol.WarmUp]] = deque()

    def handle(self, call: Call, command: protocol.Command) -> None:
        if isinstance(command, protocol.WarmUp) and command.when_idle:
            self._idle_work.append((call, command))
        elif isinstance(command, _EXCLUSIVE) and self._is_busy:
            self._deferred.append((call, command))
        elif isinstance(command, protocol.ListDevices):
            call.run(lambda _cancel: list_devices(command.ask_vulkan))
        elif isinstance(command, protocol.Load | protocol.DryRun):
            call.run(lambda _cancel: self._open(call, command))
        else:
            self._model.handle(call, command)

    def step(self) -> bool:
        """Does a little of what is under way. False if there is nothing to do until something is posted."""
        if self._running and self._running.step():
            return True
        if not self._deferred or self._is_busy:
            return False
        call, command = self._deferred.popleft()
        try:
            self.handle(call, command)
        except Exception as error:
            call.fail(error)
        return True

    @property
    def has_idle_work(self) -> bool:
        return bool(self._idle_work) and not self._is_busy

    def work_while(self, is_quiet: Callable[[], bool]) -> None:
        call, command = self._idle_work.popleft()
        call.run(lambda _cancel: self._model.warm_up(call, command, is_quiet))

    @property
    def _is_busy(self) -> bool:
        return bool(self._running and self._running.is_busy)

    @property
    def _model(self) -> "RunningModel | Embedder":
        if self._running is None:
            raise failure("no_model", "No model is loaded.")
        return self._running

    def _open(self, call: Call, command: protocol.Load | protocol.DryRun) -> protocol.Placement:
        if self._running:
            self._running.close()
        self._running, spec = None, command.spec
        if isinstance(command, protocol.DryRun):
            return self._loader.open(call, spec, dry=True).placement
        if spec.embedding:
            opened = self._loader.open(call, spec, dry=False)
            self._running = Embedder(opened.context)
            return opened.placement
        # Templates and parsers are imported while the engine reads the weights.
        threading.Thread(target=importlib.import_module, args=["radeonchat.worker.running"]).start()
        opened = self._loader.open(call, spec, dry=False)
        from radeonchat.worker.running import RunningModel

        self._running = RunningModel(opened, command, self._post, self._announce)
        return self._running.placement
