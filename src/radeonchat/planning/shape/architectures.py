"""What llama.cpp knows of each architecture and the file does not say. See its src/models/."""

from msgspec import Struct

from radeonchat.models import ModelInfo


class Windows(Struct, frozen=True):
    """One block in every `period` attends to the whole context, and the others to a sliding window."""

    period: int  # 0: every block slides
    full_first: bool = False
    default_size: int = 0
    forced_size: int = 0  # taken in place of the file's size, unless that is 0


SLIDING_WINDOWS = {
    "afmoe": Windows(4),
    "cohere2": Windows(4),
    "cohere2moe": Windows(4, full_first=True),
    "exaone-moe": Windows(4),
    "exaone4": Windows(4, default_size=4096),
    "gemma2": Windows(2, default_size=4096),
    "gemma3": Windows(6),
    "gemma3n": Windows(5),
    "gpt-oss": Windows(2),
    "laguna": Windows(4, full_first=True),
    "lfm2": Windows(0),
    "limite": Windows(4),
    "llama4": Windows(4, default_size=8192, forced_size=8192),
    "mellum": Windows(4),
    "muse-glimmer": Windows(4),
    "olmo2": Windows(4),
    "plamo3": Windows(8),
    "ricursive": Windows(5),
    "smallthinker": Windows(4, full_first=True, forced_size=4096),
}
EXAONE4_SLIDING_BLOCKS = 64  # its other sizes do not slide
GEMMA3N_CACHED_BLOCKS = 20  # later blocks read these blocks' cache
# Every block of these has both attention and a recurrent state.
PARALLEL_HYBRIDS = frozenset({"falcon-h1"})
# These can take guesses back from their recurrent state: llm_arch_supports_rs_rollback.
WITH_ROLLBACK = frozenset(
    {
        "bailingmoe3", "clover_moe", "deepseek4", "deepseek41", "glm5-next", "inkling2", "inkling2_loop",
        "kimi-k3", "kimi-k31", "lfm2", "lfm2moe", "lfm3", "nemotron_h", "nemotron_h_moe", "qwen35",
        "qwen35moe", "qwen4exp",
    }
)  # fmt: skip
WITHOUT_FLASH_ATTENTION = frozenset({"grok"})

# The engine ignores any window that these files state.
FULL_ATTENTION = frozenset(
    {
        "apertus", "arcee", "baichuan", "bailingmoe", "bailingmoe2", "bloom", "chatglm", "command-r", "dbrx",
        "deepseek", "deepseek2", "dots1", "ernie4_5", "ernie4_5-moe", "exaone", "falcon", "falcon-h1",
        "gemma", "glm4", "glm4moe", "gpt2", "gptneox", "granite", "granitehybrid", "granitemoe",
        "hunyuan-dense", "hunyuan-moe", "internlm2", "jamba", "lfm2moe", "llama", "mamba", "mamba2",
        "minicpm", "minimax-m2", "mistral3", "mistral4", "mpt", "nemotron", "nemotron_h", "nemotron_h_moe",
        "olmo", "olmoe", "openelm", "phi2", "phi3", "phimoe", "qwen", "qwen2", "qwen2moe", "qwen2vl",
        "qwen3", "qwen35", "qwen35moe", "qwen3moe", "qwen3next", "qwen3vl", "qwen3vlmoe", "seed_oss",
        "smollm3", "stablelm", "starcoder", "starcoder2",
    }
)  # fmt: skip
_KNOWN = FULL_ATTENTION | SLIDING_WINDOWS.keys() | {"gemma4", "mimo2", "step35"}


def knows_architecture(model: ModelInfo) -> bool:
    """Whether the header alone gives this model's cache. If not, only a dry run does."""
    return model.architecture in _KNOWN
