"""Calls as the models' own templates write them, against the grammar in the engine and the parser."""

import json

import jsonschema
import pytest
from jinja2.sandbox import SandboxedEnvironment

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import Message, Request, ToolCall
from radeonchat.worker.replies import ReplyParser, describe_tools
from tests.support.grammars import Vocabulary

PARAMETERS = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "minLength": 1, "description": "Where"},
        "text": {"type": "string", "description": "What"},
        "line": {"type": "integer", "minimum": 1, "description": "From"},
        "mode": {"type": "string", "enum": ["add", "replace"], "description": "How"},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 2, "description": "Labels"},
    },
    "required": ["path", "line"],
    "additionalProperties": False,
}
ARGUMENTS = {"line": 7, "path": "12", "mode": "add", "tags": ["é", "b"], "text": ' <p a="{x: 1}">\n</p>\\\n'}
TOOLS = (
    {"type": "function", "function": {"name": "write", "description": "Writes", "parameters": PARAMETERS}},
    {"type": "function", "function": {"name": "write_log", "description": "Logs"}},
)
QUESTION = Message.of("user", "Write it.")
CALL = '<tool_call>\n{"name": "write", "arguments": {"path": "a", "line": 1}}\n</tool_call>'
# The template, and the texts with which it starts and ends a call.
FAMILIES = [
    ("Qwen-Qwen2.5-7B-Instruct", "<tool_call>", "<|im_end|>"),
    ("Qwen-Qwen3-0.6B", "<tool_call>", "<|im_end|>"),
    ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "<tool_call>", "<|im_end|>"),
    ("ibm-granite-granite-4.0", "<tool_call>", "<|end_of_text|>"),
    ("Qwen3-Coder", "<tool_call>", "<|im_end|>"),
    ("Qwen3.5-4B", "<tool_call>", "<|im_end|>"),
    ("GLM-4.6", "<tool_call>", "<|user|>"),
    ("GLM-4.7-Flash", "<tool_call>", "<|user|>"),
    ("meta-llama-Llama-3.2-3B-Instruct", '{"name": "write"', "<|eot_id|>"),
    ("openai-gpt-oss-120b", " to=functions", "<|call|>"),
    ("Mistral-Small-3.2-24B-Instruct-2506", "[TOOL_CALLS]", "</s>"),
    ("mistralai-Ministral-3-14B-Reasoning-2512", "[TOOL_CALLS]", "</s>"),
    ("google-gemma-4-31B-it", "<|tool_call>", "<|tool_response>"),
]
REAL_VOCABULARIES = {"Qwen3.5-4B": "qwen35", "google-gemma-4-31B-it": "gemma-4"}


@pytest.fixture
def template(engine_source):
    return lambda name: (engine_source / "models" / "templates" / f"{name}.jinja").read_text("utf-8")


def parser(source="", **changes):
    return ReplyParser(Request((QUESTION,), tools=TOOLS, **changes), "", source)


def read(reader, pieces):
    deltas = [*(reader.feed(*piece) for piece in pieces), reader.finish()]
    calls = [(call.name, json.loads(call.arguments)) for call in reader.tool_calls]
    return "".join(delta.text for delta in deltas), calls


def letters(text):
    return [(character.encode(), False) for character in text]


def written_call(source, start, end):
    environment = SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, ensure_ascii=False)
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "write", "arguments": ARGUMENTS}}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    text = environment.from_string(source).render(
        messages=messages,
        tools=list(TOOLS[:1]),
        bos_token="",
        eos_token="</s>",
        strftime_now=lambda form: "2025-01-01",
    )
    return text[text.rindex(start) :].partition(end)[0].rstrip()


@pytest.mark.parametrize(("name", "start", "end"), FAMILIES)
def test_a_templates_own_call_is_admitted_and_read(vocabulary, engine_source, template, name, start, end):
    source = template(name)
    text = written_call(source, start, end)
    vocabularies = [vocabulary]
    if name in REAL_VOCABULARIES:
        vocabularies.append(
            Vocabulary(engine_source / "models" / f"ggml-vocab-{REAL_VOCABULARIES[name]}.gguf")
        )
    for words in vocabularies:
        for choice in ("auto", "required"):
            reader = parser(source, tool_choice=choice)
            assert words.admits(reader.grammar, text)
            assert not words.admits(reader.grammar, text.replace("add", "cut"))
            assert read(reader, words.pieces(words.tokenize(text))) == ("", [("write", ARGUMENTS)])
    assert read(parser(source), letters(text)) == ("", [("write", ARGUMENTS)])
    assert not vocabulary.admits(
        parser(source, tool_choice="required", allowed_tools=("write_log",)).grammar, text
    )


