"""Search by meaning: embeds passages and questions, and compares them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.digest import digest
from radeonchat.documents.search.index import Index
from radeonchat.inference import ModelRef

Embed = Callable[[Sequence[str]], Sequence[bytes]]

_BATCH = 16
_CANDIDATES = 200
# What a family was trained to find before a question, and before a passage.
_PREFIXES = {
    "qwen3": ("Instruct: Given a question, retrieve passages that answer it\nQuery:", ""),
    "embeddinggemma": ("task: search result | query: ", "title: none | text: "),
    "nomic": ("search_query: ", "search_document: "),
    "e5-": ("query: ", "passage: "),
}

# The last index's ids and vectors: reading them takes far longer than searching them.
_in_memory: dict[tuple[bytes, str], tuple[NDArray[np.int64], NDArray[np.float32]]] = {}


class Meanings:
    def __init__(self, index: Index, embedder: ModelRef, embed: Embed) -> None:
        self._index, self._embed = index, embed
        status = embedder.path.stat()
        self._key = digest(embedder.path, status.st_size, status.st_mtime_ns)
        name = f"{embedder.name} {embedder.path.name}".lower()
        families = (prefixes for family, prefixes in _PREFIXES.items() if family in name)
        self._before_question, self._before_passage = next(families, ("", ""))

    def embed_passages(self, on_progress: Callable[[float], None]) -> None:
        """Each batch is saved, so this goes on from where it was stopped."""
        lacking, total = self._index.lacking_vectors(self._key), self._index.size
        for start in range(0, len(lacking), _BATCH):
            on_progress(1 - (len(lacking) - start) / total)
            ids = lacking[start : start + _BATCH]
            texts = [self._before_passage + self._index.passage(id).text for id in ids]
            self._index.add_vectors(self._key, ids, self._embed(texts))

    def scores(self, questions: Sequence[tuple[str, float]], also: Iterable[int] = ()) -> dict[int, float]:
        """Standard deviations above the average passage: of the nearest ones, and of those in `also`."""
        ids, matrix = self._matrix()
        rows = self._embed([self._before_question + text for text, _ in questions])
        weights = np.array([weight for _, weight in questions], np.float32)
        similarity = matrix @ (weights @ np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), -1))
        count = min(_CANDIDATES, len(ids))
        nearest = np.argpartition(-similarity, count - 1)[:count]
        wanted = np.concatenate([nearest, np.searchsorted(ids, np.fromiter(also, np.int64))])
        standing = (similarity[wanted] - similarity.mean()) / (similarity.std() or 1)
        return dict(zip(ids[wanted].tolist(), standing.tolist(), strict=True))

    def _matrix(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        key = self._index.contents, self._key
        if (found := _in_memory.get(key)) is None:
            _in_memory.clear()
            ids, joined = [], bytearray()
            for id, vector in self._index.vectors(self._key):
                ids.append(id)
                joined += vector
            found = _in_memory[key] = np.array(ids), np.frombuffer(joined, np.float32).reshape(len(ids), -1)
        return found
