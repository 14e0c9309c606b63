"""Tools, pictures and sources, in their places in the window."""

from PIL import Image
from PySide6.QtWidgets import QAbstractButton

from radeonchat.chat import Options
from radeonchat.ui.attachments.cards import Thumbnail
from tests.tools.servers import add, calls_made, odd


def test_a_picture_for_a_blind_model_leads_to_those_that_see(open_app, tiny, tmp_path):
    Image.new("RGB", (40, 30), "red").save(tmp_path / "red.png")
    user = open_app()
    user.runtime.select(tiny())
    user.wait(lambda: user.session.model)
    user.drop(tmp_path / "red.png")
    user.click("Choose one that can")
    assert user.window.frame.picker.filter.text() == "vision"


def test_a_sent_picture_is_a_thumbnail_after_a_restart(open_app, tmp_path):
    Image.new("RGB", (40, 30), "red").save(tmp_path / "red.png")
    user = open_app()
    user.drop(tmp_path / "red.png")
    user.wait(lambda: user.session.chat.draft.attachments)
    user.turn("Colour?", "Red")
    user = open_app()
    user.wait(lambda: user.sees("Red"))
    [thumbnail] = user.window.view.transcript.findChildren(Thumbnail)
    user.wait(lambda: thumbnail.grab().toImage().pixelColor(thumbnail.rect().center()).name() == "#ff0000")


def test_a_reply_to_a_long_file_lists_its_sources(open_app, tiny, tmp_path):
    (tmp_path / "zoo.txt").write_text("Filler about nothing.\n\n" * 5000 + "The okapi eats leaves.")
    user = open_app()
    user.runtime.select(tiny())
    user.wait(lambda: user.session.model)
    user.drop(tmp_path / "zoo.txt")
    user.wait(lambda: user.session.chat.draft.attachments)
    user.turn("What does the okapi eat?", "Leaves")
    user.wait(lambda: user.sees("The model saw only"))
    names = [button.accessibleName() for button in user.window.view.transcript.findChildren(QAbstractButton)]
    assert any(name.startswith("Source: zoo.txt") for name in names)


def test_a_call_asks_above_the_composer_and_then_folds_into_the_transcript(open_app, tmp_path):
    user = open_app()
    add(user.session.toolbox, odd=odd(tmp_path))
    user.session.set_options(Options(tools=("odd/echo",)))
    user.ask("Echo")
    user.job.call(("echo", {"text": "okapi"}))
    user.wait(lambda: user.sees("wants to run “echo” on “odd”"))
    assert not calls_made(tmp_path)
    user.click("Allow once")
    user.write("It said")
    user.wait(lambda: user.sees("It said") and not user.sees("wants to run"))
    row = user.window.view.transcript.rows[2]
    folded = row.height()
    user.click("Used echo")
    assert row.height() > 2 * folded and calls_made(tmp_path) == ["echo"]
