"""“Find the fastest”: runs the race, shows how far it is, and draws the result."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QWidget

from radeonchat.base.findings import Finding
from radeonchat.runtime import Race, race_table
from radeonchat.ui import widgets
from radeonchat.ui.background import RuntimeBridge, on_gui_thread, when_done
from radeonchat.ui.engines.activity import Activity
from radeonchat.ui.engines.race_chart import RaceChart, describe_run
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import Banner, button, column, label, row

_NOT_LOADED = "The fastest way is kept for this model, but it was not loaded."


class RaceDialog(QDialog):
    def __init__(self, bridge: RuntimeBridge, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._runtime = bridge.runtime
        self.setWindowTitle("Find the fastest")
        model = self._runtime.state.model
        self.words = label(wrap=True, selectable=True)
        self.activity = Activity()
        self.activity.cancelled.connect(self.reject)
        self.again_button = button("Measure again", self._start)
        self.copy_button = button("Copy the result", self._copy, icon="copy")
        self._table = ""
        self._close_button = button("Close", self.accept)
        self._result = column()
        self._scroll = widgets.scrolling(self._result)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        heading = column(label("Find the fastest", "title"), spacing=4)
        if model:
            heading.addWidget(widgets.ElidedLabel(model.name, "muted"))
        buttons = row(self.again_button, self.copy_button, None, self._close_button)
        self._layout = column(
            heading, self.words, self._scroll, self.activity, buttons, spacing=16, margin=24
        )
        self._layout.setStretchFactor(self._scroll, 1)
        self.setLayout(self._layout)
        self.finished.connect(lambda: self._job.cancel())
        self._start()

    def _start(self) -> None:
        self._show_running(True)
        self.words.setText(
            "This model runs on each backend in turn, with and without flash attention (a shortcut that "
            "helps on most GPUs). The best is then tried with other settings, and the fastest way is kept. "
            "That can take a few minutes, during which the model cannot answer."
        )
        self.activity.start("Getting ready")
        self._show_result(None)
        self._is_decided = False
        self._job = self._runtime.find_fastest(
            on_gui_thread(self, self.activity.advance), on_gui_thread(self, self._note_decided)
        )
        when_done(self, self._job, self._show_race, self._show_problem, self._show_stopped)

    def _note_decided(self) -> None:
        self._is_decided = True

    def _show_running(self, running: bool) -> None:
        self.activity.setVisible(running)
        self.again_button.setVisible(not running)
        self._close_button.setVisible(not running)
        self.copy_button.hide()

    def _end(self, words: str, result: QWidget | None) -> None:
        self._show_running(False)
        self.words.setText(words)
        self._show_result(result)
        widgets.announce(self, words)

    def _show_result(self, result: QWidget | None) -> None:
        """The dialog grows to hold it, as far as the screen allows. The rest scrolls."""
        widgets.clear(self._result)
        self._scroll.hide()
        needed = result.sizeHint() + QSize(0, self._layout.spacing()) if result else QSize(0, 0)
        width = max(needed.width(), theme.px(600)) + 2 * self._layout.contentsMargins().left()
        self._layout.activate()
        size = QSize(width, self._layout.totalHeightForWidth(width) + needed.height())
        if result:
            self._result.addWidget(result)
            self._scroll.show()
        before = self.size()
        widgets.resize_within_screen(self, size)
        if self.isVisible():  # its middle stays where it was
            grown = (self.size() - before) / 2
            self.move(self.x() - grown.width(), self.y() - grown.height())

    def _show_race(self, race: Race) -> None:
        winner = describe_run(race.winner)
        if race.changed:
            words = f"{winner} is the fastest, so this model now runs that way."
        else:
            words = f"Nothing was clearly faster than {winner}, so that stays."
        self._end(words, RaceChart(race))
        self._table = race_table(race)
        self.copy_button.setText("Copy the result")
        self.copy_button.show()

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self._table)
        self.copy_button.setText("Copied")

    def _show_problem(self, finding: Finding) -> None:
        self._end(_NOT_LOADED if self._is_decided else "Nothing was changed.", Banner(finding, actions=()))

    def _show_stopped(self) -> None:
        stopped = "The measuring was stopped, and nothing was changed."
        self._end(_NOT_LOADED if self._is_decided else stopped, None)
