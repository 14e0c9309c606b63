"""Shows text from a model, a server or a snippet with its invisible characters spelled out."""

import json

from PySide6.QtGui import QResizeEvent, QTextDocument

from radeonchat.chat import arguments_of
from radeonchat.inference import ToolCall
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import WrappingBox, set_role


def visible(text: str) -> str:
    """Spells out the characters that are invisible, or that reorder their neighbours."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def one_line(text: str, most: int = 200) -> str:
    line = visible(" ".join(text[: most * 4].split()))
    return line if len(line) <= most else f"{line[:most]}…"


def arguments_text(call: ToolCall) -> str:
    """As they are sent to the server."""
    arguments = arguments_of(call)
    return visible(
        call.arguments if arguments is None else json.dumps(arguments, indent=2, ensure_ascii=False)
    )


class TextBox(WrappingBox):
    """Read-only monospace text, as tall as it needs up to `most_lines`."""

    def __init__(self, name: str, most_lines: int) -> None:
        super().__init__()
        self._most_lines, self._text = most_lines, ""
        self.setReadOnly(True)
        self.setTabChangesFocus(True)
        self.setAccessibleName(name)
        set_role(self, "code")

    def set_text(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self.setPlainText(text)
        self.fit(self.width())

    def lines_at(self, width: int) -> int:
        self.ensurePolished()
        start = QTextDocument(documentMargin=0, defaultFont=self.font())
        start.setPlainText("\n".join(self._text[:8000].split("\n")[: self._most_lines + 1]))
        start.setTextWidth(max(1, width - theme.px(36)))
        return round(start.size().height() / self.fontMetrics().lineSpacing())

    def fit(self, width: int) -> None:
        lines = min(self.lines_at(width), self._most_lines)
        self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 1) + 22)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit(self.width())
