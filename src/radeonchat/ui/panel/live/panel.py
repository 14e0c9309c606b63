"""The live panel: a figure and a one-minute graph for each reading."""

import time

from PySide6.QtWidgets import QHBoxLayout, QWidget

from radeonchat.hardware import Reading
from radeonchat.runtime import State
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.panel.live.figures import Figure, figures, has_gpu
from radeonchat.ui.panel.live.graph import Graph
from radeonchat.ui.widgets import ElidedLabel, column, label, row, set_role, set_tooltip

_TILES: dict[str, tuple[str, Token, str]] = {
    "vram": (
        "VRAM",
        "accent",
        "Graphics memory, the card's own. A model is fastest when all of it is here.",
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
_WIDE = ("speed", "vram", "shared")


class Tile(QWidget):
    def __init__(self, name: str, colour: Token, meaning: str, *, wide: bool) -> None:
        super().__init__()
        self._name = name
        self.value, self.note = label(role="strong"), label(role="caption", wrap=True)
        self.graph = Graph(colour, 36 if wide else 28)
        title = ElidedLabel(name, "caption")
        words = row(title, self.value) if wide else column(title, self.value, spacing=2)
        words.setStretch(0, 1)
        self.setLayout(column(words, self.graph, self.note, spacing=4))
        set_tooltip(self, meaning)

    def show_figure(self, figure: Figure) -> None:
        self.value.setText(figure.text)
        set_role(self.value, "muted" if figure.value is None else "strong")
        self.note.setText(figure.note)
        self.note.setVisible(bool(figure.note))
        self.setAccessibleName(f"{self._name}: {figure.text}. {figure.note}".strip())


class LivePanel(QWidget):
    def __init__(self, bridge: RuntimeBridge) -> None:
        super().__init__()
        self._runtime = bridge.runtime
        self._state, self._reading = bridge.runtime.state, Reading()
        tiles = self.tiles = {key: Tile(*words, wide=key in _WIDE) for key, words in _TILES.items()}
        self.further_tiles: dict[str, Tile] = {}  # the VRAM of a model's other GPUs
        self._gpu_tiles, self._further_cards = QWidget(), column(spacing=12)
        sensors = self._side_by_side("gpu", "temperature", "power")
        self._gpu_tiles.setLayout(
            column(tiles["vram"], self._further_cards, sensors, tiles["shared"], spacing=12)
        )
        heading = row(label("Live", "section"), None, label("last minute", "caption"))
        computer = self._side_by_side("ram", "cpu")
        self.setLayout(column(heading, tiles["speed"], self._gpu_tiles, computer, spacing=12, margin=16))
        bridge.state_changed.connect(self._take_state)
        bridge.reading.connect(self._take_reading)
        self._show_figures()

    def _side_by_side(self, *keys: str) -> QHBoxLayout:
        layout = row(spacing=12)
        for key in keys:
            layout.addWidget(self.tiles[key], 1)
        return layout

    def _take_state(self, state: State) -> None:
        self._state = state

    def _take_reading(self, reading: Reading) -> None:
        self._reading, now = reading, time.monotonic()
        for key, figure in self._show_figures().items():
            self.tiles[key].graph.add(now, figure.value, figure.ours, figure.top)
        self._show_further_cards(now)

    def _show_further_cards(self, now: float) -> None:
        further = {pci: each for pci, each in self._runtime.readings.items() if pci != self._reading.pci}
        for pci in self.further_tiles.keys() - further.keys():
            self.further_tiles.pop(pci).deleteLater()
        for gpu in self._state.machine.gpus if self._state.machine else ():
            if gpu.pci in further:
                if gpu.pci not in self.further_tiles:
                    self.further_tiles[gpu.pci] = Tile(gpu.short_name, *_TILES["vram"][1:], wide=True)
                    self._further_cards.addWidget(self.further_tiles[gpu.pci])
                tile, figure = self.further_tiles[gpu.pci], figures(further[gpu.pci], self._state)["vram"]
                tile.show_figure(figure)
                tile.graph.add(now, figure.value, figure.ours, figure.top)

    def _show_figures(self) -> dict[str, Figure]:
        self._gpu_tiles.setVisible(has_gpu(self._reading, self._state))
        shown = figures(self._reading, self._state)
        for key, figure in shown.items():
            self.tiles[key].show_figure(figure)
        return shown
