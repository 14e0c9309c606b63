"""What the model is given for what clients send."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.inference import ModelRef, ReasoningControls, Reply, Sampling, ToolCall
from radeonchat.server.dialects.anthropic import AnthropicDialect
from radeonchat.server.dialects.ollama import OllamaChat, OllamaGenerate
from radeonchat.server.dialects.openai import ChatDialect, TextDialect
from radeonchat.server.dialects.responses import ResponsesDialect
from radeonchat.server.errors import status_of
from tests.support.api import CITY, picture_base64, user, with_metadata

PLAIN = ReasoningControls()
SWITCH = ReasoningControls(reasons=True, has_switch=True)
LEVELS = ReasoningControls(reasons=True, has_levels=True)
PICTURE = picture_base64()
FUNCTION = {"name": "f", "description": "d", "parameters": CITY, "strict": True}
CALL = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
# For each dialect, a request with most of what it can hold.
RICH = {
    ChatDialect: {
        "messages": [
            {"role": "user", "name": "a", "content": [{"type": "image_url", "image_url": {"url": PICTURE}}]},
            {"role": "assistant", "content": [{"type": "text", "text": "a"}], "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "a"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {"tools": [{"function": {"name": "f"}}]}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": CITY}},
        "chat_template_kwargs": {"enable_thinking": True},
        "reasoning": {"effort": "low"},
        "logit_bias": {"1": 1},
        "stop": ["a"],
        "seed": 1,
        "n": 1,
    },
    TextDialect: {"prompt": ["a"], "suffix": "b", "logprobs": 1, "max_tokens": 1, "top_k": 1},
    AnthropicDialect: {
        "system": [{"type": "text", "text": "a"}],
        "messages": [
            {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": "a"}}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "content": [{"type": "text", "text": "a"}]}],
            },
            {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": PICTURE}}]},
        ],
        "tools": [{"name": "f", "input_schema": CITY}],
        "tool_choice": {"type": "tool", "name": "f"},
        "thinking": {"type": "enabled", "budget_tokens": 1},
        "output_config": {"effort": "low", "format": {"schema": CITY}},
    },
    ResponsesDialect: {
        "input": [
            {"role": "user", "content": [{"type": "input_image", "image_url": PICTURE}]},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}]},
            {"type": "custom_tool_call", "call_id": "c", "name": "g", "input": "a"},
            {"type": "function_call_output", "call_id": "c", "output": "a"},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [FUNCTION]}, {"type": "custom", "name": "g"}],
        "tool_choice": {"type": "allowed_tools", "tools": [{"name": "g"}]},
        "text": {"format": {"type": "json_schema", "schema": CITY}},
        "reasoning": {"effort": "low"},
    },
    OllamaChat: {
        "messages": [
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_name": "f", "content": "a", "images": [PICTURE]},
        ],
        "tools": [{"function": FUNCTION}],
        "options": {"num_predict": 1, "stop": ["a"], "num_ctx": 1},
        "format": CITY,
        "think": "low",
    },
    OllamaGenerate: {"prompt": "a", "system": "a", "images": [PICTURE], "raw": False, "keep_alive": 1},
}
ODD = st.sampled_from(
    [None, True, 0, -1, 1.5, 2**63, "", "nan", "é:", "data:,%", [], {}, [[]], [{}], [None], ["a"]]
)


def parsed(dialect=ChatDialect, controls=PLAIN, notes=None, **body):
    model = ModelRef("m", "m", ("vision",), reasoning=controls)
    body = ({"messages": user("Hi")} if dialect is ChatDialect else {}) | body
    return dialect(([] if notes is None else notes).append).parse(
        json.dumps(body).encode(), lambda name: model
    )


@pytest.mark.parametrize(
    "harmless",
    [
        {"max_tokens": -1},
        {"reasoning_effort": "medium"},
        {"reasoning_effort": "max", "verbosity": "low"},
        {"chat_template_kwargs": {"enable_thinking": True}},
        {"reasoning": "high", "function_call": "auto"},
        {"prompt_cache_options": {"ttl": "30m"}, "invented_next_year": [1]},
        {"mirostat": 2, "typical_p": 0.9, "repeat_last_n": 64, "num_ctx": 8192, "id_slot": -1},
        {"n": 1.0, "grammar": "", "ignore_eos": False, "logit_bias": [], "stop": [None], "repeat_penalty": 0},
    ],
    ids=str,
)
def test_a_parameter_that_cannot_change_the_answer_is_accepted(harmless):
    assert parsed(**harmless) == parsed()


@pytest.mark.parametrize(
    ("controls", "asked", "thinking", "effort", "noted"),
    [
        (PLAIN, {"reasoning_effort": "high"}, None, None, "does not reason"),
        (SWITCH, {"reasoning_effort": "none"}, False, None, ""),
        (SWITCH, {"reasoning": {"effort": "xhigh"}}, True, None, ""),
        (SWITCH, {"thinking": {"type": "disabled"}}, False, None, ""),
        (LEVELS, {"chat_template_kwargs": {"reasoning_effort": "max"}}, None, "max", ""),
        (LEVELS, {"enable_thinking": False}, None, "minimal", "cannot be turned off"),
        (LEVELS, {"reasoning_effort": "ultra"}, None, None, "ultra"),
    ],
)
def test_reasoning_is_set_as_far_as_the_model_allows(controls, asked, thinking, effort, noted):
    request = parsed(controls=controls, notes=(notes := []), **asked)
    assert (request.thinking, request.reasoning_effort, len(notes)) == (thinking, effort, bool(noted))
    assert noted in "".join(notes)


def test_the_api_finds_the_switch_and_the_sampling_that_the_file_has(scripted, tiny, tmp_path):
    header = {"tokenizer.chat_template": "{% if thinking %}<think>{% endif %}", "general.sampling.temp": 0.5}
    scripted.select(with_metadata(tiny(), tmp_path / "own.gguf", header))
    scripted.chat("Hi", reasoning_effort="none", temperature=None, top_p=0.25)
    request = scripted.runtime.request
    assert (request.thinking, request.sampling) == (False, Sampling(temperature=0.5, top_p=0.25))


def test_histories_and_schemas_pass_untouched():
    broken = {"id": "call_1", "function": {"name": "f", "arguments": '{"text": "Buy mi'}}
    history = [
        {"role": "tool", "content": "An orphan"},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}], "tool_calls": [broken]},
        {"role": "system", "content": "Late"},
        {"role": "assistant", "content": "1, 2,"},
    ]
    rich = RICH[ChatDialect] | {"messages": history, "chat_template_kwargs": {"preserve_thinking": True}}
    request = parsed(**rich)
    assert [message.text for message in request.messages] == ["An orphan", "No.", "Late", "1, 2,"]
    assert request.messages[1].tool_calls == (ToolCall("call_1", "f", '{"text": "Buy mi'),)
    assert (request.tools[0]["function"], request.allowed_tools) == (FUNCTION, ("f",))
    assert (request.continue_last, request.template_values) == (True, {"preserve_thinking": True})
    assert not parsed(messages=history, add_generation_prompt=True).continue_last


@pytest.mark.parametrize("schema", [True, [], "{}"])
def test_a_schema_that_is_no_object_does_not_fail_the_request(schema):
    def tools(**function):
        return parsed(tools=[{"function": {"name": "f", **function}}]).tools

    assert tools(parameters=schema) == tools()


def test_thinking_in_parts_and_results_as_objects_are_kept():
    said = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "So."}]
    history = [{"role": "assistant", "content": said}, {"role": "tool", "content": {"rain": 3}}]
    answer, result = parsed(messages=history).messages
    assert (answer.reasoning, answer.text, result.text) == ("Hm.", "So.", '{"rain":3}')


def test_a_built_in_tools_past_call_and_result_stay_in_the_history():
    items = [
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "a.txt"}]},
        {"type": "function_call_output", "call_id": "d", "output": {"rain": 3}},
        {"type": "compaction", "encrypted_content": "x"},
    ]
    call, result, other = parsed(ResponsesDialect, notes=(notes := []), input=items).messages
    assert call.tool_calls == (ToolCall("c", "shell", '{"action":{"commands":["ls"]}}'),)
    assert (result.tool_call_id, "a.txt" in result.text, other.text) == ("c", True, '{"rain":3}')
    assert notes == ["Left out of the history: an item of the type compaction."]


def test_ollama_takes_a_temperature_above_two():
    assert parsed(OllamaGenerate, prompt="a", options={"temperature": 3}).sampling.temperature == 3


@pytest.mark.parametrize("cause", ["too_large", "bad_picture", "not_a_chat_model"])
def test_what_the_engine_refuses_is_not_a_server_error_that_clients_would_retry(cause):
    assert status_of(Finding(cause, "No.")) == 400


def places(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from places(child)


@pytest.mark.parametrize("kind", RICH)
@settings(max_examples=150)
@given(st.data())
def test_no_body_is_the_servers_fault(kind, data):
    body = json.loads(json.dumps(RICH[kind]))
    for _ in range(data.draw(st.integers(0, 3))):
        parent, key = data.draw(st.sampled_from(list(places(body))))
        parent[key] = json.loads(json.dumps(data.draw(ODD)))
    dialect = kind(print)
    try:
        dialect.parse(
            json.dumps(body).encode(), lambda name: ModelRef("m", "m", ("vision",), reasoning=LEVELS)
        )
    except RadeonChatError as error:
        assert (
            body != RICH[kind] and status_of(error.finding) == dialect.error(error.finding).status_code == 400
        )
    else:
        assert json.loads(dialect.whole(Reply("a", "stop", "b", (ToolCall("c", "g", "{"),))))
