"""The Engines page. Its work goes on while it is closed."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QCoreApplication, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QFileDialog, QWidget

from radeonchat import engines
from radeonchat.app.engine_work import EngineWork, Outcome, needed_engine
from radeonchat.base.download import Progress
from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.engines import BackendStatus
from radeonchat.hardware import Gpu, Machine, preferred_gpu
from radeonchat.runtime import State
from radeonchat.ui import widgets
from radeonchat.ui.background import RuntimeBridge, on_gui_thread, run_in_background
from radeonchat.ui.engines.activity import Activity
from radeonchat.ui.engines.backend_card import BackendCard
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import Banner, button, column, label, row


class EnginesDialog(QDialog):
    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._runtime, self._settings = bridge.runtime, settings
        self._machine: Machine | None = None
        self._gpu: Gpu | None = None
        self._stop: Callable[[], object] | None = None  # set while work is under way
        self._findings: tuple[Finding, ...] = ()
        self._asked = 0
        self.cards: dict[Backend, BackendCard] = {}
        self.banner: Banner | None = None
        self.activity = Activity()
        self.activity.cancelled.connect(self._cancel)
        self.retest_button = button("Retest", self._retest)
        widgets.set_tooltip(self.retest_button, "Forget earlier failures and test each engine again")
        self._subject = label("Looking at this computer…", "muted", wrap=True)
        self._outcome, self._cards = column(), column(spacing=12)
        self._lay_out()
        bridge.state_changed.connect(self._follow)
        if app := QCoreApplication.instance():
            app.aboutToQuit.connect(self._cancel)

    def _lay_out(self) -> None:
        self.setWindowTitle("Engines")
        self._scroll = widgets.scrolling(column(self._outcome, self._cards, None, spacing=12))
        layout = column(column(label("Engines", "title"), self._subject, spacing=4), spacing=16, margin=24)
        layout.addWidget(self._scroll, 1)
        layout.addWidget(self.activity)
        layout.addLayout(row(self.retest_button, None, button("Close", self.close)))
        self.setLayout(layout)
        self.resize(theme.px(680), theme.px(620))

    # ---- Showing ----

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._machine = None  # the command line may have changed the engines meanwhile
        self._follow(state := self._runtime.state)
        if self._stop is None and not event.spontaneous():
            # Their advice is to come here, and each card gives its own.
            sent_here = (
                replace(one, fix="") for one in state.findings if one.action in ("open_engines", "retest")
            )
            self._show_outcome(next(sent_here, self.banner.finding if self.banner else None))

    def _follow(self, state: State) -> None:
        if state.machine is None or not self.isVisible():
            return
        gpu = preferred_gpu(state.machine, state.options.device or self._settings.current.gpu)
        # A load is an observation too.
        if self._machine is None or (gpu, state.findings) != (self._gpu, self._findings):
            self._machine, self._gpu, self._findings = state.machine, gpu, state.findings
            where = f"your {gpu.short_name}" if gpu else "this computer, which shows no GPU"
            self._subject.setText(f"An engine is what runs a model. These are the choices for {where}.")
            self._refresh()

    def _refresh(self) -> None:
        machine, gpu = self._machine, self._gpu
        if machine:
            self._asked += 1
            run_in_background(
                self,
                lambda: (engines.backend_statuses(machine, gpu), needed_engine(machine, gpu)),
                partial(self._show_statuses, self._asked),
                self._show_outcome,
            )

    def _show_statuses(self, asked: int, found: tuple[Sequence[BackendStatus], BackendStatus | None]) -> None:
        if asked != self._asked:
            return
        statuses, needed = found
        widgets.clear(self._cards)
        for status in statuses:
            card = BackendCard(status, needed is not None and needed.backend == status.backend)
            card.asked.connect(self._act)
            self.cards[status.backend] = card
            self._cards.addWidget(card)
        self._enable_buttons()

    def _enable_buttons(self) -> None:
        for widget in [
            self.retest_button,
            *(one for card in self.cards.values() for one in card.buttons.values()),
        ]:
            widget.setEnabled(self._stop is None)

    def _show_outcome(self, finding: Finding | None, *warnings: Finding) -> None:
        widgets.clear(self._outcome)
        banners = [Banner(one, dismissible=True, actions=()) for one in (finding, *warnings) if one]
        self.banner = next(iter(banners), None)
        for banner in banners:
            banner.dismissed.connect(lambda: self._show_outcome(None))
            self._outcome.addWidget(banner)
        if banners:
            self._scroll.verticalScrollBar().setValue(0)
            widgets.announce(self, " ".join(banner.finding.message for banner in banners))

    def _show_progress(self, progress: Progress) -> None:
        fraction = progress.done / progress.total if progress.total else None
        figures = progress.summary if progress.bytes_per_second else f"{fraction:.0%}" if fraction else ""
        self.activity.advance(progress.label, fraction, figures)

    # ---- Working ----

    def _run(self, phase: str, step: Callable[[EngineWork], Outcome | Finding | None]) -> None:
        assert self._machine
        cancel = threading.Event()
        report = on_gui_thread(self, self._show_progress)
        work = EngineWork(self._runtime, self._machine, self._gpu, report, cancel)
        self._stop = cancel.set
        self._show_outcome(None)
        self.activity.start(phase)
        self._enable_buttons()
        run_in_background(self, partial(step, work), self._finish, self._finish, self._finish)

    def _cancel(self) -> None:
        if self._stop:
            self._stop()

    def _finish(self, outcome: Outcome | Finding | None = None) -> None:
        self._stop = None
        self.activity.hide()
        self._enable_buttons()
        if isinstance(outcome, Outcome):
            self._show_outcome(outcome.finding, *outcome.warnings)
        else:
            self._show_outcome(outcome)
        self._refresh()

    def _act(self, action: str, backend: Backend) -> None:
        machine, gpu, log = self._machine, self._gpu, on_gui_thread(self, self.activity.add_line)
        assert machine

        def install_file(name: str) -> None:
            self._run("Installing", lambda work: work.install_file(backend, Path(name)))

        if action == "install":
            self._run("Finding the download", lambda work: work.install(backend))
        elif action == "build":
            prepare = partial(engines.prepare_build, backend, machine, gpu)
            self._run("Checking the build tools", lambda work: work.build(prepare(), log))
        elif action == "from_file":
            chooser = QFileDialog(
                self, "Choose a wheel of llama-cpp-python", "", "Wheels (*.whl);;All files (*)"
            )
            chooser.setFileMode(QFileDialog.FileMode.ExistingFile)
            chooser.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            chooser.fileSelected.connect(install_file)
            chooser.open()
        else:
            self._confirm_removal(backend)

    def _confirm_removal(self, backend: Backend) -> None:
        size = format_bytes(self.cards[backend].status.removable_bytes)
        question = f"Remove the {BACKEND_NAMES[backend]} engine? That frees {size}, and you can add it again."
        widgets.confirm(self, "Remove the engine", question, "Remove", partial(self._remove, backend))

    def _remove(self, backend: Backend) -> None:
        self._run("Removing", lambda work: work.remove(backend))
        self.activity.cancel_button.setEnabled(False)

    def _retest(self) -> None:
        present = [backend for backend, card in self.cards.items() if card.status.engine]
        if self._machine:
            self._run("Starting afresh", lambda work: work.retest(present))
