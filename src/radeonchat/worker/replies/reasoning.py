"""How models mark their reasoning, and where in a reply a prompt leaves off."""

from msgspec import Struct

from radeonchat.inference import Request

# gpt-oss writes a series of messages, each with a header that names its channel and recipient.
START, CHANNEL, MESSAGE, END = "<|start|>", "<|channel|>", "<|message|>", "<|end|>"


class Tags(Struct, frozen=True):
    opener: str
    closer: str
    label: str = ""  # a word after the opener that is no part of the reasoning


TAGS = (
    Tags("<think>", "</think>"),
    Tags("<thinking>", "</thinking>"),
    Tags("[THINK]", "[/THINK]"),
    Tags("<|channel>", "<channel|>", "thought"),
    Tags("<seed:think>", "</seed:think>"),
    Tags("<mm:think>", "</mm:think>"),
    Tags("<ifm|think>", "</ifm|think>"),
    Tags("<|START_THINKING|>", "<|END_THINKING|>"),
    Tags("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
)
ANALYSIS = Tags(f"{CHANNEL}analysis{MESSAGE}", END)


def uses_channels(template_source: str) -> bool:
    return CHANNEL in template_source and MESSAGE in template_source


def left_open(request: Request, prompt: str) -> Tags | None:
    """The reasoning that the prompt ends in: just opened by the template, or cut and now continued."""
    if not request.continue_last:
        ending = prompt.rstrip()
        return next((tags for tags in (*TAGS, ANALYSIS) if ending.endswith(tags.opener + tags.label)), None)
    cut = request.messages[-1]
    if cut.text:
        return None
    # The cut reasoning may itself quote a marker, so only what stands before it counts.
    before = prompt.rstrip().removesuffix(cut.reasoning.strip()).rstrip()
    return next((tags for tags in (*TAGS, ANALYSIS) if before.endswith(tags.opener + tags.label)), None)


def may_open(prompt: str, template_source: str) -> list[Tags]:
    """The kinds of reasoning that this model might start with. A prompt that closed one switched it off."""
    if prompt.rstrip().endswith(tuple(tags.closer for tags in TAGS)):
        return []
    return [tags for tags in TAGS if tags.closer in template_source]
