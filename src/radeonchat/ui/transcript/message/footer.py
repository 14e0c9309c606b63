"""The line under a message: its buttons and figures, the wait for a reply, or why it was cut short."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QProgressBar, QWidget

from radeonchat.base.load_options import BACKEND_NAMES
from radeonchat.chat import ChatMessage
from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.transcript.message.controls import Controls
from radeonchat.ui.transcript.text.full_view import show_text

_NOTABLE_GAIN = 1.05

ENDINGS = {
    "stop": "Finished",
    "length": "Stopped at the length limit",
    "context_full": "Stopped: the context is full",
    "tool_calls": "Stopped to call a tool",
    "cancelled": "Stopped early",
    "error": "Stopped by an error",
    "interrupted": "Interrupted when the app closed",
}


def facts_of(reply: ChatMessage) -> list[str]:
    """The most telling first, since a narrow window cuts the line short."""
    wait, reading = reply.seconds_to_first_token, reply.prompt_tokens_per_second
    gain = f" ({reply.speedup:.1f}× by guessing ahead)" if reply.speedup >= _NOTABLE_GAIN else ""
    facts = (
        {str(key): name for key, name in BACKEND_NAMES.items()}.get(reply.backend, reply.backend),
        _speed(reply.tokens_per_second) + gain if reply.tokens_per_second else "",
        f"{reply.tokens:,} token{'s' * (reply.tokens != 1)}" if reply.tokens else "",
        f"began in {wait:.{2 if wait < 1 else 1}f} s" if wait else "",
        f"read {_speed(reading)}" if reading else "",
        reply.model,
    )
    return [fact for fact in facts if fact]


def _speed(rate: float) -> str:
    return f"{rate:,.{0 if rate >= 10 else 1}f} tok/s"


class Footer(QWidget):
    def __init__(self, parent: QWidget, message: ChatMessage, controls: Controls) -> None:
        super().__init__(parent)
        self._message, self._controls = message, controls
        self._pager: _Pager | None = None
        self._facts = widgets.ElidedLabel("", "caption")
        self._edit = widgets.IconButton("pencil-simple", "Edit", self._start_editing, size=16)
        self._copy = widgets.CopyButton(self._text, "Copy the message")
        self._more = widgets.IconButton("dots-three-bold", "More", self._show_menu, size=16)
        self._row = widgets.row(self._copy, self._edit, self._more, spacing=0)
        self._changing = [self._edit]
        if message.role == "user":
            self._row.insertWidget(0, self._facts, 1)
        else:
            again = widgets.IconButton("arrows-clockwise", "Regenerate", self._regenerate, size=16)
            self._changing.append(again)
            self._row.insertWidget(2, again)
            self._row.addSpacing(theme.px(8))
            self._row.addWidget(self._facts, 1)
        self.setLayout(self._row)

    def set_message(self, message: ChatMessage) -> None:
        self._message = message
        for button in self._changing:
            button.setEnabled(not self._controls.busy)
        if message.branches > 1 and self._pager is None:
            self._pager = _Pager(self._controls)
            self._row.insertWidget(4 if message.role == "user" else 0, self._pager)
        if self._pager:
            self._pager.set_message(message)
        if message.finish_reason:
            facts = facts_of(message)
            self._facts.setText(" · ".join(facts))
            prompt = [f"The prompt had {message.prompt_tokens:,} tokens"] * bool(message.prompt_tokens)
            widgets.set_tooltip(self._facts, "\n".join([*facts, *prompt, ENDINGS[message.finish_reason]]))

    def _text(self) -> str:
        return self._message.text

    def _start_editing(self) -> None:
        self._controls.edits[self._message.id] = self._message.text
        self._controls.changed.emit()

    def _regenerate(self) -> None:
        self._controls.regenerate.emit(self._message.id)

    def _show_menu(self) -> None:
        message, controls, menu = self._message, self._controls, QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction(theme.icon("code"), "View the source", lambda: show_text(self, "Source", message.text))
        menu.addAction(theme.icon("git-branch"), "Fork to a new chat", lambda: controls.fork.emit(message.id))
        menu.addSeparator()
        delete = menu.addAction(
            theme.icon("trash", "error"), "Delete…", lambda: controls.delete.emit(message.id)
        )
        delete.setEnabled(not controls.busy)
        menu.popup(self._more.mapToGlobal(self._more.rect().bottomLeft()))


class _Pager(QWidget):
    def __init__(self, controls: Controls) -> None:
        super().__init__()
        self._controls, self._id = controls, ""
        self._back = widgets.IconButton("caret-left", "Previous version", lambda: self._flip(-1), size=16)
        self._on = widgets.IconButton("caret-right", "Next version", lambda: self._flip(1), size=16)
        self._place = widgets.label("", "caption")
        self.setLayout(widgets.row(self._back, self._place, self._on, spacing=0))

    def set_message(self, message: ChatMessage) -> None:
        self._id = message.id
        self.setVisible(message.branches > 1)
        self._place.setText(f"{message.branch + 1}/{message.branches}")
        self._place.setAccessibleName(f"Version {message.branch + 1} of {message.branches}")
        self._back.setEnabled(message.branch > 0 and not self._controls.busy)
        self._on.setEnabled(message.branch < message.branches - 1 and not self._controls.busy)

    def _flip(self, step: int) -> None:
        self._controls.switch_branch.emit(self._id, step)


class Unfinished(QWidget):
    """Why a reply was cut short, or that a question has none, with the ways forward."""

    def __init__(self, parent: QWidget, controls: Controls) -> None:
        super().__init__(parent)
        self._id = ""
        self._icon = widgets.IconLabel("info")
        self._reason = widgets.ElidedLabel("", "muted")
        self._continue = widgets.button("Continue", lambda: controls.resume.emit(self._id), icon="play")
        self._retry = widgets.button("", lambda: controls.regenerate.emit(self._id), icon="arrows-clockwise")
        self.setLayout(widgets.row(self._icon, self._reason, self._continue, self._retry, None))

    def set_message(self, message: ChatMessage, *, can_act: bool) -> None:
        self._id = message.id
        failed, written = message.finish_reason == "error", bool(message.text or message.reasoning)
        self._icon.set_icon(*(("warning-circle", "error") if failed else ("info", "muted")))
        is_result = message.role == "tool"
        unanswered = "The model has not answered yet" if is_result else "This message has no reply"
        self._reason.setText(ENDINGS.get(message.finish_reason or "", unanswered))
        self._continue.setVisible(can_act and (is_result or (message.cut_short and written)))
        self._retry.setText("Retry" if message.role == "assistant" else "Get a reply")
        self._retry.setVisible(
            can_act and not is_result and (failed or not written or message.role == "user")
        )


class Waiting(QWidget):
    """Stands where the footer will, and is as high, so that nothing jumps when the reply ends."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._phase = widgets.ElidedLabel("", "muted")
        self._bar = QProgressBar()
        self._bar.setFixedWidth(theme.px(120))
        self.setLayout(widgets.row(self._phase, self._bar, None, spacing=12))
        self.setMinimumHeight(theme.px(28))

    def set_phase(self, message: ChatMessage, phase: str, fraction: float | None) -> None:
        written = bool(message.text or message.reasoning)
        waiting = not written or fraction is not None  # Continue reads the prompt with text on show
        if not waiting:
            doing = "Writing…" if message.text else "Thinking…"
            phase = f"{doing} {message.tokens:,} tokens" if message.tokens > 1 else doing
        self._phase.setText(phase or "Waiting for the model…")
        self._bar.setAccessibleName(self._phase.text())
        self._bar.setVisible(waiting)
        self._bar.setRange(0, 0 if fraction is None and waiting else 100)
        self._bar.setValue(round(100 * (fraction or 0)))
