"""markdown-it rules for the ways in which models mark LaTeX, leaving prices and shell variables alone."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

MAX_FORMULA = 2000  # characters; a longer one is shown as its source

_BODY = rf"([^`]{{1,{MAX_FORMULA}}}?)"
_DOLLAR_BODY = rf"((?:\\.|[^$`\n\\]){{1,{MAX_FORMULA}}})"
_INLINE_FORMS = (
    ("display", re.compile(rf"(?<!\$)\$\$(?!\$){_BODY}\$\$")),
    ("display", re.compile(rf"\\\[(?=\s|[^\]]{{0,200}}[\\^_=+](?!\])){_BODY}\\\]")),  # not \[1\]
    ("inline", re.compile(rf"\\\({_BODY}\\\)")),
    ("inline", re.compile(rf"(?<![0-9A-Za-z$])\$(?![\s,.;:)]){_DOLLAR_BODY}(?<![\s(/])\$(?![0-9A-Z{{(])")),
    (
        "inline",
        re.compile(
            rf"(?<![0-9] )(?<!\$)\$ (?=\S+ \$|[^$]{{0,200}}[\\^_=+<>(]){_DOLLAR_BODY}(?<= )\$(?! ?\d)"
        ),
    ),
)
_OPENER = re.compile(r"\$\$$|\\\[$|\\begin\{((?:equation|align|aligned|gather|multline)\*?)\}")


def add_maths(parser: "MarkdownIt") -> None:
    parser.inline.ruler.before("escape", "maths", _inline)
    parser.block.ruler.before("fence", "maths", _block, {"alt": ["paragraph", "blockquote", "list"]})


def _inline(state: "StateInline", silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    for kind, form in _INLINE_FORMS:
        if match := form.match(state.src, state.pos, state.posMax):
            if not silent:
                token = state.push("maths", "", 0)
                token.content, token.info = match[1].strip(), kind
            state.pos = match.end()
            return True
    return False


def _block(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, which may look like list items or underlines."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()

    opener = _OPENER.match(line(start))
    if opener is None or state.is_code_block(start) or _closes_an_inline_formula(state, start, silent):
        return False
    if silent:
        return True
    closer = f"\\end{{{opener[1]}}}" if opener[1] else {"$$": "$$", "\\[": "\\]"}[opener[0]]
    last = start
    while (last == start and not opener[1]) or closer not in line(last):
        if last + 1 >= end or state.isEmpty(last + 1):
            break
        last += 1
    source = "\n".join(map(line, range(start, last + 1)))
    body, closed, after = source[len(opener[0]) :].partition(closer)
    token = state.push("maths_block", "", 0)
    token.map, state.line = [start, last + 1], last + 1
    token.content = source
    if closed:
        token.meta = {
            "latex": opener[0] + body + closer if opener[1] else body.strip(),
            "after": after.strip(),
        }
    return True


def _closes_an_inline_formula(state: "StateBlock", line: int, silent: bool) -> bool:
    """As in "$$x =" on one line and the rest on the next: the inline rule takes those."""
    if not silent or state.parentType != "paragraph":
        return False
    before = state.src[state.bMarks[state.line] : state.bMarks[line]]
    return before.count("$$") % 2 == 1 or before.count("\\[") > before.count("\\]")
