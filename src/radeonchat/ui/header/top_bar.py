"""The strip along the top: which model, where it really runs, and how the GPU is doing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QWidget

from radeonchat.ui.actions import Actions
from radeonchat.ui.header.gauge import Gauge
from radeonchat.ui.header.phases import is_loading, phase_text
from radeonchat.ui.header.pill import Pill
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import IconButton, announce, row, set_tooltip

if TYPE_CHECKING:
    from radeonchat.runtime import State

_GAP, _MARGIN = 4, 8
_ROOMY = 420  # for the model's name and the chip; with less, the header drops what it can spare
_CRAMPED = 600  # for all of the header
_NAME_WIDTH = 150  # that the model's name keeps while the chip has words to give up

# By State.health: the icon, its colour, the background, and what it means.
_LOOKS: dict[str, tuple[str, Token, Token, str]] = {
    "good": ("check-circle", "ok", "ok_soft", "The whole model is on the GPU."),
    "partial": ("circle-half", "muted", "sidebar", "Some or all of the model runs on the CPU."),
    "bad": ("warning", "warning", "warning_soft", "The model does not run where it should."),
    "failed": ("warning-circle", "error", "error_soft", "The model does not run where it should."),
    "none": ("moon", "muted", "sidebar", "The GPU is free. Your next message loads the model."),
    "paused": (
        "game-controller",
        "accent",
        "accent_soft",
        "It comes back when the GPU is free, or at your next message.",
    ),
    "loading": ("hourglass-medium", "accent", "accent_soft", "Esc stops it."),
}


class TopBar(QWidget):
    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self._loaded: object = None
        self._captions = [""]
        self._can_unload = self._offers_new_chat = False
        self.picker = Pill(icon_first=False)
        self.picker.setIcon(theme.icon("caret-down", "muted"))
        self.picker.clicked.connect(actions.pick_model.trigger)
        self.picker.setToolTip(actions.pick_model.toolTip())
        self.chip = Pill(icon_first=True)
        self.gauge = Gauge()
        self.api = Pill(icon_first=True)
        self.api.set_caption("API")
        self.api.setIcon(theme.icon("share-network", "accent"))
        self.api.setAccessibleName("The API is on")
        self.api.clicked.connect(actions.api.trigger)
        for opens_the_panel in (self.chip, self.gauge):
            opens_the_panel.clicked.connect(actions.gpu_panel.trigger)
        self.unload = IconButton("eject", "Unload the model", actions.unload.trigger, size=16)
        self.menu = IconButton("dots-three-bold", "Menu (F10)", actions.open_menu.trigger)
        self.new_chat = actions.button(actions.new_chat)
        sidebar, panel = actions.button(actions.sidebar), actions.button(actions.panel)
        self._always: list[QWidget] = [sidebar, self.api, panel, self.menu]
        right = (self.chip, self.unload, self.gauge, self.api, panel, self.menu)
        layout = row(sidebar, self.new_chat, self.picker, None, *right, spacing=_GAP)
        layout.setContentsMargins(_MARGIN, 0, _MARGIN, 0)
        self.setLayout(layout)
        for needs_a_state in (self.picker, self.chip, self.unload, self.api):
            needs_a_state.hide()

    def offer_new_chat(self, offered: bool) -> None:
        self._offers_new_chat = offered
        self._share_width()

    def show_api(self, url: str | None) -> None:
        set_tooltip(self.api, f"Other programs can use the model at {url}")
        self.api.setVisible(url is not None)

    def show_state(self, state: State) -> None:
        name = state.model.name if state.model else "Choose a model"
        self.picker.set_caption(name)
        self.picker.show()
        self.picker.setAccessibleName(f"Model: {name}")
        loading = is_loading(state) or state.phase == "measuring"
        icon, self.chip.ink, self.chip.ground, meaning = _LOOKS["loading" if loading else _look_of(state)]
        self._captions = [phase_text(state)] if loading else list(_captions_of(state))
        caption = self._captions[0]
        self.chip.fraction = state.progress if loading else None
        self.chip.setIcon(theme.icon(icon, self.chip.ink))
        self.chip.setAccessibleName(f"{caption}. {meaning}")
        set_tooltip(self.chip, f"{caption}\n{meaning}")
        self.chip.setVisible(loading or state.model is not None)
        self.unload.set_icon(*(("x", "Stop loading") if loading else ("eject", "Unload the model (Ctrl+E)")))
        self._can_unload = loading or state.loaded is not None
        if state.loaded and not self._loaded:
            announce(self, f"{name} is ready. {caption}")
        self._loaded = state.loaded
        self._share_width()
        self.chip.update()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.LayoutRequest):
            self._share_width()
        return super().event(event)

    def _share_width(self) -> None:
        """The readings are never cut. Where the model runs matters more than the end of its name."""

        def room(*, roomy: bool) -> int:
            shown = [part for part in (*self._always, self.new_chat) if not part.isHidden()]
            shown += [self.unload] * (roomy and self._can_unload)
            widths = [
                min(max(part.sizeHint().width(), part.minimumWidth()), part.maximumWidth()) for part in shown
            ]
            widths += [] if self.gauge.isHidden() else [self.gauge.width_for(bars=roomy)]
            return self.width() - 2 * _MARGIN - sum(widths) - _GAP * (len(widths) + 1)

        cramped = self.width() < theme.px(_CRAMPED)
        self.new_chat.setVisible(self._offers_new_chat and not cramped)
        if self.api.caption != (word := "" if cramped else "API"):
            self.api.set_caption(word)
        roomy = room(roomy=True) >= theme.px(_ROOMY)
        self.unload.setVisible(roomy and self._can_unload)
        if self.gauge.has_bars != roomy:
            self.gauge.has_bars = roomy
            self.gauge.updateGeometry()
        left = room(roomy=roomy)
        for_chip = left - min(self.picker.sizeHint().width(), theme.px(_NAME_WIDTH))
        fitting = (caption for caption in self._captions if self.chip.width_for(caption) <= for_chip)
        if (caption := next(fitting, self._captions[-1])) != self.chip.caption:
            self.chip.set_caption(caption)
        left -= 0 if self.chip.isHidden() else self.chip.sizeHint().width()
        self.picker.setMaximumWidth(max(left, self.picker.minimumSizeHint().width()))


def _look_of(state: State) -> str:
    """Trouble has the colour of the banner that explains it."""
    if state.trouble and not state.loaded:
        return "paused"
    failed = state.health == "bad" and any(finding.severity == "error" for finding in state.findings)
    return "failed" if failed else state.health


def _captions_of(state: State) -> Iterator[str]:
    """The summary, then ever shorter forms: without the card's name, the layers, and all but its start."""
    parts = (state.summary or "Not loaded").split(" · ")
    yield " · ".join(parts)
    if state.loaded and state.loaded.backend != "cpu":
        parts = [part for part in parts if part != state.loaded.device_name]
        yield " · ".join(parts)
    parts = [part for part in parts if "layers" not in part]
    for count in range(len(parts), 0, -1):
        yield " · ".join(parts[:count])
