import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from radeonchat.base import folders
from radeonchat.base.findings import Finding
from radeonchat.base.load_options import LoadOptions
from radeonchat.chat import Attachment, Draft, Options
from radeonchat.chat.storage import archive
from radeonchat.chat.storage import database as format_of_file
from tests.support.scripted import PATIENCE_SECONDS

FORMAT_1 = Path(__file__).parent / "format-1"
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


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def query(path, sql):
    with closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture
def old_files(database):
    """What the first version left on the disk. These samples are frozen: add new ones, never edit them."""
    run_sql(database, (FORMAT_1 / "chats.sql").read_text("utf-8"))
    folders.config_dir().mkdir(parents=True)
    shutil.copy(FORMAT_1 / "settings.json", folders.config_dir())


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


@pytest.mark.parametrize("table", ["chats", "messages"])
def test_an_old_chat_that_was_cut_off_is_reported_and_hides_no_other(old_files, start, database, table):
    run_sql(database, f"UPDATE {table} SET body = substr(body, 1, length(body) / 2) WHERE body LIKE '%北京%'")
    damaged = query(database, f"SELECT body FROM {table} WHERE NOT json_valid(body)")
    app = start()
    for chat in app.history.chats:
        app.open(chat.name)
    assert damaged and app.causes == ["chat_damaged"]
    app.open("Ferry times")
    assert len(app.texts) == 4
    app.close()
    assert query(database, f"SELECT body FROM {table} WHERE NOT json_valid(body)") == damaged


def test_the_first_versions_files_open_with_everything_in_them(old_files, start):
    app = start()
    settings, chat, messages = app.settings.current, app.session.chat, app.session.messages
    assert not app.causes and not app.settings.problem
    assert (settings.theme, settings.zoom, settings.idle_unload_minutes) == ("dark", 1.2, 15)
    assert settings.model_wishes == {"/models/tiny.gguf": LoadOptions(backend="vulkan", context=8192)}
    assert (chat.title, chat.pinned, chat.draft.text) == ("Ferry times", True, "And on Sundays?")
    assert chat.options == app.history.presets["Travel"] == Options("Be brief.", temperature=0.2)
    assert app.texts == ["When does it leave?", "At six.", "From where?", "From the north"]
    assert messages[0].attachments == (Attachment("times.txt", "The ferry leaves at six."),)
    last = messages[-1]
    assert (last.reasoning, last.model, last.backend) == ("Check the pier.", "Tiny", "vulkan")
    assert (last.finish_reason, last.branch, last.branches, messages[0].left_prompt) == ("length", 1, 2, True)
    assert [app.history.get(hit.chat_id).name for hit in app.search("天气")] == ["北京"]


def test_a_newer_database_is_left_alone_and_chatting_still_works(old_files, start, database):
    run_sql(database, "PRAGMA user_version = 99")
    before = database.read_bytes()
    app = start()
    app.turn("Hello", "Hi")
    assert set(app.causes) == {"newer_format"} and app.texts == ["Hello", "Hi"]
    app.close()
    assert database.read_bytes() == before and [path.name for path in database.parent.iterdir()] == [
        database.name
    ]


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
