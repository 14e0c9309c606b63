"""Matching text as people expect: anywhere in a word, in any script, ignoring case and accents."""

import bisect
import re
import unicodedata

from msgspec import Struct

from radeonchat.chat.records.messages import ChatMessage

MAX_HITS = 200
_MAX_TERMS = 16
_MAX_TERM_LENGTH = 200
_IGNORED = re.compile("[\0\u0300-\u036f\ud800-\udfff]")
_MARKUP = re.compile(r"\*\*|`+|^#+ ", re.MULTILINE)
_TERM = re.compile(r'"([^"]+)"|(\S+)')


class Hit(Struct, frozen=True):
    chat_id: str
    message_id: str | None = None  # None when only the title matches
    excerpt: str = ""


def fold(text: str) -> str:
    if text.isascii():
        return text.replace("\0", "").lower()
    return _IGNORED.sub("", unicodedata.normalize("NFKD", text)).casefold()


def terms_of(query: str) -> list[str]:
    """Words, and phrases in double quotes. A match holds all of them."""
    terms = (fold(phrase or word)[:_MAX_TERM_LENGTH] for phrase, word in _TERM.findall(query))
    return [term for term in terms if term][:_MAX_TERMS]


def searchable_text(message: ChatMessage) -> str:
    names = (attachment.name for attachment in message.attachments)
    calls = (f"{call.name} {call.arguments}" for call in message.tool_calls)
    return "\n".join((message.text, *names, *calls))


def condition(term: str) -> tuple[str, str]:
    """An SQL condition on the search table, and its parameter."""
    # The index holds runs of three characters, so it cannot help with shorter terms.
    if len(term) < 3 or any(special in term for special in "*?["):
        return "instr(search.text, ?)", term
    return "search.text GLOB ?", f"*{term}*"


def excerpt(message: ChatMessage, term: str) -> str:
    text = searchable_text(message)
    found = fold(text).find(term)
    # Folding changes lengths, so find the place in the original that folds to this one.
    place = bisect.bisect_left(range(len(text)), found, key=lambda end: len(fold(text[:end])))
    start = max(0, place - 12)
    if start:
        start = text.find(" ", start, place) + 1 or start
    return ("…" if start else "") + " ".join(_MARKUP.sub("", text[start : start + 120]).split())
