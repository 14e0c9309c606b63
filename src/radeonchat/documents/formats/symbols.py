"""The meaning of letters in symbol fonts, where "m" is drawn as µ."""

import re

_UNKNOWN = "\ufffd"
# Adobe's Symbol encoding, from 0x20 and from 0xA0.
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(
    enumerate(
        "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓"
        "◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\ufffd⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭",
        0xA0,
    )
)
# The ticks, boxes, arrows and bullets that documents take from Wingdings.
_WINGDINGS = {
    0x20: " ", 0x28: "☎", 0x2A: "✉", 0x4A: "☺", 0x4C: "☹", 0x6C: "●", 0x6E: "■", 0x6F: "☐", 0x70: "☐",
    0x71: "☐", 0x72: "☐", 0x75: "◆", 0x76: "❖", 0x78: "☒", 0x9F: "•", 0xA7: "▪", 0xA8: "☐", 0xAB: "★",
    0xD8: "➢", 0xDF: "←", 0xE0: "→", 0xE1: "↑", 0xE2: "↓", 0xE7: "←", 0xE8: "→", 0xF0: "⇨", 0xFB: "✗",
    0xFC: "✓", 0xFD: "☒", 0xFE: "☑",
}  # fmt: skip
_WINGDINGS_2 = {0x20: " ", 0x4F: "✗", 0x50: "✓", 0x52: "☑", 0x53: "☒", 0x54: "☒", 0xA3: "☐"}
_FONTS: dict[str, dict[int, str]] = {
    "symbol": _SYMBOL,
    "wingdings": _WINGDINGS,
    "wingdings2": _WINGDINGS_2,
    "wingdings3": {},
    "webdings": {},
    "mtextra": {},
}
_NOT_OF_THE_FAMILY = re.compile(r"^[A-Z]{6}\+|[-,].*|MT$| ")
_PRIVATE = re.compile("[\uf020-\uf0ff]")  # where Windows keeps a symbol font's letters
_ANY = re.compile("[\x21-\xff\uf020-\uf0ff]")


def from_font(text: str, font: str, *, private_only: bool = False) -> str:
    """`private_only` is for text whose ordinary letters already mean themselves, as in a PDF."""
    table = _FONTS.get(_NOT_OF_THE_FAMILY.sub("", font).lower())
    letters = _PRIVATE if private_only or table is None else _ANY
    return letters.sub(lambda letter: (table or {}).get(ord(letter[0]) & 0xFF, _UNKNOWN), text)
