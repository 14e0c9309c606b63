"""The doctor's dialog: the report on this computer, and a place to paste a log."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QGridLayout, QScrollArea, QTabWidget, QWidget

from radeonchat.app.doctor.report import DoctorReport, examine
from radeonchat.app.doctor.text import NO_PROBLEMS, Section, report_text, sections
from radeonchat.base.findings import Finding
from radeonchat.base.settings import SettingsStore
from radeonchat.ui.background import RuntimeBridge, run_in_background
from radeonchat.ui.doctor.log_page import LogPage
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import (
    Banner,
    ElidedLabel,
    IconLabel,
    announce,
    button,
    card,
    clear,
    column,
    hairline,
    label,
    primary_button,
    row,
)


class DoctorDialog(QDialog):
    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check this computer")
        self.resize(theme.px(680), theme.px(540))
        self.report_page, self.log_page = ReportPage(bridge, settings), LogPage()
        self.tabs = QTabWidget()
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.addTab(self.report_page, "This computer")
        self.tabs.addTab(self.log_page, "Explain a log")
        self.setLayout(column(self.tabs))


class ReportPage(QWidget):
    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._runtime, self._settings = bridge.runtime, settings
        self.report: DoctorReport | None = None
        self._body = column(spacing=12, margin=16)
        content = QWidget()
        content.setLayout(self._body)
        area = QScrollArea(widgetResizable=True)
        area.setAccessibleName("Report")
        area.setWidget(content)
        self.again_button = button("Check again", self._check_again, icon="arrow-clockwise")
        self.copy_button = primary_button("Copy report", self._copy, icon="copy")
        privacy = ElidedLabel("The copy has no user names, tokens or chat text.", "caption")
        footer = row(privacy, None, self.again_button, self.copy_button, margin=16)
        self.setLayout(column(area, hairline(), footer, spacing=0))
        self._check()

    def _check_again(self) -> None:
        self._runtime.refresh()
        self._check()

    def _check(self) -> None:
        self._fill(label("Checking this computer…", "muted"))
        self.again_button.setEnabled(False)
        self.copy_button.setEnabled(False)
        settings = self._settings.current
        run_in_background(self, lambda: examine(settings), self._show_report, self._show_failure)

    def _show_report(self, report: DoctorReport) -> None:
        self.report = report
        verdict: list[QWidget] = [Banner(finding, actions=()) for finding in report.findings]
        self._fill(*(verdict or [_all_clear()]), *map(_section_card, sections(report)))
        self.again_button.setEnabled(True)
        self.copy_button.setEnabled(True)
        announce(self, report.findings[0].title if report.findings else NO_PROBLEMS)

    def _show_failure(self, finding: Finding) -> None:
        self._fill(Banner(finding, actions=()))
        self.again_button.setEnabled(True)

    def _fill(self, *widgets: QWidget) -> None:
        clear(self._body)
        for widget in widgets:
            self._body.addWidget(widget)
        self._body.addStretch(1)

    def _copy(self) -> None:
        if self.report:
            QGuiApplication.clipboard().setText(
                report_text(self.report, self._settings.current, self._runtime.state)
            )
            self.copy_button.setText("Copied")
            QTimer.singleShot(1500, self, lambda: self.copy_button.setText("Copy report"))


def _all_clear() -> QWidget:
    line = QWidget()
    line.setLayout(row(IconLabel("check-circle", "ok", 20), label(NO_PROBLEMS, "strong"), None, margin=4))
    return line


def _section_card(section: Section) -> QWidget:
    grid = QGridLayout()
    grid.setSpacing(4)
    grid.setColumnMinimumWidth(0, theme.px(120))
    grid.setColumnStretch(1, 1)
    for number, (name, value) in enumerate(section.rows):
        text = label(value, wrap=True, selectable=True)
        text.setMinimumWidth(1)  # or a long path would widen the page
        grid.addWidget(label(name, "muted"), number, 0, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(text, number, 1)
    return card(label(section.heading, "strong", wrap=True), grid)