@pytest.mark.parametrize("name", [FAMILIES[index][0] for index in (1, 5, 7, 8, 9, 11, 12)])
@pytest.mark.parametrize("forced", ["write", "write_log"])
def test_whatever_a_forced_call_may_be_is_read_as_valid(vocabulary, template, name, forced):
    grammar = parser(
        template(name), tool_choice="required", allowed_tools=(forced,), parallel_tool_calls=False
    ).grammar
    walks = [walk for seed in range(4) if (walk := vocabulary.wander(grammar, seed, 1500))]
    assert walks
    for walk in walks:
        text, [(called, arguments)] = read(
            parser(
                template(name), tool_choice="required", allowed_tools=(forced,), parallel_tool_calls=False
            ),
            vocabulary.pieces(walk),
        )
        assert (text, called) == ("", forced)
        jsonschema.validate(arguments, PARAMETERS if forced == "write" else {"const": {}})


def test_text_may_come_before_calls_unless_one_is_required(vocabulary, template):
    source = template("Qwen-Qwen2.5-7B-Instruct")
    text = f"I will, as a < b.\n\n{CALL}\n{CALL}"
    reader = parser(source)
    assert read(reader, letters(text)) == ("I will, as a < b.", [("write", {"path": "a", "line": 1})] * 2)
    assert len({call.id for call in reader.tool_calls}) == 2
    assert vocabulary.admits(reader.grammar, text)
    assert vocabulary.admits(reader.grammar, "No call.")
    assert not vocabulary.admits(parser(source, tool_choice="required").grammar, "No call.")
    assert not vocabulary.admits(parser(source, parallel_tool_calls=False).grammar, text)
    assert not vocabulary.admits(reader.grammar, CALL.replace("write", "erase"))


def test_a_model_without_a_format_makes_one_call(vocabulary):
    grammar = parser(tool_choice="required").grammar
    assert vocabulary.admits(grammar, CALL)
    assert not vocabulary.admits(grammar, CALL + CALL)


def test_a_call_that_was_cut_short_is_no_call():
    assert read(parser(), letters(CALL + CALL[:50])) == ("", [("write", {"path": "a", "line": 1})])


def test_a_call_inside_reasoning_is_no_call(template):
    assert read(parser(template("Qwen-Qwen3-0.6B")), letters(f"<think>{CALL}</think>No.")) == ("No.", [])


def test_llama_may_answer_in_json_that_is_no_call(vocabulary, template):
    reader, answer = parser(template("meta-llama-Llama-3.1-8B-Instruct")), '{"name": "Ada"}'
    assert vocabulary.admits(reader.grammar, answer)
    assert read(reader, letters(answer)) == (answer, [])


def test_gpt_oss_reasons_and_then_names_the_tool_after_the_channel(vocabulary, template):
    reader = parser(template("openai-gpt-oss-120b"))
    text = "<|channel|>analysis<|message|>Log.<|end|><|start|>assistant<|channel|>commentary"
    text += " to=functions.write_log <|constrain|>json<|message|>{}"
    assert vocabulary.admits(reader.grammar, text)
    assert read(reader, vocabulary.pieces(vocabulary.tokenize(text))) == ("", [("write_log", {})])


def test_with_a_schema_the_reply_is_json_or_a_call(vocabulary):
    reader = parser(json_schema={"type": "string"})
    assert vocabulary.admits(reader.grammar, CALL)
    assert not vocabulary.admits(reader.grammar, "Text.")
    assert read(reader, letters('"<tool_call>"')) == ('"<tool_call>"', [])


@pytest.mark.parametrize("name", ["Kimi-K2-Instruct", "unsloth-Apriel-1.5"])
def test_an_unknown_format_is_refused(template, name):
    with pytest.raises(RadeonChatError, match="`tools` cannot be used"):
        parser(template(name))


def test_a_template_without_tools_gets_them_in_its_messages(template):
    asked = Message.of("assistant", "", tool_calls=(ToolCall("1", "write", '{"path": "a", "line": 1}'),))
    messages = (
        Message.of("system", "Be brief."),
        QUESTION,
        asked,
        Message.of("tool", "done", tool_call_id="1"),
    )
    request = Request(messages, tools=TOOLS)
    described = describe_tools(request, template("microsoft-Phi-3.5-mini-instruct"))
    system, *rest = described.messages
    assert system.text.startswith("Be brief.\n\n") and json.dumps(TOOLS[0]) in system.text
    assert [message.text for message in rest] == [
        QUESTION.text,
        CALL,
        "<tool_response>\ndone\n</tool_response>",
    ]
    assert describe_tools(request, template("Qwen3-Coder")) is request
    assert describe_tools(Request((QUESTION,)), "").messages == (QUESTION,)
