"""The boxes in which a chat's options are typed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox, QGridLayout

from radeonchat.chat import Options
from radeonchat.inference import Sampling
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import IconButton, WrappingBox, label, set_tooltip
from radeonchat.ui.widgets.wheel_guard import WheelGuard


class Number(NamedTuple):
    name: str
    least: float
    most: float
    step: float  # a whole one makes the value whole
    meaning: str
    unset: str = ""  # what its least value reads and stands for


NUMBERS = {
    "temperature": Number(
        "Temperature", 0, 5, 0.05, "Low is steady and repeatable. High is varied and risky."
    ),
    "top_p": Number(
        "Top P", 0.01, 1, 0.01, "Picks only among the likeliest words that add up to this chance."
    ),
    "top_k": Number("Top K", 0, 1000, 1, "Picks only among this many of the likeliest words. 0 is off."),
    "min_p": Number(
        "Min P", 0, 1, 0.01, "Skips words that are this much less likely than the best. 0 is off."
    ),
    "repeat_penalty": Number(
        "Repeat penalty", 0.5, 3, 0.01, "Above 1 discourages repeating words. 1 is off."
    ),
    "max_tokens": Number("Longest reply", 0, 10**7, 256, "A reply stops after this many tokens.", "No limit"),
    "presence_penalty": Number("Presence penalty", -2, 2, 0.1, "Above 0 discourages any word already used."),
    "frequency_penalty": Number("Frequency penalty", -2, 2, 0.1, "Above 0 discourages a word with each use."),
    "seed": Number("Seed", -1, 2**32 - 2, 1, "The same seed repeats the same choices.", "Random"),
}


class NumberGrid(QGridLayout):
    def __init__(self, fields: Sequence[str], on_change: Callable[[str, float | None], None]) -> None:
        super().__init__()
        self._on_change = on_change
        self.boxes: dict[str, QDoubleSpinBox] = {}
        self._resets: dict[str, IconButton] = {}
        self.setColumnStretch(0, 1)
        for line, field in enumerate(fields):
            number = NUMBERS[field]
            title, box = label(number.name), _box(number)
            set_tooltip(title, number.meaning)
            box.valueChanged.connect(partial(self._changed, field))
            undo = partial(on_change, field, None)
            reset = IconButton("arrow-counter-clockwise", f"Reset {number.name}", undo, size=14)
            self.boxes[field], self._resets[field] = box, reset
            for place, part in enumerate((title, reset, box)):
                self.addWidget(part, line, place)

    def show_options(self, options: Options, sampling: Sampling) -> None:
        for field, box in self.boxes.items():
            chosen = getattr(options, field)
            value = getattr(sampling, field, chosen)
            value = box.minimum() if value is None else round(value, 2)
            if box.value() != value:  # setting it would wipe out what is being typed
                with QSignalBlocker(box):
                    box.setValue(value)
            self._resets[field].setVisible(chosen is not None)

    def _changed(self, field: str, value: float) -> None:
        number = NUMBERS[field]
        rounded = round(value) if number.step >= 1 else round(value, 2)
        self._on_change(field, None if number.unset and value == number.least else rounded)


def _box(number: Number) -> QDoubleSpinBox:
    box = QDoubleSpinBox(decimals=0 if number.step >= 1 else 2, singleStep=number.step)
    box.setRange(number.least, number.most)
    box.setSpecialValueText(number.unset)
    box.setAccessibleName(number.name)
    box.setAccessibleDescription(number.meaning)
    box.setFixedWidth(theme.px(112))
    set_tooltip(box, number.meaning)
    WheelGuard(box)
    return box


class TextBox(WrappingBox):
    def __init__(self, name: str, hint: str, height: int, on_change: Callable[[str], None]) -> None:
        super().__init__(placeholderText=hint)
        self.setAccessibleName(name)
        self.setTabChangesFocus(True)
        self.setFixedHeight(theme.px(height))
        self.textChanged.connect(lambda: on_change(self.toPlainText()))

    def show_text(self, text: str) -> None:
        if self.toPlainText() != text:
            with QSignalBlocker(self):
                self.setPlainText(text)
