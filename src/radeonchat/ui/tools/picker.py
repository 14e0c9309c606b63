"""Chooses the tools that the chat on show is offered, and says what they cost."""

from collections.abc import Collection
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QCheckBox, QFrame, QWidget

from radeonchat.chat import ChatSession, tool_cost
from radeonchat.tools import Server, server_of
from radeonchat.ui.background import run_in_background, when_done
from radeonchat.ui.look import theme
from radeonchat.ui.tools.page import ToolsDialog
from radeonchat.ui.tools.plain_text import one_line
from radeonchat.ui.tools.server_pane import STATES
from radeonchat.ui.widgets import (
    SmallButton,
    button,
    clear,
    column,
    hairline,
    label,
    literal,
    row,
    scrolling,
    set_role,
    set_surface,
    set_tooltip,
)


class ToolPicker(SmallButton):
    """It is hidden until there is a server, so that a newcomer never sees it."""

    def __init__(self, session: ChatSession) -> None:
        super().__init__("wrench", "Choose the tools for this chat")
        self._session = session
        self.popup: _Choices | None = None
        self.setCheckable(True)
        self.setAccessibleName("Tools for this chat")
        set_role(self, "switch")
        self.clicked.connect(self._open)
        self.hide()

    def refresh(self) -> None:
        count = len(self._session.chat.options.tools)
        self.setVisible(bool(count or self._session.toolbox.servers))
        if not self.isHidden():
            self.setChecked(bool(count))
            self.setText(" Tools" if not count else " 1 tool" if count == 1 else f" {count} tools")
            self.setIcon(theme.icon("wrench", "accent" if count else "muted"))
        if self.popup and self.popup.isVisible():
            self.popup.refresh()

    def _open(self) -> None:
        self.popup = self.popup or _Choices(self._session, self)
        self.refresh()
        self.popup.refresh()
        self.popup.show()
        when_done(self, self._session.toolbox.start(), lambda _: self.refresh())


class _Choices(QFrame):
    def __init__(self, session: ChatSession, picker: ToolPicker) -> None:
        super().__init__(picker, Qt.WindowType.Popup)
        self._session, self._picker = session, picker
        self._listed: object = None
        self._counted: object = None
        self.boxes: dict[tuple[str, ...], QCheckBox] = {}  # by the ids that each switches
        set_surface(self, "card")
        self._list, self._content = column(spacing=0), QWidget()
        self._content.setLayout(self._list)
        self._scroller = scrolling(self._content)
        self.cost = label(role="caption", wrap=True)
        footer = row()
        footer.addWidget(self.cost, 1)
        footer.addWidget(button("Servers…", self._open_page))
        self.setLayout(column(self._scroller, hairline(), footer, margin=12))

    def refresh(self) -> None:
        servers, chosen = self._session.toolbox.servers, set(self._session.chat.options.tools)
        known = {tool.id for server in servers for tool in server.tools}
        starting = {server.name for server in servers if server.state in ("idle", "starting")}
        gone = tuple(sorted(each for each in chosen - known if server_of(each) not in starting))
        if (servers, gone) != self._listed:
            self._listed = (servers, gone)
            self._fill(servers, gone)
        for ids, box in self.boxes.items():
            box.setChecked(chosen.issuperset(ids))
        self._count(chosen)
        rows = sum(
            item.sizeHint().height() for item in self._content.findChildren(QWidget) if not item.isHidden()
        )
        self._scroller.setFixedHeight(min(max(rows, self._list.sizeHint().height()), theme.px(320)))
        self.setFixedWidth(theme.px(380))
        self.adjustSize()
        corner = self._picker.mapToGlobal(QPoint(0, -self.height() - 4))
        self.move(corner.x(), max(corner.y(), self.screen().availableGeometry().top()))

    def _fill(self, servers: list[Server], gone: tuple[str, ...]) -> None:
        clear(self._list)
        self.boxes = {}
        for server in servers:
            if not server.tools:
                self._add(label(f"{one_line(server.name, 30)}: {STATES[server.state][0].lower()}", "muted"))
                continue
            ids = tuple(tool.id for tool in server.tools)
            if len(ids) == 1:
                self._box(ids, f"{server.name}: {server.tools[0].name}", server.tools[0].description)
                continue
            self._box(ids, f"All of {server.name}").setFont(theme.font(bold=True))
            for tool in server.tools:
                self._box((tool.id,), tool.name, tool.description).setStyleSheet(
                    "QCheckBox { margin-left: 24px; }"
                )
        if gone:
            self._box(gone, f"Not available now: {len(gone)}", ", ".join(gone))
        self._list.addStretch(1)

    def _box(self, ids: tuple[str, ...], text: str, about: str = "") -> QCheckBox:
        box = self.boxes[ids] = QCheckBox(literal(one_line(text, 44)))
        set_tooltip(box, one_line(about, 600))
        box.clicked.connect(partial(self._choose, ids))
        self._add(box)
        return box

    def _add(self, widget: QWidget) -> None:
        widget.setMinimumHeight(theme.px(24))
        self._list.addWidget(widget)
        widget.show()

    def _choose(self, ids: tuple[str, ...], _checked: bool = False) -> None:
        options = self._session.chat.options
        chosen = set(options.tools)
        chosen = chosen.difference(ids) if chosen.issuperset(ids) else chosen.union(ids)
        self._session.set_options(replace(options, tools=tuple(sorted(chosen))))
        self._picker.refresh()

    def _count(self, chosen: Collection[str]) -> None:
        tools, models = (
            [tool for tool in self._session.toolbox.tools if tool.id in chosen],
            self._session.models(),
        )
        question = (tools, models.selected_model, models.context)

        def counted(tokens: int) -> None:
            if question == self._counted:
                share = f", {tokens / models.context:.0%} of the context" if models.context else ""
                self.cost.setText(f"These tools take about {tokens:,} tokens{share}.")
                set_role(self.cost, "warning" if 0 < models.context < 2 * tokens else "caption")

        if question != self._counted:
            self._counted = question
            if tools and models.selected_model:
                run_in_background(self, partial(tool_cost, models, tools), counted)
            else:
                self.cost.setText("The model asks you before it uses a tool.")
                set_role(self.cost, "caption")

    def _open_page(self) -> None:
        self.hide()
        dialog = ToolsDialog(self._session, self._picker.window())
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.open()
