"""The composer and its files, in the real window."""

import pytest
from msgspec.structs import replace
from PySide6.QtCore import QMimeData
from PySide6.QtGui import QColor, QImage
from PySide6.QtWidgets import QApplication

from radeonchat.documents import limits
from radeonchat.inference import ReasoningControls
from radeonchat.models import EMBEDDER
from radeonchat.ui.attachments.details import DocumentDialog
from radeonchat.ui.attachments.pictures import PictureDialog
from radeonchat.ui.composer import message_box
from tests.documents.samples import at, pdf, png
from tests.support import hub as local_hub
from tests.support.vision import write_seeing_model

hub = local_hub.hub


@pytest.fixture
def user(open_app, tiny):
    return ready(open_app(tiny()))


def ready(user):
    user.wait(lambda: user.session.model and user.composer.costs.context)
    return user


def attached(user, path, content):
    """Drops the file, and gives its card once it is read and counted."""
    path.write_bytes(content)
    user.drop(path)
    user.wait(lambda: user.session.chat.draft.attachments and "ing…" not in " ".join(captions(user)))
    return list(user.composer.strip.cards.values())[-1]


def captions(user):
    return [card.caption for card in user.composer.strip.cards.values()]


def opened(user, card, kind):
    card.click()
    return user.window.findChildren(kind)[-1]


def test_dropped_files_show_their_cost_and_a_binary_is_refused(user, tmp_path):
    for name, content in {"a.txt": b"alpha " * 40, "b.bin": bytes(range(256)) * 4, "c.py": b"pass"}.items():
        (tmp_path / name).write_bytes(content)
    user.drop(*sorted(tmp_path.iterdir()))
    assert "b.bin" in user.banner("attachment_binary").finding.title
    user.wait(lambda: [caption.endswith(" tokens") for caption in captions(user)] == [True, True])
    user.click("Remove c.py")
    user.ask("Sum up")
    user.wait(lambda: user.session.messages)
    assert [attachment.name for attachment in user.session.messages[0].attachments] == ["a.txt"]


def test_too_many_files_are_refused_and_a_huge_paste_becomes_one(user, tmp_path):
    user.drop(*(tmp_path / f"{number}.txt" for number in range(limits.MAX_ATTACHMENTS + 1)))
    assert user.banner("too_many_attachments")
    user.paste(text := "x" * (message_box.MAX_PASTED_CHARACTERS + 1))
    user.wait(lambda: user.session.chat.draft.attachments)
    assert user.session.chat.draft.attachments[0].text == text and user.composer.box.text() == ""


def test_an_endless_word_wraps_anywhere_until_it_is_sent(user):
    box = user.composer.box
    usual = box.wordWrapMode()
    user.paste(text := "0a1b" * 6000)
    assert (box.wordWrapMode().name, box.text()) == ("WrapAnywhere", text)
    user.ask("")
    assert box.wordWrapMode() == usual


def test_a_file_that_is_removed_while_it_is_read_stays_out(user, tmp_path):
    (slow := tmp_path / "slow.pdf").write_bytes(pdf(at(9, 9, "Text")))
    user.drop(slow)
    user.composer.files.remove(user.composer.files.pending[0])
    attached(user, tmp_path / "next.txt", b"Next")
    assert [attachment.name for attachment in user.session.chat.draft.attachments] == ["next.txt"]


def test_a_guessed_encoding_is_shown_and_another_can_be_previewed_and_chosen(user, tmp_path):
    card = attached(user, tmp_path / "names.csv", "ﾔﾏﾀﾞ,1".encode("cp932"))
    assert "encoding guessed" in card.caption
    dialog = opened(user, card, DocumentDialog)
    dialog.encoding.setCurrentText("Japanese (cp932)")
    user.wait(lambda: dialog.preview.toPlainText() == "ﾔﾏﾀﾞ,1")
    user.click("Apply", dialog)
    user.wait(lambda: [(a.text, a.encoding) for a in user.session.chat.draft.attachments] == [("ﾔﾏﾀﾞ,1", "")])


