"""What a request allows the model to write: an answer in JSON, tool calls, or either, after its reasoning."""

import json
import secrets
import string
from collections.abc import Iterator
from contextlib import contextmanager

from radeonchat.base.findings import failure
from radeonchat.base.text import without_surrogates
from radeonchat.inference import Request, ToolCall
from radeonchat.worker.replies.grammar.languages import not_starting_with, without
from radeonchat.worker.replies.grammar.rules import EMPTY, Rules, Unsupported, literal
from radeonchat.worker.replies.grammar.values import Values
from radeonchat.worker.replies.reasoning import (
    CHANNEL,
    END,
    MESSAGE,
    START,
    TAGS,
    left_open,
    may_open,
    uses_channels,
)
from radeonchat.worker.replies.tool_formats import CONSTRAINT, Hermes, tool_format

_GAP = r"[ \n]{0,4}"
_ID_LENGTH = 9  # Mistral's templates take nothing else


class Constraints:
    def __init__(self, request: Request, prompt: str, template_source: str) -> None:
        self._request, self._prompt, self._template = request, prompt, template_source
        self._rules = Rules()
        self._tools: dict[str, Values] = {}
        for function in (tool["function"] for tool in request.tools if request.tool_choice != "none"):
            if function["name"] in (request.allowed_tools or [function["name"]]):
                schema = {"type": "object"} | (function.get("parameters") or {"properties": {}})
                self._tools[function["name"]] = Values(self._rules, schema, any_order=True)
        self._format = tool_format(template_source) if self._tools else Hermes()
        self.call_openers = self._format.openers(self._tools) if self._tools else ()
        self.calls_in_text = self._format.in_text

    def grammar(self) -> str | None:
        if not self._tools and self._request.json_schema is None:
            return None
        with _refusing("The request"):
            if self._request.prompt is not None:
                return self._rules.text(self._json())
            return self._rules.text(self._in_channels() if uses_channels(self._template) else self._in_tags())

    def read_calls(self, text: str) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(_new_id(), name, without_surrogates(json.dumps(arguments, ensure_ascii=False)))
            for name, arguments in self._format.read(text, self._tools)
            if name in self._tools
        )

    @property
    def _must_call(self) -> bool:
        return bool(self._tools) and (self._request.tool_choice == "required")

    def _in_tags(self) -> str:
        if opened := left_open(self._request, self._prompt):
            reasoning = f"{self._until(opened.closer)} {_GAP}"
        else:
            kinds = may_open(self._prompt, self._template) if self._request.thinking is not False else []
            blocks = [f"{literal(tags.opener)} {self._until(tags.closer)} {_GAP}" for tags in kinds]
            reasoning = self._rules.either([*blocks, EMPTY])
        endings = [self._calls()] if self._tools else []
        if self._request.json_schema is not None and not self._must_call:
            endings.append(self._json())
        elif not self._must_call:
            # Were text free to open reasoning, the reply could end inside it, call and all.
            text = not_starting_with([tags.opener for tags in TAGS if tags.closer in self._template])
            text &= without(self.call_openers) if self.calls_in_text else not_starting_with(self.call_openers)
            calls = f"{endings[0]}?" if self.calls_in_text else EMPTY
            endings.append(f"{text.rule(self._rules)} {calls}")
        return f"{_GAP} {reasoning} {self._rules.either(endings)}"

    def _in_channels(self) -> str:
        def header(channel: str) -> str:
            return f"{literal(CHANNEL + channel)} {CONSTRAINT} {literal(MESSAGE)}"

        rest = f"{self._until(END)} {literal(START + 'assistant')}"
        lead = f"({header('analysis')} {rest})?"
        endings = [self._calls()] if self._tools else []
        if self._request.json_schema is not None and not self._must_call:
            endings.append(f"{header('final')} {self._json()}")
        elif not self._must_call:
            lead += f" ({header('commentary')} {rest})?"
            endings.append(f"{header('final')} {without([END]).rule(self._rules)}")
        return f"{lead} {self._rules.either(endings)}"

    def _until(self, marker: str) -> str:
        return f"{without([marker]).rule(self._rules)} {literal(marker)}"

    def _json(self) -> str:
        schema = self._request.json_schema or {}
        with _refusing("The schema in `response_format`"):
            return Values(self._rules, schema).rule(schema)

    def _calls(self) -> str:
        alternatives = []
        for name, arguments in self._tools.items():
            with _refusing(f"The schema of the tool {name} in `tools`"):
                alternatives.append(self._format.rule(name, arguments))
        call = self._rules.either(alternatives)
        several = self._format.parallel and self._request.parallel_tool_calls
        return self._rules.add(f"{call} ({_GAP} {call})*" if several else call)


@contextmanager
def _refusing(subject: str) -> Iterator[None]:
    try:
        yield
    except (Unsupported, RecursionError) as error:
        reason = error if isinstance(error, Unsupported) else "its `$ref` nest too deeply"
        title = f"{subject} cannot be enforced: {reason}."
        raise failure("invalid_request", title, "Simplify the schema.") from error


def _new_id() -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(_ID_LENGTH))
