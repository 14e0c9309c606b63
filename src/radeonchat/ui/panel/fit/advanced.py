"""The options that few people change, behind the panel's Advanced fold."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from radeonchat.app.advice.draft_models import draft_models
from radeonchat.base.load_options import MAX_SLOTS, MAX_THREADS, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.models import LibraryEntry, ModelInfo
from radeonchat.planning import Plan
from radeonchat.runtime import State
from radeonchat.ui.background import run_in_background
from radeonchat.ui.panel.fit import content
from radeonchat.ui.panel.fit.content import Option
from radeonchat.ui.panel.fit.controls import Amount, Choice, Form
from radeonchat.ui.widgets import column, label

_CACHES: list[Option] = [
    ("F16, exact", "f16"),
    ("Q8_0, half the size", "q8_0"),
    ("Q4_0, less accurate", "q4_0"),
]
_SWITCH: list[Option] = [("On", True), ("Off", False)]
_MICRO_BATCHES = (128, 256, 512, 1024, 2048, 4096)


class AdvancedOptions(QWidget):
    chosen = Signal(str, object)  # a field of LoadOptions, and its value

    def __init__(self, settings: SettingsStore) -> None:
        super().__init__()
        self._settings = settings
        self._model: ModelInfo | None = None
        self._drafts: list[LibraryEntry] | None = None  # None while the library is being read
        self._draft: str | None = None
        self.cache_type = Choice(
            "Cache type", "How exactly the context is kept. A smaller type lets a longer chat fit."
        )
        self.flash_attention = Choice(
            "Flash attention", "A way to compute that saves memory, and is faster on most GPUs."
        )
        self.micro_batch = Choice(
            "Micro-batch", "Tokens of a prompt that are read at once. More is often faster, and takes memory."
        )
        self.slots = Choice("Requests at once", "The window and programs that use the API share the context.")
        self.expert_cache = Choice(
            "Expert cache", "Keeps the most used of the experts in RAM on the GPU too."
        )
        self.mtp = Choice(
            "MTP", "This model can guess several words ahead. Replies stay the same, and come sooner."
        )
        self.draft = Choice(
            "Draft model",
            "A small model of the same family guesses ahead, and this one checks it. Replies stay the same. "
            "Those in your library that suit are listed.",
        )
        self.experts = Amount(
            "CPU experts",
            "This model has parts, experts, of which each word needs only a few. "
            "Those of this many layers stay in RAM, which frees the GPU's memory at little cost.",
        )
        self.threads = Amount("Threads, at most", "For work on the CPU. Fewer run while it is busy.")
        self.history = label(role="caption", wrap=True, selectable=True)
        choices = {
            "kv_type": self.cache_type,
            "flash_attention": self.flash_attention,
            "micro_batch": self.micro_batch,
            "slots": self.slots,
            "expert_cache": self.expert_cache,
            "mtp": self.mtp,
            "draft": self.draft,
        }
        self._form = Form(*choices.values())
        self.setLayout(column(self._form, self.experts, self.threads, self.history))
        amounts = {"cpu_expert_layers": self.experts, "threads": self.threads}
        for name, signal in (
            (name, each.chosen) for group in (choices, amounts) for name, each in group.items()
        ):
            signal.connect(partial(self.chosen.emit, name))

    def display(
        self, plan: Plan, draft: LoadOptions, state: State, *, flash_attention: bool, has_gpu: bool
    ) -> None:
        assert state.model is not None and state.budget is not None
        sizes = sorted({*_MICRO_BATCHES, draft.micro_batch or _MICRO_BATCHES[0]})
        uses_head = plan.draft is not None and plan.draft.kind == "mtp"
        self.cache_type.offer(plan.kv_type.upper(), _CACHES, draft.kv_type)
        self.flash_attention.offer(_on_or_off(flash_attention), _SWITCH, draft.flash_attention)
        self.micro_batch.offer(f"{plan.micro_batch:,}", [(f"{n:,}", n) for n in sizes], draft.micro_batch)
        self.slots.offer(str(plan.slots), [(str(n), n) for n in range(1, MAX_SLOTS + 1)], draft.slots)
        self.expert_cache.offer(_on_or_off(plan.expert_cache_bytes > 0), _SWITCH, draft.expert_cache)
        self.mtp.offer(_on_or_off(uses_head), _SWITCH, draft.mtp)
        self._form.show_row(self.expert_cache, plan.has_experts and has_gpu)
        self._form.show_row(self.mtp, "mtp" in state.model.capabilities)
        self.experts.setVisible(plan.has_experts and has_gpu)
        self.experts.set_range(range(plan.total_layers))
        self.experts.display(plan.cpu_expert_layers, automatic=draft.cpu_expert_layers is None)
        self.threads.set_range(range(1, 2 * max(state.budget.cpu_cores, 1) + 1), range(1, MAX_THREADS + 1))
        self.threads.display(plan.threads, automatic=draft.threads is None)
        history = content.speed_history(plan, state)
        self.history.setText("\n".join(["Speed history", *history]))
        self.history.setVisible(bool(history))

        before, self._model, self._draft = self._model, state.model, draft.draft
        if before is None or before.path != state.model.path:
            self._drafts = None
            self._find_drafts()
        self._show_drafts()

    def showEvent(self, event: QShowEvent) -> None:
        self._find_drafts()

    def _find_drafts(self) -> None:
        def found(entries: list[LibraryEntry]) -> None:
            if self._model and model and self._model.path == model.path:
                self._drafts = entries
                self._show_drafts()

        if (model := self._model) and self.isVisible():
            run_in_background(self, partial(draft_models, model, self._settings.current), found)

    def _show_drafts(self) -> None:
        names = {
            str(entry.path): f"{entry.name} ({format_bytes(entry.bytes)})" for entry in self._drafts or ()
        }
        if self._draft:
            names.setdefault(self._draft, Path(self._draft).stem)
        none = "None" if names or self._drafts is None else "None found"
        self.draft.set_options([(none, None), *((name, path) for path, name in names.items())])
        self.draft.display(self._draft)


def _on_or_off(on: bool) -> str:
    return "on" if on else "off"
