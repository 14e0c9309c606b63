"""The recent requests, and under them what was noted of the chosen one."""

import time

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QStackedWidget, QTreeWidget, QTreeWidgetItem, QWidget

from radeonchat.server import Exchange
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import column, empty_state, label, quote_commands, tooltip

_COLUMNS = ("Time", "Request", "Result", "Tokens in", "Reused", "Tokens out", "Seconds")
_RESULT, _FIRST_NUMBER = _COLUMNS.index("Result"), _COLUMNS.index("Tokens in")
_RESULTS = {
    "context_length_exceeded": "Prompt too long",
    "rate_limit_exceeded": "Queue full",
    "invalid_api_key": "Wrong key",
    "invalid_json": "Invalid JSON",
    "unknown_url": "No such route",
    "no_vision": "Model cannot see",
    "host_not_allowed": "Refused: foreign host",
    "origin_not_allowed": "Refused: web page",
}


class RequestsPage(QStackedWidget):
    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[Exchange, ...] = ()
        self.requests = QTreeWidget()
        self.requests.setAccessibleName("Recent requests")
        self.requests.setRootIsDecorated(False)
        self.requests.setUniformRowHeights(True)
        self.requests.setHeaderItem(_item(_COLUMNS))
        self.requests.currentItemChanged.connect(self._show_notes)
        header = self.requests.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(_COLUMNS.index("Request"), QHeaderView.ResizeMode.Stretch)
        self.notes = label(role="muted", wrap=True, selectable=True)
        self._list, layout = QWidget(), column(self.requests, self.notes)
        layout.setContentsMargins(0, 12, 0, 0)
        layout.setStretch(0, 1)
        self._list.setLayout(layout)
        self.addWidget(empty_state("terminal", "No requests yet. Their text is never recorded."))
        self.addWidget(self._list)

    def show_exchanges(self, exchanges: tuple[Exchange, ...]) -> None:
        if exchanges == self._shown:
            return
        chosen, position = self._chosen(), self.requests.verticalScrollBar().value()
        self.requests.clear()
        self._shown = exchanges
        for exchange in exchanges:
            self.requests.addTopLevelItem(item := _row(exchange))
            if chosen and (exchange.started, exchange.route) == (chosen.started, chosen.route):
                self.requests.setCurrentItem(item)
        self.requests.verticalScrollBar().setValue(position)
        self._show_notes()
        self.setCurrentWidget(self._list)

    def _chosen(self) -> Exchange | None:
        index = self.requests.currentIndex().row()
        return self._shown[index] if 0 <= index < len(self._shown) else None

    def _show_notes(self) -> None:
        """Of the chosen request, or else of the newest."""
        exchange = self._chosen() or next(iter(self._shown), None)
        self.notes.setText(_notes(exchange) if exchange else "")
        self.notes.setVisible(bool(self.notes.text()))


def _notes(exchange: Exchange) -> str:
    model = [f"Model: {exchange.model}."] if exchange.model else []
    return quote_commands(" ".join([*model, *exchange.notes]))


def _row(exchange: Exchange) -> QTreeWidgetItem:
    result = _RESULTS.get(exchange.outcome, exchange.outcome.replace("_", " ").capitalize())
    counts = (f"{count:,}" for count in (exchange.prompt_tokens, exchange.cached_tokens, exchange.tokens))
    figures = (*counts, f"{exchange.seconds:.1f}") if exchange.prompt_tokens else ()
    route = exchange.route + (f" ({exchange.times:,} times)" if exchange.times > 1 else "")
    item = _item((time.strftime("%H:%M:%S", time.localtime(exchange.started)), route, result, *figures))
    if exchange.notes:
        failed = (exchange.status or 0) >= 400
        item.setIcon(
            _RESULT, theme.icon("warning-circle", "error") if failed else theme.icon("info", "muted")
        )
        item.setToolTip(_RESULT, tooltip(_notes(exchange)))
    return item


def _item(cells: tuple[str, ...]) -> QTreeWidgetItem:
    item = QTreeWidgetItem(list(cells))
    for index in range(_FIRST_NUMBER, len(cells)):
        item.setTextAlignment(index, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item
