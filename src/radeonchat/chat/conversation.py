"""One open chat: its messages, its draft, and its turn, which goes on while another chat is on show."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import without_surrogates
from radeonchat.chat import notices
from radeonchat.chat.history import History
from radeonchat.chat.links import Activity, Change, Models, Post
from radeonchat.chat.records.branches import MessageTree
from radeonchat.chat.records.chats import Chat, Draft, title_for
from radeonchat.chat.records.messages import ChatMessage, blobs_of, new_message
from radeonchat.chat.records.presets import request_for
from radeonchat.chat.titles import Naming
from radeonchat.inference import ModelRef
from radeonchat.tools import Tool, Toolbox

if TYPE_CHECKING:
    from radeonchat.chat.turns.events import Event
    from radeonchat.chat.turns.materials import Materials
    from radeonchat.chat.turns.runner import TurnRunner
    from radeonchat.chat.turns.turn import Action, Turn


class Surroundings(Struct, frozen=True):
    """What all conversations share."""

    models: Callable[[], Models]
    history: History
    toolbox: Toolbox
    settings: SettingsStore
    post: Post
    on_change: Callable[[str, Change], None]  # with the chat's id

    def erase_prompt_cache(self, chat_id: str) -> None:
        def report_failure(job: Job[None]) -> None:
            if job.problem:
                self.post(partial(self.history.report, notices.not_erased(job.problem)))

        self.models().forget_chat(chat_id).add_done_callback(report_failure)


class Conversation:
    """Takes the user's actions in one chat, and is the `Listener` of its turn."""

    def __init__(self, chat: Chat, tree: MessageTree, around: Surroundings) -> None:
        self.tree, self._around, self._archive = tree, around, around.history.archive
        self._unlisted = chat  # the history lists no blank chat
        self.runner: TurnRunner | None = None
        self.notices: dict[Finding, None] = {}
        self.knows_of_trimming = False
        self._last_turn: Turn | None = None
        self._sent: Draft | None = None  # still in the composer, until its message is on the disk
        self.naming = Naming(chat.id, around.history, around.post)
        self._news = Change(0)
        self._activity: Activity | None = None

    @property
    def chat(self) -> Chat:
        return self._around.history.get(self._unlisted.id) or self._unlisted

    def change(self, **fields: Any) -> None:
        before, self._unlisted = self.chat, replace(self.chat, **fields)
        self._around.history.put(self._unlisted)
        if self._last_turn and self._unlisted.blank and not before.blank:  # a withdrawn question was erased
            self._erase_traces()

    def announce(self, change: Change) -> None:
        self._around.on_change(self.chat.id, change)

    def materials(self) -> Materials:
        """Raises RadeonChatError if the chat's options cannot be used."""
        from radeonchat.chat.turns.materials import Materials

        around, chat, models = self._around, self.chat, self._around.models()
        request = request_for(chat.options, models.selected_model, chat.id)
        return Materials(models, request, around.toolbox, chat.options.tools, around.history.blob, chat.id)

    def drop_notices(self, cause: str) -> None:
        self.notices = {finding: None for finding in self.notices if finding.cause != cause}

    def check_pictures(self, model: ModelRef | None) -> None:
        """Warns, before anything is sent, that this model cannot see the chat's pictures."""
        self.drop_notices(notices.NO_VISION)
        if model and "vision" not in model.capabilities and blobs_of(self.tree.path()):
            self.notices[notices.pictures_unseen(model.name)] = None

    # ---- What the user does ----

    def send(self) -> None:
        """While a reply is being written, the draft is queued."""
        self._clear_sent()
        draft = self.chat.draft
        if draft.empty:
            return
        if self.runner:
            self.change(queued=self.chat.queued.followed_by(draft))
            self._save_now(draft)
            self.announce(Change.DRAFT)
        else:
            self._ask(draft, still_in_composer=True)

    def unqueue(self) -> None:
        self._clear_sent()
        self.change(draft=self.chat.unqueued().draft, queued=Draft())
        self.announce(Change.DRAFT)

    def edit(self, message_id: str, text: str) -> None:
        """Makes a branch with the new text, and has a changed question answered."""
        old = self.tree[message_id]
        if self.runner or old.role == "tool":
            return
        edited = new_message(old.role, old.parent, text=without_surrogates(text), attachments=old.attachments)
        if old.role == "user":
            self._begin("edit", edited, new_message("assistant", edited.id))
        else:
            self._put(replace(edited, finish_reason="stop" if old.tool_calls else old.finish_reason))
            self._branch_changed()

    def regenerate(self, message_id: str) -> None:
        """Another reply in place of a reply, or one that follows a question or a round of calls."""
        old = self.tree[message_id]
        parent = self.tree.round_of(old.id)[-1].id if old.role == "tool" else old.id
        self._begin("regenerate", new_message("assistant", old.parent if old.role == "assistant" else parent))

    def resume(self, message_id: str) -> None:
        if message_id == self.tree.leaf:
            last = self.tree[message_id]
            if last.role == "assistant" and not last.tool_calls:
                return self._begin("continue", last)
            self.regenerate(message_id)

    def retry(self) -> None:
        """Takes the last turn up again where it failed or paused."""
        turn = self._last_turn
        if turn is None or turn.outcome == "answered":
            return
        if turn.outcome == "withdrawn" and turn.action == "send":
            self.send()
        elif turn.outcome == "withdrawn":
            self._begin("regenerate", new_message("assistant", turn.before.parent))
        elif last := self.tree.leaf:
            wrote = not self.tree[last].empty and (turn.action != "continue" or turn.rounds)
            (self.regenerate if wrote else self.resume)(last)

    def switch_branch(self, message_id: str, step: int) -> None:
        if not self.runner:
            self.tree.show_sibling(message_id, step)
            self._branch_changed()

    def show_branch_of(self, message_id: str) -> None:
        if not self.runner and self.tree[message_id] not in self.tree.path():
            self.tree.show(message_id)
            self._branch_changed()

    def delete_message(self, message_id: str) -> None:
        """For good, with the calls and results that belong to it. The messages after it stay."""
        if self.runner:
            return
        for message in reversed(self.tree.round_of(message_id)):
            self.remove(message)
        self._erase_traces()
        self._branch_changed()

    def tell_turn(self, event: Event) -> None:
        if self.runner:
            self.runner.handle(event)

    # ---- What the turn does ----

    def save(self, message: ChatMessage, pictures: dict[str, bytes]) -> None:
        old = self.tree.get(message.id)
        grew = old and old.streaming and message.streaming and old.prompt_tokens == message.prompt_tokens
        self._news |= Change.REPLY if grew else Change.MESSAGES
        self._put(message)
        for sha256, data in pictures.items():
            self._archive.put_blob(self.chat.id, sha256, data)

    def remove(self, message: ChatMessage) -> None:
        for changed in self.tree.remove(message.id):
            self._archive.put_message(self.chat.id, changed)
        self._archive.remove_message(self.chat.id, message.id)

    def report(self, finding: Finding) -> None:
        if finding.cause != notices.TRIMMED or not self.knows_of_trimming:
            self.notices[finding] = None
            self._news |= Change.FINDINGS

    def allows(self, tool: Tool) -> bool:
        self._archive.save()  # so that a crash leaves a record of what may have run
        return self._around.toolbox.always_allows(tool)

    def refresh(self) -> None:
        assert self.runner is not None
        turn, activity = self.runner.turn, self.runner.activity
        news, self._news = self._news, Change(0)
        if activity != self._activity:
            self._activity, news = activity, news | Change.ACTIVITY
        if turn.outcome:
            return self._end(turn)
        if Change.MESSAGES in news:
            self.change(leaf=self.tree.leaf)
            news &= ~Change.REPLY
        if news:
            self.announce(news)

    # ---- Beginning and ending a turn ----

    def _ask(self, draft: Draft, *, still_in_composer: bool) -> None:
        text = draft.text.strip("\n").rstrip()
        question = new_message("user", self.tree.leaf, text=text, attachments=draft.attachments)
        self._begin(
            "send", question, new_message("assistant", question.id), sent=draft if still_in_composer else None
        )

    def _begin(self, action: Action, *messages: ChatMessage, sent: Draft | None = None) -> None:
        """`messages` end with the reply that is to be written."""
        from radeonchat.chat.turns.runner import TurnRunner  # on first use, so that the window opens sooner

        if self.runner:
            return
        self.notices.clear()
        try:
            materials = self.materials()
        except RadeonChatError as error:
            self.notices[error.finding] = None
            return self.announce(Change.FINDINGS)
        self.naming.give_way()
        self._around.history.forget_passing_findings()
        left, title = self.tree.leaf, self.chat.title
        if not title and action == "send":
            title = self.naming.provisional = _automatic_title(messages[0])
        for message in messages:
            self._put(message)
        self.tree.show(messages[-1].id)
        self.runner = TurnRunner(action, self.tree.path(), left, materials, self, self._around.post)
        self._news = Change.MESSAGES | Change.FINDINGS | Change.CHATS | Change.DRAFT
        queued = Draft() if action == "send" and not sent else self.chat.queued
        self.change(leaf=self.tree.leaf, title=title, queued=queued, updated=time.time())
        self._save_now(sent)  # loading a model is when a computer is likeliest to crash
        self.runner.start()

    def _save_now(self, sent: Draft | None) -> None:
        """`sent` leaves the composer once it is on the disk, or a banner says why it is not."""
        self._sent, saving = sent, self._archive.save()
        if sent:
            saving.add_done_callback(lambda _: self._around.post(partial(self._saved, sent)))

    def _saved(self, sent: Draft) -> None:
        if self._sent is sent:
            self._clear_sent()

    def _clear_sent(self) -> None:
        if sent := self._sent:
            self._sent = None
            self.change(draft=self.chat.draft.without(sent))
            self.announce(Change.DRAFT)

    def _end(self, turn: Turn) -> None:
        self._clear_sent()
        self.runner, self._activity, self._last_turn = None, None, turn
        if turn.outcome == "answered" and not self.chat.queued.empty:
            self._ask(self.chat.queued, still_in_composer=False)
            if self.runner:
                return
        self.change(draft=self.chat.unqueued().draft, queued=Draft())
        if turn.outcome == "withdrawn":
            self._withdraw(turn)
        elif turn.outcome == "answered" and self._around.settings.current.model_titles:
            self.naming.ask(self._around.models(), self.tree.path())
        self.change(leaf=self.tree.leaf)
        self.announce(Change.MESSAGES | Change.FINDINGS | Change.DRAFT | Change.ACTIVITY | Change.CHATS)

    def _withdraw(self, turn: Turn) -> None:
        """Goes back to the branch that the turn left. A question goes back to the draft."""
        if turn.action == "send" and turn.before.parent:
            question = self.tree[turn.before.parent]
            # The draft first, since a save can come between any two writes.
            self.change(draft=Draft(question.text, question.attachments).followed_by(self.chat.draft))
            self.remove(question)
            if self.tree.leaf is None and self.chat.title == _automatic_title(question):
                self.change(title="")
        if turn.left:
            self.tree.show(turn.left)

    def _put(self, message: ChatMessage) -> None:
        self.tree.put(message)
        self._archive.put_message(self.chat.id, message)

    def _erase_traces(self) -> None:
        """Those of removed messages: in the search index, the pictures and the caches."""
        self._archive.release(self.chat.id, words=True)
        self._archive.remove_index(self.chat.id)
        self._around.erase_prompt_cache(self.chat.id)

    def _branch_changed(self) -> None:
        self.notices.clear()
        self._last_turn = None
        self.change(leaf=self.tree.leaf)
        self.announce(Change.MESSAGES | Change.FINDINGS)


def _automatic_title(question: ChatMessage) -> str:
    return title_for(Draft(question.text, question.attachments))
