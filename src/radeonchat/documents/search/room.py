"""How much of the context files and their excerpts may take."""

from bisect import bisect_left
from collections.abc import Sequence

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.documents.attachment import Attachment, Source
from radeonchat.documents.prompt import Retrieval, with_attachments
from radeonchat.documents.search.work import Work
from radeonchat.inference import Message, Request, Text

MOST_SOURCES = 10

_PASSAGE_TOKENS = 230
_SHORTEST_EXCERPT = 50  # characters
_EXCERPTS_SHARE = 2 / 3  # the rest is for the conversation and the reply
_SHORT_FILES_SHARE = 1 / 3
_MOST_CHARACTERS_PER_TOKEN = 16  # a text that is longer than this allows is not even counted


def room_for_files(context: int, other_tokens: int) -> int:
    """Files are sent whole while they take no more tokens than this, which leaves some for the reply."""
    return context - other_tokens - min(512, context // 8)


def tokens_of_excerpts(context: int) -> int:
    """About what the passages for one question take."""
    return round(min(MOST_SOURCES * _PASSAGE_TOKENS, context * _EXCERPTS_SHARE))


class Room:
    def __init__(self, work: Work, files: Sequence[Attachment], request: Request, context: int) -> None:
        self._work, self._files, self._request, self._context = work, files, request, context
        self._system = [message for message in request.messages if message.role == "system"]
        turns: list[list[Message]] = []
        for message in request.messages:
            if message.role == "user":
                turns.append([message])
            elif turns and message.role != "system":
                turns[-1].append(message)
        self._question = turns[-1][0] if turns else Message.of("user", "")
        self._pinned = [message for turn in turns[:-1] if turn[0].pinned for message in turn]

    def holds_all(self, plan: Retrieval) -> bool:
        if not self._pinned:
            return self._holds(plan, room_for_files(self._context, 0))
        # Past this the worker would drop the earlier turn with its files. Searching them is better.
        return self._holds(plan, self._context - min(1024, self._context // 4), self._pinned)

    def divided(self) -> Retrieval:
        """Short files stay whole beside those that are searched."""
        by_length = sorted(
            (each for each in self._files if each.text), key=lambda each: len(each.chosen_text)
        )

        def plan(whole: int) -> Retrieval:
            return Retrieval(frozenset(self._files) - frozenset(by_length[:whole]))

        most, counts = self._context * _SHORT_FILES_SHARE, range(1, len(by_length) + 1)
        return plan(bisect_left(counts, True, key=lambda whole: not self._holds(plan(whole), most)))

    def with_best(self, plan: Retrieval, found: Sequence[Source]) -> Retrieval:
        """As many as fit in their share, and at least one."""

        def first(count: int) -> Retrieval:
            return replace(plan, sources=tuple(found[:count]))

        most, counts = self._context * _EXCERPTS_SHARE, range(1, len(found) + 1)
        count = bisect_left(counts, True, key=lambda count: not self._holds(first(count), most))
        return first(count) if count or not found else self._with_part_of(plan, found[0])

    def _with_part_of(self, plan: Retrieval, passage: Source) -> Retrieval:
        """A small context, with a script that takes many tokens, may not hold even one passage."""
        from radeonchat.documents.search.passages import best_half  # not at the window's start

        while not self._holds(plan := replace(plan, sources=(passage,)), room_for_files(self._context, 0)):
            passage = best_half(passage, self._question.text)
            if len(passage.text) < _SHORTEST_EXCERPT:
                title = "The context is too small for the question and even one passage of the files."
                fix = "Make the context larger, or shorten the question."
                raise RadeonChatError(Finding("prompt_too_long", title, fix, action="grow_context"))
        return plan

    def _holds(self, plan: Retrieval, tokens: float, earlier: Sequence[Message] = ()) -> bool:
        """With the system prompt and the question: other turns can leave the prompt, but these cannot."""
        text = with_attachments("", self._files, plan, last=True)
        if len(text) > tokens * _MOST_CHARACTERS_PER_TOKEN:
            return False
        asked = replace(self._question, parts=(Text(f"{text}\n\n"), *self._question.parts))
        request = replace(self._request, messages=(*self._system, *earlier, asked), continue_last=False)
        return self._work.wait(self._work.inference.count(request)) <= tokens
