"""The chat on show, and what the user can do in it. No call here waits on the disk or the model."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import without_surrogates
from radeonchat.chat import notices
from radeonchat.chat.branches import MessageTree
from radeonchat.chat.chats import Chat, Draft, new_chat, title_for
from radeonchat.chat.history import Change, History, Post
from radeonchat.chat.messages import ChatMessage, new_message
from radeonchat.chat.presets import DEFAULT_PRESET, Options
from radeonchat.documents.attachment import Attachment
from radeonchat.documents.limits import check_total

if TYPE_CHECKING:
    from radeonchat.chat.answer import Answer, Origin
    from radeonchat.runtime import Runtime

_ALL_NEW = Change.OPENED | Change.DRAFT | Change.OPTIONS | Change.FINDINGS


class ChatSession:
    """Belongs to one thread, on which `post` must run what it is given and `on_change` is called.

    The runtime, and its code, are fetched only when needed: the window opens before them.
    """

    def __init__(
        self,
        runtime: Callable[[], Runtime],
        settings: SettingsStore,
        post: Post,
        on_change: Callable[[Change], None],
    ) -> None:
        self._runtime, self._settings, self._post, self._on_change = runtime, settings, post, on_change
        self._answers: dict[str, Answer] = {}  # by chat: a reply goes on while another chat is on show
        self._notices: dict[str, Finding] = {}
        self._knows_of_trimming: set[str] = set()
        self.history = History(post, on_change)
        self.messages: list[ChatMessage] = []
        self.restoring = True  # the last chat may yet come back
        self._begin()

    def start(self) -> None:
        """Reads the chats, and goes back to the last one unless the user has already begun another."""
        last = self._settings.current.last_chat

        def loaded() -> None:
            if self.chat.blank and self.history.get(last):
                return self.open(last)
            self.restoring = False
            if self.chat.blank and self.chat.options == Options():
                self.set_options(self.history.presets[DEFAULT_PRESET])
            self._on_change(Change.MESSAGES)

        self.history.load(loaded)

    def close(self) -> None:
        for chat_id in list(self._answers):
            self._abandon(chat_id)
        self.history.close()

    @property
    def chat(self) -> Chat:
        return self.history.get(self._unlisted.id) or self._unlisted

    @property
    def busy(self) -> bool:
        return self.chat.id in self._answers

    @property
    def findings(self) -> tuple[Finding, ...]:
        unsaved = None if self.history.save_problem_dismissed else self.history.save_problem
        latest = (unsaved, self._notices.get(self.chat.id))
        return (*self.history.findings, *filter(None, latest))

    @property
    def used_tokens(self) -> int:
        """How much of the context the latest reply and its prompt filled."""
        latest = next((message for message in reversed(self.messages) if message.prompt_tokens), None)
        return latest.prompt_tokens + latest.tokens if latest else 0

    def dismiss(self, finding: Finding) -> None:
        if finding.cause == notices.TRIMMED:
            self._knows_of_trimming.add(self.chat.id)
        self.clear_notice(finding)

    def clear_notice(self, finding: Finding) -> None:
        """As `dismiss`, but it comes back if its cause does."""
        if self._notices.get(self.chat.id) == finding:
            del self._notices[self.chat.id]
        self.history.dismiss(finding)

    # ---- Which chat ----

    def new_chat(self) -> None:
        self._begin()
        self._show(self._unlisted)

    def open(self, chat_id: str, message_id: str | None = None) -> None:
        """Shows a chat once it has been read, on the branch that holds `message_id`."""

        def read() -> None:
            if self._wanted == chat_id and (chat := self.history.get(chat_id)) and not chat.deleted:
                tree = self.history.trees[chat_id]
                if message_id and message_id in tree and chat_id not in self._answers:
                    tree.show(message_id)
                self._show(chat)

        if chat := self.history.get(chat_id):
            self._wanted = chat_id
            self.history.read_tree(chat, read)

    def delete(self, chat_id: str) -> None:
        """`restore` brings it back, until the next deletion or `history.purge`."""
        self._abandon(chat_id)
        self.history.purge()
        self.history.change(chat_id, deleted=True)
        self._runtime().forget_chat(chat_id)
        if chat_id == self.chat.id:
            self.new_chat()

    def restore(self, chat_id: str) -> None:
        self.history.change(chat_id, deleted=False)
        self.open(chat_id)

    def _begin(self) -> None:
        # The history lists no blank chat, so the chat on show is also kept here.
        self._unlisted = new_chat(self.history.presets[DEFAULT_PRESET])
        self._wanted = self._unlisted.id
        self.history.trees[self._wanted] = MessageTree()

    def _show(self, chat: Chat) -> None:
        self._unlisted, self.restoring = chat, False
        self.messages = self._tree.view()
        self._settings.update(last_chat=chat.id)
        self._on_change(_ALL_NEW)

    @property
    def _tree(self) -> MessageTree:
        return self.history.trees[self.chat.id]

    # ---- In the chat on show ----

    def set_draft(self, draft: Draft) -> None:
        draft = replace(draft, text=without_surrogates(draft.text))
        if draft != self.chat.draft:
            self._change(self.chat, draft=draft)

    def attach(self, chat: Chat, attachment: Attachment) -> None:
        """Reading a file takes time, so `chat` need no longer be the one on show."""
        chat = self.chat if chat.id == self.chat.id else self.history.get(chat.id) or chat
        if attachment in chat.draft.attachments:
            return
        attachments = (*chat.draft.attachments, attachment)
        try:
            check_total(attachment.name, sum(len(each.text) for each in attachments))
        except RadeonChatError as error:
            return self.history.report(error.finding)
        self._change(chat, draft=Draft(chat.draft.text, attachments))
        self._on_change(Change.DRAFT)

    @property
    def preset(self) -> str | None:
        """The name under which the chat's options are saved, if they are."""
        options = replace(self.chat.options, thinking=None)
        presets = reversed(self.history.presets.items())  # the user's own come first
        return next((name for name, saved in presets if replace(saved, thinking=None) == options), None)

    def use_preset(self, name: str) -> None:
        self.set_options(self.history.presets[name])

    def set_options(self, options: Options) -> None:
        self._change(
            self.chat, options=replace(options, system_prompt=without_surrogates(options.system_prompt))
        )
        self._on_change(Change.OPTIONS)

    def send(self) -> None:
        chat = self.chat
        if self.busy or chat.draft.empty:
            return
        text = chat.draft.text.strip("\n").rstrip()
        question = new_message("user", self._tree.leaf, text=text, attachments=chat.draft.attachments)
        self._add(question)
        self._change(chat, draft=Draft(), title=chat.title or title_for(chat.draft), leaf=question.id)
        self._ask(self._add(new_message("assistant", question.id)), "send")
        self._on_change(Change.DRAFT)

    def edit(self, message_id: str, text: str) -> None:
        """Makes a branch with the new text, and has a changed question answered."""
        if self.busy:
            return
        old = self._tree[message_id]
        edited = new_message(old.role, old.parent, text=without_surrogates(text), attachments=old.attachments)
        if old.role == "user":
            self._ask(self._add(new_message("assistant", self._add(edited).id)), "edit")
        else:
            self._add(replace(edited, finish_reason=old.finish_reason))
            self._branch_changed(self.chat)

    def regenerate(self, message_id: str) -> None:
        if not self.busy:
            old = self._tree[message_id]
            self._ask(
                self._add(new_message("assistant", old.id if old.role == "user" else old.parent)),
                "regenerate",
            )

    def resume(self, message_id: str) -> None:
        if not self.busy and message_id == self._tree.leaf:
            self._ask(self._tree[message_id], "continue")

    def retry(self) -> None:
        """Repeats what failed: the message that went back to the draft, or else the last reply."""
        last = self.messages[-1] if self.messages else None
        if last is None or last.finish_reason != "error":
            self.send()
        elif last.text or last.reasoning:
            self.regenerate(last.id)
        else:
            self.resume(last.id)

    def switch_branch(self, message_id: str, step: int) -> None:
        if not self.busy:
            self._tree.show_sibling(message_id, step)
            self._notices.pop(self.chat.id, None)
            self._branch_changed(self.chat)

    def stop(self) -> None:
        if answer := self._answers.get(self.chat.id):
            answer.job.cancel()

    def _change(self, chat: Chat, **fields: Any) -> Chat:
        chat = replace(chat, **fields)
        if chat.id == self._unlisted.id:
            if self._settings.current.last_chat != chat.id:
                self._settings.update(last_chat=chat.id)
            self._unlisted = chat
        self.history.put(chat)
        return chat

    def _add(self, message: ChatMessage) -> ChatMessage:
        self._tree.add(message)
        self.history.archive.put_message(self.chat.id, message)
        return message

    def _branch_changed(self, chat: Chat, **fields: Any) -> None:
        tree = self.history.trees[chat.id]
        self._change(chat, leaf=tree.leaf, **fields)
        if chat.id == self.chat.id:
            self.messages = tree.view()
            self._on_change(
                Change.MESSAGES | Change.FINDINGS | (Change.DRAFT if "draft" in fields else Change(0))
            )

    # ---- Replies ----

    def _ask(self, reply: ChatMessage, origin: Origin) -> None:
        from radeonchat.chat.answer import Answer, request_for

        self.history.archive.save()  # now, since loading a model is when a computer is likeliest to crash
        chat, resume = self.chat, bool(reply.text or reply.reasoning)
        self._tree.update(replace(reply, finish_reason=None))
        path = self._tree.path()
        request = request_for(chat, path if resume else path[:-1], self._runtime().state, resume=resume)
        save = partial(self.history.archive.put_message, chat.id)
        on_news = partial(self._post, partial(self._on_news, chat.id))
        answer = self._answers[chat.id] = Answer(self._runtime(), request, reply, origin, save, on_news)
        answer.job.add_done_callback(lambda _: self._post(partial(self._on_done, chat.id, answer)))
        self._notices.pop(chat.id, None)
        self.history.forget_passing_findings()
        self._branch_changed(chat, updated=time.time())

    def _on_news(self, chat_id: str) -> None:
        if (answer := self._answers.get(chat_id)) is None:
            return
        tree, message = self.history.trees[chat_id], answer.take()
        accepted = tree[message.id].prompt_tokens != message.prompt_tokens
        tree.update(message)
        if chat_id == self.chat.id and accepted:
            self.messages = tree.view()
            self._on_change(Change.MESSAGES)
        elif chat_id == self.chat.id:
            self.messages[-1] = tree.with_branch(message)
            self._on_change(Change.REPLY)

    def _on_done(self, chat_id: str, answer: Answer) -> None:
        if self._answers.get(chat_id) is not answer:
            return
        self._on_news(chat_id)
        del self._answers[chat_id]
        try:
            reply = answer.job.result()
        except Cancelled:
            return self._take_back(chat_id, answer, None)
        except RadeonChatError as error:
            return self._take_back(chat_id, answer, error.finding)
        if reply.finish_reason == "cancelled" and not (reply.text or reply.reasoning):
            return self._take_back(chat_id, answer, None)
        message = answer.finished(reply)
        if notice := notices.after(reply):
            self._notices[chat_id] = notice
        elif message.left_out and chat_id not in self._knows_of_trimming:
            self._notices[chat_id] = notices.trimmed(message)
        self._keep(chat_id, message)

    def _abandon(self, chat_id: str) -> None:
        """Stops a reply without waiting for the runtime, keeping what it has written."""
        if answer := self._answers.pop(chat_id, None):
            answer.abandon()
            self._keep(chat_id, replace(answer.take(), finish_reason="cancelled"))

    def _keep(self, chat_id: str, message: ChatMessage) -> None:
        self.history.trees[chat_id].update(message)
        self.history.archive.put_message(chat_id, message)
        if chat := self.history.get(chat_id):
            self._branch_changed(chat)

    def _take_back(self, chat_id: str, answer: Answer, refusal: Finding | None) -> None:
        """No word was written, so the chat goes back to how it was, and a question goes back to the draft."""
        self._notices.pop(chat_id, None)
        if refusal:
            self._notices[chat_id] = notices.refused(refusal)
        if answer.origin == "continue":
            return self._keep(chat_id, answer.before)
        if answer.origin == "edit":
            return self._keep(
                chat_id, replace(answer.before, finish_reason="error" if refusal else "cancelled")
            )
        chat, tree = self.history.get(chat_id), self.history.trees[chat_id]
        assert chat is not None
        self._remove(chat_id, answer.before.id)
        if answer.origin == "regenerate" or answer.before.parent is None:
            return self._branch_changed(chat)
        question = tree[answer.before.parent]
        text = "\n\n".join(filter(None, (question.text, chat.draft.text)))
        draft = Draft(text, question.attachments + chat.draft.attachments)
        self._change(chat, draft=draft)  # first, since a save can come between any two writes
        self._remove(chat_id, question.id)
        automatic = tree.leaf is None and chat.title == title_for(Draft(question.text, question.attachments))
        self._branch_changed(chat, draft=draft, title="" if automatic else chat.title)

    def _remove(self, chat_id: str, message_id: str) -> None:
        self.history.trees[chat_id].remove(message_id)
        self.history.archive.remove_message(chat_id, message_id)
