"""The official OpenAI client on the Responses API."""

import json

import openai
import pydantic
import pytest

from radeonchat.inference import CallDelta, Delta, Message, Reply, ToolCall
from tests.support.api import CITY, events_of, user

WEATHER = {"type": "function", "name": "get_weather", "description": "Weather", "parameters": CITY}


def both_ways(api, **options):
    options = {"model": "any", "max_output_tokens": 60, "temperature": 0} | options
    with api.client.responses.stream(**options) as stream:
        streamed = stream.get_final_response()
    return api.client.responses.create(**options), streamed


def test_text_and_usage(api):
    whole, streamed = both_ways(api, input="What is the capital of France?", instructions="Be brief.")
    assert "Paris" in whole.output_text and streamed.output_text == whole.output_text
    assert whole.status == "completed" and whole.usage.input_tokens_details.cached_tokens > 0
    assert streamed.usage.total_tokens == whole.usage.input_tokens + whole.usage.output_tokens
    cut = api.client.responses.create(model="any", input="Tell a story.", max_output_tokens=2)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_a_call_and_its_result(api):
    question = user("What is the weather in Paris?")
    for response in both_ways(api, input=question, tools=[WEATHER], tool_choice="required"):
        (call,) = response.output
        assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    result = {
        "type": "function_call_output",
        "call_id": call.call_id,
        "output": "It is 23 degrees and sunny.",
    }
    history = [*question, call.to_dict(), result]
    assert "23" in api.client.responses.create(input=history, max_output_tokens=60, temperature=0).output_text


def test_a_schema_is_enforced(api):
    class Rating(pydantic.BaseModel):
        stars: int = pydantic.Field(ge=1, le=5)

    assert api.client.responses.parse(model="any", input="Hi", text_format=Rating).output_parsed.stars


def test_an_overflow_is_a_failed_response_in_a_stream(api):
    *_, last = api.client.responses.create(model="any", input="word " * 3000, stream=True)
    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")
    with pytest.raises(openai.BadRequestError, match="Context length exceeded"):
        api.client.responses.create(model="any", input="word " * 3000)


@pytest.mark.parametrize("stored", [{"previous_response_id": "resp_1"}, {"input": [{"id": "msg_1"}]}])
def test_nothing_is_stored(scripted, stored):
    with pytest.raises(openai.BadRequestError) as refusal:
        scripted.client.responses.create(**{"model": "any", "input": "Hi"} | stored)
    assert refusal.value.param.startswith(*stored)


def test_what_codex_sends_comes_back_as_it_knows_it(scripted):
    tools = [
        {"type": "namespace", "name": "mcp__sky", "tools": [WEATHER]},
        {"type": "custom", "name": "apply_patch"},
        {"type": "web_search"},
    ]
    calls = (ToolCall("a", "mcp__sky__get_weather", "{}"), ToolCall("b", "apply_patch", '{"input":"+ x"}'))
    scripted.runtime.script = Reply("Let me look.", "tool_calls", "Hm.", calls)
    for response in both_ways(scripted, input="Hi", tools=tools):
        thought, _text, first, second = response.output
        assert (thought.content[0].text, response.output_text) == ("Hm.", "Let me look.")
        assert (first.namespace, first.name, second.input) == ("mcp__sky", "get_weather", "+ x")
    assert [tool["function"]["name"] for tool in scripted.runtime.request.tools] == [c.name for c in calls]
    result = {"type": "custom_tool_call_output", "call_id": "b", "output": "Done"}
    history = [
        {"role": "developer", "content": "Rules"},
        *(item.to_dict() for item in response.output),
        result,
    ]
    scripted.client.responses.create(input=history, tools=tools)
    assert scripted.runtime.request.messages == (
        Message.of("system", "Rules"),
        Message.of("assistant", "Let me look.", "Hm.", calls),
        Message.of("tool", "Done", tool_call_id="b"),
    )


def test_a_cut_call_is_never_done(scripted):
    def script(on_event, _cancel):
        on_event(Delta(calls=(CallDelta(0, "a", "get_weather", '{"ci'),)))
        return Reply("", "length")

    scripted.runtime.script = script
    events = events_of(scripted.http.post("/v1/responses", json={"input": "Hi", "stream": True}))
    assert [event["type"] for event in events[-2:]] == [
        "response.function_call_arguments.delta",
        "response.incomplete",
    ]
    assert events[-1]["response"]["output"] == []
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
