"""How models mark the parts of a reply: reasoning, the answer, and the headers between them."""

from functools import lru_cache

from msgspec import Struct

from radeonchat.worker.replies.calls.formats import CONSTRAINT, escape

# gpt-oss and Muse write a series of messages, each with a header that names its channel or recipient.
START, CHANNEL, MESSAGE = "<|start|>", "<|channel|>", "<|message|>"
_NEXT = r"(<\|start\|> ?assistant)?"


class Tags(Struct, frozen=True):
    opener: str
    closer: str
    label: str = ""  # a word after the opener that is no part of the reasoning


class Framing(Struct, frozen=True):
    tags: tuple[Tags, ...] = ()
    silent: tuple[str, ...] = ()  # markers that stand around an answer, and are dropped wherever they come
    reasons_anywhere: bool = False  # also after some of the answer
    headers: tuple[str, ...] = ()  # texts that start a header, which ends at MESSAGE
    reasoning_header: str = ""  # this and the next two are regular expressions
    answer_lead: str = ""
    call_lead: str = ""


HARMONY = Framing(
    (Tags(f"{CHANNEL}analysis{MESSAGE}", "<|end|>"),),
    silent=("<|end|>",),
    headers=(START, CHANNEL, "to="),
    reasoning_header="analysis|to=(?!assistant)",
    answer_lead=rf"{_NEXT}<\|channel\|> ?final{CONSTRAINT}<\|message\|>",
    call_lead=rf"{_NEXT}(<\|channel\|> ?(commentary|analysis))? ",
)
_MUSE = Framing(
    (Tags(f" to=self{MESSAGE}", "<|eom|>"),),
    silent=("<|eom|>",),
    headers=(START, "to=", MESSAGE),
    reasoning_header="to=self$",
    answer_lead=rf"{_NEXT}( to=user)?<\|message\|>",
    call_lead=rf"{_NEXT} to=[\w.-]+<\|message\|>",
)
_THINK = Tags("<think>", "</think>")
_GEMMA = Tags("<|channel>", "<channel|>", "thought")
_COHERE = Tags("<|START_THINKING|>", "<|END_THINKING|>")
# These count with any template: a fine-tuned model often reasons although its template does not say so.
COMMON_TAGS = (
    _THINK,
    _GEMMA,
    _COHERE,
    *(Tags(f"<{name}>", f"</{name}>") for name in ("thinking", "seed:think", "mm:think", "think:opensource")),
    *(Tags(f"<ifm|{name}>", f"</ifm|{name}>") for name in ("think", "think_fast", "think_faster")),
    Tags("[THINK]", "[/THINK]"),
)


def _framing(tags: Tags, *silent: str, reasons_anywhere: bool = False) -> Framing:
    lead = "|".join(map(escape, silent))
    return Framing((tags,), silent, reasons_anywhere, answer_lead=lead, call_lead=lead)


_COHERE_WRAPPERS = ("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>")
_SOLAR = _framing(Tags("<|think|>", "<|end|>"), "<|begin|>assistant", "<|content|>", "<|end|>")
_INKLING_END = "<|end_message|>"
_INKLING = _framing(
    Tags("<|content_thinking|>", _INKLING_END), "<|message_model|>", "<|content_text|>", _INKLING_END
)
_KIMI = _framing(
    Tags("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    *("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
)
_APRIEL = _framing(Tags("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"), "[END FINAL RESPONSE]")
# A template has a framing if it holds all of these texts. The first match counts.
_SIGNS = (
    ((CHANNEL, MESSAGE), HARMONY),
    (("to=self", "<|eom|>"), _MUSE),
    (("<|channel>",), _framing(_GEMMA, "<channel|>", "<|turn>model\n", reasons_anywhere=True)),
    (("<|START_THINKING|>",), _framing(_COHERE, *_COHERE_WRAPPERS)),
    (("<|think|>", "<|content|>"), _SOLAR),
    (("<|content_thinking|>",), _INKLING),
    (("<|open|>", "<|end_of_msg|>"), _KIMI),
    (("<|inner_prefix|>",), _framing(Tags("<|inner_prefix|>", "<|inner_suffix|>"))),
    (("[BEGIN FINAL RESPONSE]",), _APRIEL),
    (("<think></think>", "<response></response>"), _framing(_THINK, "<response>", "</response>")),
)


@lru_cache(maxsize=8)
def framing(template_source: str) -> Framing:
    for signs, known in _SIGNS:
        if all(sign in template_source for sign in signs):
            return known
    return Framing(tuple(tags for tags in COMMON_TAGS if tags.closer in template_source))


def left_open(prompt: str, own: Framing) -> Tags | None:
    """The reasoning that has just been opened at the end of this text."""
    ending = prompt.rstrip()
    known = (*own.tags, *COMMON_TAGS, *HARMONY.tags)
    return next((tags for tags in known if ending.endswith(tags.opener + tags.label)), None)
