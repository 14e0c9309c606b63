"""Bad requests get an error that names what is wrong."""

import json

import openai
import pytest

from radeonchat.server.dialects.translation import MAX_MESSAGES, MAX_SCHEMA_BYTES, MAX_TEXT_CHARACTERS
from radeonchat.server.http.bodies import MAX_BODY_BYTES, MAX_DEPTH, MAX_VALUES
from tests.support.api import user, with_metadata


def schema(value):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": value}}}


def tool(name="f", **function):
    return {"type": "function", "function": {"name": name, **function}}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"n": 2}, "n"),
        ({"n": 0}, "n"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"regex": "a+"}, "regex"),
        ({"messages": user({"text": "Hi"})}, "messages[0].content"),
        ({"top_logprobs": 21}, "top_logprobs"),
        ({"temprature": 1}, "temprature"),
        ({"guided_regex": "a+"}, "guided_regex"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"grammar": "root ::= x"}, "grammar"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": "warm"}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": ["a"] * 65}, "stop"),
        ({"seed": 10**30}, "seed"),
        ({"logit_bias": {"a": 1}}, "logit_bias"),
        ({"logit_bias": {"999999": 1}}, "logit_bias"),
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        (
            {"messages": user([{"type": "input_audio", "input_audio": {}}])},
            "messages[0].content[0]",
        ),
        ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        (schema({"not": {}}), "response_format"),
        (schema({"description": "x" * MAX_SCHEMA_BYTES}), "response_format"),
        ({"tools": [tool(), tool()]}, "tools"),
        ({"tools": [tool('a"b')]}, "tools[0].function.name"),
        ({"tools": [tool()], "tool_choice": tool("g")}, "tool_choice"),
        ({"tool_choice": "required"}, "tool_choice"),
    ],
)
def test_a_parameter_is_refused_by_name(api, options, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        api.chat("Hi", extra_body=options, stream=True)
    assert refusal.value.param == named
    assert named in refusal.value.body["message"]


@pytest.mark.parametrize("options", [{"best_of": 2}, {"logprobs": 21}, {"prompt": ["a", "b"]}])
@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_parameter_of_text_completion_is_refused_by_name(api, options):
    with pytest.raises(openai.BadRequestError) as refusal:
        api.client.completions.create(**{"model": "any", "prompt": "a"} | options)
    assert [refusal.value.param] == list(options)


def test_parameters_that_change_nothing_pass(api):
    neutral = {
        "n": 1,
        "logprobs": False,
        "user": "me",
        "store": False,
        "tools": [],
        "audio": None,
        "stop": None,
    }
    assert (
        api.chat("Hi", max_tokens=1, extra_body=neutral, reasoning_effort="none").usage.completion_tokens == 1
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"messages": \xff}', "not valid JSON"),
        (b"[]", "not a JSON object"),
        (b'{"temperature": NaN}', "not finite"),
        (b'{"a":' * (MAX_DEPTH + 1) + b"1" + b"}" * (MAX_DEPTH + 1), "nested"),
        (b"[" * 100_000, "nested"),
        (b"[" + b"{}," * 2_000_000, "values"),
        (json.dumps({"metadata": [0] * MAX_VALUES}).encode(), "values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body(api, body, words):
    response = api.http.post("/v1/chat/completions", content=body)
    assert response.status_code == 400 and words in response.json()["error"]["message"]


def test_a_body_that_is_too_large(api):
    body, wordy = b" " * (MAX_BODY_BYTES + 1), json.dumps({"prompt": "a" * (MAX_TEXT_CHARACTERS + 1)})
    for content in (body, iter([body]), wordy):  # with a length, and chunked
        response = api.http.post("/v1/completions", content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "request_too_large")


def test_a_history_that_is_too_long(api):
    response = api.http.post("/v1/messages", json={"messages": user("Hi") * (MAX_MESSAGES + 1)})
    assert response.status_code == 413 and "20,000 messages" in response.text


def test_unknown_routes(api):
    with pytest.raises(openai.NotFoundError, match="The API has"):
        api.client.files.list()
    assert api.http.get("/v1/chat/completions").status_code == 405


def test_without_a_model(empty_api):
    assert empty_api.client.models.list().data == []
    assert empty_api.http.get("/health").json()["status"] == "no_model"
    with pytest.raises(openai.InternalServerError) as refusal:
        empty_api.chat("Hi")
    assert (refusal.value.status_code, refusal.value.code) == (503, "no_model")


def test_a_failure_names_no_parameter_that_is_not_at_fault(empty_api, tiny, tmp_path):
    template = {"tokenizer.chat_template": "{{ raise_exception('No tools here') }}"}
    with pytest.raises(openai.BadRequestError, match="No tools here") as refusal:
        empty_api.load(with_metadata(tiny(), tmp_path / "strict.gguf", template)).chat("Hi")
    assert (refusal.value.code, refusal.value.param) == ("template_error", None)
