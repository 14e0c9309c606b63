"""Runs constraints and parsers on a real vocabulary, without a model."""

import os
import random

import gguf
import numpy as np

from radeonchat.worker.native.library import llama
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.replies import Constraints

MARKERS = (
    "<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>", "<|start|>", "<|channel|>",
    "<|message|>", "<|constrain|>", "<|end|>", "<|call|>", "<|return|>", "[TOOL_CALLS]", "[ARGS]",
    "[CALL_ID]", "[THINK]", "[/THINK]", "<|tool_call>", "<tool_call|>", '<|"|>', "<|channel>", "<channel|>",
    "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "<|im_start|>", "<|eom|>",
)  # fmt: skip
WORDS = ("é", "🦙", "</atem:parameter>", "</parameter>", "\n</parameter>", '",', '"}', "▁", "▁▁")

_quiet = llama.llama_log_callback(lambda level, text, data: None)


def write_vocabulary(path):
    """ASCII, a few longer pieces, and every format's markers as control tokens."""
    tokens = {"<unk>": gguf.TokenType.UNKNOWN} | dict.fromkeys(
        ("<s>", "</s>", *MARKERS), gguf.TokenType.CONTROL
    )
    tokens |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    tokens |= dict.fromkeys(WORDS, gguf.TokenType.NORMAL)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_add_space_prefix(False)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


class Words(Vocabulary):
    """A `reply` below is a request, its prompt and the model's template."""

    def __init__(self, path):
        llama.llama_log_set(_quiet, None)
        parameters = llama.llama_model_default_params()
        parameters.vocab_only = True
        super().__init__(llama.llama_model_load_from_file(os.fsencode(path), parameters))
        self.end = llama.llama_vocab_eos(self.handle)
        self.constraints = Constraints(self)

    def pieces(self, text_or_tokens):
        """As `ReplyParser.feed` takes them."""
        tokens = self.encode(text_or_tokens) if isinstance(text_or_tokens, str) else text_or_tokens
        return [self.piece(token) for token in tokens]

    def admits(self, reply, text):
        constraint = self.constraints.for_reply(*reply)
        for token in [*self.encode(text), self.end]:
            if constraint.restricts and not constraint.allows(token):
                return False
            constraint.accept(token)
        return True

    def wander(self, reply, seed, steps=600):
        """The tokens of a random text that the constraint admits, or None if it did not end in time."""
        chance, written = random.Random(seed), []
        # Closing pieces are likelier, so that most walks end. Bytes that start a character are rare.
        weights = np.array(
            [
                30 if p in (b'"', b"}", b"]", b"\n") or len(p) > 4 else 1 if p.isascii() else 0.1
                for p in self.every_piece()
            ]
        )
        constraint = self.constraints.for_reply(*reply)
        for _ in range(steps):
            allowed = np.flatnonzero(constraint.mask())
            (token,) = chance.choices(allowed.tolist(), weights[allowed])
            assert constraint.restricts and constraint.allows(token)
            if self.ends_reply(token):
                return written
            constraint.accept(token)
            written.append(token)
        return None
