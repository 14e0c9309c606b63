"""The rules of a turn, as a pure function from a state and an event to the next state and its effects."""

from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.chat import notices
from radeonchat.chat.links import Phase
from radeonchat.chat.records.messages import CUT_NOTE, ChatMessage, ToolOutcome, arguments_of
from radeonchat.chat.turns.effects import (
    AskConsent,
    Cancel,
    Effect,
    Gather,
    Generate,
    Remove,
    Report,
    RunTool,
    Save,
)
from radeonchat.chat.turns.events import Abandon, Accepted, Answered, Decided, Event, Failed, Prepared, Stop
from radeonchat.inference import Delta, Reply, ToolCall
from radeonchat.tools import Tool

MAX_ROUNDS = 10
_MOST_RESULT_BYTES, _LEAST_RESULT_BYTES = 100_000, 200
_DENIED = "The user denied this call."
_NOT_RUN = "The call was not run, because the user stopped the reply."

Action = Literal["send", "edit", "regenerate", "continue"]
# "withdrawn": not a word was written, so the chat goes back to how it was.
Outcome = Literal["answered", "cut_short", "withdrawn"]


class Turn(Struct, frozen=True):
    action: Action
    left: str | None  # the last message of the branch that was on show before
    before: ChatMessage  # the reply as it was when this round began
    reply: ChatMessage
    phase: Phase = "retrieving"
    prepared: Prepared = Prepared()
    rounds: int = 0  # of tool calls
    results: tuple[ChatMessage, ...] = ()  # of the latest round, one for each call
    refusal: Failed | None = None  # the one after which the files were weighed again
    stopping: bool = False
    outcome: Outcome | None = None

    @property
    def pending(self) -> int | None:
        """The number of the first call without a result."""
        return next((n for n, result in enumerate(self.results) if result.tool_outcome is None), None)

    @property
    def call(self) -> ToolCall:
        """The one that awaits approval, or runs."""
        return self.reply.tool_calls[self.pending or 0]

    @property
    def tool(self) -> Tool:
        return self.prepared.tools[self.call.name]


Step = tuple[Turn, list[Effect]]


def begin(action: Action, reply: ChatMessage, left: str | None) -> Step:
    turn = Turn(action, left, reply, replace(reply, finish_reason=None))
    return turn, [Save(turn.reply), Gather()]


def advance(turn: Turn, event: Event) -> Step:
    """An event that comes too late for its phase changes nothing."""
    match turn.phase, event:
        case "retrieving", Prepared() as again if turn.refusal and again.retrieval == turn.prepared.retrieval:
            return _unanswered(turn, turn.refusal)
        case "retrieving", Prepared() as prepared:
            reply = replace(turn.reply, sources=prepared.retrieval.sources)
            turn = replace(turn, phase="generating", prepared=prepared, reply=reply)
            return turn, [*map(Report, prepared.findings), Generate()]
        case "generating", Accepted() as accepted:
            return _with_reply(turn, **_facts_of(accepted, turn.before))
        case "generating", Delta() as delta:
            text, reasoning = turn.reply.text + delta.text, turn.reply.reasoning + delta.reasoning
            return _with_reply(turn, text=text, reasoning=reasoning, tokens=turn.before.tokens + delta.tokens)
        case "generating", Reply() as reply:
            return _replied(turn, reply)
        case "retrieving" | "generating", Failed() as failed:
            return _made_to_fit(turn, failed) or _unanswered(turn, failed)
        case "generating", Stop():
            return replace(turn, stopping=True), [Cancel()]  # its Reply still comes, with the last words
        case "retrieving" | "generating", Stop() | Abandon():
            if turn.reply.empty or turn.phase == "retrieving":
                return _after([Cancel()], _unanswered(turn, Failed()))
            return _end(turn, "cut_short", Cancel(), Save(replace(turn.reply, finish_reason="cancelled")))
        case "awaiting_approval", Decided(allowed=True):
            return replace(turn, phase="running_tools"), [RunTool(turn.tool, arguments_of(turn.call) or {})]
        case "awaiting_approval", Decided():
            return _with_result(turn, "denied", _DENIED)
        case "running_tools", Answered() as answered:
            return _answered(turn, answered)
        case "awaiting_approval" | "running_tools", Stop() | Abandon():
            return _after([Cancel()], _interrupted(turn))
    return turn, []


# ---- Replies ----


def _facts_of(accepted: Accepted, before: ChatMessage) -> dict[str, Any]:
    # The part that Continue resumes is in the prompt, and is also counted in `tokens`.
    return msgspec.structs.asdict(accepted) | {
        "prompt_tokens": max(1, accepted.prompt_tokens - before.tokens)
    }


def _with_reply(turn: Turn, **fields: Any) -> Step:
    reply = replace(turn.reply, **fields)
    return replace(turn, reply=reply), [Save(reply)]


def _replied(turn: Turn, reply: Reply) -> Step:
    if reply.finish_reason == "cancelled" and not (reply.text or reply.reasoning):
        return _unanswered(turn, Failed())
    calls = reply.tool_calls if reply.finish_reason in ("tool_calls", "stop") else ()
    message = replace(
        turn.reply,
        text=turn.before.text + reply.text,
        reasoning=turn.before.reasoning + reply.reasoning,
        tokens=turn.before.tokens + reply.tokens,
        tokens_per_second=reply.tokens_per_second or turn.before.tokens_per_second,
        prompt_tokens_per_second=reply.prompt_tokens_per_second,
        seconds_to_first_token=reply.seconds_to_first_token,
        speedup=reply.speedup,
        finish_reason="tool_calls" if calls else reply.finish_reason,
        tool_calls=calls,
        sources=() if calls else turn.reply.sources,
    )
    turn = replace(turn, reply=message)
    if not calls:
        whole = reply.finish_reason in ("stop", "length") and not turn.stopping
        notice = notices.after(reply) or notices.trimmed(message)
        return _end(
            turn, "answered" if whole else "cut_short", Save(message), *map(Report, filter(None, [notice]))
        )
    turn = replace(turn, rounds=turn.rounds + 1, results=_awaited_results(turn))
    saves: list[Effect] = [Save(each) for each in (message, *turn.results)]
    return _after(saves, _interrupted(turn) if turn.stopping else _next_call(turn))


