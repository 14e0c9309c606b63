"""The official client against the real model."""

import json
from typing import Literal

import openai
import pydantic
import pytest

from tests.support.api import CITY, ENDLESS, user, with_metadata

QUESTION = "What is the capital of France?"
TOOLS = [
    {"type": "function", "function": {"name": "get_weather", "description": "Weather", "parameters": CITY}},
    {"type": "function", "function": {"name": "get_time"}},
]
FORCED = {"type": "function", "function": {"name": "get_weather"}}


def text_of(completion):
    return completion.choices[0].message.content


def test_models_and_health(api):
    (model,) = api.client.models.list()
    assert api.client.models.retrieve(model.id).context_length == 2048
    assert api.client.models.retrieve("local").id == model.id
    health = api.http.get("/health").json()
    assert (health["status"], health["model"], health["backend"], health["layers"]) == (
        "ok",
        model.id,
        "cpu",
        0,
    )
    assert health["placement"]["ram"]["weights"] > 10**8
    assert [finding["cause"] for finding in health["findings"]] == [
        f.cause for f in api.runtime.state.findings
    ]


def test_chat_whole_and_streamed(api):
    whole = api.chat(QUESTION, stop=".")
    assert "Paris" in text_of(whole)
    assert (whole.choices[0].finish_reason, whole.model) == ("stop", api.runtime.state.model.name)
    first, *middle, last, usage = api.chat(
        QUESTION, stop=".", stream=True, stream_options={"include_usage": True}
    )
    assert first.choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in middle) == text_of(whole)
    assert (last.choices[0].finish_reason, usage.choices, usage.id) == ("stop", [], first.id)
    assert usage.usage.total_tokens == whole.usage.prompt_tokens + whole.usage.completion_tokens
    assert usage.usage.prompt_tokens_details.cached_tokens > 0
    assert last.timings["predicted_n"] == whole.timings["predicted_n"] == whole.usage.completion_tokens


def test_a_stream_ends_with_done(api):
    response = api.http.post(
        "/chat/completions", json={"messages": user("Hi"), "max_tokens": 2, "stream": True}
    )
    assert response.headers["content-type"].startswith("text/event-stream")
    assert response.text.endswith("data: [DONE]\n\n") and '"usage"' not in response.text


def test_content_as_a_list_and_the_developer_role(api):
    plain = api.chat([{"role": "system", "content": "Be brief."}, *user(QUESTION)])
    listed = api.chat(
        [{"role": "developer", "content": "Be brief."}, *user([{"type": "text", "text": QUESTION}])]
    )
    assert (text_of(listed), listed.usage.prompt_tokens) == (text_of(plain), plain.usage.prompt_tokens)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_limits_on_length(api, name):
    reply = api.chat(QUESTION, **{"max_tokens": None, name: 3})
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (3, "length")


def test_stop_strings(api):
    reply = api.chat(QUESTION, stop=["never", "aris"])
    assert text_of(reply) == text_of(api.chat(QUESTION)).partition("aris")[0]
    assert reply.choices[0].finish_reason == "stop"


def test_seed_and_sampling(api):
    def story(seed, **options):
        return text_of(api.chat("Tell a story.", **{"temperature": 2, "seed": seed} | options))

    greedy = story(1, temperature=0)
    assert story(2**40) == story(2**40)
    assert len({story(seed, top_p=1, extra_body={"top_k": 0, "min_p": 0}) for seed in (1, 2)}) == 2
    assert story(3, extra_body={"top_k": 1}) == story(4, top_p=0) == greedy
    assert len(set(text_of(api.chat("Hi", logit_bias={"504": 100})).replace("The", " x").split())) == 1


@pytest.mark.filterwarnings("ignore:deprecated")
def test_text_completion(api):
    options = {"model": "any", "prompt": "One, two, three,", "temperature": 0, "max_tokens": 4}
    text = api.client.completions.create(**options).choices[0].text
    assert text.startswith(" four")
    chunks = api.client.completions.create(**options, stream=True, echo=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == options["prompt"] + text


def test_a_schema_is_enforced(api):
    class Place(pydantic.BaseModel):
        city: str = pydantic.Field(max_length=12)
        size: Literal["small", "large"]
        stars: int = pydantic.Field(ge=1, le=5)

    reply = api.client.chat.completions.parse(
        model="any", messages=user("Write a poem."), response_format=Place, temperature=0, max_tokens=100
    )
    assert isinstance(reply.choices[0].message.parsed, Place)
    assert text_of(api.chat("Write a poem.", response_format={"type": "json_object"})).startswith("{")


def test_a_forced_call_and_its_follow_up(api):
    question = user("What is the weather in Paris?")
    reply = api.chat(question, tools=TOOLS, tool_choice=FORCED, max_tokens=80)
    message = reply.choices[0].message
    (call,) = message.tool_calls
    assert (reply.choices[0].finish_reason, message.content) == ("tool_calls", None)
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})
    result = {"role": "tool", "tool_call_id": call.id, "content": "It is 23 degrees and sunny."}
    assert "23" in text_of(
        api.chat([*question, message, result], tools=TOOLS, tool_choice="none", max_tokens=60)
    )


