"""Runs grammars in the real engine, on a vocabulary alone."""

import ctypes
import math
import random

import gguf
import llama_cpp

MARKERS = (
    "<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>", "<|start|>", "<|channel|>",
    "<|message|>", "<|constrain|>", "<|end|>", "<|call|>", "<|return|>", "[TOOL_CALLS]", "[ARGS]",
    "[CALL_ID]", "[THINK]", "[/THINK]", "<|tool_call>", "<tool_call|>", '<|"|>', "<|channel>", "<channel|>",
    "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "<|im_start|>",
)  # fmt: skip
WORDS = ("é", "🦙", "</parameter>", "\n</parameter>", '",', '"}', "▁", "▁▁")

_quiet = llama_cpp.llama_log_callback(lambda level, text, data: None)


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


class Vocabulary:
    def __init__(self, path):
        llama_cpp.llama_log_set(_quiet, None)
        params = llama_cpp.llama_model_default_params()
        params.vocab_only = True
        self._vocab = llama_cpp.llama_model_get_vocab(
            llama_cpp.llama_model_load_from_file(bytes(path), params)
        )
        self._end = llama_cpp.llama_vocab_eos(self._vocab)

    def pieces(self, tokens):
        """As `ReplyParser.feed` takes them."""
        buffer = ctypes.create_string_buffer(256)
        for token in tokens:
            length = llama_cpp.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, True)
            yield buffer.raw[:length], llama_cpp.llama_vocab_is_control(self._vocab, token)

    def tokenize(self, text):
        raw = text.encode()
        tokens = (llama_cpp.llama_token * (3 * len(raw) + 1))()
        return tokens[
            : llama_cpp.llama_tokenize(self._vocab, raw, len(raw), tokens, len(tokens), False, True)
        ]

    def admits(self, grammar, text):
        sampler = self._sampler(grammar)
        try:
            for token in self.tokenize(text):
                if not self._allowed(sampler, [token]):
                    return False
                llama_cpp.llama_sampler_accept(sampler, token)
            return bool(self._allowed(sampler, [self._end]))
        finally:
            llama_cpp.llama_sampler_free(sampler)

    def wander(self, grammar, seed, steps=600):
        """The tokens of a random text that the grammar admits, or None if it did not end in time."""
        chance, written = random.Random(seed), []
        tokens = range(llama_cpp.llama_vocab_n_tokens(self._vocab))
        # Whole characters only. Closing pieces are likelier, so that most walks end.
        weights = {
            token: 30 if piece in (b'"', b"}", b"]", b"\n") or len(piece) > 4 else 1
            for token, (piece, _) in zip(tokens, self.pieces(tokens), strict=True)
            if piece.decode(errors="ignore").encode() == piece
        }
        sampler = self._sampler(grammar)
        try:
            for _ in range(steps):
                allowed = self._allowed(sampler, list(weights))
                assert allowed, "the grammar has a dead end"
                (token,) = chance.choices(allowed, [weights[token] for token in allowed])
                if llama_cpp.llama_vocab_is_eog(self._vocab, token):
                    return written
                llama_cpp.llama_sampler_accept(sampler, token)
                written.append(token)
            return None
        finally:
            llama_cpp.llama_sampler_free(sampler)

    def _sampler(self, grammar):
        sampler = llama_cpp.llama_sampler_init_grammar(self._vocab, grammar.encode(), b"root")
        assert sampler, "the engine refused the grammar"
        return sampler

    @staticmethod
    def _allowed(sampler, tokens):
        data = (llama_cpp.llama_token_data * len(tokens))(*((token, 0, 0) for token in tokens))
        llama_cpp.llama_sampler_apply(sampler, llama_cpp.llama_token_data_array(data, len(tokens), -1, False))
        return [entry.id for entry in data if entry.logit > -math.inf]
