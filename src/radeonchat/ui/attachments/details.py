"""A document or folder in full: the text that the model is given, and what was left out of it."""

from contextlib import closing

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QSpinBox, QWidget

from radeonchat.app.composer.files import DraftFiles, Origin
from radeonchat.base.findings import Finding
from radeonchat.documents import Attachment, Reader
from radeonchat.documents.kinds import HTML_SUFFIXES
from radeonchat.ui.attachments.pictures import PictureDialog, ReadBlob
from radeonchat.ui.background import run_in_background
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import CopyButton, button, code_box, column, label, primary_button, row

_SHOWN_CHARACTERS = 200_000  # more would freeze the window
_ENCODINGS = {
    "Unicode": ("utf-8", "utf-16-le", "utf-16-be"),
    "Western": ("windows-1252", "mac-roman", "cp850"),
    "Central European": ("windows-1250", "iso-8859-2"),
    "Cyrillic": ("windows-1251", "koi8-r", "cp866"),
    "Greek": ("windows-1253",),
    "Turkish": ("windows-1254",),
    "Hebrew": ("windows-1255",),
    "Arabic": ("windows-1256",),
    "Baltic": ("windows-1257",),
    "Vietnamese": ("windows-1258",),
    "Thai": ("cp874",),
    "Simplified Chinese": ("gb18030",),
    "Traditional Chinese": ("big5",),
    "Japanese": ("cp932", "euc-jp", "iso-2022-jp"),
    "Korean": ("cp949",),
}


def show_attachment(
    parent: QWidget, attachment: Attachment, read_blob: ReadBlob, files: DraftFiles | None = None
) -> None:
    """With `files` it is in the draft, and can still be changed."""
    if attachment.blob:
        PictureDialog(parent, attachment, read_blob).show()
    else:
        DocumentDialog(parent, attachment, files).open()


class DocumentDialog(QDialog):
    def __init__(self, parent: QWidget, attachment: Attachment, files: DraftFiles | None) -> None:
        super().__init__(parent.window())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(attachment.name)
        self._original = self._shown = attachment
        self._files, self._origin = files, files.origin_of(attachment) if files else None
        self._suffix = self._origin.path.suffix.lower() if self._origin else ""
        self._notes = label("", "warning", wrap=True, selectable=True)
        self._size = label("", "caption")
        self.preview = code_box(name="The text that the model is given")
        self.encoding, self.first, self.last = QComboBox(), QSpinBox(), QSpinBox()
        self.markup = QCheckBox("Send its source instead")
        self.as_pictures = QCheckBox("Send these pages as pictures")
        layout = column(self._notes, spacing=12, margin=16)
        choices = [
            row(*controls, None) for controls in (self._reading_choices(), self._page_choices()) if controls
        ]
        for choice in choices:
            layout.addLayout(choice)
        layout.addWidget(self.preview, 1)
        copy = CopyButton(lambda: self._shown.chosen_text, "Copy all")
        copy.setVisible(bool(attachment.text))
        ends = [button("Cancel", self.reject), primary_button("Apply", self._apply)]
        layout.addLayout(row(self._size, None, copy, *(ends if choices else [button("Close", self.accept)])))
        self.setLayout(layout)
        for control in (self.encoding, self.first, self.last, self.markup, self.as_pictures):
            if control.parent() is None:  # the garbage collector would destroy it, on any thread
                control.setParent(self)
                control.hide()
        self.resize(theme.px(720), theme.px(360 if attachment.folder else 520))
        self._show(attachment)

    def _reading_choices(self) -> list[QWidget]:
        if not self._origin:
            return []
        if self._suffix in HTML_SUFFIXES:
            self.markup.setChecked(self._origin.markup)
            self.markup.toggled.connect(self._read_again)
            controls: list[QWidget] = [self.markup]
        elif self._original.pages or self._suffix in (".docx", ".xlsx", ".epub"):
            return []
        else:
            controls = []
        guess = self._original.encoding
        self.encoding.addItem(f"{guess} (a guess)" if guess else "As it is", None)
        for script, names in _ENCODINGS.items():
            for name in names:
                self.encoding.addItem(f"{script} ({name})", name)
        if self._origin.encoding:
            self.encoding.setCurrentIndex(self.encoding.findData(self._origin.encoding))
        self.encoding.setAccessibleName("Encoding")
        self.encoding.currentIndexChanged.connect(self._read_again)
        return [label("Encoding"), self.encoding, *controls]

    def _page_choices(self) -> list[QWidget]:
        pages, is_pdf = self._original.pages, self._suffix == ".pdf"
        if not self._files or pages < (1 if is_pdf else 2):
            return []
        boxes = zip(
            (self.first, self.last), self._original.page_range or (1, pages), ("First", "Last"), strict=True
        )
        for box, page, which in boxes:
            box.setRange(1, pages)
            box.setValue(page)
            box.setAccessibleName(f"{which} page")
        for box in (self.first, self.last):
            box.valueChanged.connect(lambda: self._show(replace(self._original, page_range=self._pages)))
        return [label("Use pages"), self.first, label("to"), self.last, *[self.as_pictures] * is_pdf]

    @property
    def _pages(self) -> tuple[int, int]:
        first, last = sorted((self.first.value(), self.last.value()))
        return first, last

    def _show(self, attachment: Attachment) -> None:
        self._shown, text, notes = attachment, attachment.chosen_text, list(attachment.notes)
        if attachment.folder:
            text, notes = "\n\n".join([attachment.folder, *notes]), []
            self._size.setText("It is read again for each question, so changes count.")
        else:
            cut = f", of which the first {_SHOWN_CHARACTERS:,} are shown" * (len(text) > _SHOWN_CHARACTERS)
            self._size.setText(f"{len(text):,} characters{cut}")
        if attachment.encoding:
            way = "choose another" if self._origin else "attach it again and choose another"
            notes.insert(0, f"Its encoding was guessed: {attachment.encoding}. If letters look wrong, {way}.")
        self.preview.setPlainText(text[:_SHOWN_CHARACTERS])
        self._notes.setText("\n".join(notes))
        self._notes.setVisible(bool(notes))

    @property
    def _chosen(self) -> Origin | None:
        encoding, markup = self.encoding.currentData(), self.markup.isChecked()
        return self._origin and replace(self._origin, encoding=encoding, markup=markup)

    def _read_again(self) -> None:
        if (chosen := self._chosen) is None:
            return

        def read() -> Attachment:
            with closing(Reader()) as reader:
                return chosen.read(reader).attachments[0]

        def show(attachment: Attachment) -> None:
            if chosen == self._chosen:
                self._show(attachment)

        def refused(finding: Finding) -> None:
            self._notes.setText(finding.title)
            self._notes.show()

        run_in_background(self, read, show, refused)

    def _apply(self) -> None:
        if self._files and self.as_pictures.isChecked():
            self._files.turn_into_pictures(self._original, self._pages)
        elif self._files and (chosen := self._chosen) and chosen != self._origin:
            self._files.read_again(self._original, chosen)
        elif self._files and self._original.pages:
            self._files.choose_pages(self._original, self._pages)
        self.accept()
