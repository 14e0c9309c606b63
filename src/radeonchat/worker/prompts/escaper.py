"""Keeps text from users, files and the model from ever becoming a special token.

A mark is put inside each spelling of a special token before the template runs. The prompt is then tokenized
whole, and cut only at those marks, so ordinary text gets exactly the tokens that the model was trained on.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

# Noncharacters: Unicode reserves them for a program's own use.
CUT = "\ufdd0"
PLACE = "\ufdd1"  # shows where a part of a message lands in the prompt
PICTURE = "\ufdd2"  # on both sides of a picture's hash
END = "\ufdd3"  # stands for a cut reply
_RESERVED = re.compile(f"[{CUT}{PLACE}{PICTURE}{END}]")


class SpecialTokenEscaper:
    def __init__(self, special_texts: Iterable[str], encode: Callable[[str], list[int]]) -> None:
        # Some vocabularies list runs of blanks as special; those are ordinary text.
        self._special = {text for text in special_texts if len(text) > 1 and text.strip(" \t\r\n\u2581")}
        self._lengths = sorted({len(text) for text in self._special})
        starts = sorted({re.escape(text[:2]) for text in self._special})
        self._starts = re.compile(f"(?=(?:{'|'.join(starts)}))" if starts else "(?!)")
        self._encode = encode
        self._newline = encode("\n")
        # SentencePiece puts a space before whatever it is given.
        self._adds_space = encode("\n\n")[:1] == self._newline[:1] and len(self._newline) > 1

    def protect(self, value: Any) -> Any:
        """The same text, list or dict, with every special token in its strings marked."""
        if isinstance(value, dict):
            return {self.protect(key): self.protect(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.protect(item) for item in value]
        if not isinstance(value, str):
            return value
        text = _RESERVED.sub("\ufffd", value)
        cuts = [
            start + 1
            for start in (match.start() for match in self._starts.finditer(text))
            if any(text[start : start + length] in self._special for length in self._lengths)
        ]
        return CUT.join(text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True))

    def encode(self, prompt: str) -> list[int]:
        first, *rest = prompt.split(CUT)
        tokens = self._encode(first)
        for part in rest:
            tokens += self._encode_without_space(part)
        return tokens

    def _encode_without_space(self, text: str) -> list[int]:
        if self._adds_space:
            tokens = self._encode("\n" + text)
            if tokens[: len(self._newline)] == self._newline:
                return tokens[len(self._newline) :]
        return self._encode(text)
