"""The files of a draft, each with its cost in tokens."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from radeonchat.app.composer.costs import DraftCosts
from radeonchat.app.composer.files import DraftFiles, Pending
from radeonchat.documents import Attachment
from radeonchat.ui.attachments.cards import Card, extent_of
from radeonchat.ui.attachments.details import show_attachment
from radeonchat.ui.attachments.pictures import ReadBlob
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import IconButton, clear, row


class AttachmentStrip(QScrollArea):
    def __init__(self, files: DraftFiles, costs: DraftCosts, read_blob: ReadBlob) -> None:
        super().__init__()
        self._files, self._costs, self._read_blob = files, costs, read_blob
        self.cards: dict[Attachment | Pending, Card] = {}
        self.hide()
        self._row = row()
        content = QWidget()
        content.setLayout(self._row)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setAccessibleName("Attachments")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalScrollBar().rangeChanged.connect(self._fit)
        theme.changed.connect(self._restyle)

    def show_files(self, attachments: tuple[Attachment, ...]) -> None:
        items: list[Attachment | Pending] = [*attachments, *self._files.pending]
        if items != list(self.cards):
            self._build(items)
        for item, card in self.cards.items():
            card.set_caption(self._caption(item))

    def _restyle(self) -> None:
        self._build(list(self.cards))

    def _build(self, items: list[Attachment | Pending]) -> None:
        clear(self._row)
        self.cards = {item: self._card(item) for item in items}
        for card in self.cards.values():
            self._row.addWidget(card)
        self._row.addStretch(1)
        self._fit()
        self.setVisible(bool(items))

    def _card(self, item: Attachment | Pending) -> Card:
        remove = IconButton("x", f"Remove {item.name}", partial(self._files.remove, item), size=12)
        shown = item if isinstance(item, Attachment) else Attachment(item.name, "")
        card = Card(shown, self._read_blob, self._caption(item), spare=remove.width())
        card.setLayout(row(None, remove, margin=6))
        if isinstance(item, Attachment):
            card.clicked.connect(lambda: show_attachment(self, item, self._read_blob, self._files))
        return card

    def _caption(self, item: Attachment | Pending) -> str:
        if isinstance(item, Pending):
            return "Reading…"
        tokens = 0 if item.folder else self._costs.of(item)
        cost = f"{'' if self._costs.is_exact(item) else 'about '}{tokens:,} tokens" if tokens else ""
        return " · ".join(filter(None, (extent_of(item), "Counting…" if tokens is None else cost)))

    def _fit(self) -> None:
        bar = self.horizontalScrollBar()
        tallest = max((card.height() for card in self.cards.values()), default=0)
        self.setFixedHeight(tallest + 2 + (bar.sizeHint().height() if bar.maximum() else 0))
