"""A race's result as bars: one row for each way to run the model."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QWidget

from radeonchat.base.load_options import BACKEND_NAMES
from radeonchat.runtime import Race, Run
from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import IconLabel, column, label, row

_HEADINGS = (
    ("A typical exchange", "shorter is better"),
    ("Reading", "tokens a second"),
    ("Writing", "tokens a second"),
    ("Efficiency", "tokens per GPU joule"),
)


def describe_run(run: Run) -> str:
    way = f"{BACKEND_NAMES[run.backend]} {'with' if run.flash_attention else 'without'} flash attention"
    return f"{way} ({run.variant})" if run.variant else way


class Bar(QWidget):
    def __init__(self, fraction: float, colour: Token) -> None:
        super().__init__()
        self.fraction, self._colour = fraction, colour
        self.setFixedHeight(theme.px(8))

    def minimumSizeHint(self) -> QSize:
        return QSize(theme.px(48), theme.px(8))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour(self._colour))
            painter.drawRoundedRect(QRectF(0, 0, max(4, self.width() * self.fraction), self.height()), 3, 3)


class RaceChart(QFrame):
    def __init__(self, race: Race) -> None:
        super().__init__()
        widgets.set_surface(self, "card")
        grid = QGridLayout(self)
        grid.setContentsMargins(16, 16, 16, 16)
        grid.setHorizontalSpacing(24)
        grid.setVerticalSpacing(16 if len(race.runs) <= 6 else 12)
        columns = 4 if any(run.tokens_per_joule for run in race.runs) else 3
        for place, (heading, unit) in enumerate(_HEADINGS[:columns], 1):
            grid.addLayout(column(label(heading, "strong"), label(unit, "caption"), spacing=0), 0, place)
            grid.setColumnStretch(place, 3 if place == 1 else 2)
        runs = sorted(race.runs, key=lambda run: (run.problem is not None, run.exchange_seconds))
        finished = [_figures(run) for run in runs if run.problem is None]
        most = [max(values) or 1 for values in zip(*finished, strict=True)]
        for line, run in enumerate(runs, 1):
            won = run == race.winner
            name = row(label(BACKEND_NAMES[run.backend], "strong"), spacing=4)
            if won:
                name.addWidget(IconLabel("check-circle", "ok"))
                name.addWidget(label("In use", "ok"))
            name.addStretch(1)
            setting = label(f"{run.settings[0].upper()}{run.settings[1:]}", "caption")
            grid.addLayout(column(name, setting, spacing=0), line, 0)
            if run.problem:
                grid.addWidget(label(run.problem.title, "muted", wrap=True), line, 1, 1, columns)
                continue
            for place, value in enumerate(_figures(run)):
                if not value:
                    continue
                text = f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"
                figure = label(f"{text} s" if place == 0 else text, "strong" if won else "body")
                bar = Bar(value / most[place], "accent" if won else "disabled")
                grid.addLayout(column(figure, bar, spacing=4), line, place + 1)


def _figures(run: Run) -> tuple[float, ...]:
    return (
        run.exchange_seconds,
        run.prompt_tokens_per_second,
        run.tokens_per_second,
        run.tokens_per_joule or 0,
    )
