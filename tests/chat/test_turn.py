"""The rules of a turn, under any order of events."""

from hypothesis import given, settings
from hypothesis import strategies as st

from radeonchat.base.findings import Finding
from radeonchat.chat.records.messages import ChatMessage
from radeonchat.chat.turns.effects import Generate, Remove, RunTool, Save
from radeonchat.chat.turns.events import Abandon, Accepted, Answered, Decided, Failed, Prepared, Stop
from radeonchat.chat.turns.turn import advance, begin
from radeonchat.inference import Delta, Reply, ToolCall
from radeonchat.tools import Tool, ToolResult

CALLS = (
    ToolCall("1", "look", "{}"),
    ToolCall("1", "unknown", "{}"),
    ToolCall("2", "look", "["),
    ToolCall("3", "look", ""),
)
PREPARED = Prepared(4096, {"look": Tool("eye", "look")})
ONWARD = [
    Reply("", "tool_calls", tool_calls=CALLS),
    Decided(True),
    Decided(False),
    Answered(ToolResult("x" * 900)),
]
OTHERS = [
    PREPARED,
    Accepted("Tiny", "cpu", 4096, 20),
    Delta("a", tokens=1),
    Reply("a", "stop"),
    Reply("", "cancelled"),
    Reply("a", "length", tool_calls=CALLS),
    Failed(),
    Failed(Finding("prompt_too_long", "Too long.")),
    Stop(),
    Abandon(),
]


@settings(max_examples=200)
@given(
    st.sampled_from(["send", "edit", "regenerate"]),
    st.lists(st.sampled_from(ONWARD * 5 + OTHERS), max_size=40),
)
def test_nothing_runs_without_consent_or_after_a_stop_and_every_call_has_a_result(action, events):
    turn, _ = begin(action, ChatMessage("reply", "assistant", parent="question"), None)
    messages, stopped = {turn.reply.id: turn.reply}, False
    for event in (PREPARED, *events, Abandon()):
        turn, effects = advance(turn, event)
        stopped |= isinstance(event, Stop | Abandon)
        for effect in effects:
            assert not isinstance(effect, RunTool) or event == Decided(True)
            assert not (stopped and isinstance(effect, RunTool | Generate))
            if isinstance(effect, Save):
                messages[effect.message.id] = effect.message
            elif isinstance(effect, Remove):
                del messages[effect.message.id]
    path = list(messages.values())
    assert turn.outcome and all(message == message.settled() for message in path)
    assert [message.parent for message in path] == ["question", *messages][: len(path)]
    calls = [call.id for message in path for call in message.tool_calls]
    assert calls == [message.tool_call_id for message in path if message.role == "tool"]
