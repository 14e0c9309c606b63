"""Pictures and long files in a chat."""

import json

import pytest

from radeonchat.base import folders
from radeonchat.base.findings import Finding
from radeonchat.chat import Draft
from radeonchat.chat.storage import archive
from radeonchat.documents import Attachment
from tests.chat.sql import run_sql

MANUAL = "".join(f"Section {number} says nothing much about valves.\n\n" for number in range(3000))


@pytest.fixture
def picture(app, choose_model, attach_picture):
    """It has been sent, and answered."""
    choose_model(capabilities=("vision",))
    image = attach_picture(app)
    app.send("What is it?", *app.session.chat.draft.attachments)
    app.answer("Red")
    return image


def test_a_picture_survives_edit_regenerate_fork_restart_and_export(
    app, picture, start, tmp_path, monkeypatch
):
    app.session.edit(app.session.messages[0].id, "Its colour?")
    assert app.job.request.messages[0].parts[0] == picture
    app.answer("Red")
    original = app.session.chat.id
    app.session.fork()
    app.session.delete(original)
    app = start(app.runtime)
    app.history.exporter(None, tmp_path / "chats.json")()
    monkeypatch.setenv("RADEONCHAT_HOME", str(tmp_path / "elsewhere"))
    app = start(app.runtime)
    assert app.history.importer(tmp_path / "chats.json")().message == "Imported 1 chat."
    app.settle()
    app.open("What is it? (fork)")
    app.session.regenerate(app.session.messages[1].id)
    assert app.job.request.messages[0].images == (picture,) and not app.causes


@pytest.mark.parametrize("what", ["chat", "message"])
def test_a_picture_goes_with_what_held_it(app, picture, start, database, what):
    assert picture.data in database.read_bytes()
    if what == "chat":
        app.session.delete(app.session.chat.id)
    else:
        app.session.delete_message(app.session.messages[0].id)
    app.close()
    assert picture.data not in database.read_bytes()


def test_a_drafts_picture_can_be_shown_at_once_and_goes_when_it_is_taken_out(
    app, attach_picture, monkeypatch
):
    monkeypatch.setattr(archive, "SAVE_SECONDS", 10**6)
    red, blue = attach_picture(app), attach_picture(app, "blue")
    assert app.history.blob(red.sha256) == red.data
    app.session.set_draft(Draft("", app.session.chat.draft.attachments[1:]))
    app.settle()
    assert (app.history.blob(red.sha256), app.history.blob(blue.sha256)) == (None, blue.data)


def test_a_model_that_cannot_see_refuses_a_picture_and_gives_it_back(app, attach_picture, choose_model):
    image = attach_picture(app)
    app.session.send()
    app.wait_until(lambda: not app.session.busy)
    assert [(finding.cause, finding.action) for finding in app.session.findings] == [
        ("no_vision", "pick_vision_model")
    ]
    app.settle()
    choose_model(capabilities=("vision",))
    assert not app.causes and not app.runtime.jobs
    app.session.send()
    assert app.job.request.messages[0].parts == (image,)


def test_switching_to_a_model_that_cannot_see_is_told_to_the_user_and_to_the_model(
    app, picture, choose_model
):
    choose_model("Blind")
    assert app.causes == ["no_vision"]
    app.turn("And now?", "Hm")
    first = app.job.request.messages[0]
    assert not first.images and "cannot see: red.png" in first.text and app.causes == ["no_vision"]


def test_an_import_names_a_picture_that_does_not_match_its_hash(app, picture, tmp_path):
    app.history.exporter(None, path := tmp_path / "chats.json")()
    content = json.loads(path.read_bytes())
    content["chats"][0]["blobs"][picture.sha256] = "AAAA"
    content["chats"][0]["chat"]["id"] = "other"
    path.write_text(json.dumps(content))
    assert "missing or damaged: 1" in app.history.importer(path)().fix
    assert app.history.blob(picture.sha256) == picture.data


def test_a_backup_brings_back_a_lost_picture_of_a_chat_that_is_here(app, picture, start, database, tmp_path):
    app.history.exporter(None, backup := tmp_path / "chats.json")()
    app.close()
    run_sql(database, "DELETE FROM blobs; DELETE FROM blob_uses")
    app = start()
    assert app.history.importer(backup)().fix == "Already here: 1. Lost pictures brought back: 1."
    assert app.history.importer(backup)().fix == "Already here: 1."
    assert app.history.blob(picture.sha256) == picture.data


def test_salvage_keeps_pictures(app, picture, start, database):
    app.close()
    database.write_bytes(database.read_bytes().replace(b"presets", b"presetz"))
    app = start()
    assert app.causes[0] == "chats_damaged" and app.history.blob(picture.sha256) == picture.data


def test_a_long_file_is_searched_and_its_index_goes_with_the_chat(app, start):
    app.send("Where is the okapi?", Attachment("manual.txt", f"{MANUAL}The okapi is in shed 9.\n\n{MANUAL}"))
    assert "shed 9" in app.job.request.messages[0].text and len(app.job.request.messages[0].text) < 4 * 4096
    app.answer("In shed 9.")
    app = start()
    best = app.session.messages[1].sources[0]
    assert best.name == "manual.txt" and "shed 9" in best.text and list(folders.cache_dir().rglob("*.sqlite"))
    app.session.delete(app.session.chat.id)
    app.close()
    assert not list(folders.cache_dir().rglob("*.sqlite"))


def test_stop_while_files_are_searched_gives_the_question_back(app):
    app.session.set_draft(draft := Draft("Where?", (Attachment("manual.txt", MANUAL),)))
    app.session.send()
    assert app.session.activity.phase == "retrieving"
    app.session.stop()
    app.settle()
    assert (app.session.chat.draft, app.texts, app.runtime.jobs) == (draft, [], ())


def test_an_imported_chat_cannot_name_a_folder_to_read(app, tmp_path):
    (tmp_path / "secret.txt").write_text("The password is okapi.")
    question = {
        "id": "1",
        "role": "user",
        "attachments": [{"name": "f", "text": "", "folder": str(tmp_path)}],
    }
    chats = [{"chat": {"id": "a", "title": "Theirs"}, "messages": [question]}]
    (path := tmp_path / "x.json").write_text(
        json.dumps({"format": "radeonchat-chats", "version": 2, "chats": chats})
    )
    app.history.importer(path)()
    app.settle()
    app.open("Theirs")
    app.send("What is the password?")
    assert "okapi" not in str(app.job.request)


def test_a_file_that_only_seemed_to_fit_is_searched_once_the_model_is_loaded(app):
    app.send("Where is the okapi?", Attachment("manual.txt", f"{MANUAL[:9000]}The okapi is in shed 9."))
    assert len(app.job.request.messages[0].text) > 9000
    app.runtime.context = 1024
    for _ in range(2):
        app.job.refuse(Finding("prompt_too_long", "Too long."))
        app.settle()
    app.wait_until(lambda: not app.session.busy)
    assert "Excerpt" in app.job.request.messages[0].text and len(app.runtime.jobs) == 2
    assert app.causes == ["prompt_too_long"] and app.session.chat.draft.attachments
