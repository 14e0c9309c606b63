"""The live panel: a figure and a one-minute graph for each reading."""

import time

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from radeonchat.hardware import Reading
from radeonchat.runtime import State
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.machine.figures import Figure, figures
from radeonchat.ui.machine.graph import Graph
from radeonchat.ui.theme import Token
from radeonchat.ui.widgets import ElidedLabel, column, label, row, set_role, set_tooltip

# The first fills a row, as does the last; the others stand in pairs.
_TILES: dict[str, tuple[str, Token, str]] = {
    "vram": (
        "Graphics memory (VRAM)",
        "accent",
        "The card's own memory. A model is fastest when all of it is here.",
    ),
    "speed": ("Speed", "accent", "Tokens written per second. A token is about three quarters of a word."),
    "gpu": ("GPU load", "blue", "How busy the GPU is, with all programs together."),
    "temperature": ("Temperature", "pink", "Of the GPU."),
    "power": ("Power", "pink", "What the GPU draws. An integrated GPU's figure includes the CPU."),
    "ram": ("RAM", "teal", "The computer's memory, with all programs together."),
    "cpu": ("CPU load", "blue", "How busy the processor is, with all programs together."),
    "shared": (
        "Shared memory",
        "teal",
        "RAM that the GPU uses. Some is normal, and an integrated GPU lives on it.",
    ),
}


class Tile(QWidget):
    def __init__(self, name: str, colour: Token, meaning: str, *, wide: bool) -> None:
        super().__init__()
        self._name = name
        self.value, self.note = ElidedLabel(role="strong"), ElidedLabel(role="caption")
        self.graph = Graph(colour, 40 if wide else 28)
        title = label(name, "caption")
        self._title = title
        if wide:
            self.setLayout(column(row(title, None, self.value), self.graph, self.note, spacing=4))
        else:
            self.setLayout(column(title, self.value, self.graph, spacing=2))
        self._wide = wide
        set_tooltip(self, meaning)

    def show_figure(self, figure: Figure) -> None:
        self.value.setText(figure.text)
        set_role(self.value, "muted" if figure.value is None else "strong")
        if self._wide:
            self.note.setText(figure.note)
        else:
            self._title.setText(f"{self._name} · {figure.note.lower()}" if figure.note else self._name)
        self.setAccessibleName(f"{self._name}: {figure.text}. {figure.note}".strip())


class LivePanel(QWidget):
    def __init__(self, bridge: RuntimeBridge) -> None:
        super().__init__()
        self._runtime = bridge.runtime
        self._state, self._reading = bridge.runtime.state, Reading()
        wide = ("vram", "shared")
        self.tiles = {key: Tile(*words, wide=key in wide) for key, words in _TILES.items()}
        pairs = QGridLayout()
        pairs.setSpacing(12)
        for number, key in enumerate(key for key in _TILES if key not in wide):
            pairs.addWidget(self.tiles[key], *divmod(number, 2))
            pairs.setColumnStretch(number % 2, 1)
        heading = row(label("Live", "section"), None, label("last minute", "caption"))
        self.setLayout(
            column(heading, self.tiles["vram"], pairs, self.tiles["shared"], spacing=12, margin=16)
        )
        bridge.state_changed.connect(self._take_state)
        bridge.reading.connect(self._take_reading)
        self._show_figures()

    def showEvent(self, event: QShowEvent) -> None:
        self._runtime.set_readings_visible(True)

    def hideEvent(self, event: QHideEvent) -> None:
        # Minimising the window sends this too.
        self._runtime.set_readings_visible(False)

    def _take_state(self, state: State) -> None:
        self._state = state

    def _take_reading(self, reading: Reading) -> None:
        self._reading, now = reading, time.monotonic()
        for key, figure in self._show_figures().items():
            self.tiles[key].graph.add(now, figure.value, figure.ours, figure.top)

    def _show_figures(self) -> dict[str, Figure]:
        shown = figures(self._reading, self._state)
        for key, figure in shown.items():
            self.tiles[key].show_figure(figure)
        return shown
