"""Bold, italic and struck text in scripts that put no space around it."""

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline


def allow_emphasis_beside_cjk(parser: "MarkdownIt") -> None:
    """CommonMark wants a space outside stars that touch punctuation. Here a CJK character will do."""
    from markdown_it.rules_inline import emphasis, strikethrough

    parser.inline.ruler.at("emphasis", partial(_relaxed, emphasis.tokenize))
    parser.inline.ruler.at("strikethrough", partial(_relaxed, strikethrough.tokenize))


def _relaxed(rule: Callable[["StateInline", bool], bool], state: "StateInline", silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if not rule(state, silent):
        return False
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    if state.src[start] != "_" and (_is_cjk(before) or _is_cjk(after)):
        for delimiter in state.delimiters[known:]:
            delimiter.open |= not after.isspace()
            delimiter.close |= not before.isspace()
    return True


def _is_cjk(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F", "H")
