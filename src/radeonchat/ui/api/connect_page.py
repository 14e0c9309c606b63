"""Settings to copy into a well-known program, with this API's address, key and context filled in."""

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QWidget

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.server import LOOPBACK, ApiService
from radeonchat.server.clients import CLIENTS, Client, Connection, Step
from radeonchat.ui.api.rows import named
from radeonchat.ui.background import run_in_background
from radeonchat.ui.widgets import BannerSlot, CopyButton, card, clear, column, label, row, scrolling


class ConnectPage(QWidget):
    def __init__(self, service: ApiService, settings: SettingsStore) -> None:
        super().__init__()
        self._service, self._settings = service, settings
        self._shown: object = None
        self._larger: LoadOptions | None = None
        self.steps: tuple[Step, ...] = ()
        self.programs = QComboBox()
        self.programs.setAccessibleName("Program")
        self.programs.addItems([client.name for client in CLIENTS])
        self.programs.currentIndexChanged.connect(self.refresh)
        self.warning = BannerSlot("grow_context")
        self.warning.action_clicked.connect(self._grow_context)
        self._steps = column(spacing=4)
        layout = column(named("Program", self.programs, None), spacing=12)
        layout.addWidget(scrolling(column(self.warning, self._steps, None, spacing=12)), 1)
        layout.setContentsMargins(0, 12, 0, 0)
        self.setLayout(layout)

    def refresh(self) -> None:
        runtime, now = self._service.runtime, self._settings.current
        client, state = CLIENTS[self.programs.currentIndex()], runtime.state
        url = self._service.url or f"http://{LOOPBACK}:{now.api_port}"
        # Planning is too slow for every tick, so it waits for what would change its result.
        basis = (client, url, now.api_key, state.selected, state.options, state.loaded, state.budget is None)
        if basis == self._shown:
            return
        self._shown, context = basis, runtime.context
        sees = state.model is not None and "vision" in state.model.capabilities
        self.warning.show_finding(self._shortage(client, context) if context else None)
        steps = client.steps(Connection(url, now.api_key, context or client.least_context, sees))
        if steps != self.steps:
            self.steps = steps
            clear(self._steps)
            for step in steps:
                self._add(step)

    def _shortage(self, client: Client, context: int) -> Finding | None:
        if (finding := client.shortage(context)) is None:
            return None
        self._larger = self._service.runtime.grown_options(client.least_context)
        if self._larger:
            return finding
        fix = f"It needs about {client.least_context:,}, more than this model can have here."
        return replace(finding, fix=fix, action=None)

    def _grow_context(self) -> None:
        if options := self._larger:
            runtime = self._service.runtime
            run_in_background(self, lambda: runtime.apply(options).result(), None, self.warning.show_finding)

    def _add(self, step: Step) -> None:
        text = label(step.text, "code", selectable=True)
        text.setAlignment(Qt.AlignmentFlag.AlignTop)
        text.setMinimumWidth(1)  # a long key is cut off, rather than widen the page
        heading = row(label(step.caption, "muted", wrap=True))
        heading.setStretch(0, 1)
        heading.addWidget(CopyButton(lambda: step.text))
        self._steps.addLayout(heading)
        self._steps.addWidget(card(text))
