"""Who may use the API, and which models it offers."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSpinBox, QWidget

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.settings import SettingsStore, new_api_key
from radeonchat.models import LibraryEntry, scan_library
from radeonchat.server import ALL_ADDRESSES, LOOPBACK, is_loopback, parse_origin
from radeonchat.ui.api.rows import named
from radeonchat.ui.background import run_in_background
from radeonchat.ui.widgets import (
    BannerSlot,
    CopyButton,
    button,
    column,
    hairline,
    label,
    scrolling,
    set_tooltip,
)


class SettingsPage(QWidget):
    def __init__(self, settings: SettingsStore, restart_with: Callable[..., None]) -> None:
        """`restart_with` stores the settings that take effect only when the API starts afresh."""
        super().__init__()
        self._settings, self._restart_with = settings, restart_with
        self.problem = BannerSlot()
        content = column(self._access(), self.problem, hairline(), self._models(), None, spacing=12)
        layout = column(scrolling(content))
        layout.setContentsMargins(0, 12, 0, 0)
        self.setLayout(layout)
        run_in_background(self, lambda: scan_library(settings.current, embedders=True), self._list_embedders)

    def _access(self) -> QWidget:
        now = self._settings.current
        self.port = QSpinBox(minimum=0, maximum=65535, value=now.api_port)
        self.port.setKeyboardTracking(False)
        self.port.setSpecialValueText("Any free")
        self.port.setAccessibleName("Port")
        self.port.valueChanged.connect(lambda port: self._restart_with(api_port=port))
        self.key = QLineEdit(now.api_key, placeholderText="No key")
        self.key.setEchoMode(QLineEdit.EchoMode.PasswordEchoOnEdit)
        self.key.setAccessibleName("Key")
        self.key.editingFinished.connect(lambda: self._restart_with(api_key=self.key.text().strip()))
        copy_key = CopyButton(self.key.text, "Copy the key")
        copy_key.setEnabled(bool(now.api_key))
        self.key.textChanged.connect(lambda key: copy_key.setEnabled(bool(key)))
        self.make_key = button("Make a key", self._make_key)
        self.origins = QLineEdit(
            ", ".join(now.api_origins), placeholderText="None; for example http://localhost:3000"
        )
        self.origins.setAccessibleName("Web pages that may use the API")
        set_tooltip(self.origins, "Web pages that may use the API from a browser, with commas between them")
        self.origins.editingFinished.connect(self.store_origins)
        self.network = QCheckBox("Allow other computers (needs a key; traffic is not encrypted)")
        self.network.setChecked(not is_loopback(now.api_host))
        self.network.toggled.connect(
            lambda on: self._restart_with(api_host=ALL_ADDRESSES if on else LOOPBACK)
        )
        group = QWidget()
        rows = named("Port", self.port, None), named("Key", self.key, copy_key, self.make_key)
        group.setLayout(column(*rows, named("Web pages", self.origins), self.network))
        return group

    def _models(self) -> QWidget:
        now = self._settings.current
        self.switching = QCheckBox("Load the model that a request names, even in place of the window's")
        self.switching.setChecked(now.switch_models)
        self.switching.toggled.connect(lambda on: self._settings.update(switch_models=on))
        self.embedder = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.embedder.setAccessibleName("Embedding model")
        self.embedder.addItem("None", "")
        if now.embedding_model:
            self.embedder.addItem(Path(now.embedding_model).stem, now.embedding_model)
            self.embedder.setCurrentIndex(1)
        self.embedder.activated.connect(
            lambda: self._settings.update(embedding_model=self.embedder.currentData())
        )
        about = "It answers requests for embeddings, and also searches attached files. Get one under Models."
        group = QWidget()
        hint = label(about, "caption", wrap=True)
        group.setLayout(column(self.switching, named("Embeddings", self.embedder, None), hint))
        return group

    def _list_embedders(self, entries: tuple[LibraryEntry, ...]) -> None:
        for entry in entries:
            if "embedding" in entry.capabilities and entry.problem is None:
                if (known := self.embedder.findData(str(entry.path))) >= 0:
                    self.embedder.setItemText(known, entry.name)
                else:
                    self.embedder.addItem(entry.name, str(entry.path))

    def _make_key(self) -> None:
        self.key.setText(new_api_key())
        self._restart_with(api_key=self.key.text())

    def store_origins(self) -> None:
        try:
            origins = tuple(dict.fromkeys(map(parse_origin, self.origins.text().replace(",", " ").split())))
        except RadeonChatError as error:
            self.problem.show_finding(error.finding)
        else:
            self.problem.show_finding(None)
            self.origins.setText(", ".join(origins))
            self._settings.update(api_origins=origins)
