"""Which parts of a piece of code take which colour."""

from radeonchat.ui.look.tokens import Token
from radeonchat.ui.transcript.rendering.render_cache import RenderCache

MAX_HIGHLIGHTED = 50_000  # characters
_MAX_LINE = 2_000  # some lexers take quadratic time on minified code

Line = list[tuple[int, int, Token]]  # start, length and colour, in UTF-16 units as Qt counts

# By Pygments' token types; the first that fits wins.
_COLOURS: tuple[tuple[tuple[str, ...], Token], ...] = (
    (("Comment", "Preproc"), "pink"),
    (("Comment",), "muted"),
    (("Keyword", "Type"), "teal"),
    (("Keyword", "Constant"), "warning"),
    (("Keyword",), "pink"),
    (("Operator", "Word"), "pink"),
    (("Literal", "String"), "ok"),
    (("Literal", "Number"), "warning"),
    (("Name", "Function"), "accent"),
    (("Name", "Decorator"), "accent"),
    (("Name", "Class"), "teal"),
    (("Name", "Exception"), "teal"),
    (("Name", "Attribute"), "teal"),
    (("Name", "Builtin"), "blue"),
    (("Name", "Tag"), "blue"),
    (("Name", "Variable"), "blue"),
    (("Generic", "Inserted"), "ok"),
    (("Generic", "Deleted"), "error"),
    (("Generic", "Heading"), "blue"),
    (("Generic", "Subheading"), "blue"),
    (("Generic", "Prompt"), "muted"),
)


def _highlight(code: tuple[str, str]) -> list[Line] | None:
    from pygments.lexers import LEXERS, get_lexer_by_name

    text, language = code[0], code[1].lower()
    # Asked for a name that it lacks, Pygments would search every installed package for plug-ins.
    known = any(language in aliases for _, _, aliases, *_ in LEXERS.values())
    if not known or len(text) > MAX_HIGHLIGHTED or max(map(len, text.split("\n"))) > _MAX_LINE:
        return None
    lines: list[Line] = [[]]
    column = 0
    for kind, value in get_lexer_by_name(language, stripnl=False, startinline=True).get_tokens(text):
        colour = next((colour for start, colour in _COLOURS if kind[: len(start)] == start), None)
        for number, piece in enumerate(value.split("\n")):
            if number:
                lines.append([])
                column = 0
            length = len(piece.encode("utf-16-le")) // 2
            if colour and length:
                lines[-1].append((column, length, colour))
            column += length
    return lines


highlights: RenderCache[tuple[str, str], list[Line]] = RenderCache(_highlight, keep=200)
