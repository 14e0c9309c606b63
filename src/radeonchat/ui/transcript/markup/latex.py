"""Rewrites LaTeX as models write it into the part of the language that the typesetter knows."""

import re

_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"  # with up to two levels of braces inside
_TAG = re.compile(r"\\tag(\*?)\s*\{([^{}]*)\}")
_CHEMISTRY = re.compile(rf"\\ce\s*{_GROUP}")
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(\\begin\{align(?:ed)?at\*?\})\{\d+\}", r"\1"),
        (r"&\s*(=|<|>|\\[a-z]+)\s*&(?=.*\\end\{eqnarray)", r"&\1 "),
        (r"(\\(?:begin|end))\{(?:(?:fl)?align(?:ed)?(?:at)?|split|eqnarray)\*?\}", r"\1{align*}"),
        (r"(\\(?:begin|end))\{dcases\*?\}", r"\1{cases}"),
        (r"\\(?:begin|end)\{(?:equation\*?|displaymath)\}|\\(?:nonumber|notag)\b|\\label\{[^}]*\}", ""),
        (r"^ ?\\\\|\\\\ ?$", ""),  # an empty first or last line has no size
        (r"\\math(?:rel|bin|ord|punct)\b", ""),
        (r"\\([RNZQC])(?![A-Za-z])", r"\\mathbb{\1}"),
        (rf"\\abs\s*{_GROUP}", r"\\left| \1 \\right|"),
        (rf"\\norm\s*{_GROUP}", r"\\left\\| \1 \\right\\|"),
        (r"\\pu\s*\{([^{}\\^]*)\}", r"\\text{\1}"),
    )
)

_ARROWS = {
    "<=>>": r"\rightleftharpoons", "<<=>": r"\rightleftharpoons", "<=>": r"\rightleftharpoons",
    "<-->": r"\rightleftarrows", "<->": r"\longleftrightarrow",
    "->": r"\longrightarrow", "<-": r"\longleftarrow",
}  # fmt: skip
_STEP = re.compile(rf"({'|'.join(_ARROWS)})(?:\[([^\]]*)\])?(?:\[([^\]]*)\])?|(?:(?!->|<[-=<])\S)+")
_SIGNS = {"+": "+", "-": "-", "=": "=", "v": r"\downarrow", "^": r"\uparrow", "*": r"\cdot"}
_AMOUNT = re.compile(r"\d+(?:[./]\d+)?")
_PIECE = re.compile(
    rf"(?P<kept>\\[A-Za-z]+|[_^]{_GROUP}|_\w)|\^(?P<charge>\d*[+-]|\d+)|(?P<sign>[+-](?=$|\([a-z]+\)|\+))"
    r"|(?P<letters>[A-Za-z]+)|(?P<count>\d+)|[*.·](?P<water>\d*)|(?P<bond>[-=#])"
)
_BONDS = {"-": r"\text{–}", "=": r"\text{=}", "#": r"\text{≡}"}


def simplify(latex: str) -> str:
    latex = _CHEMISTRY.sub(lambda match: _reaction(match[1]), " ".join(latex.split()))
    for pattern, replacement in _REWRITES:
        latex = pattern.sub(replacement, latex)
    column = "&" if latex.lstrip().startswith(r"\begin{align*}") and "cases" not in latex else ""
    return _TAG.sub(lambda tag: rf"{column}\qquad\text{{{tag[2] if tag[1] else f'({tag[2]})'}}}", latex)


def _reaction(source: str) -> str:
    """The common part of mhchem's notation: amounts, counts, charges, isotopes, bonds and arrows."""
    return " ".join(_step(match) for match in _STEP.finditer(source.replace("$", "")))


def _step(match: re.Match[str]) -> str:
    if not match[1]:
        return _SIGNS.get(match[0]) or _species(match[0])
    arrow = _ARROWS[match[1]]
    for command, note in ((r"\overset", match[2]), (r"\underset", match[3])):
        if note:
            words = r"\,".join(map(_species, note.split()))
            arrow = f"{command}{{{words}}}{{{arrow}}}"
    return rf"\;{arrow}\;"


def _species(word: str) -> str:
    amount = match[0] if (match := _AMOUNT.match(word)) else ""
    rest = _PIECE.sub(_piece, word[len(amount) :])
    return amount + (r"\," if amount and rest else "") + ("{}" if rest.startswith(("^", "_")) else "") + rest


def _piece(match: re.Match[str]) -> str:
    if match["kept"]:
        return f"{match['kept']} "
    if charge := match["charge"] or match["sign"]:
        return f"^{{{charge}}}"
    if match["letters"]:
        return rf"\text{{{match['letters']}}}"
    if match["count"]:
        return f"_{{{match['count']}}}"
    return _BONDS[match["bond"]] if match["bond"] else rf"\cdot {match['water']}"
