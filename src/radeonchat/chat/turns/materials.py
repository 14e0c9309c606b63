"""What a turn draws on: the models, the pictures' bytes, the user's files and the tool servers."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.chat import notices
from radeonchat.chat.links import Models
from radeonchat.chat.records.messages import ChatMessage, blobs_of
from radeonchat.chat.turns.events import Answered, Prepared
from radeonchat.chat.turns.prompt import prompt_messages
from radeonchat.documents import Attachment, Indexing, Retrieval, no_vision, picture_reading, retrieve
from radeonchat.inference import ModelRef, Request
from radeonchat.tools import Tool, Toolbox, by_call_name, server_of

_CONTEXT_IF_UNKNOWN = 4096

T = TypeVar("T")


class Materials:
    """Those of one turn. `gather` and `run_tool` wait, and belong on a thread of their own."""

    def __init__(
        self,
        models: Models,
        request: Request,
        toolbox: Toolbox,
        tool_ids: Sequence[str],
        read_blob: Callable[[str], bytes | None],
        chat_id: str = "",
    ) -> None:
        """`request` has all but the conversation and the tools."""
        self.models, self.request, self.toolbox = models, request, toolbox
        self.pictures: dict[str, bytes] = {}  # by SHA-256
        self._tool_ids, self._read_blob, self._chat_id = tool_ids, read_blob, chat_id

    @property
    def sees(self) -> bool:
        # With no model known yet, the runtime decides.
        return self.request.model is None or "vision" in self.request.model.capabilities

    def at_hand(self, path: Sequence[ChatMessage]) -> Prepared | None:
        """For a chat of plain text, which has nothing to gather."""
        return None if self._tool_ids or any(message.attachments for message in path) else Prepared()

    def gather(
        self, path: Sequence[ChatMessage], on_progress: Callable[[Indexing], None], cancel: threading.Event
    ) -> Prepared:
        findings = self.load_pictures(path)
        if self._tool_ids:
            on_progress(Indexing("Starting tools", 0))
        tools = self._tools(findings, cancel)
        prepared = Prepared(self.models.context or _CONTEXT_IF_UNKNOWN, by_call_name(tools))
        files = [each for message in path for each in message.attachments if each.text or each.folder]
        if files:
            search = retrieve(
                files,
                self.request_for(path, prepared, None)[0],
                prepared.context,
                self.models,
                embedder=self._embedder(findings),
                chat=self._chat_id,
                on_progress=on_progress,
            )
            prepared = replace(prepared, retrieval=_result(search, cancel), has_files=True)
        return replace(prepared, findings=(*findings, *prepared.retrieval.findings))

    def load_pictures(self, path: Sequence[ChatMessage]) -> list[Finding]:
        """A model that cannot see refuses a question about a picture, and goes on without older ones."""
        if not (wanted := blobs_of(path)):
            return []
        if self.request.model and not self.sees:
            if blobs_of([message for message in path if message.role == "user"][-1:]):
                raise RadeonChatError(no_vision(self.request.model.name))
            return [notices.pictures_unseen(self.request.model.name)]
        self.pictures |= {sha256: data for sha256 in wanted if (data := self._read_blob(sha256))}
        return [notices.PICTURE_LOST] if wanted - self.pictures.keys() else []

    def request_for(
        self, path: Sequence[ChatMessage], prepared: Prepared, retrieval: Retrieval | None
    ) -> tuple[Request, list[int]]:
        """Also gives, for each of its messages, the place in `path`; -1 for the system prompt."""
        placed = [(-1, message) for message in self.request.messages]
        placed += prompt_messages(path, self.pictures if self.sees else {}, retrieval)
        request = replace(
            self.request,
            messages=tuple(message for _, message in placed),
            tools=tuple(tool.definition(name) for name, tool in prepared.tools.items()),
        )
        return request, [place for place, _ in placed]

    def run_tool(self, tool: Tool, arguments: dict[str, Any], cancel: threading.Event) -> Answered:
        result = _result(self.toolbox.call(tool, arguments), cancel)
        notes, attachments = [result.text], list[Attachment]()
        for number, data in enumerate(result.pictures, 1):
            try:
                reading = picture_reading(data, f"Picture {number} from {tool.name}")
            except RadeonChatError as error:
                notes.append(f"[Left out: {error.finding.title}]")
                continue
            attachments += reading.attachments
            self.pictures |= {image.sha256: image.data for image in reading.images}
        if attachments and self.request.model and not self.sees:
            result = replace(result, finding=notices.pictures_unseen(self.request.model.name))
        return Answered(replace(result, text="\n".join(filter(None, notes)), pictures=()), tuple(attachments))

    def _tools(self, findings: list[Finding], cancel: threading.Event) -> list[Tool]:
        if not self._tool_ids:
            return []
        servers = _result(self.toolbox.start(set(map(server_of, self._tool_ids))), cancel)
        tools = [tool for server in servers for tool in server.tools if tool.id in self._tool_ids]
        failed = {server.name: server.finding for server in servers if server.state == "failed"}
        findings += (replace(finding, severity="warning") for finding in failed.values() if finding)
        others: Iterable[str] = (each for each in self._tool_ids if server_of(each) not in failed)
        if missing := sorted(set(others) - {tool.id for tool in tools}):
            findings.append(notices.tools_missing(missing))
        return tools

    def _embedder(self, findings: list[Finding]) -> ModelRef | None:
        try:
            return self.models.embedder()
        except RadeonChatError as error:
            findings.append(notices.keywords_only(error.finding))
            return None


def _result(job: Job[T], cancel: threading.Event) -> T:
    """Waits for the job, and passes a cancellation on to it."""
    done = threading.Event()
    job.add_done_callback(lambda _: done.set())
    while not done.wait(0.05):
        if cancel.is_set():
            job.cancel()
            raise Cancelled
    return job.result()
