"""The grammar of a reply: an answer in JSON, tool calls, or either, after its reasoning."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from radeonchat.base.findings import failure
from radeonchat.worker.replies.calls.formats import UNLISTED_NAME, Tagged, escape, layout
from radeonchat.worker.replies.grammar.keywords import Keywords, Schema, type_of
from radeonchat.worker.replies.grammar.references import Document
from radeonchat.worker.replies.grammar.rules import EMPTY, Rules, Unsupported, literal, regex, without
from radeonchat.worker.replies.grammar.values import Values, properties
from radeonchat.worker.replies.shape import ReplyShape

_GAP = r"/[ \n]{1,4}/?"
_PYTHON_WORDS = {"boolean": '"True" | "False"', "null": '"None"'}  # as some templates write past calls


class ReplyGrammar:
    """With `any_arguments`, the schemas of tools that are not strict are left out altogether."""

    def __init__(self, shape: ReplyShape, *, any_arguments: bool = False) -> None:
        self._shape, self._format, self._any_arguments = shape, shape.format, any_arguments
        self._rules = Rules()

    def of_calls(self) -> str:
        """From the marker that starts them."""
        return self._rules.text(self._with_opener(self._calls()))

    def without_calls(self) -> str:
        return self._rules.text(f"{self._rules.lexeme(without([self._format.opener]))}?")

    def of_whole_reply(self) -> str:
        shape, rules = self._shape, self._rules
        calls = self._calls() if shape.tools else None
        endings = [f"{self._lead(shape.framing.call_lead)} {self._with_opener(calls)}"] if calls else []
        if not shape.must_call:
            endings.append(f"{self._lead(shape.framing.answer_lead)} {self._json_answer()}")
        ending = f"{EMPTY if shape.is_raw else _GAP} {rules.either(endings)}"
        ways = [] if shape.opened else [ending]
        for tags in [shape.opened] if shape.opened else shape.may_open:
            lead = self._lead("" if shape.framing.headers else shape.framing.answer_lead)
            start = EMPTY if shape.opened else f"{_GAP} {lead} {literal(tags.opener)}"
            ways.append(f"{start} {rules.through(tags.closer)} {ending}")
            if calls and self._format.ends_reasoning:
                ways.append(f"{start} {rules.through(self._format.opener)} {calls}")
        return rules.text(" | ".join(ways))

    def _lead(self, pattern: str) -> str:
        most = 1 if self._shape.framing.headers else 4
        return f"{regex(pattern)}{{0,{most}}}" if pattern and not self._shape.in_answer else EMPTY

    def _json_answer(self) -> str:
        schema = self._shape.request.json_schema or {}
        with _refusing("The schema in `response_format`", "response_format"):
            return Values(self._rules, Document(schema, self._rules, exact=True)).rule(schema)

    def _with_opener(self, calls: str) -> str:
        if self._format.bare_starts:  # a head may start with white space, so this lexeme must too
            return f"{regex(layout('~' + escape(self._format.opener)))}? {calls}"
        return f"{literal(self._format.opener)} {calls}"

    def _calls(self) -> str:
        form, alternatives = self._format, []
        for name in self._shape.tools:
            with _refusing(f"The schema of the tool {name} in `tools`", "tools"):
                alternatives.append(f"{regex(layout(form.head, escape(name)))} {self._arguments(name)}")
        call = self._rules.add(f"{self._rules.either(alternatives)} {regex(layout(form.tail))}")
        if form.between is not None and self._shape.request.parallel_tool_calls:
            call += f" ({regex(layout(form.between))} {call})*"
        return self._rules.add(f"{regex(layout(form.list_start))} {call} {regex(layout(form.closer))} {_GAP}")

    def _arguments(self, name: str) -> str:
        strict = self._shape.tools[name].get("strict") is True
        schema = (
            self._shape.arguments_schema(name) if strict or not self._any_arguments else {"type": "object"}
        )
        document = Document(schema, self._rules, exact=strict)
        values = Values(self._rules, document, in_call=True, quote=self._format.quote)
        if self._format.arguments is None:
            return values.rule(schema)
        tagged = self._format.arguments
        return self._rules.either(
            self._tagged(tagged, values, branch) for branch in document.alternatives(schema)
        )

    def _tagged(self, tagged: Tagged, values: Values, schema: Keywords) -> str:
        def member(names: Sequence[str], value: Schema) -> str:
            key = regex(layout(tagged.key, f"({'|'.join(map(escape, names)) or UNLISTED_NAME})"))
            branches = values.document.alternatives(value)
            ways = (way for branch in branches for way in _tagged_value(values, branch, tagged.end))
            return f"{key} {self._rules.either(ways)}"

        if "" in properties(schema):
            raise Unsupported("an argument needs a name in this model's tool calls")
        if schema.enum:
            values.document.cannot("`enum` and `const` are not supported for the arguments as a whole")
        if schema.property_names not in (True, {"type": "string"}):
            values.document.cannot("`propertyNames` is not supported in this model's tool calls")
        return values.members(schema, member, regex(tagged.separator))


def _tagged_value(values: Values, schema: Keywords, end: str) -> Iterator[str]:
    for kind in schema.types:
        enum = schema.enum and [value for value in schema.enum if type_of(value) == kind]
        only = replace(schema, type=kind, enum=enum)
        if kind == "string" and end:
            yield values.unescaped(only, end)
        else:
            words = f" | {_PYTHON_WORDS[kind]}" if kind in _PYTHON_WORDS and not enum else ""
            yield f"({values.branch(only)}{words}) {literal(end)}"


@contextmanager
def _refusing(subject: str, param: str) -> Iterator[None]:
    try:
        yield
    except (Unsupported, RecursionError) as error:
        reason = error if isinstance(error, Unsupported) else "its `$ref` nest too deeply"
        title = f"{subject} cannot be enforced: {reason}."
        raise failure("invalid_request", title, "Simplify the schema.", param=param) from error
