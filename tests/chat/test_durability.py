import json
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.chat import Draft
from radeonchat.chat.storage import archive
from radeonchat.chat.storage import database as format_of_file
from tests.chat.sql import query
from tests.support.scripted import PATIENCE_SECONDS

DIES_IN_MID_REPLY = """
import sys
from tests.support.scripted import Driver
app = Driver()
app.turn("One", "A")
app.turn("Two", "B")
app.send("Three")
app.job.write("Half a rep")
app.wait_until(lambda: app.texts[-1])
print(flush=True)
sys.stdin.read()
"""


def test_a_kill_in_mid_reply_loses_no_turn(start, database):
    command, root = [sys.executable, "-c", DIES_IN_MID_REPLY], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline()
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not query(database, "SELECT 1 FROM messages WHERE body LIKE '%Half a rep%'"):
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            child.kill()
    app = start()
    app.open("One")
    assert app.texts == ["One", "A", "Two", "B", "Three", "Half a rep"] and not app.causes
    assert app.session.messages[-1].finish_reason == "interrupted" and not app.session.busy


@pytest.mark.parametrize(
    ("damage", "some_survive"),
    [
        (lambda data: data[: len(data) // 2], True),
        (lambda data: data[: len(data) // 2] + b"\xa5" * 20_000 + data[len(data) // 2 + 20_000 :], True),
        (lambda data: b"<html>" + data[6:], False),
    ],
    ids=["cut off", "overwritten", "not a database"],
)
def test_a_damaged_database_is_set_aside_and_what_can_be_read_is_kept(start, database, damage, some_survive):
    app = start()
    for number in range(30):
        app.session.new_chat()
        app.turn(f"Question {number}", f"Answer {number}. " * 300)
    app.close()
    database.write_bytes(damaged := damage(database.read_bytes()))
    app = start()
    [kept] = database.parent.glob("*.damaged-*")
    assert app.causes == ["chats_damaged"] and kept.name in app.session.findings[0].fix
    assert bool(app.search("Answer 2.")) == some_survive
    app.turn("After", "All well")
    app = start()
    assert app.texts[-1] == "All well" and not app.causes and kept.read_bytes() == damaged


def test_a_full_disk_is_reported_and_loses_nothing(app, start, database, monkeypatch):
    app.turn("One", "A")
    connect = format_of_file.connect

    def connect_with_no_room(path):
        connection = connect(path)
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the present size
        return connection

    with monkeypatch.context() as full:
        full.setattr(format_of_file, "connect", connect_with_no_room)
        app = start()
        app.turn("Two", "B" * 50_000)
        app.session.set_draft(Draft("typed"))
        app.session.new_chat()
        app.open("One")
        assert app.causes == ["disk_full"] and len(app.texts) == 4
    app.wait_until(lambda: not app.causes)
    app = start()
    assert (len(app.texts), app.session.chat.draft.text) == (4, "typed")


def test_chats_can_be_exported_when_their_folder_cannot_be_made(start, home, tmp_path):
    home.mkdir()
    (home / "data").write_text("a file in the folder's place")
    app = start()
    app.turn("One", "A")
    assert app.history.save_problem
    app.history.exporter(app.history.chats, tmp_path / "rescued.json")()
    [chat] = json.loads((tmp_path / "rescued.json").read_bytes())["chats"]
    assert [message["text"] for message in chat["messages"]] == ["One", "A"]


@pytest.mark.parametrize("text", ["Hello", "```"], ids=["titled", "untitled"])
def test_a_sent_message_is_saved_without_waiting_for_the_timer(start, database, monkeypatch, text):
    monkeypatch.setattr(archive, "SAVE_SECONDS", 10**6)
    app = start()
    app.session.set_draft(Draft(text))
    app.session.send()
    stored = "SELECT json_extract(body, '$.text') FROM messages WHERE chat IN (SELECT id FROM chats)"
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (text,) not in query(database, stored):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_refused_message_is_on_the_disk_at_every_step_of_its_way_back(start, database, monkeypatch):
    app = start()
    app.turn("One", "A")
    app.send("Precious")
    app.settle()
    store, copies = app.history.archive, []
    write = store._write

    def write_and_save(*arguments):
        write(*arguments)
        store.save().result()
        kept = "SELECT body FROM messages UNION ALL SELECT body FROM chats"
        copies.append(sum("Precious" in body for (body,) in query(database, kept)))

    monkeypatch.setattr(store, "_write", write_and_save)
    app.job.refuse(Finding("prompt_too_long", "Too long."))
    app.settle()
    assert min(copies) == copies[-1] == 1 and app.session.chat.draft.text == "Precious"


def test_the_composer_is_cleared_only_once_the_message_is_on_the_disk(app, database):
    disk = threading.Event()
    app.history.archive.use(lambda _store: disk.wait(PATIENCE_SECONDS))
    app.session.set_draft(Draft("Precious"))
    app.session.send()
    app.job.write("Hm")
    app.wait_until(lambda: app.texts[-1])
    assert app.session.chat.draft.text == "Precious"
    app.session.set_draft(Draft("Preciousnext"))
    disk.set()
    app.wait_until(lambda: app.session.chat.draft.text == "next")
    assert query(database, "SELECT 1 FROM messages WHERE body LIKE '%Precious%'")


def test_a_follow_up_too_leaves_the_composer_only_once_it_is_on_the_disk(app, database):
    app.send("One")
    disk = threading.Event()
    app.history.archive.use(lambda _store: disk.wait(PATIENCE_SECONDS))
    app.session.set_draft(Draft("Precious"))
    app.session.send()
    assert app.session.chat.draft.text == "Precious"
    disk.set()
    app.wait_until(lambda: app.session.chat.draft.empty)
    assert query(database, "SELECT json_extract(body, '$.queued.text') FROM chats") == [("Precious",)]


def test_a_write_that_can_never_work_is_reported_and_holds_up_no_other(app, start, tmp_path):
    app.send("One")
    app.answer("half a \ud83e")
    app.turn("Two", "B")
    assert app.causes == ["not_saved"]
    with pytest.raises(RadeonChatError, match="not complete"):
        app.history.exporter(None, tmp_path / "all.json")()
    assert start().texts == ["One", "", "Two", "B"]


def test_a_locked_database_is_tried_again_and_an_export_meanwhile_says_what_it_lacks(
    app, start, database, monkeypatch, tmp_path
):
    app.turn("Old", "A")
    app.close()
    monkeypatch.setattr(format_of_file, "BUSY_SECONDS", 0)
    monkeypatch.setattr(archive, "RETRY_SECONDS", 0.2)
    with closing(sqlite3.connect(database)) as other_program:
        other_program.execute("BEGIN EXCLUSIVE")
        app = start()
        app.turn("New", "B")
        assert any("could not be read" in finding.title for finding in app.session.findings)
        with pytest.raises(RadeonChatError, match="1 chat, but it is not complete"):
            app.history.exporter(None, tmp_path / "all.json")()
        assert "New" in (tmp_path / "all.json").read_text()
    app.wait_until(lambda: not app.causes)
    assert [chat.name for chat in app.history.chats] == ["New", "Old"] and app.texts == ["New", "B"]
