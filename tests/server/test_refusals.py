"""Bad requests get an error that names what is wrong."""

import json

import openai
import pytest

from radeonchat.base import folders
from radeonchat.server.bodies import MAX_BODY_BYTES, MAX_DEPTH, MAX_VALUES
from radeonchat.server.translation import MAX_SCHEMA_BYTES
from tests.support.api import user
from tests.support.shapes import write_shape


def schema(value):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": value}}}


def tool(name="f", **function):
    return {"type": "function", "function": {"name": name, **function}}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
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
            {"messages": user([{"type": "image_url", "image_url": {"url": "data:,"}}])},
            "messages[0].content[0]",
        ),
        (
            {"messages": [{"role": "assistant", "tool_calls": [{"id": "1", **tool(arguments="{")}]}]},
            "messages[0].tool_calls[0].function.arguments",
        ),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"chat_template_kwargs": {"style": 1}}, "chat_template_kwargs"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        (schema({"not": {}}), "response_format"),
        (schema({"description": "x" * MAX_SCHEMA_BYTES}), "response_format"),
        ({"tools": [tool(), tool()]}, "tools"),
        ({"tools": [tool('a"b')]}, "tools[0].function.name"),
        ({"tools": [tool(parameters={"type": "string"})]}, "tools"),
        ({"tools": [tool(parameters={"properties": {"a": {"if": {}}}})]}, "tools"),
        ({"tools": [tool()], "tool_choice": tool("g")}, "tool_choice"),
        ({"tool_choice": "required"}, "tool_choice"),
    ],
)
def test_a_parameter_is_refused_by_name(api, options, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        api.chat("Hi", extra_body=options, stream=True)
    assert refusal.value.param == named
    assert named in refusal.value.body["message"]


@pytest.mark.parametrize(
    "options", [{"suffix": "x"}, {"best_of": 2}, {"logprobs": 0}, {"prompt": ["a", "b"]}]
)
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
        (json.dumps({"metadata": [0] * MAX_VALUES}).encode(), "values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body(api, body, words):
    response = api.http.post("/v1/chat/completions", content=body)
    assert response.status_code == 400 and words in response.json()["error"]["message"]


def test_a_body_that_is_too_large(api):
    body = b" " * (MAX_BODY_BYTES + 1)
    for content in (body, iter([body])):  # with a length, and chunked
        response = api.http.post("/v1/completions", content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "request_too_large")


def test_unknown_routes(api):
    with pytest.raises(openai.NotFoundError, match="The API has"):
        api.client.embeddings.create(model="any", input="a")
    assert api.http.get("/v1/chat/completions").status_code == 405


def test_without_a_model(empty_api):
    assert empty_api.client.models.list().data == []
    assert empty_api.http.get("/health").json()["status"] == "no_model"
    with pytest.raises(openai.InternalServerError) as refusal:
        empty_api.chat("Hi")
    assert (refusal.value.status_code, refusal.value.code) == (503, "no_model")


def test_another_model_of_the_library_is_not_passed_off(empty_api, smol_model):
    folders.models_dir().mkdir(parents=True)
    write_shape("tiny-llama", folders.models_dir() / "other.gguf")
    empty_api.runtime.select(smol_model).result()
    with pytest.raises(openai.NotFoundError, match="not the model in use"):
        empty_api.chat("Hi", model="other")
