"""The official Ollama client."""

import json

import ollama
import pytest

from radeonchat.inference import Reply, ToolCall
from tests.support.api import CITY, user

OPTIONS = {"temperature": 0, "num_predict": 12, "num_ctx": 4096}


def test_chat_whole_and_streamed(api):
    asked = {"model": "any", "messages": user("What is the capital of France?"), "options": OPTIONS}
    whole, chunks = api.ollama.chat(**asked), list(api.ollama.chat(**asked, stream=True))
    assert "Paris" in whole.message.content == "".join(chunk.message.content for chunk in chunks)
    assert [chunk.done for chunk in chunks[-2:]] == [False, True]
    assert (chunks[-1].eval_count, chunks[-1].prompt_eval_count) == (
        whole.eval_count,
        whole.prompt_eval_count,
    )
    assert api.latest.notes == ("Not used: options.num_ctx.",)


def test_generate_raw_with_a_format_and_only_to_load(api):
    raw = api.ollama.generate("any", "One, two, three,", raw=True, options=OPTIONS | {"num_predict": 2})
    assert (raw.response, raw.done_reason) == (" four,", "length")
    assert "city" in json.loads(api.ollama.generate("any", "Name one.", format=CITY).response)
    assert (loaded := api.ollama.generate("any")).done_reason == "load" and not loaded.response


def test_the_listings(api):
    (listed,), (running,), shown = api.ollama.list().models, api.ollama.ps().models, api.ollama.show("any")
    assert (listed.model, listed.details.family) == (api.runtime.state.model.name, "llama")
    assert (running.context_length, running.size_vram, shown.modelinfo["llama.context_length"]) == (
        2048,
        0,
        2048,
    )
    assert (shown.capabilities, shown.details.parameter_size) == (["completion"], "134.52M")
    assert api.http.get("/api/version").json()["version"]


def test_errors(api):
    with pytest.raises(ollama.ResponseError, match="too long") as refusal:
        list(api.ollama.chat("any", user("word " * 3000), stream=True))
    assert refusal.value.status_code == 400
    with pytest.raises(ollama.ResponseError, match="`template` is not supported"):
        api.ollama.generate("any", "Hi", template="{{ .Prompt }}")


def test_calls_go_out_as_objects_and_results_find_them_by_name(scripted):
    calls = (ToolCall("a", "get_weather", '{"city":"Oslo"}'), ToolCall("b", "get_time", "{}"))
    scripted.runtime.script = Reply("", "tool_calls", "Hm.", calls)
    tools = [{"type": "function", "function": {"name": "get_weather", "parameters": CITY}}]
    message = scripted.ollama.chat("any", user("Hi"), tools=tools, think=True).message
    assert (message.thinking, message.tool_calls[0].function.arguments) == ("Hm.", {"city": "Oslo"})
    results = [{"role": "tool", "tool_name": name, "content": "?"} for name in ("get_time", "get_weather")]
    chunks = list(scripted.ollama.chat("any", [*user("Hi"), message, *results], stream=True))
    assert [call for chunk in chunks for call in chunk.message.tool_calls or ()] == message.tool_calls
    _, asked, *answers = scripted.runtime.request.messages
    assert [answer.tool_call_id for answer in answers] == [call.id for call in reversed(asked.tool_calls)]
