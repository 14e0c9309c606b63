"""markdown-it rules for the ways in which models mark LaTeX, leaving prices and shell variables alone."""

import re
from itertools import takewhile
from typing import TYPE_CHECKING

from radeonchat.ui.transcript.markup.table_syntax import line_at

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

MAX_FORMULA = 2000  # characters; a longer one is shown as its source

_MAX_LINES = 80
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
_ENVIRONMENTS = "equation|(?:fl)?align(?:ed)?(?:at)?|gather|multline|eqnarray|displaymath|cases|[pbv]matrix"
_DOLLARS = r"(?<![$\\])\$\$(?!\$)"
# Code and closed formulas are matched only to be passed over.
_OPENER = re.compile(
    rf"`[^`]*`|{_DOLLARS}.{{1,{MAX_FORMULA}}}?\$\$|\\\[.{{0,{MAX_FORMULA}}}?\\\]"
    rf"|(?P<open>{_DOLLARS}|(?<!\\)\\\[|^\\begin\{{(?P<environment>(?:{_ENVIRONMENTS})\*?)\}})"
)
_MATHS_SIGN = re.compile(r"[\\^_=+]")
_NOT_MATHS = re.compile(r"`|^(?:~~~|#+ )")
_SENTENCE = re.compile(r"(?:[^\W\d_]{2,},? ){2}[^\W\d_]{2,}")


def add_maths(parser: "MarkdownIt") -> None:
    parser.inline.ruler.before("escape", "maths", _inline)
    parser.block.ruler.before("lheading", "maths", _block, {"alt": ["paragraph", "blockquote"]})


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
    """A formula over several lines, which may be blank, or look like list items or underlines."""
    first = line_at(state, start)
    opener = next((match for match in _OPENER.finditer(first) if match["open"]), None)
    if opener is None or state.is_code_block(start):
        return False
    environment, before = opener["environment"], first[: opener.start()]
    closer = f"\\end{{{environment}}}" if environment else {"$$": "$$", "\\[": "\\]"}[opener[0]]
    lines = _lines_until(closer, first[opener.end() :], state, start, end)
    body, closed, after = "\n".join(lines).partition(closer)
    stands_alone = bool(environment) or first == opener[0]
    if closed and (stands_alone or _MATHS_SIGN.search(body) or not (before or after)):
        latex = opener[0] + body + closer if environment else body.strip()
        meta = {"before": before.strip(), "latex": latex, "after": after.strip()}
    elif stands_alone:  # still being written
        lines, meta = [first, *takewhile(bool, lines[1:])], {}
    else:
        return False
    if not silent:
        token = state.push("maths_block", "", 0)
        state.line = start + len(lines)
        token.map, token.content, token.meta = [start, state.line], "\n".join(lines), meta
    return True


def _lines_until(closer: str, rest: str, state: "StateBlock", start: int, end: int) -> list[str]:
    """Up to the line with the closer, or else as far as the formula can reach."""
    lines, length, number = [rest], len(rest), start + 1
    while closer not in lines[-1] and number < min(end, start + _MAX_LINES) and length <= MAX_FORMULA:
        line = line_at(state, number)
        if line and (state.sCount[number] < state.blkIndent or _NOT_MATHS.search(line)):
            break
        if len(lines) > 1 and not lines[-1] and _SENTENCE.match(line):
            break
        lines.append(line)
        length, number = length + len(line) + 1, number + 1
    if state.eMarks[min(number, end - 1)] >= len(state.src.rstrip()):
        state.env.setdefault("undecided_line", start)  # more text may yet change what this line is
    return lines
