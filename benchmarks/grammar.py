"""The cost of an agent's prompt and of constraining a reply, on a vocabulary of 150,000 tokens.

Run from the repository's root: python -m benchmarks.grammar
"""

import json
import time
from collections.abc import Callable
from typing import Any

from radeonchat.inference import Message, Request, ToolCall
from radeonchat.worker.prompts.builder import PromptBuilder
from radeonchat.worker.replies import ReplyParser
from tests.support import downloads
from tests.support.grammars import Words

PROSE = "The quick brown fox reads the file, and then it writes another one. "
PROPERTIES = {
    "path": {"type": "string", "pattern": "^[\\w./]+$"},
    "text": {"type": "string"},
    "line": {"type": "integer", "minimum": 1},
    "mode": {"enum": ["add", "replace"]},
    "tags": {"type": "array", "items": {"type": "string", "maxLength": 40}},
}


def milliseconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The least CPU time of the whole process, since templates run on a thread of their own."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times) * 1000


def agent_request() -> Request:
    def tool(index: int) -> dict[str, Any]:
        properties = {f"{name}{index}": value | {"description": PROSE} for name, value in PROPERTIES.items()}
        parameters = {"type": "object", "properties": properties, "required": [f"path{index}"]}
        return {
            "type": "function",
            "function": {"name": f"tool{index}", "description": PROSE * 25, "parameters": parameters},
        }

    messages = [Message.of("system", PROSE * 200), Message.of("user", PROSE)]
    for index in range(20):
        messages.append(
            Message.of("assistant", "", PROSE, (ToolCall(f"c{index}", "tool0", '{"path0": "a"}'),))
        )
        messages.append(Message.of("tool", PROSE * 16, tool_call_id=f"c{index}"))
    return Request(tuple(messages), tools=tuple(map(tool, range(21))))


def follow(words: Words, reply: tuple[Request, str, str], text: str) -> str:
    """The cost of each token, and of a mask, which is needed only when the model's choice is refused."""
    tokens, checking, masks = words.encode(text), 0.0, []
    constraint, parser = words.constraints.for_reply(*reply), ReplyParser(*reply)
    assert constraint
    for index, token in enumerate(tokens):
        if constraint.restricts and index % 20 == 10:
            masks.append(milliseconds(constraint.mask, 1))
        began = time.process_time()
        assert constraint.allows(token)
        constraint.accept(token)
        parser.feed(*words.piece(token))
        checking += time.process_time() - began
    slowest = f", slowest mask {max(masks):.1f} ms" if masks else ""
    return f"{checking / len(tokens) * 1e6:.0f} µs a token{slowest}"


def main() -> None:
    models = downloads.engine_source() / "models"
    words, source = (
        Words(models / "ggml-vocab-qwen2.gguf"),
        (models / "templates/Qwen3.5-4B.jinja").read_text("utf-8"),
    )
    request, builder = agent_request(), PromptBuilder(words, lambda _name: source, 65536)
    prompt = builder.build(request)
    reply = request, prompt.text, source
    print(f"Prompt of {prompt.size:,} tokens: {milliseconds(lambda: builder.build(request)):.0f} ms")
    print(f"First grammar of a model: {milliseconds(lambda: words.constraints.for_reply(*reply), 1):.0f} ms")
    print(f"Grammar of 21 tools: {milliseconds(lambda: words.constraints.for_reply(*reply)):.0f} ms")
    print("Tools on offer:", follow(words, reply, f"{PROSE * 20}</think>{PROSE * 20}"))
    arguments = f"<parameter=path0>\na.txt\n</parameter>\n<parameter=text0>\n{PROSE * 40}\n</parameter>"
    print(
        "In a call:",
        follow(
            words, reply, f"</think><tool_call>\n<function=tool0>\n{arguments}\n</function>\n</tool_call>"
        ),
    )
    tree: object = 1
    for _ in range(100):
        tree = {"left": tree, "op": "+"}
    operations = [
        {"properties": {"left": {"$ref": "#"}, "op": {"const": op}}, "required": ["left", "op"]}
        for op in "+-*/"
    ]
    recursive = Request(prompt="", json_schema={"anyOf": [{"type": "number"}, *operations]}), "", ""
    print("Ambiguous schema, 100 levels deep:", follow(words, recursive, json.dumps(tree)))
    wide = (
        Request(prompt="", json_schema={"properties": {f"p{i}": {"type": "integer"} for i in range(10_000)}}),
        "",
        "",
    )
    print(
        f"Grammar of 10,000 properties: {milliseconds(lambda: words.constraints.for_reply(*wide), 1):.0f} ms"
    )
    print("Within it:", follow(words, wide, json.dumps({f"p{i}": i for i in range(0, 10_000, 500)})))


if __name__ == "__main__":
    main()
