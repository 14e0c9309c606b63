"""A model's hyperparameters, with llama.cpp's defaults for those that the file leaves out."""

from radeonchat.models import ModelInfo
from radeonchat.planning.shape import architectures


class Hyperparameters:
    """A value of the wrong type reads as absent: refusing such a file is left to the engine."""

    def __init__(self, model: ModelInfo) -> None:
        self.architecture = model.architecture
        self.blocks = model.block_count
        self._metadata = model.metadata
        # The last blocks may only draft tokens ahead; the engine counts them as layers but skips them.
        self.used_blocks = max(self.blocks - self.number("nextn_predict_layers"), 0)
        self.width = self.number("embedding_length")
        self.heads = self.per_block("attention.head_count", [0] * self.blocks)
        self.kv_heads = self.per_block("attention.head_count_kv", self.heads)
        self.latent = bool(self.number("attention.key_length_mla"))
        self.window, self.sliding = self._windows()

    def _value(self, key: str) -> object:
        return self._metadata.get(f"{self.architecture}.{key}")

    def number(self, key: str, default: int = 0) -> int:
        value = self._value(key)
        return value if isinstance(value, int) and value >= 0 else default

    def _array(self, key: str) -> list[int] | None:
        value = self._value(key)
        if not isinstance(value, list | tuple) or not all(isinstance(v, int) and v >= 0 for v in value):
            return None
        return [*value, *[0] * self.blocks][: self.blocks]

    def per_block(self, key: str, default: list[int]) -> list[int]:
        if isinstance(self._value(key), int):
            return [self.number(key)] * self.blocks
        return self._array(key) or default

    def head_sizes(self, block: int) -> tuple[int, int]:
        """Of a key and of a value."""
        usual = self.width // self.heads[0] if self.heads[0] else 0
        key, value = self.number("attention.key_length", usual), self.number("attention.value_length", usual)
        if self.sliding[block]:
            key = self.number("attention.key_length_swa", key)
            value = self.number("attention.value_length_swa", value)
        return key, value

    def cached_blocks(self) -> int:
        """Blocks past this many have no cache of their own."""
        if self.architecture == "gemma3n":
            return architectures.GEMMA3N_CACHED_BLOCKS
        return self.used_blocks - self.number("attention.shared_kv_layers")

    def state_values(self) -> int:
        """How many numbers one recurrent block carries from token to token."""
        if head := self.number("wkv.head_size"):
            return self.width * (self.number("token_shift_count", 2) + head)
        if length := self.number("shortconv.l_cache"):
            return self.width * (length - 1)
        history = max(self.number("ssm.conv_kernel") - 1, 0)
        if head := self.number("kda.head_dim"):
            return self.heads[0] * head * (3 * (history or 3) + head)
        inner, state = self.number("ssm.inner_size"), self.number("ssm.state_size")
        return history * (inner + 2 * self.number("ssm.group_count") * state) + state * inner

    def _windows(self) -> tuple[int, list[bool]]:
        none = 0, [False] * self.blocks
        rule = architectures.SLIDING_WINDOWS.get(self.architecture)
        size = self.number("attention.sliding_window", rule.default_size if rule else 0)
        if not size or self.architecture in architectures.FULL_ATTENTION:
            return none
        if self.architecture == "exaone4" and self.used_blocks != architectures.EXAONE4_SLIDING_BLOCKS:
            return none
        size = (rule and rule.forced_size) or size
        if pattern := self._array("attention.sliding_window_pattern"):
            return size, [bool(slides) for slides in pattern]
        if rule is None:
            return none
        period = self.number("attention.sliding_window_pattern", rule.period)
        full = 0 if rule.full_first else period - 1
        return size, [not period or block % period != full for block in range(self.blocks)]
