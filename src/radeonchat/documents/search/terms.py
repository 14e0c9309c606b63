"""The words by which passages are found."""

import re
import unicodedata

# Scripts that put no spaces between words (Thai to Khmer, kana, Han), and Korean, which joins its endings on.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+"
)
_HAN = re.compile("[\u3400-\u9fff]")
_CAMEL_CASE = re.compile(r"\b[A-Za-z]*?[a-z][A-Z][A-Za-z]*")
_BROKEN = re.compile(r"(?<!\w)\w+(?:(?:-\n|[_^]\{|\})\w*)+")  # by a line's end, or as in H_{2}O
_BREAK = re.compile(r"-\n|[_^]\{|\}")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_SEPARATORS = re.compile(r"[\s!-/:-@\[-`{-~\u2000-\u206f\u3000-\u303f¡¿«»،؟।]+")
# These are rare in documents and common in questions, so ranking by rarity would favour them.
_ASKING_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about am an and any are as at be by can could did do does for from had has have how i if in is it
        its me my of on or please s should so t tell than that the their them there these they this to was we
        were what when where which who whom whose why will with would you your""",
    )
)


def searchable(text: str) -> str:
    """For SQLite's tokenizer: unspaced scripts in pairs, broken words also whole, camelCase also in parts."""
    if _BREAK.search(text):
        text = _BROKEN.sub(lambda word: f"{word[0]} {_BREAK.sub('', word[0])}", text)
    text = _CAMEL_CASE.sub(lambda word: f"{word[0]} {_HUMP.sub(' ', word[0])}", text)
    return text if text.isascii() else _UNSPACED.sub(_pairs, unicodedata.normalize("NFKC", text).casefold())


def terms_of(question: str) -> list[str]:
    words = dict.fromkeys(filter(None, _SEPARATORS.split(searchable(question).lower())))
    return [word for word in words if word not in _ASKING_WORDS] or list(words)


def _pairs(found: re.Match[str]) -> str:
    run = found[0]
    pairs = [run[index : index + 2] for index in range(max(1, len(run) - 1))]
    return f" {' '.join(pairs + _HAN.findall(run))} "  # a Han character is often a word by itself
