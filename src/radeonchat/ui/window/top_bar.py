"""The strip along the top: which model, and where it really runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QSizePolicy, QWidget

from radeonchat.ui import theme
from radeonchat.ui.theme import Token
from radeonchat.ui.widgets import IconButton, announce, row, set_tooltip
from radeonchat.ui.window.actions import Actions
from radeonchat.ui.window.phases import is_loading, phase_text

if TYPE_CHECKING:
    from radeonchat.runtime import State

_GAP, _MARGIN, _LEAST_PILL_WIDTH = 4, 8, 120

# By State.health: the icon, its colour, the background, and what it means.
_LOOKS: dict[str, tuple[str, Token, Token, str]] = {
    "good": ("check-circle", "ok", "ok_soft", "The whole model is on the GPU."),
    "partial": ("circle-half", "warning", "warning_soft", "Some or all of the model runs on the CPU."),
    "bad": ("warning-circle", "error", "error_soft", "The model does not run where it should."),
    "none": ("moon", "muted", "sidebar", "The GPU is free. Your next message loads the model."),
    "loading": ("hourglass-medium", "accent", "accent_soft", "Esc stops it."),
}


class _Pill(QAbstractButton):
    """A button of one line and one icon, which gives up letters rather than widen the window."""

    def __init__(self, icon_first: bool) -> None:
        super().__init__()
        self._icon_first = icon_first
        self.caption = ""
        self.ink: Token = "text"
        self.ground: Token | None = None
        self.fraction: float | None = None
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)

    def set_caption(self, caption: str) -> None:
        self.caption = caption
        self.setText(caption)
        self.update()

    def _font(self) -> QFont:
        return theme.font(0.9) if self._icon_first else theme.font(1.1, bold=True)

    def sizeHint(self) -> QSize:
        words = QFontMetrics(self._font()).horizontalAdvance(self.caption)
        return QSize(min(words + theme.px(46), theme.px(440)), theme.px(28 if self._icon_first else 32))

    def minimumSizeHint(self) -> QSize:
        return QSize(min(self.sizeHint().width(), theme.px(_LEAST_PILL_WIDTH)), self.sizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        box, side, gap = QRectF(self.rect()).adjusted(1, 1, -1, -1), theme.px(16), theme.px(10)
        radius = box.height() / 2 if self._icon_first else 6
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour("accent"), 2) if self.hasFocus() else QPen(Qt.PenStyle.NoPen))
            if ground := self.ground or ("hover" if self.underMouse() else None):
                painter.setBrush(theme.colour(ground))
            painter.drawRoundedRect(box, radius, radius)
            if self.fraction:
                painter.setClipRect(QRectF(0, 0, self.width() * self.fraction, self.height()))
                painter.setBrush(theme.colour("selected"))
                painter.drawRoundedRect(box, radius, radius)
                painter.setClipping(False)
            left = gap if self._icon_first else self.width() - gap - side
            self.icon().paint(painter, QRect(left, (self.height() - side) // 2, side, side))
            start = gap + side + theme.px(6) if self._icon_first else gap
            words = QRect(start, 0, self.width() - theme.px(42), self.height())
            painter.setFont(self._font())
            painter.setPen(theme.colour(self.ink))
            shown = painter.fontMetrics().elidedText(self.caption, Qt.TextElideMode.ElideRight, words.width())
            painter.drawText(words, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, shown)


class TopBar(QWidget):
    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self._loaded: object = None
        self.picker = _Pill(icon_first=False)
        self.picker.setIcon(theme.icon("caret-down", "muted"))
        self.picker.clicked.connect(actions.pick_model.trigger)
        self.picker.setToolTip(actions.pick_model.toolTip())
        self.chip = _Pill(icon_first=True)
        self.chip.clicked.connect(actions.gpu_panel.trigger)
        self.unload = IconButton("eject", "Unload the model", actions.unload.trigger, size=16)
        self.menu = IconButton("dots-three-bold", "Menu (F10)", actions.open_menu.trigger)
        self.new_chat = actions.button(actions.new_chat)
        left = (actions.button(actions.sidebar), self.new_chat, self.picker)
        right = (self.chip, self.unload, actions.button(actions.panel), self.menu)
        layout = row(*left, None, *right, spacing=_GAP)
        layout.setContentsMargins(_MARGIN, 0, _MARGIN, 0)
        self.setLayout(layout)
        for needs_a_state in (self.picker, self.chip, self.unload):
            needs_a_state.hide()

    def show_state(self, state: State) -> None:
        name = state.model.name if state.model else "Choose a model"
        self.picker.set_caption(name)
        self.picker.show()
        self.picker.setAccessibleName(f"Model: {name}")
        loading = is_loading(state) or state.phase == "measuring"
        icon, self.chip.ink, self.chip.ground, meaning = _LOOKS["loading" if loading else state.health]
        caption = phase_text(state) if loading else state.summary or "Not loaded"
        self.chip.fraction = state.progress if loading else None
        self.chip.setIcon(theme.icon(icon, self.chip.ink))
        self.chip.set_caption(caption)
        self.chip.setAccessibleName(f"{caption}. {meaning}")
        set_tooltip(self.chip, f"{caption}\n{meaning}")
        self.chip.setVisible(loading or state.model is not None)
        self.unload.set_icon(*(("x", "Stop loading") if loading else ("eject", "Unload the model (Ctrl+E)")))
        self.unload.setVisible(loading or state.loaded is not None)
        if state.loaded and not self._loaded:
            announce(self, f"{name} is ready. {caption}")
        self._loaded = state.loaded
        self._share_width()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._share_width()

    def _share_width(self) -> None:
        """Where the model runs matters more than the end of its name."""
        others = [part for part in self.findChildren(QAbstractButton) if part is not self.picker]
        taken = sum(
            max(part.sizeHint().width(), part.minimumWidth()) + _GAP for part in others if not part.isHidden()
        )
        self.picker.setMaximumWidth(max(self.width() - taken - 2 * _MARGIN, theme.px(_LEAST_PILL_WIDTH)))
