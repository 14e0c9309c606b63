"""The system prompt and sampling of the chat on show, and its presets."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QGridLayout,
    QInputDialog,
    QMenu,
    QPlainTextEdit,
    QSpinBox,
    QToolButton,
    QWidget,
)

from radeonchat.chat import BUILT_IN_PRESETS, DEFAULT_PRESET, ChatSession, recommended, sampling_for
from radeonchat.runtime import Runtime
from radeonchat.ui import theme
from radeonchat.ui.wheel_guard import WheelGuard
from radeonchat.ui.widgets import IconButton, button, column, label, literal, row, set_tooltip

# Label, least, most, step, decimals, and what it does.
_NUMBERS = {
    "temperature": ("Temperature", 0, 5, 0.05, 2, "Low is steady and repeatable. High is varied and risky."),
    "top_p": ("Top P", 0.01, 1, 0.01, 2, "Picks only among the likeliest words that add up to this chance."),
    "top_k": ("Top K", 0, 1000, 1, 0, "Picks only among this many of the likeliest words. 0 is off."),
    "min_p": ("Min P", 0, 1, 0.01, 2, "Skips words that are this much less likely than the best. 0 is off."),
    "repeat_penalty": ("Repeat penalty", 0.5, 3, 0.01, 2, "Above 1 discourages repeating words. 1 is off."),
}


class OptionsPanel(QWidget):
    def __init__(self, session: ChatSession, runtime: Runtime, pick_template: QAction) -> None:
        super().__init__()
        self._session, self._runtime = session, runtime
        self.presets = QComboBox(placeholderText="Custom")
        self.presets.setAccessibleName("Preset")
        self.presets.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        WheelGuard(self.presets)
        self.presets.textActivated.connect(session.use_preset)
        more = IconButton("dots-three-bold", "Save or delete a preset")
        more.setMenu(menu := QMenu(self))
        more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu.aboutToShow.connect(partial(self._fill_menu, menu))
        self.system_prompt = QPlainTextEdit(placeholderText="How should the model behave in this chat?")
        self.system_prompt.setAccessibleName("System prompt")
        self.system_prompt.setTabChangesFocus(True)
        self.system_prompt.setFixedHeight(theme.px(140))
        self.system_prompt.textChanged.connect(
            lambda: self._set("system_prompt", self.system_prompt.toPlainText())
        )
        self._grid = QGridLayout()
        self._grid.setColumnStretch(0, 1)
        self.numbers: dict[str, QDoubleSpinBox] = {}
        self._resets: dict[str, IconButton] = {}
        for field, (name, least, most, step, decimals, meaning) in _NUMBERS.items():
            box = self.numbers[field] = QDoubleSpinBox(
                decimals=decimals, minimum=least, maximum=most, singleStep=step
            )
            box.valueChanged.connect(partial(self._set_number, field))
            self._add_line(field, name, meaning, box)
        self.max_tokens = QSpinBox(maximum=10**7, singleStep=256)
        self.max_tokens.setSpecialValueText("No limit")
        self.max_tokens.valueChanged.connect(lambda value: self._set("max_tokens", value or None))
        self._add_line(
            "max_tokens", "Longest reply", "A reply stops after this many tokens.", self.max_tokens
        )
        self._source = label(role="caption", wrap=True)
        sections = (
            column(label("Preset", "section"), row(self.presets, more, spacing=4)),
            column(label("System prompt", "section"), self.system_prompt),
            column(label("Sampling", "section"), self._grid, self._source),
            row(button("Chat template…", pick_template.trigger), None),
        )
        self.setLayout(column(*sections, None, spacing=16, margin=16))
        self.refresh()

    def refresh(self) -> None:
        options, state = self._session.chat.options, self._runtime.state
        sampling, names = sampling_for(options, state), list(self._session.history.presets)
        if names != [self.presets.itemText(number) for number in range(self.presets.count())]:
            self.presets.clear()
            self.presets.addItems(names)
        self.presets.setCurrentIndex(names.index(preset) if (preset := self._session.preset) else -1)
        if self.system_prompt.toPlainText() != options.system_prompt:
            with QSignalBlocker(self.system_prompt):
                self.system_prompt.setPlainText(options.system_prompt)
        # Setting a box, even to the value that it has, would wipe out what is being typed into it.
        for field, box in self.numbers.items():
            if box.value() != (value := round(getattr(sampling, field), 2)):
                with QSignalBlocker(box):
                    box.setValue(value)
        if self.max_tokens.value() != (options.max_tokens or 0):
            with QSignalBlocker(self.max_tokens):
                self.max_tokens.setValue(options.max_tokens or 0)
        for field, reset in self._resets.items():
            reset.setVisible(getattr(options, field) is not None)
        own = ", ".join(_NUMBERS[field][0] for field in recommended(state))
        self._source.setText(f"The model recommends its own values for: {own}." if own else "")
        self._source.setVisible(bool(own))

    def _add_line(self, field: str, name: str, meaning: str, box: QDoubleSpinBox | QSpinBox) -> None:
        title = label(name)
        box.setAccessibleName(name)
        box.setAccessibleDescription(meaning)
        box.setKeyboardTracking(False)
        WheelGuard(box)
        box.setFixedWidth(theme.px(104))
        for widget in (title, box):
            set_tooltip(widget, meaning)
        reset = IconButton(
            "arrow-counter-clockwise", f"Reset {name}", partial(self._set, field, None), size=14
        )
        self._resets[field] = reset
        line = self._grid.rowCount()
        for place, part in enumerate((title, reset, box)):
            self._grid.addWidget(part, line, place)

    def _set_number(self, field: str, value: float) -> None:
        self._set(field, round(value) if field == "top_k" else round(value, 2))

    def _set(self, field: str, value: object) -> None:
        self._session.set_options(replace(self._session.chat.options, **{field: value}))

    def _fill_menu(self, menu: QMenu) -> None:
        history, options, name = self._session.history, self._session.chat.options, self._session.preset
        menu.clear()
        menu.addAction("Save as a preset…", self._ask_name)
        menu.addAction("Start new chats like this", partial(history.save_preset, DEFAULT_PRESET, options))
        if name in history.own_presets:
            verb = "Reset" if name in BUILT_IN_PRESETS else "Delete"
            menu.addAction(literal(f"{verb} “{name}”"), partial(history.delete_preset, name))

    def _ask_name(self) -> None:
        dialog = QInputDialog(self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Save as a preset")
        dialog.setLabelText("Name (a preset of the same name is replaced):")
        dialog.setOkButtonText("Save")
        options = self._session.chat.options
        dialog.textValueSelected.connect(lambda name: self._session.history.save_preset(name, options))
        dialog.open()
