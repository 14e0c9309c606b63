"""LaTeX as pictures."""

import math
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from inspect import CO_GENERATOR
from itertools import count
from types import FrameType

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from radeonchat.ui.transcript.markup.latex import simplify
from radeonchat.ui.transcript.markup.maths_syntax import MAX_FORMULA
from radeonchat.ui.transcript.rendering.render_cache import RenderCache

Formula = tuple[str, bool]  # LaTeX, and whether it stands on a line of its own

_EM = 24
_MAX_EMS = 150
# The maths font has Latin, Greek, Cyrillic and symbols.
_NO_GLYPH = re.compile("[\u0530-\u1cff\u2e80-\uffff\U0001f000-\U0010ffff]")
_MAX_SECONDS = 1.5  # of processor time: each level of nesting doubles the typesetter's work


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in the typesetter once this thread has worked for that long."""
    end, calls, tracer = time.thread_time() + seconds, count(), sys.gettrace()

    def on_call(frame: FrameType, *_: object) -> None:
        # Python ignores an error in a finaliser or a generator being closed, and then traces no more.
        code = frame.f_code
        may_raise = "ziamath" in code.co_filename and not code.co_flags & CO_GENERATOR
        if may_raise and next(calls) % 100 == 0 and time.thread_time() > end:
            raise TimeoutError

    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(tracer)


def _typeset(formula: Formula) -> bytes | None:
    from ziamath.config import config
    from ziamath.zmath import Latex

    latex, display = formula
    if len(latex) > MAX_FORMULA or _NO_GLYPH.search(latex):
        return None
    config.svg2 = False  # Qt draws no <symbol>
    with _deadline(_MAX_SECONDS):
        drawing = Latex(simplify(latex), size=_EM, inline=not display)
    unknown_command = any(re.match(r"\\[a-zA-Z]", text) for text in drawing.mathml.itertext())
    if unknown_command or not all(0 < side < _MAX_EMS * _EM for side in drawing.getsize()):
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
