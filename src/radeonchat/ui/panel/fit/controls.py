"""Inputs whose value is either automatic (None) or fixed by the user."""

from bisect import bisect_left
from collections.abc import Sequence

from PySide6.QtCore import QRect, QRectF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QRegion
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QSlider, QSpinBox, QWidget

from radeonchat.ui.look import theme
from radeonchat.ui.widgets import column, label, row, set_tooltip
from radeonchat.ui.widgets.wheel_guard import WheelGuard

_HANDLE_RADIUS = 8


class Choice(QComboBox):
    chosen = Signal(object)

    def __init__(self, name: str, explanation: str, options: Sequence[tuple[str, object]] = ()) -> None:
        super().__init__()
        self._options: Sequence[tuple[str, object]] = ()
        self.setAccessibleName(name)
        set_tooltip(self, explanation)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.set_options(options)
        self.activated.connect(lambda index: self.chosen.emit(self._options[index][1]))
        WheelGuard(self)

    def set_options(self, options: Sequence[tuple[str, object]]) -> None:
        if options != self._options:
            self._options = options
            self.clear()
            self.addItems([text for text, _ in options])

    def offer(self, automatic: str, options: Sequence[tuple[str, object]], value: object) -> None:
        """`automatic` is what the plan has, which is Automatic's choice only while nothing is fixed."""
        self.set_options(
            [(f"Automatic ({automatic})" if automatic and value is None else "Automatic", None), *options]
        )
        self.display(value)

    def display(self, value: object) -> None:
        self.setCurrentIndex(next((n for n, option in enumerate(self._options) if option[1] == value), 0))


class Form(QWidget):
    """Choices under each other, each after its name."""

    def __init__(self, *choices: Choice) -> None:
        super().__init__()
        self._rows = QFormLayout(self)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for choice in choices:
            name = label(choice.accessibleName())
            name.setToolTip(choice.toolTip())
            name.setMinimumHeight(choice.sizeHint().height())
            self._rows.addRow(name, choice)

    def show_row(self, choice: Choice, visible: bool) -> None:
        self._rows.setRowVisible(choice, visible)


class MarkedSlider(QSlider):
    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.mark: float | None = None  # the position past which memory runs out

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """The handle comes to the pointer. Left to Qt, only the thin groove would take a click."""
        if event.button() == Qt.MouseButton.LeftButton:
            position = (event.position().x() - _HANDLE_RADIUS) / self._travel() * self.maximum()
            if abs(event.position().x() - self._x(self.value())) > _HANDLE_RADIUS:
                self.setValue(round(position))
        super().mousePressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.mark is None or not self.maximum():
            return
        x, middle, handle = self._x(self.mark), self.height() / 2, round(self._x(self.value()))
        knob = QRect(handle - _HANDLE_RADIUS, round(middle) - _HANDLE_RADIUS, *[2 * _HANDLE_RADIUS] * 2)
        with QPainter(self) as painter:
            painter.setClipRegion(QRegion(self.rect()) - QRegion(knob, QRegion.RegionType.Ellipse))
            painter.fillRect(QRectF(x, middle - 2, self.width() - x, 4), theme.colour("error_soft"))
            painter.setOpacity(0.5)
            painter.fillRect(QRectF(x, middle - 2, self.width() - x, 4), theme.colour("error"))
            painter.setOpacity(1)
            painter.fillRect(QRectF(x - 1, 0, 2, self.height()), theme.colour("error"))

    def _travel(self) -> int:
        return self.width() - 2 * _HANDLE_RADIUS

    def _x(self, position: float) -> float:
        return _HANDLE_RADIUS + self._travel() * position / max(self.maximum(), 1)


class Amount(QWidget):
    """A slider with a typed value. Touching either fixes the value; ticking Auto frees it again."""

    chosen = Signal(object)

    def __init__(self, name: str, explanation: str) -> None:
        super().__init__()
        self._stops: Sequence[int] = ()
        self.number, self.slider, self.automatic = QSpinBox(), MarkedSlider(), QCheckBox("Auto")
        self.number.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        self.number.setGroupSeparatorShown(True)
        self.number.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.number.setFixedWidth(theme.px(88))
        self.slider.setPageStep(4)
        self.automatic.setAccessibleName(f"{name}: automatic")
        for widget in (self.number, self.slider):
            widget.setAccessibleName(name)
            WheelGuard(widget)
        title = label(name)
        for explained in (title, self.number):
            set_tooltip(explained, explanation)
        self.setLayout(column(row(title, None, self.automatic, self.number), self.slider, spacing=4))
        self.number.valueChanged.connect(self.chosen.emit)
        self.slider.valueChanged.connect(lambda index: self.chosen.emit(self._stops[index]))
        self.automatic.clicked.connect(lambda on: self.chosen.emit(None if on else self.number.value()))

    def set_range(self, stops: Sequence[int], typed: range | None = None) -> None:
        """`typed` holds what may be entered by hand, if that is more than the slider reaches."""
        if stops != self._stops:
            self._stops, allowed = stops, typed or stops
            with QSignalBlocker(self.slider), QSignalBlocker(self.number):
                self.slider.setRange(0, len(stops) - 1)
                self.number.setRange(allowed[0], allowed[-1])

    def display(self, value: int, *, automatic: bool, most: int | None = None) -> None:
        self.automatic.setChecked(automatic)
        with QSignalBlocker(self.slider), QSignalBlocker(self.number):
            self.slider.setValue(round(self._position(value)))
            if self.number.value() != value:  # setting it anyway would wipe what is being typed
                self.number.setValue(value)
        runs_out = most is not None and most < self._stops[-1]
        self.slider.mark = self._position(most or 0) if runs_out else None
        description = f"Memory runs out past {most:,}, at the red mark." if runs_out else ""
        self.slider.setAccessibleDescription(description)
        set_tooltip(self.slider, description)
        self.slider.update()

    def _position(self, value: int) -> float:
        above = bisect_left(self._stops, value)
        if above in (0, len(self._stops)):
            return min(above, len(self._stops) - 1)
        low, high = self._stops[above - 1], self._stops[above]
        return above - (high - value) / (high - low)
