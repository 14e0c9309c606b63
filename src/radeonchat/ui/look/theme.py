"""Colours, fonts and icons, and the switch between light and dark."""

import importlib.util
from functools import cache
from pathlib import Path
from string import Template
from typing import Literal

import msgspec
from PySide6.QtCore import QObject, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QIconEngine, QPainter, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from radeonchat.ui.look.tokens import DARK, LIGHT, Token, Tokens, high_contrast_tokens, palette_of

Mode = Literal["system", "light", "dark"]

_LOOK = Path(__file__).parent
_SMALLEST_POINTS = 10.0
_MONOSPACE = ("Cascadia Mono", "Consolas", "JetBrains Mono", "Noto Sans Mono", "DejaVu Sans Mono")


class _Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tokens = LIGHT
        self.mode: Mode = "system"
        self.zoom = 1.0
        self._system_font: QFont | None = None
        self._applied: tuple[Tokens, float] | None = None

    def apply(self) -> None:
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        hints = app.styleHints()
        if self._system_font is None:
            self._system_font = app.font()
            hints.colorSchemeChanged.connect(self.apply)
            hints.accessibility().contrastPreferenceChanged.connect(self.apply)
        high_contrast = hints.accessibility().contrastPreference() == Qt.ContrastPreference.HighContrast
        if high_contrast:
            app.setPalette(QPalette())
            self.tokens = high_contrast_tokens(app.palette())
        elif self.mode == "system":
            self.tokens = DARK if hints.colorScheme() == Qt.ColorScheme.Dark else LIGHT
        else:
            self.tokens = DARK if self.mode == "dark" else LIGHT
        if self._applied == (self.tokens, self.zoom):
            return
        self._applied = self.tokens, self.zoom
        base = QFont(self._system_font)
        base.setPointSizeF(max(base.pointSizeF(), _SMALLEST_POINTS) * self.zoom)
        # Widgets under a style sheet ignore a new font or palette, so the sheet comes off first.
        app.setStyleSheet("")
        app.setFont(base)
        if not high_contrast:
            app.setPalette(palette_of(self.tokens))
            app.setStyleSheet(self._style_sheet(base.pointSizeF()))
        self.changed.emit()

    def _style_sheet(self, points: float) -> str:
        return Template((_LOOK / "controls.qss").read_text("utf-8")).substitute(
            msgspec.structs.asdict(self.tokens),
            name="dark" if self.tokens.dark else "light",
            folder=(_LOOK / "images").as_posix(),
            monospace=_monospace_family(),
            caption_size=f"{points * 0.9:.1f}pt",
            heading_size=f"{points * 1.2:.1f}pt",
            title_size=f"{points * 1.6:.1f}pt",
            control_inside=f"{px(32) - 4}px",
        )


_theme = _Theme()
changed = _theme.changed  # after a change of colours or zoom; connect a widget's method, not a lambda


def apply_theme(app: QApplication, mode: Mode = "system", zoom: float = 1.0) -> None:
    _theme.mode, _theme.zoom = mode, zoom
    schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
    app.styleHints().setColorScheme(schemes.get(mode, Qt.ColorScheme.Unknown))  # for the title bar
    _theme.apply()


def current() -> Tokens:
    return _theme.tokens


def colour(token: Token) -> QColor:
    return QColor(getattr(_theme.tokens, token))


def px(pixels: float) -> int:
    """A length that grows with the zoom."""
    return round(pixels * _theme.zoom)


def font(scale: float = 1.0, *, bold: bool = False, monospace: bool = False) -> QFont:
    result = QApplication.font()
    result.setPointSizeF(result.pointSizeF() * scale)
    if bold:
        result.setWeight(QFont.Weight.DemiBold)
    if monospace:
        result.setFamily(_monospace_family())
    return result


@cache
def _monospace_family() -> str:
    system = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
    return next((family for family in _MONOSPACE if QFontDatabase.hasFamily(family)), system)


@cache
def icon(name: str, colour_token: Token = "text") -> QIcon:
    """A Phosphor icon, such as "copy" or "trash". It follows the theme by itself."""
    return QIcon(_GlyphEngine(_phosphor()[1][name], colour_token))


def app_icon() -> QIcon:
    return QIcon(str(_LOOK / "images" / "icon.svg"))


@cache
def _phosphor() -> tuple[str, dict[str, str]]:
    # Importing QtAwesome would load all its fonts: 0.4 s and 40 MiB, against 10 ms and 2 MiB for this one.
    spec = importlib.util.find_spec("qtawesome")
    assert spec is not None and spec.origin is not None
    fonts = Path(spec.origin).parent / "fonts"
    number = QFontDatabase.addApplicationFontFromData((fonts / "phosphor-1.3.0.ttf").read_bytes())
    codes = msgspec.json.decode((fonts / "phosphor-charmap-1.3.0.json").read_bytes())
    return QFontDatabase.applicationFontFamilies(number)[0], codes


class _GlyphEngine(QIconEngine):
    def __init__(self, code: str, token: Token) -> None:
        super().__init__()
        self._code, self._token = code, token

    def clone(self) -> QIconEngine:
        return _GlyphEngine(self._code, self._token)

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        ratio = painter.deviceTransform().m11()  # asking for the device would build all of PySide's widgets
        painter.drawPixmap(rect, self.pixmap(rect.size() * ratio, mode, state))

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        token = "disabled" if mode == QIcon.Mode.Disabled else self._token
        return QPixmap(_glyph(self._code, getattr(current(), token), size.width(), size.height()))


@cache
def _glyph(code: str, ink: str, width: int, height: int) -> QPixmap:
    """At the left of a wider box, which gives a button room between its icon and its words."""
    side = max(min(width, height), 1)
    pixmap = QPixmap(max(width, 1), max(height, 1))
    pixmap.fill(Qt.GlobalColor.transparent)
    glyphs = QFont(_phosphor()[0])
    glyphs.setPixelSize(side)
    glyphs.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    glyphs.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    with QPainter(pixmap) as painter:
        painter.setFont(glyphs)
        painter.setPen(QColor(ink))
        painter.drawText(QRect(0, 0, side, height), Qt.AlignmentFlag.AlignCenter, chr(int(code, 16)))
    return pixmap
