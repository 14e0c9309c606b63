"""Markdown to blocks, at a cost per token that does not grow with the reply. No HTML is ever made."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from radeonchat.ui.transcript.markup.blocks import Block, Code, Paragraph, Span, Spans, TableRow, may_open
from radeonchat.ui.transcript.markup.emphasis import allow_emphasis_beside_cjk
from radeonchat.ui.transcript.markup.maths_syntax import add_maths
from radeonchat.ui.transcript.markup.table_syntax import add_tables, cells_of

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

_MAX_NESTING = 40
_BULLETS = "•◦▪"
_TASKS = {"[ ] ": "☐", "[x] ": "☑", "[X] ": "☑"}
_STYLES = {"strong": "bold", "em": "italic", "s": "struck"}
# What CommonMark misses: bare addresses and <br>.
_IN_TEXT = re.compile(
    r"(?P<url>https?://(?:[\w\-.~:/?#@!$&*+,;=%]|\([\w\-.,%]*\))+(?<![.,;:!?*]))|<br ?/?>", re.ASCII
)
_MARKUP = re.compile(r"[\n\\`*_~$&<\[]|://")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"html": False, "maxNesting": _MAX_NESTING})
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # `may_open` is stricter
    parser.core.ruler.disable("inline")  # done per paragraph, behind a cache
    parser.block.ruler.before("table", "too_deep", _too_deep)
    add_maths(parser)
    add_tables(parser)
    allow_emphasis_beside_cjk(parser)
    return parser


def _too_deep(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """Lists and quotations end in plain text just before the depth at which markdown-it drops the rest."""
    if state.level < _MAX_NESTING - 2:
        return False
    from markdown_it.rules_block import paragraph

    return paragraph(state, start, end, silent)


class _Within(NamedTuple):
    """The list or table in the middle of which a text begins."""

    number: int | None = None  # of the list's next item
    table_head: str = ""  # its first two lines


class _Start(NamedTuple):
    line: int
    blocks_before: int
    within: _Within = _Within()


class MarkdownStream:
    """Freezes all but the last two top-level blocks, list items or table rows, and parses only the rest."""

    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._frozen: list[Block] = []
        self._frozen_text = ""
        self._within = _Within()

    def update(self, text: str, *, finished: bool) -> list[Block]:
        text = text.replace("\r", "")
        # A link's definition can come anywhere, so only a parse of everything finds them all.
        if not text.startswith(self._frozen_text) or (finished and "]:" in text):
            self._restart()
        rest = self._within.table_head + text[len(self._frozen_text) :]
        reader = _Reader(rest, self._within)
        blocks = self._frozen + reader.blocks
        if len(reader.starts) > 2:
            line, count, self._within = reader.starts[-2]
            self._frozen += reader.blocks[:count]
            self._frozen_text = text[: len(text) - len(rest.split("\n", line)[line])]
        return blocks


class _Reader:
    def __init__(self, text: str, within: _Within) -> None:
        self.blocks: list[Block] = []
        self.starts: list[_Start] = []  # the places from which the text can be parsed on its own
        self._source, self._within = text, within
        self._env: dict[str, Any] = {}
        self._lists: list[int | None] = []  # the next number of each open list
        self._quotes: tuple[int, ...] = ()
        self._marker = ""
        tokens = iter(_parser().parse(text, self._env))
        for token in tokens:
            self._note_start(token)
            self._read(token, tokens)
        if (undecided := self._env.get("undecided_line")) is not None:
            self.starts = [start for start in self.starts if start.line <= undecided]

    def _note_start(self, token: "Token") -> None:
        if token.map and token.level == 0 and not token.type.endswith("list_open"):
            self.starts.append(_Start(token.map[0], len(self.blocks)))
        elif token.map and token.level == 1 and token.type == "list_item_open":
            self.starts.append(_Start(token.map[0], len(self.blocks), _Within(self._lists[-1])))

    def _read(self, token: "Token", following: Iterator["Token"]) -> None:
        match token.type:
            case "paragraph_open" | "heading_open":
                self._text(next(following).content, int(token.tag[1]) if token.tag != "p" else 0)
            case "fence" if token.info.strip() == "math":
                self._paragraph((Span(token.content.strip(), maths="display"),))
            case "fence" | "code_block":
                self._lone_marker()
                language = next(iter(token.info.split()), "")
                self.blocks.append(Code(token.content.rstrip("\n"), language, len(self._lists)))
            case "maths_block" if token.meta:
                self._text(token.meta["before"], 0)
                self._paragraph((Span(token.meta["latex"], maths="display"),))
                if token.meta["after"].strip(".,"):
                    self._text(token.meta["after"], 0)
            case "maths_block":
                self._paragraph((Span(token.content),))
            case "table":
                self._lone_marker()
                self._table(token)
            case "hr":
                self._paragraph((), rule=True)
            case "blockquote_open":
                self._quotes += (len(self._lists),)
            case "blockquote_close":
                self._quotes = self._quotes[:-1]
            case "bullet_list_open" | "ordered_list_open":
                self._lone_marker()
                number = int(token.attrs.get("start", 1)) if token.tag == "ol" else None
                goes_on = not self.starts and self._within.number is not None
                self._lists.append(self._within.number if goes_on else number)
            case "bullet_list_close" | "ordered_list_close":
                self._lists.pop()
            case "list_item_open":
                if (number := self._lists[-1]) is None:
                    self._marker = _BULLETS[(len(self._lists) - 1) % len(_BULLETS)]
                else:
                    self._marker, self._lists[-1] = f"{number}.", number + 1
            case "list_item_close":
                self._lone_marker()

    def _lone_marker(self) -> None:
        if self._marker:
            self._paragraph(())

    def _paragraph(self, spans: Spans, heading: int = 0, *, rule: bool = False) -> None:
        self.blocks.append(Paragraph(spans, heading, len(self._lists), self._marker, self._quotes, rule))
        self._marker = ""

    def _text(self, source: str, heading: int) -> None:
        if self._marker and source[:4] in _TASKS:
            self._marker, source = _TASKS[source[:4]], source[4:]
        for spans in _around_display_maths(self._spans(source)):
            self._paragraph(spans, heading)

    def _spans(self, source: str) -> Spans:
        return _parse_spans(source, self._env) if self._env.get("references") else _cached_spans(source)

    def _table(self, token: "Token") -> None:
        assert token.map is not None
        first, aligns = token.map[0], token.meta["aligns"]
        head = "".join(f"{line}\n" for line in self._source.split("\n", first + 2)[first : first + 2])
        for number, line in enumerate(token.meta["rows"]):
            if number and token.level == 0:
                self.starts.append(_Start(first + number + 1, len(self.blocks), _Within(table_head=head)))
            elif not number and not first and self._within.table_head:
                continue  # it is among the frozen blocks
            if self._env.get("references"):
                cells = tuple(map(self._spans, cells_of(line, len(aligns))))
            else:
                cells = _cached_cells(line, len(aligns))
            self.blocks.append(TableRow(cells, aligns, not number, len(self._lists)))


def _around_display_maths(spans: Spans) -> Iterator[Spans]:
    words: list[Span] = []
    for span in (*spans, None):
        if span and span.maths != "display":
            if words or span.text.strip():
                words.append(span)
            continue
        while words and words[-1].text == "\n":
            words.pop()
        if words:
            yield tuple(words)
        if span:
            yield (span,)
        words = []


@lru_cache(maxsize=1024)
def _cached_spans(source: str) -> Spans:
    return _parse_spans(source, {})


@lru_cache(maxsize=2048)
def _cached_cells(line: str, columns: int) -> tuple[Spans, ...]:
    """A table within a list item is read again as long as that item grows."""
    return tuple(map(_cached_spans, cells_of(line, columns)))


def _parse_spans(source: str, env: dict[str, Any]) -> Spans:
    if not _MARKUP.search(source):
        return (Span(source),) if source else ()
    tokens: list[Token] = []
    _parser().inline.parse(source, _parser(), env, tokens)
    return tuple(span for span in _styled(tokens) if span.text)


def _styled(tokens: Sequence["Token"]) -> Iterator[Span]:
    styles, target = [Span("")], ""
    for token in tokens:
        style = styles[-1]
        if token.type == "link_open":
            target = str(token.attrs["href"])
            styles.append(replace(style, link=target if may_open(target) else ""))
        elif token.nesting == 1:
            styles.append(replace(style, **{_STYLES[token.tag]: True}))
        elif token.nesting == -1:
            styles.pop()
            if token.type == "link_close" and target and not style.link and token.markup != "autolink":
                yield Span(f" ({target})")
        elif token.type == "image":
            source, name = str(token.attrs["src"]), token.content or "image"
            yield replace(style, text=name, link=style.link or (source if may_open(source) else ""))
        elif token.type.endswith("break"):
            yield Span("\n")
        elif token.type == "maths":
            yield replace(style, text=token.content, maths=token.info)
        elif token.type == "code_inline":
            yield replace(style, text=token.content, code=True)
        else:
            yield from _plain(token.content, style)


def _plain(text: str, style: Span) -> Iterator[Span]:
    done = 0
    for match in _IN_TEXT.finditer(text):
        yield replace(style, text=text[done : match.start()])
        if match["url"]:
            yield replace(style, text=match["url"], link=style.link or match["url"])
        else:
            yield Span("\n")
        done = match.end()
    yield replace(style, text=text[done:])
