"""The quiet buttons under the message box."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QToolButton

from radeonchat.ui import theme
from radeonchat.ui.widgets import set_role, set_tooltip


class SmallButton(QToolButton):
    def __init__(self, icon: str, hint: str) -> None:
        super().__init__()
        self.setIcon(theme.icon(icon, "muted"))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAccessibleDescription(hint)
        set_tooltip(self, hint)
        set_role(self, "fold")
        theme.changed.connect(self._zoom)
        self._zoom()

    def _zoom(self) -> None:
        self.setIconSize(QSize(theme.px(16), theme.px(16)))
