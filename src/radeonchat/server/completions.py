"""The way of one request for a completion, from its body to its last byte."""

import asyncio
import logging
from collections.abc import Callable

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import Delta, Request, Started
from radeonchat.runtime import Runtime
from radeonchat.server.activity import Activity
from radeonchat.server.bodies import read_body
from radeonchat.server.errors import ApiError, from_finding
from radeonchat.server.generation import Generation
from radeonchat.server.responder import Responder
from radeonchat.server.shapes import Shape

log = logging.getLogger(__name__)

Prepared = tuple[Request, Shape, bool]  # the last says whether to stream
_CLIENT_LEFT = 499


class Completions:
    """An ASGI endpoint. `prepare` turns a body into a request, and may take its time."""

    def __init__(self, runtime: Runtime, activity: Activity, prepare: Callable[[bytes], Prepared]) -> None:
        self._runtime, self._activity, self._prepare = runtime, activity, prepare
        self._running: set[Generation] = set()

    def cancel_all(self) -> None:
        for generation in self._running.copy():
            generation.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        number, responder = self._activity.begin(scope["path"]), Responder(scope, receive, send)
        try:
            prepared = await asyncio.to_thread(self._prepare, await read_body(HttpRequest(scope, receive)))
            await self._answer(prepared, receive, responder, number)
        except ClientDisconnect:
            self._activity.update(number, outcome="disconnected", status=_CLIENT_LEFT)
        except Exception as exception:
            error = _as_api_error(exception)
            self._activity.update(number, outcome=error.code, status=error.status)
            await responder.fail(error)

    async def _answer(self, prepared: Prepared, receive: Receive, responder: Responder, number: int) -> None:
        request, shape, stream = prepared
        generation = Generation(self._runtime, request)
        self._running.add(generation)
        left = asyncio.ensure_future(receive())  # after the body, only a disconnect can come
        left.add_done_callback(lambda _: generation.cancel())
        try:
            await self._relay(generation, shape if stream else None, responder, number)
            if left.done():
                raise ClientDisconnect
        finally:
            left.cancel()
            self._running.discard(generation)
        reply = generation.reply()
        self._activity.update(number, outcome="done", status=200, tokens=reply.tokens)
        if not stream:
            await responder.whole(shape.whole(reply))
            return
        for chunk in shape.last_chunks(reply):
            await responder.event(chunk)
        await responder.end()

    async def _relay(
        self, generation: Generation, shape: Shape | None, responder: Responder, number: int
    ) -> None:
        """Follows the work to its end, and with a shape streams it."""
        started = False
        async for event in generation.events():
            if isinstance(event, Started):
                self._activity.update(number, outcome="working", prompt_tokens=event.prompt_tokens)
                if shape and not started:
                    started = True
                    await responder.event(shape.first_chunk())
            elif isinstance(event, Delta):
                self._activity.update(number, tokens=event.tokens)
                if shape and (event.text or event.reasoning):
                    await responder.event(shape.chunk(event))
            elif started:
                await responder.keep_alive()


def _as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RadeonChatError):
        return from_finding(error.finding)
    log.error("API request failed", exc_info=error)
    return ApiError(500, "unknown", "Something unexpected went wrong. Details are in RadeonChat's log.")
