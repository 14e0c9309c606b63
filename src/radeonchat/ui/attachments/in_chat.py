"""What the transcript shows of files: a message's attachments, and the sources of a reply."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QListWidget, QWidget

from radeonchat.documents import Attachment, Source
from radeonchat.ui.attachments.cards import Card, Thumbnail, extent_of
from radeonchat.ui.attachments.details import show_attachment
from radeonchat.ui.attachments.pictures import ReadBlob
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import CopyButton, button, code_box, column, label, row, set_role, set_tooltip

_NAMED_SOURCES = 4


class _Flow(QWidget):
    """Lays its items out in lines."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.items: list[QWidget] = []

    def _set_items(self, items: Sequence[QWidget]) -> None:
        for item in self.items:
            item.hide()
            item.deleteLater()
        self.items = list(items)
        for item in items:
            item.setParent(self)
            item.show()

    def _flow(self, width: int, top: int, gap: int, *, to_right: bool) -> int:
        lines: list[list[QWidget]] = []
        used = width
        for item in self.items:
            item.setFixedSize(min(width, item.sizeHint().width()), item.sizeHint().height())
            if used + item.width() > width or not lines:
                lines.append([])
                used = 0
            lines[-1].append(item)
            used += item.width() + gap
        for line in lines:
            left = width + gap - sum(item.width() + gap for item in line) if to_right else 0
            top += max(item.height() for item in line)
            for item in line:
                item.move(left, top - item.height())
                left += item.width() + gap
            top += gap
        return max(0, top - gap)


class AttachmentRow(_Flow):
    def __init__(self, parent: QWidget, read_blob: ReadBlob) -> None:
        super().__init__(parent)
        self._read_blob = read_blob
        self._attachments: tuple[Attachment, ...] = ()

    def set_attachments(self, attachments: tuple[Attachment, ...]) -> None:
        if attachments != self._attachments:
            self._attachments = attachments
            self._set_items([self._item(attachment) for attachment in attachments])

    def fit(self, width: int) -> int:
        """Gives its height."""
        return self._flow(width, 0, theme.px(8), to_right=True)

    def _item(self, attachment: Attachment) -> QWidget:
        read = self._read_blob
        item = (
            Thumbnail(attachment, read) if attachment.blob else Card(attachment, read, extent_of(attachment))
        )
        item.clicked.connect(lambda: show_attachment(self, attachment, read))
        return item


class SourceList(_Flow):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._sources: tuple[Source, ...] = ()
        self._statement = label("", "caption", wrap=True)
        self._statement.setParent(self)

    def set_sources(self, sources: tuple[Source, ...]) -> None:
        if sources == self._sources:
            return
        self._sources = sources
        count = "one excerpt" if len(sources) == 1 else f"{len(sources)} excerpts"
        self._statement.setText(f"The files are too long to send whole. The model saw only {count}:")
        places = list(dict.fromkeys(source.place for source in sources))
        firsts = [next(at for at, source in enumerate(sources) if source.place == place) for place in places]
        items = [self._item(sources[at].place, at) for at in firsts[:_NAMED_SOURCES]]
        if len(firsts) > _NAMED_SOURCES:
            items.append(self._item(f"{len(firsts) - _NAMED_SOURCES} more", firsts[_NAMED_SOURCES]))
        self._set_items(items)

    def fit(self, width: int) -> int:
        """Gives its height."""
        self._statement.setGeometry(0, 0, width, self._statement.heightForWidth(width))
        return self._flow(width, self._statement.height() + theme.px(4), theme.px(6), to_right=False)

    def _item(self, text: str, index: int) -> QWidget:
        shown = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideLeft, theme.px(220))
        item = button(shown, partial(self._open, index))
        set_role(item, "caption")
        item.setAccessibleName(f"Source: {text}")
        set_tooltip(item, self._sources[index].text[:300])
        return item

    def _open(self, index: int) -> None:
        SourcesDialog(self, self._sources, index).show()


class SourcesDialog(QDialog):
    def __init__(self, parent: QWidget, sources: Sequence[Source], index: int) -> None:
        super().__init__(parent.window())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("The excerpts that the model saw")
        self.places, self.passage = QListWidget(), code_box(name="Passage")
        self.places.setAccessibleName("Excerpts, best first")
        self.places.addItems([source.place for source in sources])
        self.places.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.places.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.places.setFixedWidth(theme.px(240))
        self.places.currentRowChanged.connect(lambda at: self.passage.setPlainText(sources[at].text))
        self.places.setCurrentRow(index)
        copy = CopyButton(self.passage.toPlainText, "Copy the passage")
        bottom = row(label("The best match is first.", "caption"), None, copy, button("Close", self.accept))
        self.setLayout(column(row(self.places, self.passage), bottom, spacing=12, margin=16))
        self.resize(theme.px(900), theme.px(460))
