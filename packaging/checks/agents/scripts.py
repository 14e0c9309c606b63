"""How each agent is given the task, and what a capable model would answer it."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from radeonchat.inference import Reply, Request, ToolCall

FILE, CONTENT = "greeting.txt", "Grüße from RadeonChat"
TASK = f"Create {FILE} with a greeting."
DONE = "The greeting is written."
NOTES = "notes.md"  # a file of the project, for the agent that has hardly any prompt of its own


@dataclass(frozen=True)
class Script:
    client: str  # as the API page names it
    arguments: tuple[str, ...]
    answer: Callable[[Request, Path], Reply | None]  # None for a request on the side, such as for a title
    typed: str = ""


def _calling(
    tool: str, arguments: Callable[[Path], dict[str, str]]
) -> Callable[[Request, Path], Reply | None]:
    def answer(request: Request, project: Path) -> Reply | None:
        if not any(offered["function"]["name"] == tool for offered in request.tools):
            return None
        if any(message.tool_call_id == "call_1" for message in request.messages):
            return Reply(DONE, "stop", "The tool has answered.")
        call = ToolCall("call_1", tool, json.dumps(arguments(project / FILE), ensure_ascii=False))
        return Reply("I will write it.", "tool_calls", "One call does it.", (call,))

    return answer


def _editing(request: Request, _project: Path) -> Reply:
    """aider offers no tools: it applies the edits that it finds in the text."""
    if any(TASK in message.text for message in request.messages):
        return Reply(f"{DONE}\n\n{FILE}\n```\n{CONTENT}\n```\n", "stop")
    return Reply("They are notes.", "stop")


SCRIPTS = {
    "claude": Script(
        "Claude Code",
        ("--permission-mode", "acceptEdits", "-p", TASK),
        _calling("Write", lambda path: {"file_path": str(path), "content": CONTENT}),
    ),
    "codex": Script(
        "Codex",
        ("exec", "--skip-git-repo-check", "--sandbox", "workspace-write", TASK),
        _calling("exec_command", lambda path: {"cmd": f"echo {shlex.quote(CONTENT)} > {path.name}"}),
    ),
    "opencode": Script(
        "opencode", ("run", TASK), _calling("write", lambda path: {"filePath": str(path), "content": CONTENT})
    ),
    "aider": Script(
        "aider",
        ("--no-git", "--yes-always", "--no-check-update", "--no-analytics", "--no-pretty", "--read", NOTES),
        _editing,
        typed=f"What is in {NOTES}?\n{TASK}\n",
    ),
}
