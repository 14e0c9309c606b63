"""The Engines page. Its work goes on while it is closed."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace
from PySide6.QtCore import QCoreApplication, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QFileDialog, QFrame, QMessageBox, QScrollArea, QWidget

from radeonchat import engines
from radeonchat.base.download import Progress
from radeonchat.base.findings import Finding
from radeonchat.base.jobs import Job
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.hardware import Gpu, Machine, preferred_gpu
from radeonchat.runtime import State
from radeonchat.ui import theme, widgets
from radeonchat.ui.background import RuntimeBridge, on_gui_thread, run_in_background, when_done
from radeonchat.ui.engines.activity import Activity
from radeonchat.ui.engines.backend_card import BackendCard
from radeonchat.ui.widgets import Banner, button, column, label, row

T = TypeVar("T")


class EnginesDialog(QDialog):
    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._runtime, self._settings = bridge.runtime, settings
        self._machine: Machine | None = None
        self._gpu: Gpu | None = None
        self._verdicts: dict[Backend, Finding | None] = {}
        self._stop: Callable[[], object] | None = None  # set while work is under way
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
        content = QWidget()
        content.setLayout(column(self._outcome, self._cards, None, spacing=12))
        self._scroll = QScrollArea()
        self._scroll.setWidget(content)
        self._scroll.setWidgetResizable(True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        layout = column(column(label("Engines", "title"), self._subject, spacing=4), spacing=16, margin=24)
        layout.addWidget(self._scroll, 1)
        layout.addWidget(self.activity)
        layout.addLayout(row(self.retest_button, None, button("Close", self.close)))
        self.setLayout(layout)
        self.setMinimumWidth(theme.px(640))
        self.resize(theme.px(680), min(theme.px(620), self.screen().availableSize().height() - 48))

    # ---- Showing ----

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._machine = None  # the command line may have changed the engines meanwhile
        self._follow(state := self._runtime.state)
        if self._stop is None and not event.spontaneous():
            sent_here = (one for one in state.findings if one.action in ("open_engines", "retest"))
            self._show_outcome(next(sent_here, self.banner.finding if self.banner else None))

    def _follow(self, state: State) -> None:
        if state.machine is None or not self.isVisible():
            return
        gpu = preferred_gpu(state.machine, state.options.device or self._settings.current.gpu)
        if self._machine is None or gpu != self._gpu:
            self._machine, self._gpu = state.machine, gpu
            where = f"your {gpu.short_name}" if gpu else "this computer, which shows no GPU"
            self._subject.setText(f"An engine is what runs a model. These are the choices for {where}.")
            self._refresh()

    def _refresh(self) -> None:
        if self._machine:
            self._asked += 1
            work = partial(engines.backend_statuses, self._machine, self._gpu)
            run_in_background(self, work, partial(self._show_statuses, self._asked), self._show_outcome)

    def _show_statuses(self, asked: int, statuses: tuple[engines.BackendStatus, ...]) -> None:
        if asked != self._asked:
            return
        widgets.clear(self._cards)
        for status in statuses:
            card = BackendCard(status, status.backend in self._verdicts, self._verdicts.get(status.backend))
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

    def _show_outcome(self, finding: Finding | None) -> None:
        widgets.clear(self._outcome)
        self.banner = Banner(finding, dismissible=True, actions=()) if finding else None
        if finding and self.banner:
            self.banner.dismissed.connect(lambda: self._show_outcome(None))
            self._outcome.addWidget(self.banner)
            self._scroll.verticalScrollBar().setValue(0)
            widgets.announce(self, finding.message)

    def _show_progress(self, progress: Progress) -> None:
        fraction = progress.done / progress.total if progress.total else None
        figures = progress.summary if progress.bytes_per_second else f"{fraction:.0%}" if fraction else ""
        self.activity.advance(progress.label, fraction, figures)

    # ---- Working ----

    def _begin(self, phase: str, stop: Callable[[], object]) -> None:
        self._stop = stop
        self._show_outcome(None)
        self.activity.start(phase)
        self._enable_buttons()

    def _cancel(self) -> None:
        if self._stop:
            self._stop()

    def _finish(self, outcome: Finding | None = None) -> None:
        self._stop = None
        self.activity.hide()
        self._enable_buttons()
        self._show_outcome(outcome)
        self._refresh()

    def _act(self, action: str, backend: Backend) -> None:
        machine, gpu, cancel = self._machine, self._gpu, threading.Event()
        assert machine
        report, log = on_gui_thread(self, self._show_progress), on_gui_thread(self, self.activity.add_line)

        def build() -> None:
            engines.build_engine(engines.prepare_build(backend, machine, gpu), report, log, cancel)

        def run(phase: str, work: Callable[[], object]) -> None:
            def work_and_look() -> bool:
                work()
                return engines.is_installed(backend)

            self._begin(phase, cancel.set)
            run_in_background(
                self, work_and_look, partial(self._test_new, backend), self._finish, self._finish
            )

        def install_file(name: str) -> None:
            run(
                "Installing", partial(engines.install_from_file, Path(name), backend, machine, report, cancel)
            )

        if action == "install":
            run(
                "Finding the download", partial(engines.install_engine, backend, machine, gpu, report, cancel)
            )
        elif action == "build":
            run("Checking the build tools", build)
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
        box = QMessageBox(QMessageBox.Icon.NoIcon, "Remove engine", question, parent=self)
        box.addButton(QMessageBox.StandardButton.Cancel)
        remove = box.addButton("Remove", QMessageBox.ButtonRole.DestructiveRole)
        widgets.set_role(remove, "danger")
        remove.clicked.connect(lambda: self._remove(backend))
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()

    def _remove(self, backend: Backend) -> None:
        def work() -> int:
            # A running worker holds the files: Windows would refuse, and Linux would not free the space.
            if (loaded := self._runtime.state.loaded) and loaded.backend == backend:
                self._runtime.unload().result()
            return engines.remove_engine(backend)

        def removed(freed: int) -> None:
            self._verdicts.pop(backend, None)
            self._runtime.refresh()
            title = f"Removed {BACKEND_NAMES[backend]}, which freed {format_bytes(freed)}."
            self._finish(Finding("none", title, severity="info"))

        self._begin("Removing", lambda: None)
        self.activity.cancel_button.setEnabled(False)
        run_in_background(self, work, removed, self._finish, self._finish)

    def _test_new(self, backend: Backend, only_installed: bool) -> None:
        def tested(problem: Finding | None) -> None:
            self._verdicts[backend] = problem
            name = BACKEND_NAMES[backend]
            if problem:
                self._finish(
                    replace(problem, title=f"{name} is installed, but does not work yet. {problem.title}")
                )
            else:
                title, fix = (
                    f"{name} is installed and passed its test.",
                    "Models can use it from their next load.",
                )
                self._finish(Finding("none", title, fix, "info"))

        self._verdicts.pop(backend, None)
        self._runtime.refresh()
        job = self._runtime.self_test(backend, only_installed=only_installed)
        self._wait(f"Testing {BACKEND_NAMES[backend]}", job, tested)

    def _retest(self) -> None:
        ready = [backend for backend, card in self.cards.items() if card.status.state == "ready"]
        self._verdicts.clear()
        self._wait("Starting afresh", self._runtime.retest(), lambda _: self._test_each(ready))

    def _test_each(self, backends: list[Backend]) -> None:
        def tested(problem: Finding | None) -> None:
            self._verdicts[backends[0]] = problem
            self._test_each(backends[1:])

        if backends:
            self._wait(f"Testing {BACKEND_NAMES[backends[0]]}", self._runtime.self_test(backends[0]), tested)
        else:
            self._finish()

    def _wait(self, phase: str, job: Job[T], then: Callable[[T], None]) -> None:
        self._begin(phase, job.cancel)
        when_done(self, job, then, self._finish, self._finish)
