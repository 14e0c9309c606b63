"""Every chat template of the pinned engine: histories, the prompt cache, reasoning, and its own replies."""

import json
import os
import re
from typing import get_args

import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import Effort, Image, Message, Request, Text, ToolCall, reasoning_controls
from radeonchat.worker.prompts.templates.chat_template import ChatTemplate
from radeonchat.worker.replies import ReplyParser
from radeonchat.worker.replies.calls.formats import TAUGHT, tool_format
from radeonchat.worker.replies.framing import framing, left_open
from tests.support.grammars import Words, write_vocabulary

# r: it reasons, s: with a switch, l: with levels. t: its own format of calls is known.
# p: a tool loop's prompt starts with the one before it, up to where the reply's turn opens.
TEMPLATES = {
    "Apertus-8B-Instruct": "rstp",
    "Apriel-1.6-15b-Thinker-fixed": "rtp",
    "Bielik-11B-v3.0-Instruct": "rstp",
    "ByteDance-Seed-OSS": "rstp",
    "Cohere2MoE": "rstp",
    "CohereForAI-c4ai-command-r-plus-tool_use": "p",
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": "rstp",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": "rp",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": "rsp",
    "deepseek-ai-DeepSeek-V3.1": "rsp",
    "deepseek-ai-DeepSeek-V3.2": "rstp",
    "deepseek-ai-DeepSeek-V4": "rsltp",
    "deepseek-ai-DeepSeek-V4-Flash-0731": "rsltp",
    "GigaChat3-10B-A1.8B": "p",
    "GigaChat3.1-10B-A1.8B": "p",
    "GLM-4.6": "rstp",
    "GLM-4.7-Flash": "rstp",
    "google-gemma-2-2b-it": "p",
    "google-gemma-4-31B-it": "rstp",
    "HuggingFaceTB-SmolLM3-3B": "rsp",
    "ibm-granite-granite-3.3-2B-Instruct": "rsp",
    "ibm-granite-granite-4.0": "tp",
    "ibm-granite-granite-4.1": "tp",
    "IFM-K2-Horizon": "rltp",
    "inclusionai-ling-3.0-flash": "rstp",
    "Kimi-K2-Instruct": "p",
    "Kimi-K2-Thinking": "rp",
    "Kimi-K3": "rslp",
    "LFM2-8B-A1B": "p",
    "LFM2.5-8B-A1B": "rtp",
    "LFM2.5-Instruct": "p",
    "LFM2.5-VL": "rt",
    "LFM3": "rstp",
    "llama-cpp-deepseek-r1": "rp",
    "llama-cpp-rwkv-world": "rsp",
    "llm-jp-llm-jp-4.1-8b-thinking": "rltp",
    "meetkai-functionary-medium-v3.1": "p",
    "meetkai-functionary-medium-v3.2": "p",
    "meta-llama-Llama-3.1-8B-Instruct": "tp",
    "meta-llama-Llama-3.2-3B-Instruct": "tp",
    "meta-llama-Llama-3.3-70B-Instruct": "tp",
    "microsoft-Phi-3.5-mini-instruct": "p",
    "MiMo-VL": "tp",
    "MiniMax-M1": "p",
    "MiniMax-M2": "rtp",
    "MiniMax-M3": "rsp",
    "Mistral-Small-3.2-24B-Instruct-2506": "tp",
    "mistralai-Ministral-3-14B-Reasoning-2512": "rtp",
    "mistralai-Mistral-Nemo-Instruct-2407": "tp",
    "moonshotai-Kimi-K2": "p",
    "muse-glimmer": "rltp",
    "muse-spark": "rsltp",
    "NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use": "tp",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "tp",
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "rstp",
    "NVIDIA-Nemotron-Nano-v2": "rtp",
    "openai-gpt-oss-120b": "rltp",
    "openbmb-MiniCPM5-1B": "rsp",
    "poolside-Laguna-S-2.1": "rstp",
    "poolside-Laguna-XS-2.1": "rstp",
    "poolside-Laguna-XS.2": "rstp",
    "Qwen-Qwen2.5-7B-Instruct": "tp",
    "Qwen-Qwen3-0.6B": "rstp",
    "Qwen-QwQ-32B": "rstp",
    "Qwen3-Coder": "tp",
    "Qwen3.5-4B": "rstp",
    "Reka-Edge": "rstp",
    "Spark2.5": "rstp",
    "StepFun3.5-Flash": "rtp",
    "tencent-Hy3": "rslp",
    "thinkingmachines-Inkling": "rslp",
    "thinkingmachines-Inkling-2-Small": "rslp",
    "unsloth-Apriel-1.5": "rtp",
    "unsloth-mistral-Devstral-Small-2507": "tp",
    "upstage-Solar-Open-100B": "rlp",
}  # fmt: skip
NOT_FOR_CHAT = {
    "MiniMaxAI-MiniMax-Music3-tts",
    "Zyphra-ZONOS3-Mini-tts",
    "hexgrad-Kokoro-82M-tts",
    "n4ze3m-tiny-voca-tts",
    "Qwen3-ASR",
    "google-translategemma-4b-it",
    "fireworks-ai-llama-3-firefunction-v2",
}

