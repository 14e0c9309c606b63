"""Requests for embeddings and their answers, as OpenAI and Ollama write them."""

import base64
import time
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from radeonchat.inference import Vectors
from radeonchat.server.dialects.translation import check_length
from radeonchat.server.errors import invalid, unsupported

MAX_TEXTS = 2048
_Dimensions = Annotated[int, Meta(ge=1)]


class OpenAiEmbedding(Struct):
    input: str | list[Any]
    model: str = ""
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: _Dimensions | None = None
    truncate: bool = False

    def texts(self) -> list[str]:
        if not self.input:
            raise invalid("input", "is empty")
        return _texts(self.input)

    def answer(self, name: str, vectors: Vectors, began: float) -> bytes:
        rows = _rows(vectors, self.dimensions)
        written = [
            base64.b64encode(r.tobytes()).decode() if self.encoding_format == "base64" else r.tolist()
            for r in rows
        ]
        data = [
            {"object": "embedding", "index": index, "embedding": row} for index, row in enumerate(written)
        ]
        usage = {"prompt_tokens": vectors.tokens, "total_tokens": vectors.tokens}
        return msgspec.json.encode({"object": "list", "data": data, "model": name, "usage": usage})


class OllamaEmbedding(Struct):
    input: str | list[Any] = ""
    model: str = ""
    dimensions: _Dimensions | None = None
    truncate: bool = True

    def texts(self) -> list[str]:
        return _texts(self.input) if self.input else []

    def answer(self, name: str, vectors: Vectors, began: float) -> bytes:
        rows = [row.tolist() for row in _rows(vectors, self.dimensions)]
        figures = {
            "total_duration": round((time.perf_counter() - began) * 1e9),
            "prompt_eval_count": vectors.tokens,
        }
        return msgspec.json.encode({"model": name, "embeddings": rows, **figures})


class OlderOllamaEmbedding(Struct):
    prompt: str = ""
    model: str = ""
    truncate: bool = True

    def texts(self) -> list[str]:
        return _texts(self.prompt) if self.prompt else []

    def answer(self, name: str, vectors: Vectors, began: float) -> bytes:
        return msgspec.json.encode({"embedding": _rows(vectors, None)[0].tolist() if vectors.rows else []})


Embedding = OpenAiEmbedding | OllamaEmbedding | OlderOllamaEmbedding


def _texts(given: str | list[Any]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if len(texts) > MAX_TEXTS:
        raise invalid("input", f"has more than {MAX_TEXTS:,} texts")
    if not all(isinstance(text, str) for text in texts):
        fix = "in LangChain, set check_embedding_ctx_length=False"
        raise unsupported("input", f"must be text, since token ids are another model's; {fix}")
    check_length(texts)
    return texts


def _rows(vectors: Vectors, dimensions: int | None) -> list[NDArray[np.float32]]:
    rows = [np.frombuffer(row, np.float32) for row in vectors.rows]
    if dimensions is None or not rows:
        return rows
    if dimensions > len(rows[0]):
        raise invalid("dimensions", f"is more than this model's {len(rows[0])}")
    return [row[:dimensions] / (np.linalg.norm(row[:dimensions]) or np.float32(1)) for row in rows]
