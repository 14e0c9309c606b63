"""Takes requests in, and finds each its host."""

import asyncio
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, RadeonChatError, failure
from radeonchat.base.jobs import Job
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import without_surrogates
from radeonchat.diagnosis import has_trait
from radeonchat.inference import ModelRef, ReplyEvent, Request
from radeonchat.models import read_model
from radeonchat.runtime.loading.attempt import prompt_cache_folder
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.pool.recorder import ReplyRecorder
from radeonchat.runtime.pool.requests import checked, estimated_tokens
from radeonchat.runtime.pool.turns import Ticket
from radeonchat.worker import protocol

LONG_CHAT = 3000  # tokens; from here the feed-forward split repays a reload within a few replies


def no_model() -> RadeonChatError:
    return failure("no_model", "No model is chosen.", "Pick a model first.")


class Admission:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def complete(
        self, job: Job[Any], request: Request, on_event: Callable[[ReplyEvent], None] | None, client: str
    ) -> None:
        async with self._pool.arrivals:
            safe, tokens = await asyncio.to_thread(_checked_with_length, request)
            host = await self._chat_host(request.model)
            host.had_long_chat |= tokens > LONG_CHAT
            if host.had_long_chat and host.ready and not host.ready.loaded.suits_long_chats:
                host.retiring = True
            command = protocol.Complete(self._with_settings(safe, host))
            self._enqueue(host, client, Ticket(job, command, ReplyRecorder(on_event, job.cancel)))

    async def embed(
        self, job: Job[Any], model: ModelRef, texts: Sequence[str], client: str, truncate: bool
    ) -> None:
        async with self._pool.arrivals:
            clean = await asyncio.to_thread(lambda: tuple(map(without_surrogates, texts)))
            chat = self._pool.selected.options if self._pool.selected else LoadOptions()
            options = LoadOptions(backend=chat.backend, device=chat.device, threads=chat.threads)
            host = await self._running_or_new(model, options, embedding=True)
            self._enqueue(
                host, client, Ticket(job, protocol.Embed(clean, truncate), ReplyRecorder(None, job.cancel))
            )

    async def count(self, request: Request, _cancel: threading.Event) -> int:
        safe = await asyncio.to_thread(checked, request)
        host = self._pool.hosts.get(request.model.path) if request.model else self._pool.selected
        if host and (running := host.ready):
            command = protocol.Count(request=self._with_settings(safe, host))
            counting = running.worker.submit(command, protocol.Counted)
            await self._pool.thread.outcome_of(counting)
            if counting.problem and has_trait(counting.problem.cause, "refusal"):
                raise RadeonChatError(counting.problem)
            with suppress(RadeonChatError, Cancelled):  # the worker went meanwhile
                return counting.result().tokens
        return await asyncio.to_thread(estimated_tokens, safe)

    async def forget_chat(self, cache_key: str, _cancel: threading.Event) -> None:
        async with self._pool.arrivals:
            everyone = (
                ticket for host in self._pool.hosts.values() for ticket in (*host.waiting, *host.active)
            )
            jobs = [ticket.job for ticket in everyone if ticket.cache_key == cache_key]
        for job in jobs:
            job.cancel()
            await self._pool.thread.outcome_of(job)
        await self._forget(lambda key: key == cache_key)
        prefix = protocol.cache_file_prefix(cache_key)
        await asyncio.to_thread(_delete_caches, lambda name: prefix in name)

    async def clear_caches(self, keep: Collection[str], _cancel: threading.Event) -> None:
        await self._forget(lambda key: key not in keep)
        prefixes = [protocol.cache_file_prefix(key) for key in keep]
        await asyncio.to_thread(_delete_caches, lambda name: not any(prefix in name for prefix in prefixes))

    async def _forget(self, is_unwanted: Callable[[str], bool]) -> None:
        """Returns once no worker can save those chats' caches any more."""
        for host in list(self._pool.hosts.values()):
            keys = [key for key in host.cache_keys if key and is_unwanted(key)]
            for key in keys:
                if running := host.running:
                    await self._pool.thread.outcome_of(
                        running.worker.submit(protocol.Forget(key), protocol.Done)
                    )

    async def _chat_host(self, model: ModelRef | None) -> Host:
        selected, settings = self._pool.selected, self._pool.settings.current
        if selected and (model is None or model.path == selected.model.path):
            await self._notice_changed_files(selected)
            return selected
        if model is None or not (selected or settings.switch_models):
            raise no_model()
        if not settings.switch_models:
            raise Cancelled  # the user chose another model after this request was made
        options = settings.model_wishes.get(str(model.path), LoadOptions())
        return await self._running_or_new(model, options, embedding=False)

    async def _running_or_new(self, model: ModelRef, options: LoadOptions, *, embedding: bool) -> Host:
        host = self._pool.hosts.get(model.path)
        if host and (host.model.kind == "embedding") == embedding:
            await self._notice_changed_files(host)
            return self._pool.hosts.get(model.path) or self._pool.add_host(host.model, host.options)
        read = partial(read_model, model.path, "embedding" if embedding else "chat")
        return self._pool.add_host(await asyncio.to_thread(read), options)

    async def _notice_changed_files(self, host: Host) -> None:
        if running := host.ready:
            changed = await asyncio.to_thread(running.files_changed)
            host.retiring |= changed

    def _enqueue(self, host: Host, client: str, ticket: Ticket) -> None:
        if self._pool.thread.closing:
            raise Cancelled
        host.waiting.put(client, ticket)

    def _with_settings(self, request: Request, host: Host) -> Request:
        settings = self._pool.settings.current
        template = request.template or settings.model_templates.get(str(host.model.path))
        return replace(request, template=template, speculation=request.speculation and settings.speculation)


def _checked_with_length(request: Request) -> tuple[Request, int]:
    safe = checked(request)
    return safe, estimated_tokens(safe)


def _delete_caches(is_unwanted: Callable[[str], bool]) -> None:
    for path in prompt_cache_folder().glob("*"):
        if is_unwanted(path.name):
            path.unlink(missing_ok=True)
