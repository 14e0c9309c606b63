"""What a model is asked."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from radeonchat.inference.messages import Message
from radeonchat.inference.reasoning import Effort, ReasoningControls

Capability = Literal["vision", "tools", "reasoning", "mtp", "embedding"]

TEMPLATE_NAMES = ("ChatML", "Llama 3", "Gemma", "Mistral", "Phi-3", "Alpaca", "Plain text")


class Sampling(Struct, frozen=True):
    temperature: float = 0.8
    top_k: int = 40  # 0 is off
    top_p: float = 0.95
    min_p: float = 0.05
    repeat_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: tuple[tuple[int, float], ...] = ()
    seed: int | None = None  # None draws a fresh one


class ModelRef(Struct, frozen=True):
    """What a request needs to know of its model."""

    path: Path
    name: str
    capabilities: tuple[Capability, ...] = ()
    sampling: Sampling = Sampling()  # with what its file recommends
    reasoning: ReasoningControls = ReasoningControls()


class Request(Struct, frozen=True):
    messages: tuple[Message, ...] = ()
    model: ModelRef | None = None  # None is the one that is selected when the request is handed in
    prompt: str | None = None  # raw text to continue, in place of messages and a template
    suffix: str | None = None  # with `prompt`: the text after the gap that the model fills
    template: str | None = None  # one of TEMPLATE_NAMES, in place of the model's own
    template_values: dict[str, Any] = {}  # further variables for the template
    sampling: Sampling = Sampling()
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    thinking: bool | None = None  # the template's reasoning switch; None leaves its default
    reasoning_effort: Effort | None = None  # the template gets the nearest level that it takes
    continue_last: bool = False  # the last message is a cut reply; only the new part comes back
    overflow: Literal["trim", "refuse"] = "trim"
    tools: tuple[dict[str, Any], ...] = ()  # as OpenAI's chat completions write them, `strict` included
    tool_choice: Literal["auto", "none", "required"] = "auto"
    allowed_tools: tuple[str, ...] = ()  # the only ones that may be called; empty allows all
    parallel_tool_calls: bool = True
    json_schema: dict[str, Any] | None = None
    logprobs: int | None = None  # asks for each token's probability, and this many alternatives
    speculation: bool = True
    cache_key: str = ""  # names a chat whose prompt cache is kept while others use the model
