"""The order in which Tab visits a window whose parts are made at any time."""

from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget


def is_tab_stop(widget: QWidget) -> bool:
    takes_tab = widget.focusPolicy().value & Qt.FocusPolicy.TabFocus.value
    return bool(takes_tab) and widget.isVisible() and not widget.focusProxy()


def order_by_region(window: QWidget, regions: Sequence[QWidget]) -> None:
    """A stop belongs to the last region that holds it. Within a region, the order stays as it is."""
    stops, widget = [], window.nextInFocusChain()
    while widget is not None and widget is not window:
        if is_tab_stop(widget) and widget.window() is window:
            stops.append(widget)
        widget = widget.nextInFocusChain()

    def region_of(stop: QWidget) -> int:
        return max((number for number, region in enumerate(regions) if region.isAncestorOf(stop)), default=0)

    for before, after in pairwise(sorted(stops, key=region_of)):
        QWidget.setTabOrder(before, after)
