"""Grammars of JSON schemas, run by llguidance and judged by an independent validator."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import Message, Request
from radeonchat.worker.replies import ReplyParser
from radeonchat.worker.replies.grammar.strings import FORMATS

INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def reply(schema, prompt="", template=""):
    return Request((Message.of("user", "Hi"),), json_schema=schema), prompt, template


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def pet(kind, **more):
    return record(["kind"], kind={"const": kind}, **more)


# Each schema with values that must stay possible.
SCHEMAS = [
    ({}, [None, 1.5, "a", [1, {"b": []}]]),
    ({"type": "object"}, [{}, {"a": {"b": [True]}}]),
    (
        record(["b"], a=INTEGER, b=STRING, c={"type": "boolean"}),
        [{"b": ""}, {"a": -3, "b": '"\n', "c": True}],
    ),
    (record(a=INTEGER, b=INTEGER, c=False), [{}, {"b": 1}]),
    (
        record(['"\\ é\n'], **{'"\\ é\n': {"enum": ['a"b', "🦙", 1, None, [1], {"a": 1}]}}),
        [{'"\\ é\n': "🦙"}],
    ),
    ({"required": ["x"], "additionalProperties": INTEGER}, [{"x": 1}]),
    (
        {"additionalProperties": INTEGER, "propertyNames": {"pattern": "^[ab]$"}, "maxProperties": 2},
        [{"a": 1}],
    ),
    ({"type": "object", "minProperties": 1}, [{"a": 1}]),
    ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[1, 2], [1, 2, 3]]),
    ({"type": "array", "maxItems": 0}, [[]]),
    ({"prefixItems": [INTEGER, STRING], "items": False}, [[1, "a"]]),
    ({"prefixItems": [INTEGER], "items": STRING, "minItems": 3}, [[1, "a", "b", "c"]]),
    ({"type": ["string", "null"], "minLength": 2, "maxLength": 14}, [None, "é🦙", "<|im_start|>"]),
    ({"type": "string", "minLength": 12, "maxLength": 12}, ["a" * 12]),
    ({"type": "string", "pattern": r"^(a*)*[^\d\s]\d{2,3}(\.|\\|\"|)$", "maxLength": 6}, ["aaa12.", '"12\\']),
    ({"type": "string", "pattern": "^a|b$|c"}, ["ax", "xb", "xcx"]),
    ({"type": "integer", "minimum": -15, "exclusiveMaximum": 1200}, [-15, 0, 999, 1199]),
    ({"type": "integer", "minimum": 1, "maximum": 2**53, "multipleOf": 7}, [7, 700007]),
    ({"type": "number", "exclusiveMinimum": 0, "maximum": 0.5}, [0.001, 0.5]),
    ({"type": "number", "minimum": -1.25, "maximum": 3, "multipleOf": 0.25}, [-1.25, 0, 2.5, 3]),
    ({"type": "number", "minimum": -1.7e308, "exclusiveMaximum": 10**12}, [-5, 12.5]),
    ({"type": "integer", "format": "uint8"}, [255]),
    ({"type": "string", "enum": ["a", "bcd", 5], "minLength": 2}, ["bcd"]),
    ({"const": None}, [None]),
    ({"enum": [1, True, 1.5, [0], [False]], "allOf": [{"enum": [True, [0]]}]}, [True, [0]]),
    ({"type": "integer", "multipleOf": 86400, "minimum": 0, "maximum": 10**8}, [0, 172800]),
    ({"type": "number", "multipleOf": 0.5, "minimum": 0}, [0, 2.5, 3]),
    ({"type": "integer", "format": "int64"}, [-(10**17), 10**17]),
    ({"type": "integer", "format": "uint64", "minimum": 2**53 + 1}, [2**53 + 1, 2**64 - 1]),
    ({"type": "number", "maximum": -17 * 10**17}, [-17 * 10**17, -(10**19)]),
    ({"type": "string", "pattern": r"\Aa{,2}b\Z"}, ["b", "aab"]),
    ({"type": "string", "pattern": f"^({'|'.join(f'w{n}' for n in range(2000))})$"}, ["w0", "w1999"]),
    ({"type": "string", "pattern": r"^[^[\]&]{2}{a}$"}, ["xy{a}"]),
    ({"type": "object", "anyOf": [pet("a"), pet("a", b=INTEGER)]}, [{"kind": "a", "b": 1}]),
    ({"oneOf": [pet("cat"), pet("dog"), INTEGER, {"const": "x"}]}, [{"kind": "dog"}, 1, "x"]),
    ({"allOf": [record(["a"], a=INTEGER), record(["b"], a={"maximum": 3}, b=STRING)]}, [{"a": 3, "b": ""}]),
    ({"$defs": {"a/b": INTEGER}, "$ref": "#/$defs/a~1b", "minimum": 5, "title": "T", "x-order": 1}, [5]),
    ({"prefixItems": [INTEGER, {"$ref": "#/prefixItems/0"}]}, [[1, 2]]),
    (record(["next"], next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}), [{"next": {"next": None}}]),
    (record(["not", "pattern"], **{"not": INTEGER, "pattern": INTEGER}), [{"not": 1, "pattern": 2}]),
    *(({"type": "string", "format": name}, []) for name in FORMATS),
    ({"format": "date-time"}, ["2024-02-29T23:59:59.5+01:00"]),
    ({"format": "email"}, ["first.last+tag@mail.example.org"]),
    ({"format": "uri"}, ["https://example.org/a%20b?c=d#e"]),
]


@pytest.mark.parametrize(("schema", "examples"), SCHEMAS)
def test_whatever_the_grammar_admits_is_valid(vocabulary, schema, examples):
    grammar = reply(schema)
    validator = jsonschema.Draft202012Validator(
        schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER
    )
    walks = [walk for seed in range(6) if (walk := vocabulary.wander(grammar, seed, 300))]
    assert walks
    for walk in walks:
        reader = ReplyParser(*reply(schema))
        text = "".join(reader.feed(*piece).text for piece in vocabulary.pieces(walk)) + reader.finish().text
        validator.validate(json.loads(text))
    for example in examples:
        assert vocabulary.admits(grammar, json.dumps(example, ensure_ascii=False))
        assert vocabulary.admits(grammar, json.dumps(example, ensure_ascii=False, indent=2)) or "enum" in str(
            schema
        )


@given(st.integers(-2000, 2000), st.integers(0, 2000), st.integers(-4, 4), st.sampled_from([1, 10, 100]))
def test_bounds_are_exact(vocabulary, low, width, offset, scale):
    schema = {"minimum": low / scale, "maximum": (low + width) / scale}
    grammar = reply(schema | {"type": "integer" if scale == 1 else "number"})
    for units in (low + offset, low + width + offset):
        text = f"{units / scale:g}"
        assert vocabulary.admits(grammar, text) == (low <= units <= low + width)


@given(st.integers(-(10**19), 10**19), st.integers(0, 10**19), st.integers(-12, 12))
def test_bounds_of_long_integers_are_exact(vocabulary, low, width, offset):
    grammar = reply({"type": "integer", "minimum": low, "maximum": low + width})
    for number in (low + offset, low + width // 3, low + width + offset):
        assert vocabulary.admits(grammar, str(number)) == (low <= number <= low + width)


def test_a_count_of_words_is_enforced_beside_lengths(vocabulary):
    grammar = reply({"pattern": r"^(\S+\s+){9,19}\S+$", "minLength": 20, "maxLength": 500})
    for word, count, fits in (("ab", 10, True), ("ab", 9, False), ("ab", 21, False), ("a" * 50, 10, False)):
        assert vocabulary.admits(grammar, json.dumps(" ".join([word] * count))) == fits


def test_the_tag_of_a_discriminated_union_is_written_though_it_has_a_default(vocabulary):
    pets = [record(["name"], kind={"const": kind, "default": kind}, name=STRING) for kind in ("cat", "dog")]
    grammar = reply({"oneOf": pets, "discriminator": {"propertyName": "kind"}})
    assert vocabulary.admits(grammar, '{"kind": "dog", "name": "Rex"}')
    assert not vocabulary.admits(grammar, '{"name": "Rex"}')


def test_a_very_fine_step_is_taken(vocabulary):
    assert vocabulary.admits(reply({"minimum": 0, "maximum": 1, "multipleOf": 1e-10}), "0.125")


@given(
    st.sampled_from(["^a+b?$", "ab", "^(a|bc)*$", "^[^a]{2}", r"\d$", "^(a?){3}b$", r"^\W\S$", "a$|^b"]),
    st.text("abc1 ", max_size=4),
)
def test_patterns_agree_with_a_regular_expression_engine(vocabulary, pattern, text):
    assert vocabulary.admits(reply({"pattern": pattern}), json.dumps(text)) == bool(re.search(pattern, text))


@pytest.mark.parametrize(("least", "most"), [(0, 256), (257, 2500), (2100, 2100)])
def test_large_counts_are_exact(vocabulary, least, most):
    grammar = reply({"type": "string", "minLength": least, "maxLength": most})
    for length in (max(least - 1, 0), least, most, most + 1):
        assert vocabulary.admits(grammar, json.dumps("a" * length)) == (least <= length <= most)


def test_large_schemas_load(vocabulary):
    assert vocabulary.admits(reply({"type": "string", "maxLength": 2**31}), '"a"')
    assert vocabulary.admits(reply({"enum": list(range(5000))}), "4999")
    assert vocabulary.admits(reply(record(**{f"p{i}": INTEGER for i in range(2000)})), '{"p1999": 1}')


def test_reasoning_may_come_first_where_the_model_has_it(vocabulary):
    template = "<think></think>"
    assert vocabulary.admits(reply(INTEGER, "", template), "<think>a < b</think>\n\n4")
    assert not vocabulary.admits(reply(INTEGER, "", template), "<think></think>x</think>4")
    assert vocabulary.admits(reply(INTEGER, "<think>\n", template), "sum</think>4")
    assert not vocabulary.admits(reply(INTEGER, "<think>\n", template), "4")
    assert not vocabulary.admits(reply(INTEGER, "<think></think>\n", template), "<think></think>4")
    assert not vocabulary.admits(reply(INTEGER), "<think></think>4")
    channels = "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>4"
    assert vocabulary.admits(reply(INTEGER, "", channels), channels)
    assert not vocabulary.admits(reply(INTEGER, "", channels), channels + "x")


DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)} | {"60": {}}
WIDE = record(**{f"p{n}": INTEGER for n in range(10_000)})


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"not": INTEGER}, "`not`"),
        ({"if": INTEGER, "then": {"minimum": 1}}, "`if`"),
        (record(a={"type": "array", "uniqueItems": True}), "`uniqueItems`"),
        ({"patternProperties": {"a": INTEGER}}, "`patternProperties`"),
        ({"type": "object", "minProperties": 2}, "`minProperties`"),
        ({"required": ["a", "a"], "minProperties": 2}, "`minProperties`"),
        (record(a=INTEGER, b=INTEGER) | {"maxProperties": 1}, "`maxProperties`"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "`oneOf`"),
        ({"oneOf": [record(a=INTEGER), record(b=INTEGER)]}, "`oneOf`"),
        ({"allOf": [record(a=INTEGER) | {"additionalProperties": False}, record(b=INTEGER)]}, "`allOf`"),
        ({"allOf": [INTEGER, STRING]}, "`type`"),
        ({"format": "colour"}, "`format` colour"),
        ({"pattern": "(?=a)"}, "`pattern`"),
        ({"pattern": r"\ba"}, "`pattern`"),
        ({"pattern": "("}, "`pattern`"),
        ({"pattern": "a?" * 50_000}, "`pattern`"),
        ({"pattern": "a^"}, "`pattern`"),
        ({"enum": [1, "a"], "const": True}, "`enum`"),
        ({"pattern": "^a{5}$", "maxLength": 4}, "`maxLength`"),
        ({"minLength": 3, "maxLength": 2}, "`minLength`"),
        ({"minItems": 3, "maxItems": 2}, "`minItems`"),
        ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "`minimum`"),
        ({"type": "integer", "multipleOf": 999983}, "`multipleOf`"),
        ({"type": "text"}, "`type`"),
        ({"required": "a"}, "`required`"),
        ({"maxLength": -1}, "`maxLength`"),
        ({"enum": []}, "`enum`"),
        ({"$ref": "#"}, "`$ref`"),
        ({"$ref": "#/$defs/missing"}, "`$ref`"),
        ({"$ref": "other.json"}, "`$ref`"),
        ({"anyOf": [{"$ref": "#"}, INTEGER]}, "`anyOf`"),
        ({"$defs": DOUBLING, "$ref": "#/$defs/0"}, "too large"),
        ({"$defs": {"wide": WIDE}, "allOf": [{"$ref": "#/$defs/wide"}] * 10_000}, "too large"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(vocabulary, schema, named):
    with pytest.raises(RadeonChatError) as refusal:
        vocabulary.constraints.for_reply(*reply(schema))
    assert (refusal.value.finding.cause, refusal.value.finding.param) == (
        "invalid_request",
        "response_format",
    )
    assert named in refusal.value.finding.title


def test_an_ambiguous_recursive_schema_nests_deeply(vocabulary):
    operations = [record(["left", "op"], left={"$ref": "#"}, op={"const": op}) for op in "+-*/"]
    tree = 1
    for _ in range(200):
        tree = {"left": tree, "op": "*"}
    assert vocabulary.admits(reply({"anyOf": [{"type": "number"}, *operations]}), json.dumps(tree))


def test_a_grammar_that_outgrows_its_limits_ends_its_own_request(vocabulary):
    schema = {"type": "array", "items": {"anyOf": [record(**{f"p{i}": {"$ref": "#"}}) for i in range(3)]}}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RadeonChatError, match="too complex"):
        patch.setattr("radeonchat.worker.replies.constraints._MAX_ITEMS_IN_ROW", 8)
        vocabulary.admits(reply(schema), '[{"p1": [{}]}]')
    assert vocabulary.admits(reply(schema), '[{"p1": [{}]}]')


def test_a_cut_answer_goes_on_within_its_schema(vocabulary):
    messages = (Message.of("user", "Hi"), Message.of("assistant", '{"a": 1'))
    cut = Request(messages, json_schema=record(["a"], a=INTEGER), continue_last=True), "", ""
    assert vocabulary.admits(cut, "2}")
    assert not vocabulary.admits(cut, '{"a": 1}')


def test_a_wide_object_keeps_its_required_properties_and_its_types(vocabulary):
    wide = reply(record(["p5000"], **{f"p{i}": STRING if i % 2 else INTEGER for i in range(10_000)}))
    constraint = vocabulary.constraints.for_reply(*wide)
    constraint.accept(*vocabulary.encode("{"))
    assert constraint.mask()[vocabulary.encode('"')].all()
    assert vocabulary.admits(wide, '{"p1": "a", "p2": 2, "p5000": 0, "p9999": "b"}')
    assert not vocabulary.admits(wide, '{"p1": "a"}')
    assert not vocabulary.admits(wide, '{"p1": 1, "p5000": 0}')


def test_deep_nesting_compiles_on_a_thread_with_a_small_stack(vocabulary):
    levels = {str(n): {"items": {"$ref": f"#/$defs/{n + 1}"}} for n in range(120)} | {"120": INTEGER}
    usual = threading.stack_size(2**20)
    try:
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(
                vocabulary.admits, reply({"$ref": "#/$defs/0", "$defs": levels}), "[[]]"
            ).result()
    finally:
        threading.stack_size(usual)
