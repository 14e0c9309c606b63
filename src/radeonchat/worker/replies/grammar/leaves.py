"""Hands llguidance the schemas of single strings and numbers, and names the keywords that it refuses."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from radeonchat.worker.replies.grammar.rules import Rules, Unsupported

_COST = 20  # of compiling one, in rules


class Undecided(Unsupported):
    """llguidance could not tell whether any value fits."""


def json_leaf(rules: Rules, schema: dict[str, Any], keywords: Sequence[str]) -> str:
    body = "%json " + json.dumps(schema | {"x-guidance": {"whitespace_flexible": False}})
    require_valid(rules, body, keywords)
    return rules.add(body)


def require_valid(rules: Rules, body: str, keywords: Sequence[str]) -> None:
    rules.spend(_COST)
    if error := _error(body):
        kind = Undecided if "Unable to determine" in error else Unsupported
        raise kind(f"`{'` with `'.join(keywords)}`: {error}")


@lru_cache(maxsize=1024)
def _error(body: str) -> str:
    from llguidance import LLMatcher

    lines = LLMatcher.validate_grammar(f"start: {body}").splitlines()
    reason = next((line for line in lines if line.startswith("error: ")), lines[0] if lines else "")
    return "no value fits" if "Unsatisfiable" in reason else reason.removeprefix("error: ")[:200]
