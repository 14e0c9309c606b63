"""The API's routes."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request as HttpRequest
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import Scope

from radeonchat import __version__
from radeonchat.base.findings import Finding, failure
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import Vectors
from radeonchat.runtime import Runtime
from radeonchat.server.activity import Activity
from radeonchat.server.completions import Completions
from radeonchat.server.dialects import Dialect, Note
from radeonchat.server.dialects.anthropic import AnthropicDialect, anthropic_error
from radeonchat.server.dialects.embeddings import (
    Embedding,
    OlderOllamaEmbedding,
    OllamaEmbedding,
    OpenAiEmbedding,
)
from radeonchat.server.dialects.ollama import OllamaChat, OllamaGenerate, ollama_error
from radeonchat.server.dialects.openai import ChatDialect, TextDialect, openai_error
from radeonchat.server.dialects.parameters import read_parameters
from radeonchat.server.dialects.responses import ResponsesDialect
from radeonchat.server.dialects.wire import json_response
from radeonchat.server.http.access import AccessCheck
from radeonchat.server.http.bodies import read_body
from radeonchat.server.http.gate import Gate, record_of
from radeonchat.server.jobs import CLIENT, OpenJobs
from radeonchat.server.models import listings
from radeonchat.server.models.catalogue import Catalogue
from radeonchat.server.models.health import health

_OLLAMA_VERSION = "0.12.11"  # clients decide by it what to send


class _Named(Struct):
    model: str = ""
    name: str = ""  # as older clients of Ollama say it


class Routes:
    def __init__(
        self, runtime: Runtime, settings: SettingsStore, activity: Activity, access: AccessCheck
    ) -> None:
        self._runtime, self.jobs = runtime, OpenJobs()
        self._catalogue = catalogue = Catalogue(lambda: runtime.state, settings)

        def completing(path: str, dialect: Callable[[Note], Dialect]) -> Route:
            return Route(path, Completions(dialect, runtime, catalogue, self.jobs), methods=["POST"])

        def embedding(path: str, kind: type[Embedding]) -> Route:
            return Route(path, partial(self._embed, kind), methods=["POST"])

        versioned = [
            completing("/chat/completions", ChatDialect),
            completing("/completions", TextDialect),
            completing("/responses", ResponsesDialect),
            completing("/messages", AnthropicDialect),
            Route("/messages/count_tokens", self._count_tokens, methods=["POST"]),
            embedding("/embeddings", OpenAiEmbedding),
            _get_route("/models", self._models),
            _get_route("/models/{name:path}", self._model),
            _get_route("/health", lambda _: json_response(*health(runtime.state))),
        ]
        version = {"version": _OLLAMA_VERSION, "radeonchat": __version__}
        ollama = [
            completing("/chat", OllamaChat),
            completing("/generate", OllamaGenerate),
            embedding("/embed", OllamaEmbedding),
            embedding("/embeddings", OlderOllamaEmbedding),
            _get_route("/tags", lambda _: json_response(listings.ollama_tags(catalogue.offers()))),
            _get_route("/ps", lambda _: json_response(listings.ollama_running(catalogue.offers()))),
            Route("/show", self._show, methods=["POST"]),
            _get_route("/version", lambda _: json_response(version)),
        ]
        greeting = _get_route("/", lambda _: PlainTextResponse("RadeonChat is running"))
        self.app = Starlette(
            # Programs differ on whether the address that they are given ends in /v1.
            routes=[Mount("/v1", routes=versioned), Mount("/api", routes=ollama), *versioned, greeting],
            middleware=[Middleware(Gate, activity, access, _error_response)],
            exception_handlers={HTTPException: _no_route},
        )

    async def _count_tokens(self, http: HttpRequest) -> Response:
        record = record_of(http.scope)
        find_model = partial(self._catalogue.chat_model, note=record.note)
        body = await read_body(http)
        request = await asyncio.to_thread(AnthropicDialect(record.note).parse, body, find_model)
        record.prompt_tokens = await self.jobs.result(self._runtime.count(request), http.receive)
        return json_response({"input_tokens": record.prompt_tokens})

    async def _embed(self, kind: type[Embedding], http: HttpRequest) -> Response:
        record, began = record_of(http.scope), time.perf_counter()
        given = await asyncio.to_thread(read_parameters, await read_body(http), kind, record.note)
        texts = given.texts()
        model = await asyncio.to_thread(self._catalogue.embedder, given.model, record.note)
        record.model, vectors = model.name, Vectors((), 0)
        if texts:
            job = self._runtime.embed(model, texts, client=CLIENT, truncate=given.truncate)
            vectors = await self.jobs.result(job, http.receive)
        record.prompt_tokens = vectors.tokens
        answer = await asyncio.to_thread(given.answer, model.name, vectors, began)
        return Response(answer, media_type="application/json")

    async def _show(self, http: HttpRequest) -> Response:
        note, body = record_of(http.scope).note, await read_body(http)

        def describe() -> Response:
            given = read_parameters(body, _Named, note)
            return json_response(
                listings.ollama_show(self._catalogue.described(given.model or given.name, note))
            )

        return await asyncio.to_thread(describe)

    def _models(self, http: HttpRequest) -> Response:
        listing = listings.anthropic_list if _is_anthropic(http.scope) else listings.openai_list
        return json_response(listing(self._catalogue.offers()))

    def _model(self, http: HttpRequest) -> Response:
        entry = listings.anthropic_entry if _is_anthropic(http.scope) else listings.openai_entry
        name, note = http.path_params["name"], record_of(http.scope).note
        listed = (offer for offer in self._catalogue.offers() if offer.name == name)
        return json_response(entry(next(listed, None) or self._catalogue.described(name, note)))


def _get_route(path: str, answer: Callable[[HttpRequest], Response]) -> Route:
    """A GET that is answered on a thread, where it may wait for the disk."""

    async def endpoint(http: HttpRequest) -> Response:
        return await asyncio.to_thread(answer, http)

    return Route(path, endpoint)


def _is_anthropic(scope: Scope) -> bool:
    is_its_route = scope["path"].removeprefix("/v1").startswith("/messages")
    return is_its_route or "anthropic-version" in Headers(scope=scope)


def _error_response(scope: Scope, finding: Finding) -> Response:
    if scope["path"].startswith("/api/"):
        return ollama_error(finding)
    return anthropic_error(finding) if _is_anthropic(scope) else openai_error(finding)


async def _no_route(request: HttpRequest, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 405:
        raise failure("wrong_method", f"This route does not take {request.method}.")
    title = (
        "The API has POST /v1/chat/completions, /v1/completions, /v1/responses, /v1/embeddings and"
        " /v1/messages; GET /v1/models and /health; and Ollama's /api/chat, generate, embed, tags, show,"
        " ps and version."
    )
    raise failure("unknown_url", title)
