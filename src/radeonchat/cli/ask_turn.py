"""Runs the one turn of `radeonchat ask` in the terminal."""

import queue
from collections.abc import Callable, Sequence
from contextlib import suppress

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError, failure
from radeonchat.chat.records.messages import ChatMessage, new_message
from radeonchat.chat.turns.events import Abandon
from radeonchat.chat.turns.materials import Materials
from radeonchat.chat.turns.runner import TurnRunner
from radeonchat.cli.output import note, say, show_progress
from radeonchat.cli.running import wait_for
from radeonchat.tools import Tool, Toolbox, config_path, server_of


class TerminalTurn:
    """The turn's `Listener`. It keeps nothing on disk, and allows every tool that was offered."""

    def __init__(self, question: ChatMessage, materials: Materials, *, prints: bool) -> None:
        self._posted = queue.SimpleQueue[Callable[[], object]]()
        path = (question, new_message("assistant", question.id))
        self.runner = TurnRunner("send", path, None, materials, self, self._posted.put)
        self.findings: list[Finding] = []
        self._prints, self._shows_progress = prints, False
        self._printed: dict[str, int] = {}  # characters, by message

    def run(self) -> None:
        """Raises if the turn ends without a whole reply."""
        self.runner.start()
        try:
            while not self.runner.turn.outcome:
                with suppress(queue.Empty):  # on Windows, Ctrl+C cannot interrupt a wait without a timeout
                    self._posted.get(timeout=0.2)()
        finally:
            self.runner.handle(Abandon())
        if self.runner.failure:
            raise RadeonChatError(self.runner.failure)
        if not self.runner.replies:
            raise Cancelled

    def save(self, message: ChatMessage, pictures: dict[str, bytes]) -> None:
        if not self._prints or message.role != "assistant":
            return
        say(message.text[self._printed.get(message.id, 0) :], end="")
        self._printed[message.id] = len(message.text)
        if message.text and not message.streaming:
            say()
        for call in message.tool_calls:
            note(f"Calling {call.name} {call.arguments}")

    def remove(self, message: ChatMessage) -> None:
        pass

    def report(self, finding: Finding) -> None:
        if finding.cause != "context_full":  # the result says so itself
            self.findings.append(finding)

    def allows(self, tool: Tool) -> bool:
        return True

    def refresh(self) -> None:
        activity = self.runner.activity
        if activity.text or self._shows_progress:
            show_progress(f"{activity.text} {activity.fraction:.0%}" if activity.fraction else activity.text)
        self._shows_progress = bool(activity.text)


def find_tools(toolbox: Toolbox, names: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """The ids of the tools named NAME or SERVER/NAME, and what is wrong with the other servers."""
    if not names:
        return [], []
    wait_for(toolbox.reload())
    prefixes = tuple(f"{server.name}/" for server in toolbox.servers)
    needed = set(map(server_of, names)) if all(name.startswith(prefixes) for name in names) else None
    servers = wait_for(toolbox.start(needed))
    findings = [*toolbox.config_findings, *(server.finding for server in servers if server.finding)]
    ids = []
    for name in names:
        found = [tool.id for server in servers for tool in server.tools if name in (tool.id, tool.name)]
        if len(found) > 1:
            raise failure("invalid_request", f"Several servers have {name}.", f"Write {' or '.join(found)}.")
        if not found:
            faults = [finding for finding in findings if finding.severity == "error"]
            if faults and not any(server.tools for server in servers):
                raise RadeonChatError(faults[0])
            hints = [*(fault.title for fault in faults), "`radeonchat tools` lists the tools."]
            raise failure(
                "tool_not_found", f"No server in {config_path()} has a tool named {name}.", " ".join(hints)
            )
        ids += found
    return ids, findings