def _unanswered(turn: Turn, failed: Failed) -> Step:
    reports = [Report(notices.refused(failed.finding))] if failed.finding else []
    reason: Literal["error", "cancelled"] = "error" if failed.finding else "cancelled"
    if failed.finding and (turn.reply.text, turn.reply.reasoning) != (
        turn.before.text,
        turn.before.reasoning,
    ):
        return _end(turn, "cut_short", Save(replace(turn.reply, finish_reason=reason)), *reports)
    if turn.rounds:
        return _end(turn, "cut_short", Remove(turn.reply), *reports)
    if turn.action == "continue":
        return _end(turn, "cut_short", Save(turn.before), *reports)
    if turn.action == "edit":  # the edited question has nowhere else to be kept
        return _end(turn, "cut_short", Save(replace(turn.before, finish_reason=reason)), *reports)
    return _end(turn, "withdrawn", Remove(turn.reply), *reports)


# ---- Tool calls. They run one after another, since a later one may depend on an earlier one. ----


def _awaited_results(turn: Turn) -> tuple[ChatMessage, ...]:
    results = [turn.reply]
    for call in turn.reply.tool_calls:
        tool = turn.prepared.tools.get(call.name)
        results.append(
            _following(results[-1], "tool", tool_call_id=call.id, tool_server=tool.server if tool else "")
        )
    return tuple(results[1:])


def _next_call(turn: Turn) -> Step:
    if turn.pending is not None:
        if turn.call.name not in turn.prepared.tools:
            return _with_result(turn, "failed", "There is no tool of that name.")
        if arguments_of(turn.call) is None:
            return _with_result(turn, "failed", "The arguments are not a JSON object.")
        return replace(turn, phase="awaiting_approval"), [AskConsent(turn.tool)]
    if turn.rounds >= MAX_ROUNDS:
        return _end(turn, "cut_short", Report(notices.many_rounds(MAX_ROUNDS)))
    reply = _following(turn.results[-1], "assistant", sources=turn.prepared.retrieval.sources)
    return replace(turn, phase="generating", before=reply, reply=reply), [Save(reply), Generate()]


def _answered(turn: Turn, answered: Answered) -> Step:
    result = answered.result
    if result.changed:
        tools = turn.prepared.tools | {turn.call.name: result.changed}
        turn = replace(turn, prepared=replace(turn.prepared, tools=tools))
    # A byte of the context's size in tokens is a quarter to a third of it, for the whole round.
    room = min(_MOST_RESULT_BYTES, turn.prepared.context) // len(turn.results)
    text = _cut(result.text, max(room, _LEAST_RESULT_BYTES))
    step = _with_result(turn, "failed" if result.failed else "done", text, attachments=answered.attachments)
    return _after([Report(result.finding)] if result.finding else [], step)


def _with_result(turn: Turn, outcome: ToolOutcome, text: str, **fields: Any) -> Step:
    number = turn.pending or 0
    result = replace(turn.results[number], tool_outcome=outcome, text=text, **fields)
    results = (*turn.results[:number], result, *turn.results[number + 1 :])
    return _after([Save(result)], _next_call(replace(turn, results=results)))


def _interrupted(turn: Turn) -> Step:
    waiting = [result for result in turn.results if result.tool_outcome is None]
    results = [replace(result.settled(), text=_NOT_RUN) for result in waiting]
    if turn.phase == "running_tools":
        results[0] = waiting[0].settled()
    return _end(turn, "cut_short", *map(Save, results))


def _made_to_fit(turn: Turn, failed: Failed) -> Step | None:
    """What was sized by an estimate gets another chance when the prompt is refused as too long."""
    too_long = failed.finding and failed.finding.cause == "prompt_too_long"
    if not too_long or turn.stopping or turn.phase != "generating":
        return None
    if turn.prepared.has_files and not turn.rounds and not turn.refusal:
        # The model is loaded by now, so its tokens and its context are known exactly.
        return replace(turn, phase="retrieving", refusal=failed), [Gather()]
    texts = [result.text.removesuffix(CUT_NOTE) for result in turn.results]
    room = max((len(text.encode()) for text in texts), default=0) // 2
    if room < _LEAST_RESULT_BYTES:
        return None
    results = tuple(
        replace(result, text=_cut(text, room)) if len(text.encode()) > room else result
        for result, text in zip(turn.results, texts, strict=True)
    )
    return replace(turn, results=results), [*map(Save, results), Generate()]


def _cut(text: str, most_bytes: int) -> str:
    start = text[:most_bytes].encode()[:most_bytes].decode(errors="ignore")
    return text if start == text else start + CUT_NOTE


def _following(message: ChatMessage, role: Literal["assistant", "tool"], **fields: Any) -> ChatMessage:
    """Its id follows from the message before it, so that `advance` needs no randomness."""
    return ChatMessage(digest(message.id), role, parent=message.id, created=message.created, **fields)


def _end(turn: Turn, outcome: Outcome, *effects: Effect) -> Step:
    return replace(turn, phase="ended", outcome=outcome), list(effects)


def _after(effects: list[Effect], step: Step) -> Step:
    return step[0], effects + step[1]
