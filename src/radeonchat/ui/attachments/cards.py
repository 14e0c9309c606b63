"""An attachment as something to click: a card with its name, or a picture's thumbnail."""

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QFontMetrics, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton

from radeonchat.documents import Attachment
from radeonchat.ui.attachments.pictures import ReadBlob, load_thumbnail, paint_thumbnail
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import set_tooltip


def extent_of(attachment: Attachment) -> str:
    if attachment.page_range:
        return "Pages {}–{}".format(*attachment.page_range)
    return "Folder" if attachment.folder else f"{attachment.pages:,} pages" if attachment.pages > 1 else ""


class _Clickable(QAbstractButton):
    def __init__(self, attachment: Attachment, read_blob: ReadBlob) -> None:
        super().__init__()
        self.attachment = attachment
        self.image: QImage | None = None
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setAccessibleName(f"Attached {'picture' if attachment.blob else 'file'} {attachment.name}")
        guess = [f"Its encoding was guessed: {attachment.encoding}."] if attachment.encoding else []
        set_tooltip(self, "\n".join([attachment.name, *guess, *attachment.notes])[:2000])
        if attachment.blob:
            load_thumbnail(self, read_blob, attachment.blob, self._show_image)

    def _show_image(self, image: QImage) -> None:
        self.image = image
        self.update()

    def _paint_outline(self, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        token: Token = "accent" if self.hasFocus() else "outline" if self.underMouse() else "hairline"
        painter.setPen(QPen(theme.colour(token), 2 if self.hasFocus() else 1))
        painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 10, 10)


class Thumbnail(_Clickable):
    """Of one size whatever the picture, so that the chat does not jump when it has been decoded."""

    def sizeHint(self) -> QSize:
        return QSize(theme.px(160), theme.px(120))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_thumbnail(painter, QRectF(self.rect()), self.image, 10)
            self._paint_outline(painter)


class Card(_Clickable):
    """`spare` is the room at its right for a button of the caller's."""

    def __init__(self, attachment: Attachment, read_blob: ReadBlob, caption: str, spare: int = 0) -> None:
        super().__init__(attachment, read_blob)
        self._spare = spare
        self.set_caption(caption)

    def set_caption(self, caption: str) -> None:
        item = self.attachment
        remark = "encoding guessed" if item.encoding else "see notes" if item.notes else ""
        self.caption = " · ".join(filter(None, (caption, remark))) if caption else remark.capitalize()
        self.setAccessibleDescription(self.caption)
        self.setFixedSize(self.sizeHint())
        self.update()

    def sizeHint(self) -> QSize:
        name, small = QFontMetrics(theme.font()), QFontMetrics(theme.font(0.9))
        words = max(
            min(name.horizontalAdvance(self.attachment.name), theme.px(200)),
            small.horizontalAdvance(self.caption),
        )
        height = 2 * name.height() + 16
        return QSize(height + words + 12 + self._spare, height)

    def paintEvent(self, event: QPaintEvent) -> None:
        item, side = self.attachment, self.height()
        words = QRect(side, 8, self.width() - side - 10 - self._spare, side - 16)
        is_doubtful = bool(item.encoding or (item.notes and not item.folder))
        with QPainter(self) as painter:
            self._paint_outline(painter)
            if item.blob:
                paint_thumbnail(painter, QRectF(5, 5, side - 10, side - 10), self.image, 6)
            else:
                icon = theme.icon(
                    "folder" if item.folder else "file-text", "warning" if is_doubtful else "accent"
                )
                icon.paint(painter, QRect(side // 4 + 1, side // 4, side // 2, side // 2))
            painter.setFont(theme.font())
            painter.setPen(theme.colour("text"))
            name = painter.fontMetrics().elidedText(item.name, Qt.TextElideMode.ElideMiddle, words.width())
            place = Qt.AlignmentFlag.AlignTop if self.caption else Qt.AlignmentFlag.AlignVCenter
            painter.drawText(words, place | Qt.TextFlag.TextSingleLine, name)
            painter.setFont(theme.font(0.9))
            painter.setPen(theme.colour("warning" if is_doubtful else "muted"))
            painter.drawText(words, Qt.AlignmentFlag.AlignBottom, self.caption)
