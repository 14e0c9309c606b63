"""The messages of one chat: a tree, of which one path is on show."""

from collections.abc import Iterable

from msgspec.structs import replace

from radeonchat.chat.messages import ChatMessage


class MessageTree:
    def __init__(self, messages: Iterable[ChatMessage] = (), leaf: str | None = None) -> None:
        """`messages` come oldest first. One whose parent was lost hangs from the message before it."""
        self._messages: dict[str, ChatMessage] = {}
        self._children: dict[str | None, list[str]] = {}
        self._chosen: dict[str | None, str] = {}
        previous = None
        for message in messages:
            if message.id in self._messages:
                continue
            if message.parent is not None and message.parent not in self._messages:
                message = replace(message, parent=previous)
            self.add(message)
            previous = message.id
        if shown := leaf if leaf in self._messages else previous:
            self.show(shown)

    def __getitem__(self, message_id: str) -> ChatMessage:
        return self._messages[message_id]

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._messages

    def all(self) -> tuple[ChatMessage, ...]:
        return tuple(self._messages.values())

    def add(self, message: ChatMessage) -> None:
        self._messages[message.id] = message
        self._children.setdefault(message.parent, []).append(message.id)
        self._chosen[message.parent] = message.id

    def update(self, message: ChatMessage) -> None:
        self._messages[message.id] = message

    def remove(self, message_id: str) -> None:
        """Takes back a message that nothing follows."""
        parent = self._messages.pop(message_id).parent
        siblings = self._children[parent]
        siblings.remove(message_id)
        if siblings:
            self._chosen[parent] = siblings[-1]
        else:
            del self._chosen[parent]

    def show(self, message_id: str) -> None:
        """Makes the path run through this message."""
        step: str | None = message_id
        while step is not None:
            parent = self._messages[step].parent
            self._chosen[parent] = step
            step = parent

    def show_sibling(self, message_id: str, step: int) -> None:
        siblings = self._children[self._messages[message_id].parent]
        self.show(siblings[(siblings.index(message_id) + step) % len(siblings)])

    def path(self) -> list[ChatMessage]:
        path = []
        step = self._chosen.get(None)
        while step is not None:
            path.append(self._messages[step])
            step = self._chosen.get(step)
        return path

    @property
    def leaf(self) -> str | None:
        path = self.path()
        return path[-1].id if path else None

    def with_branch(self, message: ChatMessage) -> ChatMessage:
        siblings = self._children[message.parent]
        if len(siblings) == 1:
            return message
        return replace(message, branch=siblings.index(message.id), branches=len(siblings))

    def view(self) -> list[ChatMessage]:
        """The path, with branch numbers, and with marks on what the latest reply could not see."""
        shown = [self.with_branch(message) for message in self.path()]
        latest = next((message for message in reversed(shown) if message.prompt_tokens), None)
        for start, end in latest.left_out if latest else ():
            shown[start:end] = [replace(message, left_prompt=True) for message in shown[start:end]]
        return shown
