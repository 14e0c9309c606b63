"""Tool calls: what the constraint admits, when it restricts, and what the parser reads."""

import json

import jsonschema
import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import CallDelta, Message, Request
from radeonchat.worker.replies import ReplyParser, joined_calls
from tests.support.grammars import Words

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
PARAMETERS = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "minLength": 1},
        "text": STRING,
        "line": {"type": "integer", "minimum": 1},
        "mode": {"enum": ["add", "replace", 3]},
        "tags": {
            "type": "array",
            "items": {"anyOf": [STRING, {"additionalProperties": INTEGER}]},
            "maxItems": 2,
        },
        "note": {"anyOf": [{"type": "string", "pattern": "^[a-z]{2}$"}, {"type": "null"}]},
    },
    "required": ["path", "line"],
    "additionalProperties": False,
}
TEXT = ' <p a="{x: 1}">\n</p>\\\n'
ARGUMENTS = {"line": 7, "path": "12", "mode": "add", "tags": ["é", {"b c": 1}], "text": TEXT, "note": None}
CALL = '<tool_call>\n{"name": "write", "arguments": {"path": "a", "line": 1}}\n</tool_call>'
READ = ("write", {"path": "a", "line": 1})
QWEN, GEMMA, HERMES = "Qwen3.5-4B", "google-gemma-4-31B-it", "Qwen-Qwen3-0.6B"


def as_xml(arguments):
    members = (
        f"<parameter={k}>\n{v if isinstance(v, str) else json.dumps(v)}\n</parameter>\n"
        for k, v in arguments.items()
    )
    return f"<tool_call>\n<function=write>\n{''.join(members)}</function>\n</tool_call>"


def as_gemma(arguments):
    def spell(value):
        if isinstance(value, dict):
            return "{" + ",".join(f"{key}:{spell(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(spell, value)) + "]"
        return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)

    return f"<|tool_call>call:write{spell(arguments)}<tool_call|>"


