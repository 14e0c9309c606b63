"""Edits a draft of the options and shows its plan. Nothing is loaded until Apply."""

from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from radeonchat.base.load_options import BACKEND_NAMES, MAX_CONTEXT, MIN_CONTEXT, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import preferred_gpu
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.models.better_fit import BetterFit
from radeonchat.ui.panel.fit import content
from radeonchat.ui.panel.fit.advanced import AdvancedOptions
from radeonchat.ui.panel.fit.controls import Amount, Choice, Form
from radeonchat.ui.panel.fit.memory import MemoryBars
from radeonchat.ui.panel.fit.stacks import stacks_of
from radeonchat.ui.widgets import (
    FoldButton,
    button,
    column,
    confirm,
    hairline,
    label,
    primary_button,
    row,
    set_role,
    set_tooltip,
)

if TYPE_CHECKING:
    from radeonchat.planning import Plan
    from radeonchat.runtime import State

_REFINE_DELAY_MS = 600


class FitPanel(QWidget):
    """Its owner places `buttons`, where scrolling cannot hide them."""

    open_engines = Signal()

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._runtime, self._settings = bridge.runtime, settings
        self._state: State = self._runtime.state
        self._draft = self._applied = content.options_in_force(self._state, self._settings.current.gpu)
        self._shown: tuple[Plan, bool] | None = None  # and whether it is the one that runs
        self._refine_timer = QTimer(self, singleShot=True, interval=_REFINE_DELAY_MS)
        self._refine_timer.timeout.connect(lambda: self._runtime.refine(self._draft))

        self.gpu = Choice("GPU", "The graphics card that runs the model.")
        self.backend = Choice("Backend", "The software that drives the GPU. Automatic picks one that works.")
        self.layers = Amount("GPU layers", "How much of the model runs on the GPU. The rest runs on the CPU.")
        self.context = Amount(
            "Context", "How much of a chat the model can see, in tokens: 1,000 are about 750 words."
        )
        self.advanced = AdvancedOptions(settings)
        self.better_fit = BetterFit(bridge, settings)
        self.memory = MemoryBars()
        self.verdict, self.notes = label(wrap=True), label(role="warning", wrap=True)
        self.figures = label(role="caption", wrap=True)
        self.apply_button = primary_button("Apply", self._ask_or_apply)
        self.unload_button = button("Unload", self._runtime.unload)
        self.reset_button = button("Reset", self._reset, flat=True)
        set_tooltip(self.apply_button, "Loads the model with these settings. The conversation is kept.")
        set_tooltip(self.reset_button, "Makes every setting automatic again.")
        self._hint = label("Choose a model to see how it fits.", "muted", wrap=True)
        self._fitting, self.buttons = QWidget(), QWidget(self)
        self._lay_out()

        self.gpu.chosen.connect(self._choose_gpu)
        self.backend.chosen.connect(partial(self._choose, "backend"))
        self.layers.chosen.connect(partial(self._choose, "layers"))
        self.context.chosen.connect(partial(self._choose, "context"))
        self.advanced.chosen.connect(self._choose)
        self.better_fit.model_chosen.connect(bridge.app.models.open)
        bridge.state_changed.connect(self._on_state)
        bridge.reading.connect(self._show_memory)
        self._show()

    def _lay_out(self) -> None:
        self.advanced_button = FoldButton("Advanced", self.advanced)
        outcome = column(self.memory, self.verdict, self.notes, self.figures, self.better_fit)
        self._fitting.setLayout(
            column(self.layers, self.context, outcome, row(self.advanced_button, None), self.advanced)
        )
        buttons = row(self.apply_button, self.unload_button, None, self.reset_button)
        buttons.setContentsMargins(16, 8, 16, 8)
        self.buttons.setLayout(column(hairline(), buttons, spacing=0))
        engines = button("Engines…", self.open_engines.emit, flat=True)
        heading = row(label("Where the model runs", "section"), None, engines)
        self.setLayout(column(heading, Form(self.gpu, self.backend), self._hint, self._fitting))

    def _choose(self, name: str, value: object) -> None:
        self._edit(**{name: value})

    def _choose_gpu(self, device: str | None) -> None:
        everywhere = device == content.ALL_GPUS
        self._edit(device=None if everywhere else device, all_gpus=everywhere)

    def _reset(self) -> None:
        self._draft = LoadOptions()
        self._edit()

    def _edit(self, **changes: Any) -> None:
        self._draft = replace(self._draft, **changes)
        self._refine_timer.start()
        self._show()

    def _on_state(self, state: "State") -> None:
        before, self._state = self._state, state
        paths = [model and model.path for model in (before.model, state.model)]
        options = content.options_in_force(state, self._settings.current.gpu)
        if options != self._applied or paths[0] != paths[1]:
            self._draft = self._applied = options
        self._show()

    def _show(self) -> None:
        state, draft = self._state, self._draft
        self.gpu.setEnabled(state.model is not None and draft.backend != "cpu")
        self.backend.setEnabled(state.model is not None)
        # The runtime can be a step ahead of the state that has reached this thread.
        preview = self._preview(draft) if state.model and state.budget else None
        self._hint.setVisible(state.model is None)
        self._fitting.setVisible(preview is not None)
        self.buttons.setVisible(preview is not None)
        if preview is None or state.model is None or state.budget is None:
            self._shown = None
            self._show_place("", "")
            return
        loaded = state.loaded if draft == self._applied else None
        running = loaded.plan if loaded else None
        plan = running or preview
        backend = loaded.backend if loaded else content.next_backend(preview, draft, state)
        self._shown = plan, loaded is not None
        self._show_place(
            "none" if backend == "cpu" else content.gpu_names(plan, state), BACKEND_NAMES[backend]
        )

        self.layers.set_range(range(plan.total_layers + 1))
        has_gpu = bool(state.budget.gpus) and draft.backend != "cpu"
        most_layers = preview.most_layers if has_gpu else None
        self.layers.display(plan.layers, automatic=draft.layers is None, most=most_layers)
        self.layers.setEnabled(has_gpu)
        self.context.set_range(
            content.context_stops(state.model.trained_context), range(MIN_CONTEXT, MAX_CONTEXT + 1)
        )
        self.context.display(plan.context, automatic=draft.context is None, most=preview.most_context)
        flash_attention = loaded.placement.flash_attention if loaded else plan.flash_attention is not False
        self.advanced.display(plan, draft, state, flash_attention=flash_attention, has_gpu=has_gpu)

        self._show_memory()
        words, role = content.verdict(plan, draft, state, running=loaded is not None)
        self.verdict.setText(words)
        set_role(self.verdict, role)
        self.notes.setText("\n".join(note.message for note in plan.notes))
        self.notes.setVisible(bool(plan.notes))
        self.figures.setText("\n".join(content.figures(plan, backend, state, running=loaded is not None)))
        too_large = preview.gpus and not content.is_whole(preview) and draft.layers is None
        self.better_fit.offer_for(state.model if too_large else None)

        self.apply_button.setText("Load" if state.loaded is None and state.phase == "idle" else "Apply")
        loading = state.loaded is None and state.phase != "idle" and draft == self._applied
        self.apply_button.setEnabled(not loading and (running is None or not running.loads_like(preview)))
        self.unload_button.setEnabled(state.loaded is not None)
        self.reset_button.setEnabled(draft != LoadOptions())

    def _preview(self, draft: LoadOptions) -> "Plan | None":
        """Apply gives a remembered GPU up, but the runtime would still plan for that one."""
        machine, is_automatic = self._state.machine, not (draft.device or draft.all_gpus)
        if is_automatic and self._settings.current.gpu and machine and (gpu := preferred_gpu(machine, None)):
            draft = replace(draft, device=gpu.pci)
        return self._runtime.preview(draft)

    def _show_place(self, gpu: str, backend: str) -> None:
        state, draft = self._state, self._draft
        self.gpu.offer(gpu, content.gpu_options(state), content.ALL_GPUS if draft.all_gpus else draft.device)
        self.backend.offer(backend, content.backend_options(state), draft.backend)

    def _show_memory(self, _reading: object = None) -> None:
        if self._shown:
            plan, running = self._shown
            self.memory.display(stacks_of(plan, self._state, self._runtime.readings, running=running))

    def _ask_or_apply(self) -> None:
        draft = self._draft
        plan = self._preview(draft)
        if plan and (problem := plan.problem):
            question = f"{problem.title} It may fail to load, or run very slowly.\n\n{problem.fix}"
            confirm(self, "Load it anyway?", question, "Load anyway", partial(self._apply, draft))
        else:
            self._apply(draft)

    def _apply(self, options: LoadOptions) -> None:
        self._settings.update(gpu=options.device or "")
        self._runtime.apply(options)
