"""The tool widgets, on a real session with a scripted model and a real server."""

import json
from pathlib import Path

import pytest
from PySide6.QtWidgets import QLabel, QMessageBox, QPushButton, QWidget

from radeonchat.chat import CUT_NOTE, ChatMessage, Options
from radeonchat.inference import ToolCall
from radeonchat.tools import config_path
from radeonchat.ui.tools import CallRow, ConsentCard, ToolPicker, ToolsDialog
from radeonchat.ui.tools.adding import AddDialog
from tests.support.scripted import PATIENCE_SECONDS, Driver
from tests.tools.servers import add, calls_made, odd, write_config


@pytest.fixture
def app():
    app = Driver()
    yield app
    app.close()


@pytest.fixture
def wait(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture
def show(qtbot):
    def show(widget):
        qtbot.addWidget(widget)
        widget.show()
        return widget

    return show


def button(parent, text):
    return next(
        (each for each in parent.findChildren(QPushButton) if each.text() == text and each.isVisible()), None
    )


def words(widget):
    return " ".join(label.text() for label in widget.findChildren(QLabel) if label.isVisible())


def test_a_pasted_server_shows_its_command_before_it_runs_and_can_be_removed(app, show, wait, tmp_path):
    page = show(ToolsDialog(app.session))
    button(page, "Add a server…").click()
    adding = page.findChild(AddDialog)
    adding.snippet.setPlainText('{"odd": ')
    wait(lambda: "not valid JSON" in words(adding))
    assert not adding.add.isEnabled()
    adding.snippet.setPlainText(json.dumps({"odd": odd(tmp_path, "chatty", env={"KEY": "se\u202ecret"})}))
    [*_, command] = (box.toPlainText() for box in adding.findChildren(type(page.pane.command)))
    assert (
        "odd_server.py chatty" in command and "se\\u202ecret" in command and not (tmp_path / "pids").exists()
    )
    adding.add.click()
    wait(lambda: page.pane.state.text() == "Running" and "Welcome" in page.pane.log.toPlainText())
    assert page.pane.tools.topLevelItem(0).text(0) == "echo" and "cret" not in page.pane.command.toPlainText()
    page.pane.switch.click()
    wait(lambda: page.pane.state.text() == "Off")
    page.pane.remove.click()
    assert json.loads(config_path().read_text())["mcpServers"]
    button(page.findChild(QMessageBox), "Remove").click()
    wait(lambda: "No servers yet" in words(page))
    assert json.loads(config_path().read_text()) == {"mcpServers": {}}


def test_a_server_written_into_the_file_waits_to_be_allowed(app, show, wait, tmp_path):
    write_config(odd=odd(tmp_path, "exits"))
    page = show(ToolsDialog(app.session))
    wait(lambda: button(page, "Allow and start"))
    assert not (tmp_path / "pids").exists()
    page.pane.allow.click()
    wait(lambda: "has stopped" in words(page) and "No API key" in page.pane.log.toPlainText())


def test_servers_are_imported_from_another_app_by_choice(app, show, wait, tmp_path):
    (theirs := Path.home() / ".lmstudio/mcp.json").parent.mkdir()
    theirs.write_text(json.dumps({"mcpServers": {"odd": odd(tmp_path), "other": {"command": "other"}}}))
    page = show(ToolsDialog(app.session))
    wait(lambda: button(page, "From LM Studio…"))
    button(page, "From LM Studio…").click()
    adding = page.findChild(AddDialog)
    adding.boxes[1][0].click()
    adding.add.click()
    wait(lambda: page.pane.state.text() == "Running")
    assert list(json.loads(config_path().read_text())["mcpServers"]) == ["odd"]


def test_the_picker_appears_with_a_server_and_says_what_the_chosen_tools_cost(app, show, wait, tmp_path):
    composer, picker = show(QWidget()), ToolPicker(app.session)
    picker.setParent(composer)
    picker.refresh()
    assert picker.isHidden()
    add(app.session.toolbox, odd=odd(tmp_path))
    picker.refresh()
    picker.click()
    wait(lambda: picker.popup.boxes)
    everything, echo, *_ = picker.popup.boxes.values()
    everything.click()
    echo.click()
    assert len(app.session.chat.options.tools) == 7 and "odd/echo" not in app.session.chat.options.tools
    assert picker.text().strip() == "7 tools" and not everything.isChecked()
    wait(lambda: "% of the context" in picker.popup.cost.text())


def test_consent_shows_the_whole_call_and_a_double_click_allows_only_one(app, show, wait, tmp_path):
    add(app.session.toolbox, odd=odd(tmp_path))
    app.session.set_options(Options(tools=("odd/echo",)))
    card = show(ConsentCard(app.session))
    app.send("Echo twice")
    app.job.call(("echo", {"text": "<b>a\u200b" + "x" * 5000 + "end"}), ("echo", {"text": "b"}))
    app.settle()
    card.refresh()
    assert "“echo” on “odd”" in words(card) and "scroll" in words(card)
    assert "<b>a\\u200bx" in card.arguments.toPlainText() and 'xend"' in card.arguments.toPlainText()
    wait(card.once.isEnabled)
    card.once.click()
    app.wait_until(lambda: app.session.approval)
    card.refresh()
    card.once.click()
    card.deny.click()
    card.refresh()
    assert card.isHidden() and calls_made(tmp_path) == ["echo"]
    assert [message.tool_outcome for message in app.session.messages[2:4]] == ["done", "denied"]


def test_a_call_is_one_line_until_it_is_unfolded(show):
    call, row = ToolCall("1", "search", '{"for": "ferries"}'), show(CallRow())
    result = ChatMessage(
        "2", "tool", "<h1>Six</h1>\n" * 5000 + CUT_NOTE, tool_server="web", tool_outcome="done"
    )
    row.show_call(call, result)
    folded = row.fit(600)
    assert "web · for: ferries" in words(row) and "cut short" in words(row)
    row.show_call(call, result, is_open=True)
    assert 3 * folded < row.fit(600) < 600 and row.details.result.toPlainText() == result.text
    row.show_call(call, result)
    assert row.fit(600) == folded