def as_hermes(arguments):
    call = json.dumps({"name": "write", "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


WRITERS = {QWEN: as_xml, GEMMA: as_gemma, HERMES: as_hermes}


@pytest.fixture
def reply(source_of):
    def make(template=None, prompt="", parameters=PARAMETERS, strict=False, **changes):
        write = {"name": "write", "parameters": parameters, "strict": strict}
        tools = tuple(
            {"type": "function", "function": function} for function in (write, {"name": "write_log"})
        )
        return (
            Request((Message.of("user", "Go."),), tools=tools, **changes),
            prompt,
            source_of(template) if template else "",
        )

    return make


def deltas(reply, pieces, cut=False):
    parser = ReplyParser(*reply)
    pieces = [(letter.encode(), False) for letter in pieces] if isinstance(pieces, str) else pieces
    return [*(parser.feed(*piece) for piece in pieces), parser.finish(cut=cut)], parser.tool_calls


def read(reply, pieces, cut=False):
    seen, calls = deltas(reply, pieces, cut)
    return "".join(delta.text for delta in seen), [(call.name, json.loads(call.arguments)) for call in calls]


@pytest.mark.parametrize(("name", "real"), [(QWEN, "qwen35"), (GEMMA, "gemma-4"), (HERMES, None)])
def test_awkward_arguments_are_admitted_and_read(vocabulary, engine_source, reply, name, real):
    words = Words(engine_source / "models" / f"ggml-vocab-{real}.gguf") if real else vocabulary
    text = WRITERS[name](ARGUMENTS)
    for choice in ("auto", "required"):
        assert words.admits(reply(name, tool_choice=choice), text)
        assert not words.admits(reply(name, tool_choice=choice), text.replace("add", "cut"))
    assert not words.admits(reply(name, allowed_tools=("write_log",)), text)
    for pieces in (text, words.pieces(text), [(text.encode(), False)]):
        assert read(reply(name), pieces) == ("", [("write", ARGUMENTS)])


@pytest.mark.parametrize(
    "name",
    [
        *WRITERS,
        "GLM-4.7-Flash",
        "meta-llama-Llama-3.2-3B-Instruct",
        "openai-gpt-oss-120b",
        "LFM2.5-VL",
        "muse-glimmer",
        "Mistral-Small-3.2-24B-Instruct-2506",
    ],
)
@pytest.mark.parametrize("forced", ["write", "write_log"])
def test_whatever_a_forced_call_may_be_is_read_as_valid(vocabulary, reply, name, forced):
    one = reply(
        name, tool_choice="required", allowed_tools=(forced,), parallel_tool_calls=False, thinking=False
    )
    walks = [walk for seed in range(5) if (walk := vocabulary.wander(one, seed, 1500))]
    assert walks
    for walk in walks:
        text, [(called, arguments)] = read(one, vocabulary.pieces(walk))
        assert (text, called) == ("", forced)
        jsonschema.validate(arguments, PARAMETERS if forced == "write" else {"const": {}})


@pytest.mark.parametrize("name", WRITERS)
def test_arguments_stream_as_they_are_written(reply, name):
    arguments = {"path": "a", "line": 1, "text": "word " * 40, "note": "more " * 40}
    seen, (call,) = deltas(reply(name), WRITERS[name](arguments))
    first, *rest = (piece for delta in seen for piece in delta.calls)
    assert (first.id, first.name) == (call.id, "write")
    assert len(rest) > 300 and not any(piece.id or piece.name or piece.index for piece in rest)
    assert joined_calls([first, *rest]) == (CallDelta(0, call.id, "write", call.arguments),)


def test_a_long_row_of_digits_is_read_alike_in_any_pieces(reply):
    one, text = reply(QWEN, parameters={"properties": {"a": {}}}), as_xml({"a": "1" * 80})
    assert read(one, text) == read(one, [(text.encode(), False)]) == ("", [("write", {"a": "1" * 80})])


def test_a_name_may_start_with_a_space(reply):
    one = reply("LFM2.5-VL", parameters={"properties": {" a": INTEGER}})
    assert read(one, "<|tool_call_start|>[write( a=1)]<|tool_call_end|>") == ("", [("write", {" a": 1})])


def test_an_argument_without_a_name_cannot_stand_in_tags(vocabulary, reply):
    with pytest.raises(RadeonChatError, match="needs a name"):
        vocabulary.constraints.for_reply(*reply(QWEN, parameters={"required": [""]}, strict=True))
    assert vocabulary.admits(reply(QWEN, parameters={"required": [""]}), as_xml({"a": 1}))


def test_keys_stay_strings_when_their_schema_is_left_out(vocabulary, reply):
    one = reply(
        HERMES,
        parameters={"properties": {"a": {"type": "object", "propertyNames": {"not": {}, "type": "null"}}}},
    )
    call = as_hermes({"a": {"1": 2}})
    assert vocabulary.admits(one, call) and not vocabulary.admits(one, call.replace('"1"', "1"))


def test_tools_on_offer_restrict_nothing_before_a_call(vocabulary, reply):
    constraint = vocabulary.constraints.for_reply(*reply(HERMES))
    for token in vocabulary.encode(f"<think>{CALL}</think>I will, as a < b. "):
        constraint.accept(token)
        assert not constraint.restricts
    constraint.accept(*vocabulary.encode("<tool_call>"))
    assert constraint.restricts and not constraint.allows(vocabulary.end)


def test_text_may_come_before_calls_unless_one_is_required(vocabulary, reply):
    text = f"I will, as a < b.\n\n{CALL}\n{CALL}"
    assert read(reply(HERMES), text) == ("I will, as a < b.", [READ] * 2)
    assert len({call.id for call in deltas(reply(HERMES), text)[1]}) == 2
    assert vocabulary.admits(reply(HERMES), text)
    assert vocabulary.admits(reply(HERMES), "No call.")
    assert not vocabulary.admits(reply(HERMES, tool_choice="required"), "No call.")
    assert not vocabulary.admits(reply(HERMES, parallel_tool_calls=False), text)
    assert not vocabulary.admits(reply(HERMES), CALL.replace("write", "erase"))


def test_no_call_can_start_when_none_is_wanted(vocabulary, reply):
    assert vocabulary.admits(reply(HERMES, tool_choice="none"), "<think>a < b</think>No.")
    assert not vocabulary.admits(reply(HERMES, tool_choice="none"), CALL)


def test_a_model_without_a_format_makes_one_call(vocabulary, reply):
    assert vocabulary.admits(reply(tool_choice="required"), CALL)
    assert not vocabulary.admits(reply(tool_choice="required"), CALL + CALL)


def test_a_call_that_was_cut_short_is_no_call_and_no_text(reply):
    assert read(reply(), CALL + CALL[:50], cut=True) == ("", [READ])
    for length in range(1, 14):
        assert read(reply(tool_choice="required"), CALL[:length]) == ("", [])
        assert read(reply(), f"Yes. {CALL[:length]}", cut=True) == ("Yes.", [])


@pytest.mark.parametrize(
    ("name", "prompt", "start"), [(QWEN, "<think>\n", ""), (GEMMA, "", "<|channel>thought\n")]
)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_may_end_reasoning_that_was_not_closed(vocabulary, reply, name, prompt, start, choice):
    one, text = reply(name, prompt, tool_choice=choice), f"{start}Look.\n\n{WRITERS[name](READ[1])}"
    assert vocabulary.admits(one, text)
    assert read(one, vocabulary.pieces(text)) == ("", [READ])
    assert "".join(delta.reasoning for delta in deltas(one, text)[0]) == "Look."
    assert vocabulary.admits(one, f"{start}Look.") == (choice == "auto")


def test_ministral_may_call_inside_its_reasoning(vocabulary, reply):
    one, text = reply("mistralai-Ministral-3-14B-Reasoning-2512"), "[THINK]Look.[TOOL_CALLS]write_log[ARGS]{}"
    assert vocabulary.admits(one, text)
    assert read(one, vocabulary.pieces(text)) == ("", [("write_log", {})])


def test_for_other_models_a_call_inside_reasoning_is_no_call(reply):
    assert read(reply(HERMES), f"<think>{CALL}</think>No.") == ("No.", [])


def test_qwen_coder_may_leave_out_the_opener(vocabulary, reply):
    text = "Use <functional>.\n" + as_xml(READ[1]).removeprefix("<tool_call>\n")
    assert vocabulary.admits(reply("Qwen3-Coder"), text)
    assert read(reply("Qwen3-Coder"), text) == ("Use <functional>.", [READ])


def test_llama_may_answer_in_json_that_is_no_call(vocabulary, reply):
    one, answer = reply("meta-llama-Llama-3.1-8B-Instruct"), '{"name": "Ada"}'
    assert vocabulary.admits(one, answer)
    assert read(one, answer) == (answer, [])


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_gpt_oss_reasons_and_then_names_the_tool_after_the_channel(vocabulary, reply, choice):
    one = reply("openai-gpt-oss-120b", tool_choice=choice)
    text = "<|channel|>analysis<|message|>Log.<|end|><|start|>assistant<|channel|>commentary"
    text += " to=functions.write_log <|constrain|>json<|message|>{}"
    assert vocabulary.admits(one, text)
    assert read(one, vocabulary.pieces(text)) == ("", [("write_log", {})])


def test_with_a_schema_the_reply_is_json_or_a_call(vocabulary, reply):
    one = reply(json_schema=STRING)
    assert vocabulary.admits(one, CALL)
    assert not vocabulary.admits(one, "Text.")
    assert read(one, '"<tool_call>"') == ('"<tool_call>"', [])


# As Pydantic, Zod, TypeBox, OpenAPI and hand-written servers emit them: a value that must stay possible, and
# one that what can be enforced still rules out.
LOOSENED = [
    ({"type": "string", "format": "path"}, "a/b", None),
    ({"type": "array", "items": STRING, "uniqueItems": True}, ["a", "b"], [1]),
    ({"type": "string", "format": "email", "pattern": r"^(?!\.)(?!.*\.\.)\S+@\S+$"}, "a@b.org", "nobody"),
    ({"type": "string", "format": "base64", "pattern": "^[a-z]+$"}, "abc", "ABC"),
    ({"type": "string", "allOf": [{"pattern": "^a"}, {"pattern": "b$"}]}, "ab", None),
    (
        {"type": "object", "patternProperties": {"^(.*)$": INTEGER}, "additionalProperties": False},
        {"k": 1},
        {"k": "a"},
    ),
    ({"type": "object", "properties": {}}, {"k": [1]}, [1]),
    (
        {"properties": {"a": INTEGER}, "if": {}, "then": {"properties": {"b": STRING}}},
        {"b": "x", "a": 1},
        [1],
    ),
    ({"oneOf": [INTEGER, {"type": "number"}]}, 1.5, [1]),
    ({"anyOf": [{"not": {}}, INTEGER]}, 1, None),
    ({"type": "integer", "minimum": 0, "exclusiveMinimum": True, "required": True}, 1, -1),
    ({"type": "integer", "nullable": True, "format": "int", "multipleOf": 999983}, None, [1]),
    ({"type": "array", "items": {"$ref": "#/definitions/missing"}}, [1], 1),
    ({"type": "integer", "$ref": "https://example.org/schema"}, 1, [1]),
    ({"type": "str", "enum": []}, [1], None),
    ("string", "a", None),
]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("schema", "good", "bad"), LOOSENED)
def test_a_schema_fails_a_request_only_if_it_is_strict(vocabulary, reply, name, schema, good, bad):
    parameters = {"properties": {"value": schema, "count": INTEGER}, "required": ["value"]}
    one, write = reply(name, parameters=parameters), WRITERS[name]
    assert vocabulary.admits(one, write({"count": 1, "value": good}))
    assert read(one, write({"value": good})) == ("", [("write", {"value": good})])
    assert not vocabulary.admits(one, write({"count": 1}))
    assert bad is None or not vocabulary.admits(one, write({"value": bad}))
    if schema != {"type": "object", "properties": {}}:
        with pytest.raises(RadeonChatError, match="tool write") as refusal:
            vocabulary.constraints.for_reply(*reply(name, parameters=parameters, strict=True))
        assert refusal.value.finding.param == "tools"


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "parameters",
    [
        {"$ref": "#"},
        {"properties": {"path": {"enum": list(range(100_001))}}},
        {
            "properties": {"path": {"$ref": "#/$defs/0"}},
            "$defs": {str(n): {"items": {"$ref": f"#/$defs/{n + 1}"}} for n in range(900)},
        },
        "nonsense",
    ],
)
def test_a_schema_past_all_limits_leaves_the_arguments_free(vocabulary, reply, name, parameters):
    text = WRITERS[name]({} if parameters == "nonsense" else {"path": "a"})
    assert vocabulary.admits(reply(name, parameters=parameters), text)
    assert len(read(reply(name, parameters=parameters), text)[1]) == 1
