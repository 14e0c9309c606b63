"""The official Anthropic client."""

import anthropic
import pytest

from radeonchat.inference import Message, Reply, ToolCall
from tests.support.api import CITY, user

QUESTION = user("What is the capital of France?")
TOOLS = [{"name": "get_weather", "description": "Weather", "input_schema": CITY}]
CALLS = (ToolCall("a", "get_weather", '{"city": "Oslo"}'), ToolCall("b", "get_time", "{}"))


def both_ways(api, **options):
    """A message whole, and as the client puts it together from a stream."""
    options = {"model": "any", "max_tokens": 60, "extra_body": {"temperature": 0}} | options
    with api.anthropic.messages.stream(**options) as stream:
        streamed = stream.get_final_message()
    return api.anthropic.messages.create(**options), streamed


def test_a_message_with_its_usage_and_its_count(api):
    asked = {"messages": QUESTION, "system": "Be brief."}
    count = api.anthropic.messages.count_tokens(model="any", **asked).input_tokens
    for message in both_ways(api, stop_sequences=["aris"], **asked):
        assert message.content[0].text.endswith("P")
        assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "aris")
        assert message.usage.input_tokens + message.usage.cache_read_input_tokens == count
    assert both_ways(api, messages=QUESTION, max_tokens=2)[1].stop_reason == "max_tokens"


def test_a_call_and_its_result(api):
    question = user("What is the weather in Paris?")
    for message in both_ways(api, messages=question, tools=TOOLS, tool_choice={"type": "any"}):
        (call,) = message.content
        assert (message.stop_reason, call.name, call.input) == ("tool_use", "get_weather", {"city": "Paris"})
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "It is 23 degrees and sunny."}
    history = [*question, {"role": "assistant", "content": [call.to_dict()]}, *user([result])]
    answer = api.anthropic.messages.create(
        model="any", max_tokens=60, messages=history, extra_body={"top_k": 1}
    )
    assert "23" in answer.content[0].text


def test_a_last_message_of_the_assistant_is_continued(api):
    history = [*user("Count to ten."), {"role": "assistant", "content": "1, 2, 3, 4,"}]
    assert both_ways(api, messages=history, max_tokens=4)[0].content[0].text.startswith(" 5")


def test_an_overflow_is_worded_so_that_claude_code_compacts(api):
    with pytest.raises(
        anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 2048 maximum"
    ) as refusal:
        both_ways(api, messages=user("word " * 3000))
    assert refusal.value.body["error"]["type"] == "invalid_request_error"


def test_thinking_text_and_calls_are_blocks(scripted):
    scripted.runtime.script = Reply("Let me look.", "tool_calls", "Hm, weather.", CALLS, tokens=9)
    for message in both_ways(scripted, messages=QUESTION, tools=TOOLS, thinking={"type": "adaptive"}):
        thought, text, first, second = message.content
        assert (thought.thinking, text.text, message.usage.output_tokens) == (
            "Hm, weather.",
            "Let me look.",
            9,
        )
        assert [(call.id, call.input) for call in (first, second)] == [("a", {"city": "Oslo"}), ("b", {})]


def test_what_claude_code_sends(scripted):
    system = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: cch=1f;", "Be brief.")]
    thought = {"type": "thinking", "thinking": "Hm.", "signature": ""}
    call = {"type": "tool_use", "id": "a", "name": "get_weather", "input": {"city": "Oslo"}}
    result = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": "Denied"}
    history = [
        {"role": "system", "content": [{"type": "text", "text": "Later", "cache_control": {}}]},
        {"role": "assistant", "content": [thought, call]},
        *user([result, {"type": "text", "text": "Go on"}]),
    ]
    tools = [TOOLS[0] | {"defer_loading": True}, {"type": "web_search_20250305", "name": "web_search"}]
    body = {"system": system, "messages": history, "tools": tools, "context_management": {"edits": []}}
    scripted.http.post("/v1/messages?beta=true", json=body).raise_for_status()
    assert scripted.runtime.request.messages == (
        Message.of("system", "Be brief."),
        Message.of("system", "Later"),
        Message.of("assistant", "", "Hm.", (ToolCall("a", "get_weather", '{"city":"Oslo"}'),)),
        Message.of("tool", "Error:\nDenied", tool_call_id="a"),
        Message.of("user", "Go on"),
    )
    assert len(scripted.runtime.request.tools) == 1 and "web_search" in scripted.latest.notes[-1]
