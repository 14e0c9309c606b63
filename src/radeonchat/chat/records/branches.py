"""The messages of one chat: a tree, of which one path is on show."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from radeonchat.chat.records.messages import ChatMessage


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

    def get(self, message_id: str) -> ChatMessage | None:
        return self._messages.get(message_id)

    def all(self) -> tuple[ChatMessage, ...]:
        return tuple(self._messages.values())

    def add(self, message: ChatMessage) -> None:
        self._messages[message.id] = message
        self._children.setdefault(message.parent, []).append(message.id)
        self._chosen[message.parent] = message.id

    def put(self, message: ChatMessage) -> None:
        """Adds it, or replaces the one with its id."""
        if message.id in self._messages:
            self._messages[message.id] = message
        else:
            self.add(message)

    def remove(self, message_id: str) -> list[ChatMessage]:
        """What followed it follows its parent, without excerpts of its files. Returns what has changed."""
        removed, place = self._messages[message_id], len(self.path_to(message_id)) - 1
        parent = removed.parent
        changed = []
        for later in self._after(message_id):
            moved = replace(
                later,
                parent=parent if later.parent == message_id else later.parent,
                left_out=_without_place(later.left_out, place),
                sources=tuple(s for s in later.sources if not any(map(s.is_from, removed.attachments))),
            )
            if moved != later:
                self._messages[later.id] = moved
                changed.append(moved)
        del self._messages[message_id]
        self._children.pop(message_id, None)
        siblings = self._children[parent] = [m.id for m in self._messages.values() if m.parent == parent]
        heir = self._chosen.pop(message_id, None)
        if not siblings:
            del self._chosen[parent]
        elif self._chosen[parent] == message_id:
            self._chosen[parent] = heir or siblings[-1]
        return changed

    def round_of(self, message_id: str) -> list[ChatMessage]:
        """A reply and the results of its calls, which stay together. Any other message stands alone."""
        first = self._messages[message_id]
        while first.role == "tool" and first.parent is not None:
            first = self._messages[first.parent]
        members = [first]
        for member in members:
            following = (self._messages[child] for child in self._children.get(member.id, ()))
            members += [message for message in following if message.role == "tool"]
        return members

    def path_to(self, message_id: str) -> list[ChatMessage]:
        path = [self._messages[message_id]]
        while path[-1].parent is not None:
            path.append(self._messages[path[-1].parent])
        return path[::-1]

    def _after(self, message_id: str) -> list[ChatMessage]:
        found = list(self._children.get(message_id, ()))
        for each in found:
            found += self._children.get(each, ())
        return [self._messages[each] for each in found]

    def show(self, message_id: str) -> None:
        """Makes the path run through this message."""
        self._chosen.update((message.parent, message.id) for message in self.path_to(message_id))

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

    def view(self, *, marks: bool = True) -> list[ChatMessage]:
        """The path, with branch numbers, and with `marks` on what the latest reply could not see."""
        shown = [self.with_branch(message) for message in self.path()]
        latest = latest_reply(shown)
        for start, end in latest.left_out if latest and marks else ():
            shown[start:end] = [replace(message, left_prompt=True) for message in shown[start:end]]
        return shown


def latest_reply(path: Sequence[ChatMessage]) -> ChatMessage | None:
    """The last one whose prompt a model has read."""
    return next((message for message in reversed(path) if message.prompt_tokens), None)


def _without_place(spans: tuple[tuple[int, int], ...], place: int) -> tuple[tuple[int, int], ...]:
    moved = ((start - (start > place), end - (end > place)) for start, end in spans)
    return tuple((start, end) for start, end in moved if start < end)
