"""Characters, reasoning and stop strings, however the tokens happen to fall."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from radeonchat.inference import Message, Request
from radeonchat.worker.replies import ReplyParser

QUESTION = Message.of("user", "2+2?")
PROMPT = "<|im_start|>assistant\n"
CHANNELS = "<|channel|>analysis<|message|>sum<|end|><|start|>assistant<|channel|>final<|message|>4"


class Control(str):
    pass


def deltas(pieces, prompt=PROMPT, template="", **request):
    parser = ReplyParser(Request(**{"messages": (QUESTION,)} | request), prompt, template)
    fed = [parser.feed(p if isinstance(p, bytes) else p.encode(), isinstance(p, Control)) for p in pieces]
    return [*fed, parser.finish()]


def split(pieces, *arguments, **request):
    seen = deltas(pieces, *arguments, **request)
    return "".join(delta.reasoning for delta in seen), "".join(delta.text for delta in seen)


def test_a_character_split_across_tokens_appears_once():
    seen = deltas(["A", b" \xf0\x9f", b"\xa6", b"\x99"])
    assert [delta.text for delta in seen] == ["A", " ", "", "🦙", ""]


def test_stopping_inside_a_character_drops_its_bytes():
    assert split(["A", b" \xf0\x9f", b"\xa6"]) == ("", "A ")


@pytest.mark.parametrize(
    ("pieces", "prompt"),
    [
        (["<thi", "nk>sum</th", "ink>4"], PROMPT),
        (["sum</think>4"], PROMPT + "<think>"),
        ([CHANNELS], "<|start|>assistant"),
    ],
)
def test_reasoning_stays_out_of_the_answer(pieces, prompt):
    assert split(pieces, prompt) == ("sum", "4")
    assert split("".join(pieces), prompt) == ("sum", "4")


@pytest.mark.parametrize(
    "pieces",
    [
        ["\n", "<think>", "\n", "sum", "\n", "</think>", "\n\n", "4"],
        [Control("[THINK]"), "sum", Control("[/THINK]"), "4"],
        [Control("<|channel>"), "thought", "\n", "sum", "\n", Control("<channel|>"), "4"],
        ["<seed:think>", "sum", "</seed:think>", "4"],
        [
            Control("<|START_THINKING|>"),
            "sum",
            Control("<|END_THINKING|>"),
            Control("<|START_RESPONSE|>"),
            "4",
        ],
        [
            Control(p) if p.startswith("<") else p
            for p in CHANNELS.replace("<", " <").replace(">", "> ").split()
        ],
    ],
)
def test_each_family_of_markers(pieces):
    assert split(pieces) == ("sum", "4")


def test_an_empty_block_of_reasoning_leaves_nothing():
    assert split("<think>\n\n</think>\n\n4") == ("", "4")
    assert split("<|channel>thought\n<channel|>4") == ("", "4")
    assert split("4", PROMPT + "<think>\n\n</think>\n\n") == ("", "4")


def test_an_answer_may_quote_markers():
    answer = "Write <think>x</think>, <|channel|> or <tool_call>."
    assert split(answer) == ("", answer)
    assert split([Control("<think>"), "x", Control("</think>"), answer]) == ("x", answer)
    assert split("4", "user: what is <think> for?\nassistant:") == ("", "4")


def test_the_start_of_a_marker_that_never_came_is_text():
    assert split("<th") == ("", "<th")
    assert split("<this>") == ("", "<this>")
    assert split("<think>a </") == ("a </", "")


def test_a_leading_space_goes_but_indentation_stays():
    assert split([" Hello"]) == ("", "Hello")
    assert split("\n\n    return 1\n") == ("", "    return 1\n")


def test_control_tokens_never_show():
    assert split([Control("<|im_start|>"), "a", Control("<|pad|>"), "b"]) == ("", "ab")


def test_a_cut_reply_continues_where_it_was():
    thinking = (QUESTION, Message.of("assistant", "", reasoning="no </think> yet"))
    prompt = PROMPT + "<think>\nno </think> yet"
    assert split(" so</think>\n4", prompt, messages=thinking, continue_last=True) == (" so", "4")
    answering = (QUESTION, Message.of("assistant", "Use <think>"))
    prompt = PROMPT + "Use <think>"
    assert split("\n tags", prompt, messages=answering, continue_last=True) == ("", "\n tags")
    analysing = (QUESTION, Message.of("assistant", "", reasoning="s"))
    prompt = "<|start|>assistant<|channel|>analysis<|message|>s"
    assert split(CHANNELS[31:], prompt, messages=analysing, continue_last=True) == ("um", "4")


def test_raw_completions_are_verbatim():
    parser = ReplyParser(Request(prompt="a <think>"), "a <think>", CHANNELS)
    text = " <think>x</think>\n<|end|> y"
    assert parser.feed(text.encode(), False).text + parser.finish().text == text


def test_stop_strings_spare_the_reasoning():
    assert split("<think>a END b</think>c END d", stop=("END",)) == ("a END b", "c ")


def test_a_stop_string_is_reported_at_once():
    parser = ReplyParser(Request((QUESTION,), stop=("\n\n",)), PROMPT, "")
    assert (parser.feed(b"a\n", False).text, parser.stopped) == ("a", False)
    assert (parser.feed(b"\nb", False).text, parser.stopped) == ("", True)
    assert (parser.finish().text, parser.stop_text) == ("", "\n\n")


@given(st.text("aé🦙", max_size=20), st.lists(st.text("aé🦙", min_size=1, max_size=4)), st.integers(1, 20))
@example("xabc", ["abc", "b"], 4)
def test_text_is_cut_at_the_stop_string_that_ends_first(text, stops, size):
    raw = text.encode()
    pieces = [raw[start : start + size] for start in range(0, len(raw), size)]
    found = [(text.index(stop) + len(stop), text.index(stop)) for stop in stops if stop in text]
    assert split(pieces, stop=tuple(stops)) == ("", text[: min(found)[1]] if found else text)


@pytest.mark.parametrize(
    ("name", "text", "reasoning"),
    [
        ("google-gemma-4-31B-it", "Hello.<channel|>", ""),
        ("google-gemma-4-31B-it", "Hello.<|channel>thought\n<channel|>", ""),
        ("google-gemma-4-31B-it", "<|channel><|channel>thought\nHm.<channel|>Hello.", "Hm."),
        ("muse-glimmer", " to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Hello.", "Hm."),
        ("muse-glimmer", "<|message|>Hello.", ""),
        ("upstage-Solar-Open-100B", "<|think|>Hm.<|end|><|begin|>assistant<|content|>Hello.<|end|>", "Hm."),
        (
            "Kimi-K3",
            "<|open|>think<|sep|>Hm.<|close|>think<|sep|>"
            "<|open|>response<|sep|>Hello.<|close|>response<|sep|>",
            "Hm.",
        ),
        ("Apertus-8B-Instruct", "<|inner_prefix|>Hm.<|inner_suffix|>Hello.", "Hm."),
        ("Cohere2MoE", "<|START_THINKING|>Hm.<|END_THINKING|><|START_TEXT|>Hello.<|END_TEXT|>", "Hm."),
        ("ibm-granite-granite-3.3-2B-Instruct", "<think>Hm.</think><response>Hello.</response>", "Hm."),
        (
            "unsloth-Apriel-1.5",
            "Here are my reasoning steps:\nHm.\n[BEGIN FINAL RESPONSE]\nHello.[END FINAL RESPONSE]",
            "Hm.",
        ),
        ("MiniMax-M3", "</mm:think>Hello.", ""),
        ("Qwen3.5-4B", "<think>\n<think>\nHm.</think>Hello.", "Hm."),
        (
            "openai-gpt-oss-120b",
            "<|channel|>commentary to=assistant" + CHANNELS.replace("sum", "Hm.").replace("4", "Hello."),
            "Hm.",
        ),
    ],
)
def test_no_marker_leaks(source_of, name, text, reasoning):
    tokens = [
        Control(piece) if re.fullmatch("<.*>", piece) else piece for piece in re.split("(<[^>]*>)", text)
    ]
    for pieces in (text, [text], tokens):
        assert split(pieces, PROMPT, source_of(name)) == (reasoning, "Hello.")


def test_a_reply_cut_inside_one_of_its_models_markers_does_not_show_it(source_of):
    for text, shown in [("<thi", ""), ("<think>Hm.</thi", ""), ("a <", "a <")]:
        parser = ReplyParser(Request((QUESTION,)), PROMPT, source_of("Qwen-Qwen3-0.6B"))
        seen = [parser.feed(text.encode(), False), parser.finish(cut=True)]
        assert "".join(delta.text for delta in seen) == shown
        assert "<" not in "".join(delta.reasoning for delta in seen)


def test_another_models_words_for_reasoning_are_an_answer():
    assert split("Here are my reasoning steps: none.") == ("", "Here are my reasoning steps: none.")