PROPERTIES = {
    "path": {"type": "string", "description": "Where"},
    "lines": {"type": "array", "items": {"type": "integer"}, "description": "Which"},
    "force": {"type": "boolean", "description": "Anyway"},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["path"]}
TOOL = {"type": "function", "function": {"name": "write", "description": "Writes", "parameters": PARAMETERS}}
ODD_PROPERTIES = {
    "level": {"type": "integer", "enum": [1, 2], "default": 1},
    "mode": {"enum": ["a", None], "default": None},
    "either": {"type": ["string", "null"]},
    "list": {"type": "array"},
    "anything": True,
    "node": {"$ref": "#"},
}
ODD_TOOLS = (
    {"type": "function", "function": {"name": "bare_tool"}},
    {"type": "function", "function": {"name": "odd_tool", "parameters": {"properties": ODD_PROPERTIES}}},
    {"type": "function", "function": {"name": "wrong_tool", "parameters": "none"}},
)
ARGUMENTS = {"force": True, "lines": [1, 20], "path": "a é.txt"}
PICTURE = Image.of("image/png", b"picture")


def message(role):
    return lambda text, **more: Message.of(role, text, **more)


system, user, assistant = message("system"), message("user"), message("assistant")


def call(*ids, text="", arguments=None, reasoning=""):
    calls = tuple(ToolCall(id, "write", arguments or json.dumps({"path": f"M_{id}"})) for id in ids)
    return Message.of("assistant", text, reasoning, calls)


def result(id, text):
    return Message.of("tool", text, tool_call_id=id)


# Every word that starts with M_ must reach the prompt.
HISTORIES = {
    "plain": [system("M_a"), user("M_b"), assistant("M_c", reasoning="Hm"), user("M_d")],
    "two of each": [
        system("M_a"),
        system("M_b"),
        user("M_c"),
        user("M_d"),
        assistant("M_e"),
        assistant("M_f"),
        user("M_g"),
    ],
    "late system": [user("M_a"), system("M_b"), assistant("M_c"), system("M_d"), user("M_e"), system("M_f")],
    "system alone": [system("M_a")],
    "assistant first": [system("M_a"), assistant("M_b"), user("M_c")],
    "empty turns": [user("M_a"), assistant(""), user(""), assistant("", reasoning="Hm"), user("M_b")],
    "foreign ids": [user("M_a"), call("call_49ab12cd"), result("call_49ab12cd", "M_b")],
    "no ids": [user("M_a"), call("", ""), result("", "M_b"), result("", "M_c")],
    "several calls": [
        user("M_a"),
        call("x", "y", text="M_b", reasoning="Hm"),
        result("y", "M_c"),
        result("x", "M_d"),
    ],
    "broken arguments": [
        user("M_a"),
        call("x", arguments='{"path": "M_cut'),
        result("x", "M_b"),
        user("M_c"),
    ],
    "listed arguments": [user("M_a"), call("x", arguments='["M_b"]'), result("x", "M_c")],
    "orphan results": [result("x", "M_a"), user("M_b"), assistant("M_c"), result("y", "M_d")],
    "unanswered call": [user("M_a"), call("x"), user("M_b"), result("x", "M_c"), call("y")],
    "system in a loop": [
        user("M_a"),
        call("x"),
        result("x", "M_b"),
        system("M_c"),
        call("y"),
        result("y", "M_d"),
    ],
    "two loops": [
        user("M_a"),
        call("x"),
        result("x", "M_b"),
        assistant("M_c"),
        user("M_d"),
        call("y"),
        result("y", "M_e"),
    ],
    "picture in a result": [
        user("M_a"),
        call("x"),
        Message("tool", (Text("M_b"), PICTURE), tool_call_id="x"),
    ],
}


