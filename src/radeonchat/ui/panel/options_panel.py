"""The system prompt and sampling of the chat on show, and its presets."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QMenu, QToolButton, QWidget

from radeonchat.chat import BUILT_IN_PRESETS, DEFAULT_PRESET, ChatSession, recommended, sampling_for
from radeonchat.ui.panel.option_inputs import NUMBERS, NumberGrid, TextBox
from radeonchat.ui.widgets import FoldButton, IconButton, ask_name, button, column, label, literal, row
from radeonchat.ui.widgets.wheel_guard import WheelGuard

_USUAL = ("temperature", "top_p", "top_k", "min_p", "repeat_penalty", "max_tokens")
_RARE = ("presence_penalty", "frequency_penalty", "seed")


class OptionsPanel(QWidget):
    def __init__(self, session: ChatSession, pick_template: QAction) -> None:
        super().__init__()
        self._session = session
        self.presets = QComboBox(placeholderText="Custom")
        self.presets.setAccessibleName("Preset")
        self.presets.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        WheelGuard(self.presets)
        self.presets.textActivated.connect(session.use_preset)
        keep = IconButton("dots-three-bold", "Keep these settings")
        keep.setMenu(menu := QMenu(self))
        keep.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu.aboutToShow.connect(partial(self._fill_menu, menu))
        self.keep_menu = menu
        self._tied, self._source = label(role="caption", wrap=True), label(role="caption", wrap=True)
        prompt_hint = "How should the model behave in this chat?"
        self.system_prompt = TextBox("System prompt", prompt_hint, 140, partial(self._set, "system_prompt"))
        self._grids = NumberGrid(_USUAL, self._set), NumberGrid(_RARE, self._set)
        self.numbers = self._grids[0].boxes | self._grids[1].boxes
        self.stop = TextBox("Stop at", r"One text a line. \n stands for a line break.", 64, self._set_stops)
        schema_hint = "Replies then keep to it. {} allows any JSON."
        self.schema = TextBox("JSON schema", schema_hint, 96, partial(self._set, "json_schema"))
        rare = QWidget()
        self._more = FoldButton("More", rare)
        template = row(button("Chat template…", pick_template.trigger), None)
        rare.setLayout(
            column(self._grids[1], label("Stop at"), self.stop, label("JSON schema"), self.schema, template)
        )
        sections = (
            column(label("Preset", "section"), row(self.presets, keep, spacing=4), self._tied),
            column(label("System prompt", "section"), self.system_prompt),
            column(label("Sampling", "section"), self._grids[0], self._source, row(self._more, None), rare),
        )
        self.setLayout(column(*sections, None, spacing=16, margin=16))
        self.refresh()

    def refresh(self) -> None:
        session, options = self._session, self._session.chat.options
        names = list(session.history.presets)
        if names != [self.presets.itemText(number) for number in range(self.presets.count())]:
            self.presets.clear()
            self.presets.addItems(names)
        self.presets.setCurrentIndex(names.index(preset) if (preset := session.preset) else -1)
        self.system_prompt.show_text(options.system_prompt)
        self.schema.show_text(options.json_schema)
        if _stops_in(self.stop.toPlainText()) != options.stop:
            self.stop.show_text("\n".join(text.replace("\n", r"\n") for text in options.stop))
        for grid in self._grids:
            grid.show_options(options, sampling_for(options, session.model))
        in_use = sum(getattr(options, field) is not None for field in _RARE)
        in_use += bool(options.stop) + bool(options.json_schema.strip())
        self._more.setText(f"More ({in_use} in use)" if in_use else "More")
        own = ", ".join(NUMBERS[field].name for field in recommended(session.model))
        self._source.setText(f"The model recommends its own values for: {own}.")
        self._source.setVisible(bool(own))
        tied = session.model is not None and session.model_options == options
        self._tied.setText(f"New chats with {session.model and session.model.name} start like this.")
        self._tied.setVisible(tied)

    def _set(self, field: str, value: object) -> None:
        self._session.set_options(replace(self._session.chat.options, **{field: value}))

    def _set_stops(self, text: str) -> None:
        self._set("stop", _stops_in(text))

    def _fill_menu(self, menu: QMenu) -> None:
        session, history = self._session, self._session.history
        options, name = session.chat.options, session.preset
        menu.clear()
        question, save = "Name (a preset of the same name is replaced):", history.save_preset
        menu.addAction(
            "Save as a preset…",
            lambda: ask_name(self, "Save as a preset", question, "Save", lambda new: save(new, options)),
        )
        menu.addAction("Start new chats like this", partial(save, DEFAULT_PRESET, options))
        if session.model:
            menu.addAction(literal(f"Tie to {session.model.name}"), session.tie_to_model)
        if session.model and session.model_options:
            menu.addAction(literal(f"Untie from {session.model.name}"), session.untie_from_model)
        if name in history.own_presets:
            verb = "Reset" if name in BUILT_IN_PRESETS else "Delete"
            menu.addAction(literal(f"{verb} “{name}”"), partial(history.delete_preset, name))


def _stops_in(text: str) -> tuple[str, ...]:
    return tuple(line.replace(r"\n", "\n") for line in text.split("\n") if line)
