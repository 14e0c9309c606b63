"""A repository's model card, shown as a reply is: it loads nothing."""

import re

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QScrollArea

from radeonchat.ui.look import theme
from radeonchat.ui.transcript.text.bodies import MarkdownBody

# Cards open with badges and logos in HTML, which would show as source.
_LAYOUT_TAGS = re.compile(r"[ \t]*</?(?:a|b|br|center|div|em|h\d|img|li|p|span|strong|ul)\b[^<>]{0,2000}>")


class ModelCard(QScrollArea):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Model card")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._body = MarkdownBody(self)
        self._body.resized.connect(self._fit)
        self.setWidget(self._body)
        self.text = ""

    def set_text(self, markdown: str) -> None:
        self.text = _LAYOUT_TAGS.sub("", markdown)
        self._body.set_text(self.text, finished=True)
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        width = self.viewport().width() - theme.px(8)
        self._body.resize(width, self._body.fit(width))
