"""The chat on show, and what the user can do in it. No call here waits on the disk or the model."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import without_surrogates
from radeonchat.chat import notices
from radeonchat.chat.context_use import Recount
from radeonchat.chat.conversation import Conversation, Surroundings
from radeonchat.chat.history import History
from radeonchat.chat.links import Activity, Change, Models, Post
from radeonchat.chat.records.branches import MessageTree, latest_reply
from radeonchat.chat.records.chats import Chat, Draft, as_name, new_chat
from radeonchat.chat.records.messages import ChatMessage, blobs_of
from radeonchat.chat.records.presets import DEFAULT_PRESET, Options
from radeonchat.chat.turns.events import Abandon, Decided, Stop
from radeonchat.documents import Attachment
from radeonchat.documents.limits import check_attachments
from radeonchat.inference import Image, ModelRef, ToolCall
from radeonchat.tools import Tool, Toolbox

Decision = Literal["once", "always", "deny"]

_ALL_NEW = Change.OPENED | Change.DRAFT | Change.OPTIONS | Change.FINDINGS | Change.ACTIVITY


class ChatSession:
    """Belongs to one thread, on which `post` must run what it is given and `on_change` is called.

    `models` is called only when they are needed: the window opens before them.
    """

    def __init__(
        self,
        models: Callable[[], Models],
        settings: SettingsStore,
        post: Post,
        on_change: Callable[[Change], None],
    ) -> None:
        self.models, self._settings, self._post, self._on_change = models, settings, post, on_change
        self.history = History(post, on_change, self._forget)
        self.toolbox = Toolbox(lambda: post(partial(on_change, Change.TOOLS)))
        self._around = Surroundings(models, self.history, self.toolbox, settings, post, self._changed)
        self._open: dict[str, Conversation] = {}
        self._recount = Recount(self._around)
        self.model: ModelRef | None = None  # as of the last `model_changed`
        self.messages: list[ChatMessage] = []
        self.restoring = True  # the last chat may yet come back
        self._shown = self._blank()
        self._wanted = self.chat.id

    def start(self) -> None:
        """Reads the chats, and goes back to the last one unless the user has already begun another."""
        last = self._settings.current.last_chat

        def loaded() -> None:
            if self.chat.blank and self.history.get(last):
                return self.open(last)
            self.restoring = False
            if self.chat.blank and self.chat.options == Options():
                self.set_options(self._starting_options)
            self._on_change(Change.MESSAGES)

        self.history.load(loaded)
        self.toolbox.reload()

    def close(self) -> None:
        for conversation in list(self._open.values()):
            self._abandon(conversation)
        self.history.close()
        self.toolbox.close()

    @property
    def chat(self) -> Chat:
        return self._shown.chat

    @property
    def busy(self) -> bool:
        return self._shown.runner is not None

    @property
    def writing(self) -> frozenset[str]:
        """The chats in which a turn is under way."""
        return frozenset(chat_id for chat_id, conversation in self._open.items() if conversation.runner)

    @property
    def activity(self) -> Activity | None:
        return self._shown.runner.activity if self._shown.runner else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        unsaved = None if self.history.save_problem_dismissed else self.history.save_problem
        return (*self.history.findings, *filter(None, [unsaved]), *self._shown.notices)

    def dismiss(self, finding: Finding) -> None:
        self._shown.knows_of_trimming |= finding.cause == notices.TRIMMED
        self.clear_notice(finding)

    def clear_notice(self, finding: Finding) -> None:
        """As `dismiss`, but it comes back if its cause does."""
        self._shown.notices.pop(finding, None)
        self.history.dismiss(finding)

    # ---- Which chat ----

    def new_chat(self) -> None:
        self._show(self._blank())

    def open(self, chat_id: str, message_id: str | None = None) -> None:
        """Shows a chat once it has been read, on the branch that holds `message_id`."""

        def show(conversation: Conversation) -> None:
            if message_id and message_id in conversation.tree:
                conversation.show_branch_of(message_id)
            self._show(conversation)

        self._when_read(chat_id, show)

    def fork(self, message_id: str | None = None) -> None:
        """Opens a new chat with the branch on show, up to this message."""
        if last := message_id or self._shown.tree.leaf:
            tree = self._shown.tree
            self._copy(self.chat, tree.path_to(tree.round_of(last)[-1].id), None, "fork")

    def duplicate(self, chat_id: str) -> None:
        self._when_read(chat_id, lambda it: self._copy(it.chat, it.tree.all(), it.tree.leaf, "copy"))

    def delete(self, chat_id: str) -> None:
        """`restore` brings it back, until the next deletion or `history.purge`."""
        if conversation := self._open.get(chat_id):
            self._abandon(conversation)
        self.history.purge()
        self.history.change(chat_id, deleted=True)
        self._around.erase_prompt_cache(chat_id)
        if chat_id == self.chat.id:
            self.new_chat()

    def restore(self, chat_id: str) -> None:
        self.history.change(chat_id, deleted=False)
        self.open(chat_id)

    # ---- The draft and the options of the chat on show ----

    def set_draft(self, draft: Draft) -> None:
        before, draft = self.chat.draft, replace(draft, text=without_surrogates(draft.text))
        if draft != before:
            self._shown.change(draft=draft)
            self._remember_shown()
            if blobs_of([before]) - blobs_of([draft]):
                self.history.archive.release(self.chat.id, words=False)

    def attach(self, chat: Chat, attachment: Attachment, images: Iterable[Image] = ()) -> None:
        """Reading a file takes time, so `chat` need no longer be the one on show."""
        conversation = self._open.get(chat.id)
        if conversation is None or attachment in (draft := conversation.chat.draft).attachments:
            return
        try:
            check_attachments(attachments := (*draft.attachments, attachment))
        except RadeonChatError as error:
            return self.history.report(error.finding)
        conversation.change(draft=Draft(draft.text, attachments))
        for image in images:
            self.history.archive.put_blob(chat.id, image.sha256, image.data)
        self._remember_shown()
        conversation.announce(Change.DRAFT)

    @property
    def preset(self) -> str | None:
        """The name under which the chat's options are saved, if they are."""
        presets = reversed(self.history.presets.items())  # the user's own come first
        return next((name for name, saved in presets if saved.same_style(self.chat.options)), None)

    def use_preset(self, name: str) -> None:
        """The chat keeps its tools."""
        preset = self.history.presets[name]
        self.set_options(replace(preset, tools=self.chat.options.tools or preset.tools))

    def set_options(self, options: Options) -> None:
        self._shown.change(options=options.encodable())
        self._on_change(Change.OPTIONS)

    # ---- The model ----

    @property
    def model_options(self) -> Options | None:
        """Those that are tied to the selected model. New chats start with them."""
        return self.history.model_options.get(self._model_key)

    def tie_to_model(self) -> None:
        if self.model:
            self.history.set_model_options(self._model_key, self.chat.options)

    def untie_from_model(self) -> None:
        self.history.set_model_options(self._model_key, None)

    def model_changed(self) -> None:
        """Call it when the selected model or its context may have changed."""
        models, before, usual = self.models(), self.model, self._starting_options
        if (models.selected_model, models.context) == (before, self._recount.context):
            return
        self.model, self._recount = models.selected_model, Recount(self._around, models.context)
        # A chat whose options the user has left alone follows the model.
        if (before or not self.messages) and self.chat.options == usual != self._starting_options:
            self.set_options(self._starting_options)
        if self.model != before:
            self._shown.check_pictures(self.model)
        self._recount.start(self._shown)
        self._changed(self.chat.id, Change.MESSAGES | Change.FINDINGS | Change.OPTIONS)

    @property
    def used_tokens(self) -> int:
        """How much of the context the latest reply and its prompt filled, or the whole chat now would."""
        latest = latest_reply(self.messages)
        return self._recount.whole_tokens(self._shown) or (
            latest.prompt_tokens + latest.tokens if latest else 0
        )

    # ---- The messages of the chat on show ----

    def send(self) -> None:
        self._shown.send()

    def unqueue(self) -> None:
        self._shown.unqueue()

    def edit(self, message_id: str, text: str) -> None:
        self._shown.edit(message_id, text)

    def regenerate(self, message_id: str) -> None:
        self._shown.regenerate(message_id)

    def resume(self, message_id: str) -> None:
        self._shown.resume(message_id)

    def retry(self) -> None:
        self._shown.retry()

    def switch_branch(self, message_id: str, step: int) -> None:
        self._shown.switch_branch(message_id, step)
        self._recount.start(self._shown)

    def delete_message(self, message_id: str) -> None:
        self._shown.delete_message(message_id)

    def stop(self) -> None:
        self._shown.tell_turn(Stop())

    def call_of(self, result: ChatMessage) -> ToolCall:
        """The call that a "tool" message answers."""
        reply, *results = self._shown.tree.round_of(result.id)
        pairs = zip(reply.tool_calls, results, strict=False)
        return next(
            (call for call, each in pairs if each.id == result.id), ToolCall(result.tool_call_id, "", "")
        )

    @property
    def approval(self) -> tuple[Tool, ToolCall] | None:
        """The call that waits for `decide`."""
        turn = self._shown.runner.turn if self._shown.runner else None
        return (turn.tool, turn.call) if turn and turn.phase == "awaiting_approval" else None

    def decide(self, decision: Decision) -> None:
        if approval := self.approval:
            if decision == "always":
                self.toolbox.allow_always(approval[0]).add_done_callback(self._report_failure)
            self._shown.tell_turn(Decided(allowed=decision != "deny"))

    # ---- Internals ----

    @property
    def _model_key(self) -> str:
        return without_surrogates(str(self.model.path)) if self.model else ""

    @property
    def _starting_options(self) -> Options:
        return self.model_options or self.history.presets[DEFAULT_PRESET]

    def _report_failure(self, job: Job[None]) -> None:
        if job.problem:
            self._post(partial(self.history.report, job.problem))

    def _blank(self) -> Conversation:
        return self._conversation(new_chat(self._starting_options))

    def _conversation(self, chat: Chat) -> Conversation:
        if chat.id not in self._open:
            tree = self.history.trees.setdefault(chat.id, MessageTree())
            self._open[chat.id] = Conversation(chat, tree, self._around)
        return self._open[chat.id]

    def _when_read(self, chat_id: str, then: Callable[[Conversation], None]) -> None:
        def read() -> None:
            if self._wanted == chat_id and (chat := self.history.get(chat_id)) and not chat.deleted:
                then(self._conversation(chat))

        if chat := self.history.get(chat_id):
            self._wanted = chat_id
            self.history.read_tree(chat, read)

    def _copy(self, source: Chat, messages: Sequence[ChatMessage], leaf: str | None, word: str) -> None:
        tree = MessageTree((message.settled() for message in messages), leaf)
        chat = replace(new_chat(source.options), folder=source.folder, leaf=tree.leaf)
        self.history.trees[chat.id] = tree
        for message in tree.all():
            self.history.archive.put_message(chat.id, message)
        self.history.put(replace(chat, title=as_name(f"{source.name} ({word})")))
        self._show(self._conversation(chat))

    def _show(self, conversation: Conversation) -> None:
        self._shown, self._wanted, self.restoring = conversation, conversation.chat.id, False
        self._remember_shown()
        conversation.check_pictures(self.model)
        self._recount.start(conversation)
        self._changed(self._wanted, _ALL_NEW)

    def _remember_shown(self) -> None:
        if self._settings.current.last_chat != self.chat.id:
            self._settings.update(last_chat=self.chat.id)

    def _changed(self, chat_id: str, change: Change) -> None:
        if chat_id != self.chat.id:
            change &= Change.CHATS
        elif change & (Change.MESSAGES | Change.OPENED):
            self.messages = self._shown.tree.view(marks=not self._recount.whole_tokens(self._shown))
        elif change & Change.REPLY and self._shown.runner:
            self.messages[-1] = self._shown.tree.with_branch(self._shown.runner.turn.reply)
        if change:
            self._on_change(change)

    def _abandon(self, conversation: Conversation) -> None:
        conversation.naming.give_way()
        conversation.tell_turn(Abandon())

    def _forget(self, chat_id: str) -> None:
        self._open.pop(chat_id, None)
        self._around.erase_prompt_cache(chat_id)  # again: a reply that was stopping may have saved one
