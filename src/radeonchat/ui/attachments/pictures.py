"""Stored pictures on the screen: thumbnails, and a larger view. They are decoded off the GUI thread."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from PySide6.QtCore import QObject, QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QDialog, QWidget

from radeonchat.documents import Attachment
from radeonchat.documents.pictures import SENT_SIDE, rgb_pixels
from radeonchat.ui.background import run_in_background
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import button, column, label, row

ReadBlob = Callable[[str], bytes | None]  # may wait for the disk

_THUMBNAIL_SIDE = 400
_KEPT_THUMBNAILS = 120

_thumbnails: OrderedDict[str, QImage] = OrderedDict()  # by SHA-256
_one_at_a_time = threading.Lock()


def load_thumbnail(parent: QObject, read_blob: ReadBlob, sha256: str, show: Callable[[QImage], None]) -> None:
    def keep(image: QImage | None) -> None:
        if image is None:
            return
        _thumbnails[sha256] = image
        _thumbnails.move_to_end(sha256)
        if len(_thumbnails) > _KEPT_THUMBNAILS:
            _thumbnails.popitem(last=False)
        show(image)

    if sha256 in _thumbnails:
        keep(_thumbnails[sha256])
    else:
        run_in_background(parent, lambda: _decoded(read_blob(sha256), _THUMBNAIL_SIDE), keep)


def paint_thumbnail(painter: QPainter, area: QRectF, image: QImage | None, radius: float) -> None:
    """The picture fills the area, and loses what sticks out."""
    outline = QPainterPath()
    outline.addRoundedRect(area.adjusted(0.5, 0.5, -0.5, -0.5), radius, radius)
    painter.save()
    painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
    painter.fillPath(outline, theme.colour("bubble"))
    painter.setClipPath(outline)
    if image:
        painter.drawImage(_centred(image, area, Qt.AspectRatioMode.KeepAspectRatioByExpanding), image)
    else:
        icon = QRectF(0, 0, theme.px(20), theme.px(20))
        icon.moveCenter(area.center())
        theme.icon("image", "muted").paint(painter, icon.toRect())
    painter.setClipping(False)
    painter.strokePath(outline, theme.colour("hairline"))
    painter.restore()


class PictureDialog(QDialog):
    def __init__(self, parent: QWidget, attachment: Attachment, read_blob: ReadBlob) -> None:
        super().__init__(parent.window())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(attachment.name)
        self._notes, self._caption, self.canvas = attachment.notes, label("", "caption", wrap=True), _Canvas()
        self.canvas.setAccessibleName(attachment.name)
        bottom = row(button("Close", self.accept))
        bottom.insertWidget(0, self._caption, 1)
        layout = column(bottom, spacing=12, margin=16)
        layout.insertWidget(0, self.canvas, 1)
        self.setLayout(layout)
        self.resize(parent.window().size() * 0.85)
        run_in_background(self, lambda: _decoded(read_blob(attachment.blob), SENT_SIDE), self._show)

    def _show(self, image: QImage | None) -> None:
        self.canvas.image = image
        self.canvas.update()
        about = (
            f"{image.width():,} × {image.height():,}, as it is sent." if image else "This picture is missing."
        )
        self._caption.setText(" ".join((about, *self._notes)))


class _Canvas(QWidget):
    image: QImage | None = None

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.image:
            area = QRectF(self.rect())
            most = QRectF(area.topLeft(), area.size().boundedTo(QSizeF(self.image.size() * 2)))
            most.moveCenter(area.center())
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(_centred(self.image, most, Qt.AspectRatioMode.KeepAspectRatio), self.image)


def _centred(image: QImage, area: QRectF, mode: Qt.AspectRatioMode) -> QRectF:
    target = QRectF(area.topLeft(), QSizeF(image.size()).scaled(area.size(), mode))
    target.moveCenter(area.center())
    return target


def _decoded(data: bytes | None, side: int) -> QImage | None:
    if not data:
        return None
    with _one_at_a_time:
        width, height, pixels = rgb_pixels(data, side)
    return QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
