"""The user's own words. Only code is recognised in them: the rest is shown as it was typed."""

import re
from functools import cache
from typing import TYPE_CHECKING

from radeonchat.ui.transcript.markup.blocks import Code

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

INLINE_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero").enable("fence")
    parser.core.ruler.disable("inline")
    return parser


def split_code(text: str) -> list[str | Code]:
    if "```" not in text and "~~~" not in text:
        return [text]
    lines, done = re.split(r"\r\n?|\n", text), 0
    parts: list[str | Code] = []
    for token in _parser().parse(text):
        # A line of tildes is more often an underline, in a pasted log, than the start of code.
        if token.type == "fence" and token.map and (token.markup[0] == "`" or len(token.markup) == 3):
            parts.append("\n".join(lines[done : token.map[0]]).strip("\n"))
            parts.append(_code(token.info.strip(), token.content))
            done = token.map[1]
    parts.append("\n".join(lines[done:]).strip("\n"))
    return [part for part in parts if part]


def _code(beside_fence: str, lines: str) -> Code:
    """People often begin their code on the line of its fence."""
    if _LANGUAGE.fullmatch(beside_fence):
        return Code(lines.rstrip("\n"), beside_fence)
    return Code(f"{beside_fence}\n{lines}".rstrip("\n"))
