"""A loaded chat model: its slots, its pictures and its step loop, behind the commands that use them."""

import os
from collections.abc import Callable
from pathlib import Path

from radeonchat.base.findings import failure
from radeonchat.worker import protocol
from radeonchat.worker.cache.disk import DiskStore
from radeonchat.worker.cache.keeper import CacheKeeper
from radeonchat.worker.calls import Call, Post
from radeonchat.worker.checks import Checks
from radeonchat.worker.drafting.speculation import Speculator
from radeonchat.worker.loading import Opened
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.pictures import Pictures
from radeonchat.worker.steps.loop import StepLoop
from radeonchat.worker.steps.preparing import Preparer
from radeonchat.worker.steps.scheduler import Scheduler


class RunningModel:
    def __init__(
        self, opened: Opened, load: protocol.Load, post: Post, announce: Callable[[protocol.Event], None]
    ) -> None:
        context, drafter = opened.context, opened.drafter
        vocabulary = Vocabulary(context.model.handle)
        self.placement = opened.placement
        self._pictures = Pictures(context, load.spec, post, announce)
        if load.spec.projector and load.spec.projector.preload:
            self.placement = self._pictures.preload(self.placement)
        self._caches = CacheKeeper(
            context, drafter.follower if drafter else None, _disk_store(load, self.placement)
        )
        self._scheduler = Scheduler(context.size, self._caches)
        self._preparer = Preparer(context, vocabulary, self._pictures, Speculator(context, drafter), post)
        self._loop = StepLoop(context, self._scheduler, self._pictures, drafter)
        self._checks = Checks(context, self._caches, drafter, vocabulary.size)
        self.step = self._loop.step

    @property
    def is_busy(self) -> bool:
        return self._scheduler.is_busy or self._preparer.is_busy

    def handle(self, call: Call, command: protocol.Command) -> None:
        match command:
            case protocol.Complete(request):
                self._preparer.prepare(call, request, self._scheduler.add)
            case protocol.Count(request):
                self._preparer.count(call, request)
            case _:
                call.run(lambda _cancel: self._answer(call, command))

    def warm_up(
        self, call: Call, command: protocol.WarmUp, go_on: Callable[[], bool] = lambda: True
    ) -> protocol.Done:
        self._checks.warm_up(call, command.shaders, go_on)
        return protocol.Done()

    def close(self) -> None:
        self._preparer.close()
        self._pictures.close()

    def _answer(self, call: Call, command: protocol.Command) -> protocol.Event:
        match command:
            case protocol.Probe(batch, singles):
                return self._checks.probe(call, batch, singles)
            case protocol.Measure():
                return self._checks.measure(call, command)
            case protocol.WarmUp():
                self.warm_up(call, command)
            case protocol.SaveCache():
                self._caches.save_all()
            case protocol.Forget(key):
                self._preparer.forget(key)
                self._scheduler.forget(key)
            case _:
                raise failure("invalid_request", "This is not an embedding model.", "Choose one that is.")
        return protocol.Done()


def _disk_store(load: protocol.Load, placement: protocol.Placement) -> DiskStore | None:
    if not (disk := load.disk_cache):
        return None
    identity = f"{disk.identity} {load.spec.kv_type} {placement.flash_attention}"
    return DiskStore(Path(os.fsdecode(disk.folder)), identity, disk.max_bytes)
