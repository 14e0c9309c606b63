"""The API's routes."""

import time

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from radeonchat import __version__
from radeonchat.base.settings import SettingsStore
from radeonchat.models import ModelInfo
from radeonchat.runtime import Runtime
from radeonchat.server.activity import Activity
from radeonchat.server.completions import Completions, Prepared
from radeonchat.server.errors import ApiError, no_model
from radeonchat.server.model_names import ModelNames
from radeonchat.server.parameters import ChatParameters, Common, TextParameters, read_parameters
from radeonchat.server.shapes import ChatShape, Json, TextShape
from radeonchat.server.translation import chat_request, text_request


class Routes:
    def __init__(self, runtime: Runtime, settings: SettingsStore, activity: Activity) -> None:
        self._runtime = runtime
        self._names = ModelNames(settings)
        self._created = int(time.time())
        self._chat = Completions(runtime, activity, self._prepare_chat)
        self._text = Completions(runtime, activity, self._prepare_text)
        routes = [
            Route("/chat/completions", self._chat, methods=["POST"]),
            Route("/completions", self._text, methods=["POST"]),
            Route("/models", self._models),
            Route("/models/{name:path}", self._model),
            Route("/health", self._health),
        ]
        # Programs differ on whether the address that they are given ends in /v1.
        self.app = Starlette(
            routes=[Mount("/v1", routes=routes), *routes], exception_handlers={HTTPException: _no_route}
        )

    def cancel_all(self) -> None:
        self._chat.cancel_all()
        self._text.cancel_all()

    def _chosen_model(self, given: Common) -> ModelInfo:
        model = self._runtime.state.model
        if model is None:
            raise no_model()
        self._names.check(given.model, model)
        return model

    def _prepare_chat(self, body: bytes) -> Prepared:
        given = read_parameters(body, ChatParameters)
        model = self._chosen_model(given)
        shape = ChatShape(model.name, with_usage=_wants_usage(given))
        return chat_request(given, model.chat_template or ""), shape, given.stream

    def _prepare_text(self, body: bytes) -> Prepared:
        given = read_parameters(body, TextParameters)
        model, request = self._chosen_model(given), text_request(given)
        echo = request.prompt if given.echo and request.prompt else ""
        return request, TextShape(model.name, with_usage=_wants_usage(given), echo=echo), given.stream

    def _listing(self) -> list[Json]:
        state = self._runtime.state
        if state.model is None:
            return []
        entry = {
            "id": state.model.name,
            "object": "model",
            "created": self._created,
            "owned_by": "radeonchat",
        }
        return [entry | {"context_length": state.loaded and state.loaded.placement.context}]

    async def _models(self, request: HttpRequest) -> Response:
        return JSONResponse({"object": "list", "data": self._listing()})

    async def _model(self, request: HttpRequest) -> Response:
        for entry in self._listing():
            if entry["id"] == request.path_params["name"]:
                return JSONResponse(entry)
        return ApiError(
            404, "model_not_found", "That model is not in use. See /v1/models.", "model"
        ).response()

    async def _health(self, request: HttpRequest) -> Response:
        state = self._runtime.state
        model, loaded = state.model, state.loaded
        idle = "unloaded" if state.phase == "idle" else "loading"
        health = {
            "status": "ok" if loaded else idle if model else "no_model",
            "version": __version__,
            "model": model and model.name,
            "summary": state.summary,
            "backend": loaded and loaded.backend,
            "device": loaded and loaded.device_name,
            "fell_back": loaded and loaded.fell_back,
            "layers": loaded and loaded.placement.layers,
            "total_layers": loaded and loaded.placement.total_layers,
            "context": loaded and loaded.placement.context,
            "placement": loaded and msgspec.to_builtins(msgspec.structs.asdict(loaded.placement)),
            "findings": [
                {
                    "cause": finding.cause,
                    "title": finding.title,
                    "fix": finding.fix,
                    "severity": finding.severity,
                }
                for finding in state.findings
            ],
        }
        return JSONResponse(health, 200 if model else 503)


def _wants_usage(given: Common) -> bool:
    return bool(given.stream_options and given.stream_options.include_usage)


async def _no_route(request: HttpRequest, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    message = "The API has POST /v1/chat/completions and /v1/completions, and GET /v1/models and /health."
    return ApiError(status, "unknown_url", message).response()
