"""What is typed or dropped ends up where the user meant it."""

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from radeonchat.ui.attachments.details import DocumentDialog
from radeonchat.ui.doctor.log_page import LogBox


@pytest.fixture
def user(open_app):
    user = open_app()
    user.window.resize(1300, 800)
    user.turn("First", "Alpha")
    return user


@pytest.mark.parametrize(
    ("field", "typed"), [("temperature", "0.15"), ("presence_penalty", "-1.5"), ("seed", "1024")]
)
def test_a_typed_number_counts_at_once_and_for_its_own_chat(user, field, typed):
    user.press("Ctrl+P")
    panel = user.window.frame.panel.options
    user.click("More", panel)
    box = panel.numbers[field]
    box.setFocus()
    box.selectAll()
    user.type(typed.replace(".", box.locale().decimalPoint()))
    user.press("Ctrl+R")
    assert getattr(user.job.request.sampling, field) == float(typed)
    user.answer("Beta")
    user.press("Ctrl+N")
    assert getattr(user.session.chat.options, field) is None


def test_a_chat_in_a_closed_folder_is_renamed_in_a_dialog(user):
    user.session.history.move(user.session.chat.id, "Flat")
    user.settings.update(folded_folders=("Flat",))
    user.sidebar.refresh()
    user.wait(lambda: user.listed == ["Folders", "Flat"])
    user.press("F2")
    user.dialog().setTextValue("Lease")
    user.dialog().accept()
    assert user.session.chat.title == "Lease"


def test_after_a_renaming_is_given_up_the_next_is_of_the_open_chat(user):
    first = user.session.chat.id
    user.press("Ctrl+N")
    user.turn("Second", "Beta")
    user.wait(lambda: user.listed == ["Today", "Second", "First"])
    user.sidebar.rename(first)
    user.press("Esc")
    user.press("F2")
    user.type("Renamed")
    user.press("Return")
    user.wait(lambda: "Renamed" in user.listed)
    assert user.listed == ["Today", "Renamed", "First"]


def test_an_edit_goes_on_after_zooming(user):
    user.press("Up")
    user.type(" and")
    user.press("Ctrl+=")
    user.type(" more")
    user.press("Return")
    assert user.job.request.messages[-1].text == "First and more"


def test_undo_does_not_bring_in_what_was_typed_in_another_chat(user):
    first = user.session.chat.id
    user.press("Ctrl+N")
    user.type("secret")
    user.press("Ctrl+A")
    user.press("Del")
    user.session.open(first)
    user.wait(lambda: user.session.chat.id == first)
    user.press("Ctrl+Z")
    assert user.composer.box.text() == ""


@pytest.mark.parametrize("target", ["message", "log"])
def test_a_file_that_is_dropped_on_a_text_box_is_never_moved(user, tmp_path, target):
    (file := tmp_path / "notes.txt").write_text("Hi")
    box = user.composer.box if target == "message" else LogBox(user.window)
    (data := QMimeData()).setUrls([QUrl.fromLocalFile(file)])
    actions = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
    drag = (actions, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier)
    QApplication.sendEvent(box.viewport(), QDragEnterEvent(QPointF(9, 9), *drag))
    QApplication.sendEvent(box.viewport(), drop := QDropEvent(QPointF(9, 9), *drag))
    assert drop.proposedAction() == Qt.DropAction.MoveAction
    assert drop.isAccepted() and drop.dropAction() == Qt.DropAction.CopyAction


def test_a_page_that_is_attached_as_its_source_can_become_text_again(user, tmp_path):
    (file := tmp_path / "page.html").write_text("<p>Hello <b>there</b></p>")
    user.drop(file)
    user.wait(lambda: user.session.chat.draft.attachments)
    for was_source, expected in ((False, file.read_text()), (True, "Hello **there**")):
        dialog = DocumentDialog(user.window, user.session.chat.draft.attachments[0], user.composer.files)
        dialog.open()
        assert dialog.markup.isChecked() == was_source
        dialog.markup.click()
        user.click("Apply", dialog)
        user.wait(lambda: not user.composer.files.pending)
        assert user.session.chat.draft.attachments[0].text == expected


def test_a_chosen_encoding_is_shown_again_and_outlasts_another_choice(user, tmp_path):
    (file := tmp_path / "page.html").write_bytes("<p>Привет</p>".encode("koi8-r"))
    user.drop(file)
    user.wait(lambda: user.session.chat.draft.attachments)

    def change(choose):
        dialog = DocumentDialog(user.window, user.session.chat.draft.attachments[0], user.composer.files)
        dialog.open()
        choose(dialog)
        user.click("Apply", dialog)
        user.wait(lambda: not user.composer.files.pending)
        return user.session.chat.draft.attachments[0].text

    assert change(lambda dialog: dialog.encoding.setCurrentText("Cyrillic (koi8-r)")) == "Привет"
    assert change(lambda dialog: dialog.markup.click()) == "<p>Привет</p>"