class Template:
    def __init__(self, source):
        self.source, self._template = source, ChatTemplate(source, "", "</s>", lambda value: value)

    def render(self, *messages, **options):
        return self._template.renderer(Request(messages, **options))(self._template.turns(messages))


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return Words(write_vocabulary(tmp_path_factory.mktemp("vocabulary") / "markers.gguf"))


@pytest.fixture(scope="module", params=TEMPLATES)
def row(request, source_of):
    return Template(source_of(request.param)), TEMPLATES[request.param]


def test_the_table_names_every_template(engine_source):
    assert {file.stem for file in engine_source.glob("models/templates/*.jinja")} == {
        *TEMPLATES,
        *NOT_FOR_CHAT,
    }


@pytest.mark.parametrize("name", sorted(NOT_FOR_CHAT - {"Qwen3-ASR"}))
def test_a_template_for_something_else_is_refused_with_a_way_out(source_of, name):
    with pytest.raises(RadeonChatError) as refusal:
        Template(source_of(name)).render(user("Hi"))
    assert (refusal.value.finding.action, refusal.value.finding.param) == ("pick_template", None)


def test_no_message_is_lost(row):
    template, _ = row
    for kind, messages in HISTORIES.items():
        texts = [text for m in messages for text in (m.text, *(c.arguments for c in m.tool_calls))]
        wanted = re.findall(r"M_\w*", " ".join(texts)) + [
            f"\ufdd2{i.sha256}\ufdd2" for m in messages for i in m.images
        ]
        for tools in ((), (TOOL,)):
            prompt = template.render(*messages, tools=tools)
            assert [text for text in wanted if text not in prompt] == [], (kind, bool(tools))


def test_no_schema_keeps_a_tool_out_of_the_prompt(row):
    prompt = row[0].render(user("Hi"), tools=ODD_TOOLS)
    assert [name for name in ("bare_tool", "odd_tool", "either", "wrong_tool") if name not in prompt] == []


@pytest.mark.parametrize("name", ["description", "type", "required"])
def test_an_argument_may_have_the_name_of_a_keyword(row, name):
    schema = {"type": "object", "properties": {name: {"type": "string", "description": "In Markdown"}}}
    tool = {"type": "function", "function": {"name": "file", "description": "Files it", "parameters": schema}}
    assert "In Markdown" in row[0].render(user("Hi"), tools=(tool,))


def test_a_tool_loop_only_adds_to_its_prompt(row):
    template, flags = row
    steps = [
        [system("Be brief."), user("Go.")],
        [call("call_1", text="First.", reasoning="Hm"), result("call_1", "One")],
        [call("call_2", "call_3", reasoning="Hm"), result("call_2", "Two"), result("call_3", "Three")],
        [call("call_4", arguments="{"), result("call_4", "Four")],
    ]
    messages, kept = [], []
    for step in steps:
        before = template.render(*messages, tools=(TOOL,)) if messages else ""
        shared = before[: before.rfind(messages[-1].text) + len(messages[-1].text)] if messages else ""
        messages += step
        kept.append(template.render(*messages, tools=(TOOL,)).startswith(shared))
    assert all(kept) == ("p" in flags)