def test_a_long_pdf_will_be_searched_unless_pages_are_chosen_or_sent_as_pictures(user, tmp_path):
    pages = [at(9, 9, f"Page {number} " * 30, 4) for number in range(1, user.composer.costs.context // 30)]
    dialog = opened(user, attached(user, tmp_path / "long.pdf", pdf(*pages)), DocumentDialog)
    assert user.sees("Too long to send whole") and user.composer.tokens_needed < user.composer.costs.context
    dialog.first.setValue(2)
    dialog.last.setValue(3)
    assert dialog.preview.toPlainText().startswith("[Page 2]")
    user.click("Apply", dialog)
    user.wait(lambda: captions(user)[0].startswith("Pages 2–3") and captions(user)[0].endswith("tokens"))
    assert not user.sees("Too long")
    dialog = opened(user, *user.composer.strip.cards.values(), DocumentDialog)
    dialog.as_pictures.setChecked(True)
    user.click("Apply", dialog)
    names = ["long.pdf, page 2", "long.pdf, page 3"]
    user.wait(lambda: [each.name for each in user.session.chat.draft.attachments] == names)
    assert user.sees("cannot see pictures")


def test_a_reply_from_excerpts_lists_them_and_the_embedder_is_still_offered(user, tmp_path):
    attached(user, tmp_path / "long.txt", b"Stones lie by the river. " * 4000 + b"Odile rows.")
    user.ask("Who rows?")
    user.wait(lambda: user.runtime.jobs)
    assert "Odile" in user.runtime.jobs[-1].request.messages[-1].text
    user.answer("Odile.")
    user.wait(lambda: user.sees("The model saw only") and user.sees("searched by keywords"))


def test_the_embedder_is_one_click_away_and_can_be_turned_off_and_on(user, hub, tiny, tmp_path):
    hub.add(EMBEDDER.address.partition(":")[0], {"embedder-Q8_0.gguf": tiny("embedder")})
    (tmp_path / "a.txt").write_text("Text")
    user.drop(tmp_path)
    for _ in range(2):
        hub.requests.clear()
        user.click("Search by meaning too (639 MB)")
        user.wait(lambda: user.settings.current.embedding_model.endswith("embedder-Q8_0.gguf"))
        user.click("Search by keywords only")
        assert not user.settings.current.embedding_model
    assert not hub.requests


def test_a_pasted_picture_has_a_thumbnail_a_cost_and_a_larger_view_also_after_a_restart(open_app, tmp_path):
    model, _ = write_seeing_model("qwen", tmp_path)
    user = ready(open_app(model))
    (image := QImage(90, 60, QImage.Format.Format_RGB32)).fill(QColor("teal"))
    QApplication.clipboard().setImage(image)
    user.press("Ctrl+V")
    user.wait(lambda: user.session.chat.draft.attachments and captions(user)[0].endswith(" tokens"))
    assert not user.sees("cannot see")
    user = open_app(model)
    user.wait(lambda: user.session.chat.draft.attachments)
    (card,) = user.composer.strip.cards.values()
    canvas = opened(user, card, PictureDialog).canvas
    user.wait(lambda: card.image and canvas.image)
    assert card.image.pixelColor(5, 5) == canvas.image.pixelColor(89, 59) == QColor("teal")


def test_copied_cells_are_pasted_as_text_although_they_come_with_a_picture(user):
    data = QMimeData()
    data.setText("1\t2")
    data.setImageData(QImage.fromData(png()))
    user.composer.box.insertFromMimeData(data)
    assert (user.composer.box.text(), user.composer.files.pending) == ("1\t2", [])


def test_right_to_left_text_stands_at_the_right(user):
    box = user.composer.box
    for text, is_right in (("שלום עולם", True), ("Hello", False)):
        box.setPlainText(text)
        assert (box.cursorRect().x() > box.width() / 2) == is_right


@pytest.mark.parametrize(("has_switch", "choices"), [(True, 4), (False, 3)])
def test_a_model_with_levels_of_reasoning_gets_a_menu(user, has_switch, choices):
    user.session.model = replace(user.session.model, reasoning=ReasoningControls(True, has_switch, True))
    user.composer.refresh()
    user.click("Think: medium")
    levels = user.composer.think.levels
    assert len(levels.actions()) == choices
    levels.actions()[-1].trigger()
    levels.close()
    assert (user.session.chat.options.reasoning_level, user.composer.think.text()) == ("high", " Think: high")


def test_a_model_with_only_a_switch_gets_a_toggle(user):
    user.session.model = replace(user.session.model, reasoning=ReasoningControls(True, True, False))
    user.composer.refresh()
    user.click("Think")
    assert (user.session.chat.options.thinking, user.composer.think.isChecked()) == (False, False)
