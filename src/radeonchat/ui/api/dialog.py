"""The switch for the API, its address and key, and the recent requests."""

import time
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QHeaderView,
    QLineEdit,
    QSpinBox,
    QStackedWidget,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from radeonchat.base.findings import Finding
from radeonchat.base.settings import SettingsStore, new_api_key
from radeonchat.server import ALL_ADDRESSES, LOOPBACK, ApiService, Exchange, is_loopback
from radeonchat.ui import theme
from radeonchat.ui.background import run_in_background
from radeonchat.ui.widgets import (
    Banner,
    CopyButton,
    ElidedLabel,
    button,
    card,
    clear,
    column,
    empty_state,
    hairline,
    label,
    row,
)

_REFRESH_MS = 500
_COLUMNS = ("Time", "Request", "Result", "Tokens in", "Tokens out", "Seconds")
_FIRST_NUMBER = _COLUMNS.index("Tokens in")
_RESULTS = {
    "context_length_exceeded": "Prompt too long",
    "rate_limit_exceeded": "Queue full",
    "invalid_api_key": "Wrong key",
    "invalid_json": "Invalid JSON",
    "host_not_allowed": "Refused: foreign host",
    "origin_not_allowed": "Refused: web page",
}


class ApiDialog(QDialog):
    def __init__(self, service: ApiService, settings: SettingsStore, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._service, self._settings = service, settings
        self._shown: tuple[Exchange, ...] = ()
        self._problem: Finding | None = None
        self.setWindowTitle("API server")
        self._banner = column()
        self._pages = self._request_list()
        about = "Editors and scripts that speak OpenAI's API can use the model in this window."
        layout = column(
            label(about, "muted", wrap=True), self._controls(), self._banner, spacing=12, margin=16
        )
        layout.addWidget(label("Recent requests", "section"))
        layout.addWidget(self._pages, 1)
        layout.addLayout(row(None, button("Close", self.accept)))
        self.setLayout(layout)
        self.setMinimumSize(theme.px(660), theme.px(540))
        self.resize(theme.px(720), theme.px(560))
        timer = QTimer(self, interval=_REFRESH_MS)
        timer.timeout.connect(self._refresh)
        timer.start()
        self._refresh()

    def _controls(self) -> QWidget:
        now = self._settings.current
        self.switch = QCheckBox("Let other programs use the model")
        self.switch.setChecked(now.api_enabled)
        self.switch.toggled.connect(lambda on: self._change(api_enabled=on))
        self.address = ElidedLabel(role="code")
        self.address.setAccessibleName("Address")
        self.model = ElidedLabel()
        self._copy_address = CopyButton(self.address.text, "Copy the address")
        self._copy_model = CopyButton(self.model.text, "Copy the model's name")
        self.port = QSpinBox(minimum=0, maximum=65535, value=now.api_port)
        self.port.setKeyboardTracking(False)
        self.port.setSpecialValueText("Any free")
        self.port.setAccessibleName("Port")
        self.port.valueChanged.connect(lambda port: self._change(api_port=port))
        self.key = QLineEdit(now.api_key, placeholderText="No key")
        self.key.setEchoMode(QLineEdit.EchoMode.PasswordEchoOnEdit)
        self.key.setAccessibleName("Key")
        self.key.editingFinished.connect(lambda: self._change(api_key=self.key.text().strip()))
        self._copy_key = CopyButton(self.key.text, "Copy the key")
        self.make_key = button("Make a key", self._make_key)
        self.network = QCheckBox("Allow other computers (needs a key; traffic is not encrypted)")
        self.network.setChecked(not is_loopback(now.api_host))
        self.network.toggled.connect(lambda on: self._change(api_host=ALL_ADDRESSES if on else LOOPBACK))
        return card(
            self.switch,
            row(_name("Address"), self.address, self._copy_address, None),
            row(_name("Model"), self.model, self._copy_model, None),
            hairline(),
            row(_name("Port"), self.port, None),
            row(_name("Key"), self.key, self._copy_key, self.make_key),
            self.network,
        )

    def _request_list(self) -> QStackedWidget:
        self.requests = QTreeWidget()
        self.requests.setAccessibleName("Recent requests")
        self.requests.setRootIsDecorated(False)
        self.requests.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.requests.setHeaderItem(_item(_COLUMNS))
        header = self.requests.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(_COLUMNS.index("Request"), QHeaderView.ResizeMode.Stretch)
        pages = QStackedWidget()
        pages.setMinimumHeight(theme.px(64))  # it gives way to a banner
        pages.addWidget(empty_state("terminal", "No requests yet. Their text is never recorded."))
        pages.addWidget(self.requests)
        return pages

    def _make_key(self) -> None:
        self.key.setText(new_api_key())
        self._change(api_key=self.key.text())

    def _change(self, **changes: Any) -> None:
        if any(getattr(self._settings.current, name) != value for name, value in changes.items()):
            self._settings.update(**changes)
            run_in_background(self, self._service.apply, lambda _: self._refresh(), lambda _: self._refresh())

    def _refresh(self) -> None:
        url, model = self._service.url, self._service.runtime.state.model
        self.address.setText(f"{url}/v1" if url else "Off")
        self._copy_address.setEnabled(url is not None)
        self.model.setText(model.name if model else "None chosen yet")
        self._copy_model.setEnabled(model is not None)
        self._copy_key.setEnabled(bool(self.key.text()))
        if (problem := self._service.problem) != self._problem:
            self._problem = problem
            clear(self._banner)
            if problem:
                self._banner.addWidget(Banner(problem))
        if (recent := self._service.recent) != self._shown:
            self._shown, position = recent, self.requests.verticalScrollBar().value()
            self.requests.clear()
            self.requests.addTopLevelItems([_item(_cells(exchange)) for exchange in recent])
            self.requests.verticalScrollBar().setValue(position)
            self._pages.setCurrentWidget(self.requests)


def _name(text: str) -> QWidget:
    name = label(text, "muted")
    name.setFixedWidth(theme.px(72))
    return name


def _cells(exchange: Exchange) -> tuple[str, ...]:
    result = _RESULTS.get(exchange.outcome, exchange.outcome.replace("_", " ").capitalize())
    figures = (f"{exchange.prompt_tokens:,}", f"{exchange.tokens:,}", f"{exchange.seconds:.1f}")
    started = time.strftime("%H:%M:%S", time.localtime(exchange.started))
    return (started, exchange.route, result, *(figures if exchange.prompt_tokens else ()))


def _item(cells: tuple[str, ...]) -> QTreeWidgetItem:
    item = QTreeWidgetItem(list(cells))
    for index in range(_FIRST_NUMBER, len(cells)):
        item.setTextAlignment(index, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item
