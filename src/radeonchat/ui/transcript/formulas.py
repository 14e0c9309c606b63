"""LaTeX as pictures."""

import math
import re
from functools import lru_cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from radeonchat.ui.transcript.maths_syntax import MAX_FORMULA
from radeonchat.ui.transcript.render_cache import RenderCache

Formula = tuple[str, bool]  # LaTeX, and whether it stands on a line of its own

_EM = 24
_MAX_EMS = 150
# The maths font has Latin, Greek, Cyrillic and symbols.
_NO_GLYPH = re.compile("[\u0530-\u1cff\u2e80-\uffff\U0001f000-\U0010ffff]")
_REWRITES = (
    (re.compile(r"(\\(?:begin|end))\{(?:aligned|align|split)\}"), r"\1{align*}"),
    (re.compile(r"\\(?:begin|end)\{equation\*?\}|\\(?:nonumber|notag)\b|\\label\{[^}]*\}"), ""),
    (re.compile(r"\s+"), " "),
)


def _typeset(formula: Formula) -> bytes | None:
    from ziamath.config import config
    from ziamath.zmath import Latex

    latex, display = formula
    if len(latex) > MAX_FORMULA or _NO_GLYPH.search(latex):
        return None
    for pattern, replacement in _REWRITES:
        latex = pattern.sub(replacement, latex)
    config.svg2 = False  # Qt draws no <symbol>
    drawing = Latex(latex, size=_EM, inline=not display)
    unknown_command = any(re.match(r"\\[a-zA-Z]", text) for text in drawing.mathml.itertext())
    if unknown_command or not 0 < max(drawing.getsize()) < _MAX_EMS * _EM:
        return None
    svg: str = drawing.svg()
    return svg.encode()


drawings: RenderCache[Formula, bytes] = RenderCache(_typeset, keep=1000)


@lru_cache(maxsize=300)
def picture(svg: bytes, ink: str, em_pixels: float, above_baseline: float, pixel_ratio: float) -> QImage:
    """Padded so that its middle lies `above_baseline`, which is where Qt puts the middle of a picture."""
    from PySide6.QtSvg import QSvgRenderer

    renderer = QSvgRenderer(svg)
    box, scale = renderer.viewBoxF(), em_pixels / _EM
    top, bottom = box.top() * scale + above_baseline, box.bottom() * scale + above_baseline
    half = math.ceil(max(-top, bottom))
    width = math.ceil(box.width() * scale)
    image = QImage(
        round(width * pixel_ratio), round(2 * half * pixel_ratio), QImage.Format.Format_ARGB32_Premultiplied
    )
    image.setDevicePixelRatio(pixel_ratio)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        renderer.render(painter, QRectF(0, half + top, box.width() * scale, bottom - top))
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceIn)
        painter.fillRect(QRectF(0, 0, width + 1, 2 * half + 1), QColor(ink))
    return image
