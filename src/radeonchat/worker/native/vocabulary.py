"""Between text and tokens."""

import ctypes
from functools import cached_property, partial

from radeonchat.worker.native.library import llama

_SPECIAL = (
    llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_USER_DEFINED | llama.LLAMA_TOKEN_ATTR_UNKNOWN
)


class Vocabulary:
    def __init__(self, model: int) -> None:
        self.handle: int = llama.llama_model_get_vocab(model)
        self.size: int = llama.llama_vocab_n_tokens(self.handle)
        self.bos: int = llama.llama_vocab_bos(self.handle)
        self.adds_bos: bool = llama.llama_vocab_get_add_bos(self.handle) and self.bos >= 0
        self.has_text: bool = llama.llama_vocab_type(self.handle) != llama.LLAMA_VOCAB_TYPE_NONE
        self._pieces: dict[int, tuple[bytes, bool]] = {}
        self._every_piece: list[bytes] = []
        self._controls: frozenset[int] = frozenset()

    @property
    def bos_text(self) -> str:
        return self.spelling(self.bos)

    @property
    def eos_text(self) -> str:
        return self.spelling(llama.llama_vocab_eos(self.handle))

    @cached_property
    def special_texts(self) -> frozenset[str]:
        attributes = llama.llama_vocab_get_attr
        return frozenset(self.spelling(t) for t in range(self.size) if attributes(self.handle, t) & _SPECIAL)

    @property
    def fim(self) -> tuple[int, int, int] | None:
        """The tokens before the prefix, the suffix and the middle, if the model can fill a gap."""
        readers = (llama.llama_vocab_fim_pre, llama.llama_vocab_fim_suf, llama.llama_vocab_fim_mid)
        prefix, suffix, middle = (read(self.handle) for read in readers)
        return (prefix, suffix, middle) if min(prefix, suffix, middle) >= 0 else None

    @cached_property
    def suppressed(self) -> list[int]:
        """Tokens that the model's makers say must never be written."""
        count = ctypes.c_int32()
        tokens = llama.llama_vocab_get_suppress_tokens(self.handle, ctypes.byref(count))
        return [token for token in tokens[: count.value] if 0 <= token < self.size] if count.value else []

    def spelling(self, token: int) -> str:
        if not 0 <= token < self.size:
            return ""
        return str(llama.llama_vocab_get_text(self.handle, token).decode(errors="replace"))

    def encode(self, text: str) -> list[int]:
        """Special tokens in `text` are recognised, and none is added."""
        return self._tokenize(text, add_special=False)

    def encode_document(self, text: str, limit: int | None = None) -> list[int]:
        """Plain text between the model's own opening and closing tokens. Cutting keeps the closing one."""
        tokens = self._tokenize(text, add_special=True)
        if limit is not None and len(tokens) > limit:
            closes = len(self._tokenize("", add_special=True)) > self.adds_bos
            del tokens[limit - closes : len(tokens) - closes]
        return tokens

    def _tokenize(self, text: str, *, add_special: bool) -> list[int]:
        raw = text.encode()
        room = len(raw) + 16
        while True:
            tokens = (llama.llama_token * room)()
            count = llama.llama_tokenize(
                self.handle, raw, len(raw), tokens, room, add_special, not add_special
            )
            if count >= 0:
                return list(tokens[:count])
            room = -count

    def piece(self, token: int) -> tuple[bytes, bool]:
        """A token's bytes, and whether it is a control token."""
        if self._every_piece:
            return self._every_piece[token], token in self._controls
        if token not in self._pieces:
            size = -llama.llama_token_to_piece(self.handle, token, None, 0, 0, True)
            memory = ctypes.create_string_buffer(max(size, 1))
            size = llama.llama_token_to_piece(self.handle, token, memory, len(memory), 0, True)
            self._pieces[token] = memory.raw[:size], llama.llama_vocab_is_control(self.handle, token)
        return self._pieces[token]

    def every_piece(self) -> list[bytes]:
        """The bytes of each token, with control tokens spelled out."""
        memory = ctypes.create_string_buffer(1024)
        pieces = []
        for token in range(self.size):
            size = llama.llama_token_to_piece(self.handle, token, memory, len(memory), 0, True)
            pieces.append(ctypes.string_at(memory, size) if size >= 0 else self.piece(token)[0])
        # Whoever asks for them all is about to ask for each between two steps, while the GPU stands idle.
        self._controls = frozenset(
            filter(partial(llama.llama_vocab_is_control, self.handle), range(self.size))
        )
        self._every_piece = pieces
        return pieces

    def ends_reply(self, token: int) -> bool:
        return bool(llama.llama_vocab_is_eog(self.handle, token))