def test_a_cut_answer_is_continued(row):
    assert row[0].render(user("Count"), assistant("One, two, "), continue_last=True).endswith("One, two, ")


def test_the_controls_of_reasoning_are_those_that_change_the_prompt(row):
    template, flags = row
    controls = reasoning_controls(template.source)
    assert (controls.reasons, controls.has_switch, controls.has_levels) == tuple(
        flag in flags for flag in "rsl"
    )
    on, off = (template.render(user("Hi"), thinking=thinking) for thinking in (True, False))
    levels = {
        template.render(user("Hi"), thinking=True, reasoning_effort=effort) for effort in get_args(Effort)
    }
    assert (on != off, len(levels) > 1) == (controls.has_switch, controls.has_levels)


def written(template, prompt, later):
    """What the model wrote after the prompt, as a later prompt shows it."""
    if later.startswith(prompt.rstrip()):
        return later[len(os.path.commonprefix([prompt, later])) :]  # noqa: RUF071
    # The past leaves out the reasoning that the prompt opens, or an instruction before the reply's turn.
    if opened := left_open(prompt, framing(template.source)):
        text = later[prompt.rindex(opened.opener) :]
        return text if opened.closer in text else opened.closer + text
    return later.partition(prompt[prompt.rfind("<") :])[2]


def read(parser, text):
    deltas = [*(parser.feed(letter.encode(), False) for letter in text), parser.finish()]
    streamed = {}
    for piece in (piece for delta in deltas for piece in delta.calls):
        streamed[piece.index] = streamed.get(piece.index, "") + piece.arguments
    assert list(streamed.values()) == [call.arguments for call in parser.tool_calls]
    calls = [(call.name, json.loads(call.arguments)) for call in parser.tool_calls]
    return "".join(delta.reasoning for delta in deltas), "".join(delta.text for delta in deltas), calls


def test_its_own_answer_is_read_without_markers(row):
    template, flags = row
    prompt = template.render(user("Hi"), thinking=True)
    reply = assistant("Four.", reasoning="Two and two.")
    text = written(template, prompt, template.render(user("Hi"), reply, thinking=True, continue_last=True))
    parser = ReplyParser(Request((user("Hi"),)), prompt, template.source)
    assert read(parser, text) == (
        "Two and two." if "r" in flags and "Two and two." in text else "",
        "Four.",
        [],
    )


def test_its_own_calls_are_admitted_and_read(row, words):
    template, flags = row
    form = tool_format(template.source)
    assert (form is not TAUGHT) == ("t" in flags)
    ids = ["x"] if form.between is None else ["x", "y"]
    reply = call(*ids, arguments=json.dumps(ARGUMENTS), reasoning="Hm.")
    prompt = template.render(user("Hi"), tools=(TOOL,), thinking=True)
    later = template.render(
        user("Hi"), reply, *(result(id, "Done") for id in ids), tools=(TOOL,), thinking=True
    )
    text = written(template, prompt, later).replace(
        "'", '"'
    )  # strings in Python's calls are held to JSON's quotes
    for choice in ("auto", "required"):
        request = Request((user("Hi"),), tools=(TOOL,), tool_choice=choice)
        constraint, parser = (
            words.constraints.for_reply(request, prompt, template.source),
            ReplyParser(request, prompt, template.source),
        )
        taken = ""
        for letter in text:
            if len(parser.tool_calls) == len(ids) and constraint.allows(words.end):
                break
            for token in words.encode(letter):
                assert constraint.allows(token), repr((taken[-60:], text[len(taken) :][:30]))
                constraint.accept(token)
            parser.feed(letter.encode(), False)
            taken += letter
        assert constraint.restricts
        _, answer, calls = read(ReplyParser(request, prompt, template.source), taken)
        assert (answer, calls) == ("", [("write", ARGUMENTS)] * len(ids))
