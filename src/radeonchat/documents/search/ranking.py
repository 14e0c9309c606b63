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
# These were chosen on the benchmark's tuning questions.
_COVERAGE_WEIGHT = 2
_LEAD_WEIGHT = 6
_CLEAR_LEAD = 1.5  # times the best score after the leaders
_LEADERS = 5


def questions_in(messages: Sequence[Message]) -> Questions:
    """The last question, and more faintly what came before it: "And in winter?" has no subject of its own."""
    turns = [index for index, message in enumerate(messages) if message.role == "user"]
    weighted = zip(reversed(turns), (1.0, *_EARLIER_WEIGHTS), strict=False)
    questions = [(_ends_of(messages[index].text), weight) for index, weight in weighted]
    if len(turns) > 1 and (reply := messages[turns[-1] - 1]).role == "assistant":
        questions.append((reply.text[:_REPLY_CHARACTERS], _REPLY_WEIGHT))
    return [(text, weight) for text, weight in questions if text.strip()]


def keyword_scores(index: Index, questions: Questions) -> dict[int, float]:
    """By id, on the scale of the scores by meaning.

    A passage counts for much if it has most of the question's words, or a clear lead over the rest. One that
    shares a stray word counts for little even if it is the best, or it would push out what meaning finds.
    """
    total: dict[int, float] = {}
    ceiling = full = 0.0
    for text, weight in questions:
        matches = index.matches(text)
        best = max(matches.scores.values(), default=0)
        # Earlier turns can outweigh a vague question, but not one that names a subject of its own.
        ceiling, full = ceiling or max(best, _TELLING_SCORE), full or max(matches.full, _TELLING_SCORE)
        for id, score in matches.scores.items():
            total[id] = total.get(id, 0) + weight * score * min(1, ceiling / best)
    field = max([1.0, *sorted(total.values(), reverse=True)[_LEADERS : _LEADERS + 1]])
    return {
        id: _COVERAGE_WEIGHT * (score / full) ** 2
        + _LEAD_WEIGHT * min(max(0, score / field - _CLEAR_LEAD), 1.5)
        for id, score in total.items()
    }


def merged(by_keywords: dict[int, float], by_meaning: dict[int, float]) -> list[int]:
    """Ids, best first."""
    ids = by_keywords.keys() | by_meaning.keys()
    return sorted(ids, key=lambda id: (-by_keywords.get(id, 0) - by_meaning.get(id, 0), id))


def spread(ids: Sequence[int], count: int) -> list[int]:
    """For a question that matches nothing, such as "Summarise": passages from the start to the end."""
    return list(dict.fromkeys(ids[step * len(ids) // count] for step in range(count))) if ids else []


def _ends_of(text: str) -> str:
    half = _QUESTION_CHARACTERS // 2
    return text if len(text) <= _QUESTION_CHARACTERS else f"{text[:half]} {text[-half:]}"