def test_a_required_call_streams(api):
    with api.client.chat.completions.stream(
        model="any",
        messages=user("Hi"),
        tools=TOOLS,
        tool_choice="required",
        temperature=0,
        max_tokens=80,
    ) as stream:
        (choice,) = stream.get_final_completion().choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", "")
    assert (
        call.function.name in ("get_weather", "get_time") and json.loads(call.function.arguments) is not None
    )


def test_arguments_stream_as_they_are_written(api):
    arguments = {"city": str(3**300)}  # a token for each digit, since tokens are sent several at a time
    schema = {"type": "object", "properties": {"city": {"const": arguments["city"]}}, "required": ["city"]}
    tool = {"type": "function", "function": {"name": "get_weather", "parameters": schema}}
    chunks = api.chat("Weather in Paris?", tools=[tool], tool_choice=FORCED, max_tokens=250, stream=True)
    first, *rest = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    assert (bool(first.id), first.function.name, {call.id for call in rest}) == (True, "get_weather", {None})
    assert (
        len(rest) > 2 and json.loads("".join(call.function.arguments for call in (first, *rest))) == arguments
    )


@pytest.mark.filterwarnings("ignore:deprecated")
def test_logprobs_in_each_dialect(api):
    choice = api.chat(QUESTION, max_tokens=4, logprobs=True, top_logprobs=3).choices[0]
    scored = choice.logprobs.content
    assert "".join(token.token for token in scored) == choice.message.content
    assert all(
        token.logprob == token.top_logprobs[0].logprob > token.top_logprobs[2].logprob for token in scored
    )
    chunks = [
        chunk.choices[0].logprobs for chunk in api.chat(QUESTION, max_tokens=4, logprobs=True, stream=True)
    ]
    response = api.client.responses.create(input=QUESTION, max_output_tokens=4, temperature=0, top_logprobs=1)
    for others in (
        [token for chunk in chunks if chunk for token in chunk.content],
        response.output[0].content[0].logprobs,
        api.ollama.generate("any", QUESTION, logprobs=True, options={"num_predict": 4, "top_k": 1}).logprobs,
    ):
        assert [token.logprob for token in others] == pytest.approx([t.logprob for t in scored], abs=0.1)
    raw = api.client.completions.create(
        model="", prompt="One, two, three,", temperature=0, max_tokens=2, logprobs=2
    )
    scores = raw.choices[0].logprobs
    assert (scores.tokens, scores.text_offset, len(scores.top_logprobs[0])) == ([" four", ","], [16, 21], 2)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_suffix_needs_a_model_with_the_tokens_for_it(api, empty_api, tiny, tmp_path):
    asked = {"model": "any", "prompt": "abc", "suffix": "xy", "max_tokens": 1}
    with pytest.raises(openai.BadRequestError) as refusal:
        api.client.completions.create(**asked)
    assert refusal.value.param == "suffix"
    tokens = {
        f"tokenizer.ggml.fim_{part}_token_id": token for token, part in enumerate(("pre", "suf", "mid"))
    }
    filling = empty_api.load(with_metadata(tiny(), tmp_path / "filling.gguf", tokens))
    assert filling.client.completions.create(**asked).usage.prompt_tokens == 8
    assert filling.ollama.generate("any", "abc", "xy", options={"num_predict": 1}).prompt_eval_count == 8


def test_a_prompt_that_is_too_long_is_never_cut(api):
    turns = [*user("word " * 700), {"role": "assistant", "content": "Yes."}] * 3
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError) as refusal:
            api.chat([*turns, *user("Hi")], stream=stream)
        assert refusal.value.code == "context_length_exceeded"


def test_half_a_surrogate_pair_is_replaced(api):
    body = r'{"messages": [{"role": "user", "content": "Hi \ud83e"}], "max_tokens": 1}'
    assert api.http.post("/v1/chat/completions", content=body).json()["usage"]["completion_tokens"] == 1


def test_reasoning_comes_apart(empty_api, smol_model, tmp_path):
    template = "{{ messages[-1].content }}\n{% if enable_thinking is not false %}<think>{% endif %}"
    api = empty_api.load(
        with_metadata(smol_model, tmp_path / "t.gguf", {"tokenizer.chat_template": template})
    )
    options = {"max_tokens": 5, "logit_bias": ENDLESS | {"44": -100}}  # with "<" it only repeats the tag
    message = api.chat(QUESTION, **options).choices[0].message
    assert message.reasoning_content and not message.content
    deltas = [chunk.choices[0].delta for chunk in api.chat(QUESTION, stream=True, **options)]
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == message.reasoning_content
    assert text_of(api.chat(QUESTION, reasoning_effort="none", **options))
    assert text_of(
        api.chat(QUESTION, extra_body={"chat_template_kwargs": {"enable_thinking": False}}, **options)
    )
