"""Orders passages for a question, in the light of the conversation."""

from collections.abc import Sequence

from radeonchat.documents.search.index import Index
from radeonchat.inference import Message

Questions = Sequence[tuple[str, float]]  # texts and their weights; the one to answer is first

_QUESTION_CHARACTERS = 2000
_REPLY_CHARACTERS = 300
_EARLIER_WEIGHTS = (0.5, 0.2)
_REPLY_WEIGHT = 0.15
_TELLING_SCORE = 6.0  # about what BM25 gives for one rare word
_MEANING_SHARE = 0.5


def questions_in(messages: Sequence[Message]) -> Questions:
    """The last question, and more faintly what came before it: "And in winter?" has no subject of its own."""
    turns = [index for index, message in enumerate(messages) if message.role == "user"]
    weighted = zip(reversed(turns), (1.0, *_EARLIER_WEIGHTS), strict=False)
    questions = [(_ends_of(messages[index].text), weight) for index, weight in weighted]
    if len(turns) > 1 and (reply := messages[turns[-1] - 1]).role == "assistant":
        questions.append((reply.text[:_REPLY_CHARACTERS], _REPLY_WEIGHT))
    return [(text, weight) for text, weight in questions if text.strip()]


def keyword_scores(index: Index, questions: Questions) -> dict[int, float]:
    """Earlier turns can outweigh a vague question, but not one that names a subject of its own."""
    total: dict[int, float] = {}
    ceiling = None
    for text, weight in questions:
        scores = index.keyword_scores(text)
        best = max(scores.values(), default=0)
        ceiling = ceiling or max(best, _TELLING_SCORE)
        for id, score in scores.items():
            total[id] = total.get(id, 0) + weight * score * min(1, ceiling / best)
    return total


def merged(by_keywords: dict[int, float], by_meaning: dict[int, float]) -> list[int]:
    """Ids, best first. Scores are added rather than ranks, so that a clear lead in either one counts."""
    total: dict[int, float] = {}
    for scores, share in ((by_keywords, 1 - _MEANING_SHARE), (by_meaning, _MEANING_SHARE)):
        best = max(max(scores.values(), default=0), 1e-9)
        for id, score in scores.items():
            total[id] = total.get(id, 0) + share * max(0, score) / best
    return sorted(total, key=lambda id: (-total[id], id))


def spread(ids: Sequence[int], count: int) -> list[int]:
    """For a question that matches nothing, such as "Summarise": passages from the start to the end."""
    return list(dict.fromkeys(ids[step * len(ids) // count] for step in range(count))) if ids else []


def _ends_of(text: str) -> str:
    half = _QUESTION_CHARACTERS // 2
    return text if len(text) <= _QUESTION_CHARACTERS else f"{text[:half]} {text[-half:]}"
