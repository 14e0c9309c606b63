"""A long loop on the real git server, in the words and the template of each family of starter models."""

import json
import subprocess
from itertools import pairwise

import pytest

from radeonchat.chat import Options
from radeonchat.worker.prompts.templates.chat_template import ChatTemplate
from radeonchat.worker.replies import ReplyParser
from tests.tools.servers import GIT, PATIENT, add


def hermes(name, arguments):
    call = json.dumps({"name": name, "arguments": arguments})
    return f"<think>\nNext.\n</think>\n\n<tool_call>\n{call}\n</tool_call>"


def qwen(name, arguments):
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    members = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"Next.\n</think>\n\n<tool_call>\n<function={name}>\n{members}</function>\n</tool_call>"


def gemma(name, arguments):
    members = ",".join(f"{key}:{json.dumps(value)}" for key, value in arguments.items())
    return f"<|tool_call>call:{name}{{{members}}}<tool_call|>".replace('"', '<|"|>')


def harmony(name, arguments):
    thought = "<|channel|>analysis<|message|>Next.<|end|><|start|>assistant"
    header = f"<|channel|>commentary to=functions.{name} <|constrain|>json"
    return f"{thought}{header}<|message|>{json.dumps(arguments)}"


FAMILIES = {
    "Qwen-Qwen3-0.6B": (hermes, "<think>\nDone.\n</think>\n\nCommitted."),
    "Qwen3.5-4B": (qwen, "Done.\n</think>\n\nCommitted."),
    "google-gemma-4-31B-it": (gemma, "Committed."),
    "openai-gpt-oss-120b": (harmony, "<|channel|>final<|message|>Committed."),
}


def write_as_the_model(script, source, text):
    """Returns the prompt that the text followed."""
    template, request = ChatTemplate(source, "", "</s>", lambda value: value), script.request
    prompt = template.renderer(request)(template.turns(request.messages))
    parser = ReplyParser(request, prompt, source)
    for delta in (*(parser.feed(letter.encode(), False) for letter in text), parser.finish()):
        script.write(delta.text, delta.reasoning)
    script.finish("tool_calls" if parser.tool_calls else "stop", tool_calls=tuple(parser.tool_calls))
    return prompt


@pytest.mark.parametrize("family", FAMILIES)
def test_a_file_is_committed_in_four_rounds_and_each_prompt_extends_the_last(
    app, engine_source, tmp_path, family
):
    source = (engine_source / "models" / "templates" / f"{family}.jinja").read_text("utf-8")
    spell, answer = FAMILIES[family]
    for words in (
        ["init", "-q"],
        ["config", "user.name", "Test"],
        ["config", "user.email", "test@example.com"],
    ):
        subprocess.run(["git", "-C", tmp_path, *words], check=True)
    (tmp_path / "notes.txt").write_text("The ferry leaves at six.")
    steps = {
        "git_status": {},
        "git_add": {"files": ["notes.txt"]},
        "git_commit": {"message": "1984"},
        "git_log": {"max_count": 1},
    }
    add(app.session.toolbox, git=GIT | PATIENT)
    app.session.set_options(Options(tools=tuple(f"git/{name}" for name in steps)))
    app.send("Commit my notes.")
    prompts = []
    for name, arguments in steps.items():
        prompts.append(
            write_as_the_model(app.job, source, spell(name, {"repo_path": str(tmp_path)} | arguments))
        )
        app.wait_until(lambda: app.session.approval or not app.session.busy)
        app.session.decide("once")
        app.wait_until(lambda: len(app.runtime.jobs) > len(prompts))
    prompts.append(write_as_the_model(app.job, source, answer))
    app.settle()
    results = [message for message in app.session.messages if message.role == "tool"]
    assert [result.tool_outcome for result in results] == ["done"] * 4 and "1984" in results[-1].text
    assert app.texts[-1] == "Committed." and not app.session.busy and not app.causes
    reply_opener = 40  # characters, which a template may write differently once the reply is in the past
    assert all(later.startswith(earlier[:-reply_opener]) for earlier, later in pairwise(prompts))
