"""Reads a publisher's config and tokenizer, and refuses all that the converter would get wrong."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.models.gguf.info import MAX_BLOCKS

T = TypeVar("T")
Size = Annotated[int, Meta(gt=0, le=2**22)]
Real = Annotated[float, Meta(gt=0, le=1e30)]

# The engine has each way of splitting text built in, and knows it by name.
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_PRE_TOKENIZERS: dict[str, list[dict[str, Any]]] = {
    "smollm": [{"type": "Digits", "individual_digits": True}, _BYTE_LEVEL],
    "gpt-2": [_BYTE_LEVEL],
}
# Options that change the arithmetic, with the only value that is converted.
_PLAIN_LLAMA = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "sliding_window": None,
    "quantization_config": None,
    "auto_map": None,
}


class _Rope(Struct):
    rope_theta: Real
    rope_type: str = "default"


class Config(Struct):
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Annotated[int, Meta(gt=0, le=MAX_BLOCKS)]
    num_attention_heads: Size
    vocab_size: Size
    max_position_embeddings: Size = 2048
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    rms_norm_eps: Real = 1e-6
    rope_theta: Real = 10000.0
    rope_parameters: _Rope | None = None
    tie_word_embeddings: bool = False
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    @property
    def key_value_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


class AddedToken(Struct):
    id: int
    content: str
    special: bool = False


class _Bpe(Struct):
    type: str
    vocab: Any
    merges: list[str | tuple[str, str]] = []
    byte_fallback: bool = False
    ignore_merges: bool = False
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


class _Tokenizer(Struct):
    model: _Bpe
    added_tokens: list[AddedToken] = []
    normalizer: dict[str, Any] | None = None
    pre_tokenizer: dict[str, Any] | None = None
    post_processor: dict[str, Any] | None = None


class _NamedToken(Struct):
    content: str


class _TokenizerConfig(Struct):
    bos_token: str | _NamedToken | None = None
    eos_token: str | _NamedToken | None = None
    add_bos_token: bool | None = None
    chat_template: str | None = None


class Recipe(Struct, frozen=True):
    config: Config
    pre_tokenizer: str
    tokens: dict[int, str]
    added_tokens: list[AddedToken]
    merges: list[str]
    bos: int | None
    eos: int
    add_bos: bool
    chat_template: str | None


def cannot_convert(name: str, reason: str) -> RadeonChatError:
    title = f"{name} is not in the GGUF format, and RadeonChat cannot convert it: {reason}."
    return failure("unsupported_architecture", title, f"Search for “{name} GGUF” and download that instead.")


def read_recipe(folder: Path, name: str) -> Recipe:
    config = read_config(folder, name)
    tokenizer = _read(folder / "tokenizer.json", _Tokenizer, name)
    options = _read(folder / "tokenizer_config.json", _TokenizerConfig, name)
    pre_tokenizer = _pre_tokenizer_name(tokenizer)
    if pre_tokenizer is None:
        raise cannot_convert(name, "it splits text into tokens in another way than SmolLM and GPT-2 do")
    try:
        ids = msgspec.convert(tokenizer.model.vocab, dict[str, int])
    except msgspec.ValidationError:
        raise cannot_convert(name, "its vocabulary cannot be read") from None
    ids |= {token.content: token.id for token in tokenizer.added_tokens}
    tokens = {number: text for text, number in ids.items()}

    def special(token: str | _NamedToken | None, in_config: int | list[int] | None) -> int | None:
        text = token.content if isinstance(token, _NamedToken) else token
        number = ids.get(
            text or "", next(iter(in_config), None) if isinstance(in_config, list) else in_config
        )
        return number if number in tokens else None

    bos, eos = (
        special(options.bos_token, config.bos_token_id),
        special(options.eos_token, config.eos_token_id),
    )
    if (
        eos is None
        or len(tokens) != len(ids)
        or not all(0 <= number < config.vocab_size for number in tokens)
    ):
        raise cannot_convert(name, "its vocabulary does not match its config.json")
    template = folder / "chat_template.jinja"
    return Recipe(
        config=config,
        pre_tokenizer=pre_tokenizer,
        tokens=tokens,
        added_tokens=tokenizer.added_tokens,
        merges=[merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer.model.merges],
        bos=bos,
        eos=eos,
        add_bos=bool(options.add_bos_token) and bos is not None,
        chat_template=template.read_text("utf-8", "replace") if template.exists() else options.chat_template,
    )


def read_config(folder: Path, name: str) -> Config:
    raw = _read(folder / "config.json", dict[str, Any], name)
    if raw.get("architectures") != ["LlamaForCausalLM"]:
        kind = str(raw.get("model_type", "unknown"))[:40]
        raise cannot_convert(name, f"its architecture is “{kind}”, and only plain Llama chat models convert")
    for option, plain in _PLAIN_LLAMA.items():
        if raw.get(option, plain) != plain:
            raise cannot_convert(name, f"its config.json sets {option}")
    config = _read(folder / "config.json", Config, name)
    if config.rope_parameters is not None:
        if config.rope_parameters.rope_type != "default":
            raise cannot_convert(name, "its config.json sets rope_type")
        config.rope_theta = config.rope_parameters.rope_theta
    if config.num_attention_heads % config.key_value_heads or config.head_size % 2 or not config.head_size:
        raise cannot_convert(name, "the sizes in its config.json do not fit together")
    return config


def _pre_tokenizer_name(tokenizer: _Tokenizer) -> str | None:
    model = tokenizer.model
    if model.type != "BPE" or model.byte_fallback or model.ignore_merges or not model.merges:
        return None
    if model.continuing_subword_prefix or model.end_of_word_suffix or tokenizer.normalizer:
        return None
    if tokenizer.post_processor and tokenizer.post_processor.get("type") != "ByteLevel":
        return None
    whole = tokenizer.pre_tokenizer or {}
    steps = whole.get("pretokenizers", [whole])
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        return None
    # trim_offsets changes where tokens are said to lie, not the tokens.
    steps = [{key: value for key, value in step.items() if key != "trim_offsets"} for step in steps]
    return next((name for name, known in _PRE_TOKENIZERS.items() if steps == known), None)


def _read(path: Path, shape: type[T], name: str) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except FileNotFoundError:
        raise cannot_convert(name, f"it has no {path.name}") from None
    except (ValueError, RecursionError) as error:
        raise cannot_convert(name, f"its {path.name} is not as expected ({str(error)[:120]})") from None
