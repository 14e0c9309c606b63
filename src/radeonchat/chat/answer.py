"""One reply on its way from the runtime: the request for it, and its text as it grows."""

import threading
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from radeonchat.chat.chats import Chat
from radeonchat.chat.messages import ChatMessage
from radeonchat.chat.presets import has_reasoning_switch, sampling_for
from radeonchat.documents import with_attachments
from radeonchat.inference import Delta, Message, Reply, ReplyEvent, Request, Started
from radeonchat.runtime import Runtime, State

# What asked for the reply, which decides what is taken back if none comes.
Origin = Literal["send", "edit", "regenerate", "continue"]


def request_for(chat: Chat, path: Sequence[ChatMessage], state: State, *, resume: bool) -> Request:
    system_prompt = chat.options.system_prompt.strip()
    messages = [Message.of("system", system_prompt)] if system_prompt else []
    messages += (
        Message.of(m.role, with_attachments(m.text, m.attachments), m.reasoning, pinned=bool(m.attachments))
        for m in path
    )
    return Request(
        tuple(messages),
        sampling=sampling_for(chat.options, state),
        max_tokens=chat.options.max_tokens,
        thinking=chat.options.thinking is not False if has_reasoning_switch(state) else None,
        continue_last=resume,
        cache_key=chat.id,
    )


class Answer:
    """Runs on the runtime's threads, so the reply is saved as it streams whatever the window is doing."""

    def __init__(
        self,
        runtime: Runtime,
        request: Request,
        before: ChatMessage,
        origin: Origin,
        save: Callable[[ChatMessage], None],
        on_news: Callable[[], None],
    ) -> None:
        """`on_news` is called once, and then not again until `take` has been."""
        self.before, self.origin = before, origin
        self._runtime, self._save, self._on_news = runtime, save, on_news
        self._first_message = int(request.messages[0].role == "system")
        self._message = replace(before, finish_reason=None)
        self._told = threading.Event()
        self._lock = threading.Lock()
        self._abandoned = False
        self.job = runtime.complete(request, self._on_event)

    def take(self) -> ChatMessage:
        self._told.clear()
        return self._message

    def abandon(self) -> None:
        """Cancels it, and saves nothing more."""
        with self._lock:
            self._abandoned = True
        self.job.cancel()

    def finished(self, reply: Reply) -> ChatMessage:
        return replace(
            self._message,
            text=self.before.text + reply.text,
            reasoning=self.before.reasoning + reply.reasoning,
            tokens=self.before.tokens + reply.tokens,
            tokens_per_second=reply.tokens_per_second or self.before.tokens_per_second,
            finish_reason=reply.finish_reason,
        )

    def _on_event(self, event: ReplyEvent) -> None:
        message = self._message
        if isinstance(event, Started):
            state = self._runtime.state
            message = replace(
                message,
                model=state.model.name if state.model else "",
                backend=state.loaded.backend if state.loaded else "",
                # The part that Continue resumes is in the prompt, and is also counted in `tokens`.
                prompt_tokens=max(1, event.prompt_tokens - self.before.tokens),
                left_out=_spans([index - self._first_message for index in event.dropped]),
            )
        elif isinstance(event, Delta):
            message = replace(
                message,
                text=message.text + event.text,
                reasoning=message.reasoning + event.reasoning,
                tokens=self.before.tokens + event.tokens,
            )
        else:
            return
        with self._lock:
            if self._abandoned:
                return
            self._message = message
            self._save(message)
        if not self._told.is_set():
            self._told.set()
            self._on_news()


def _spans(indexes: list[int]) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for index in sorted(index for index in indexes if index >= 0):
        start = spans.pop()[0] if spans and spans[-1][1] == index else index
        spans.append((start, index + 1))
    return tuple(spans)
