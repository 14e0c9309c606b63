"""A message's attachments and a reply's sources, as the transcript holds them."""

import itertools

import pytest
from PySide6.QtWidgets import QLabel, QWidget

from radeonchat.documents import Attachment, Source, picture_reading
from radeonchat.ui.attachments.details import DocumentDialog
from radeonchat.ui.attachments.in_chat import AttachmentRow, SourceList, SourcesDialog
from radeonchat.ui.attachments.pictures import PictureDialog
from radeonchat.ui.look import theme
from tests.documents.samples import png


@pytest.fixture
def page(qtbot, qapp):
    theme.apply_theme(qapp)
    qtbot.addWidget(page := QWidget())
    page.show()
    return page


def words_in(widget):
    return " ".join(label.text() for label in widget.findChildren(QLabel))


def test_attachments_wrap_and_open(page, qtbot):
    reading = picture_reading(png("blue"), "sky.png")
    lost = Attachment("lost.png", "", blob="0" * 64)
    note = Attachment("<b>a</b>.txt", "Text", notes=("Hidden text is left out.",))
    row = AttachmentRow(page, {reading.images[0].sha256: reading.images[0].data}.get)
    row.set_attachments((*reading.attachments, lost, note))
    assert row.fit(2000) < row.fit(340)
    assert all(item.x() >= 0 and item.geometry().right() < 340 for item in row.items)
    assert not any(a.geometry().intersects(b.geometry()) for a, b in itertools.combinations(row.items, 2))
    qtbot.waitUntil(lambda: row.items[0].image is not None, timeout=60_000)
    for item in row.items[1:]:
        item.click()
    qtbot.waitUntil(lambda: "missing" in words_in(page.findChild(PictureDialog)), timeout=60_000)
    assert "Hidden text" in words_in(page.findChild(DocumentDialog))


def test_sources_say_that_they_are_excerpts_and_show_their_passage(page):
    sources = SourceList(page)
    sources.set_sources(tuple(Source("a.pdf", page, f"On {page}") for page in (7, 7, 2, 3, 4, 5, 6)))
    assert "saw only 7 excerpts" in words_in(sources)
    assert [item.text() for item in sources.items] == [*(f"a.pdf, page {n}" for n in (7, 2, 3, 4)), "2 more"]
    sources.items[1].click()
    assert page.findChild(SourcesDialog).passage.toPlainText() == "On 2"
