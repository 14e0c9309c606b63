"""What earlier releases left on the disk. The samples are frozen: add new ones, never edit them."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from radeonchat.base import folders
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Chat, ChatMessage, Options
from radeonchat.chat.storage import database as format_of_file
from radeonchat.documents import Attachment
from tests.chat.sql import query, run_sql

FORMAT_1, FORMAT_2 = (Path(__file__).parent / name for name in ("format-1", "format-2"))
DIES_IN_MID_MIGRATION = """
import os, signal, sqlite3, sys
from radeonchat.chat.storage.database import migrate
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 1")  # so that half of the change reaches the file
connection.set_trace_callback(lambda sql: "user_version =" in sql and os.kill(os.getpid(), signal.SIGKILL))
migrate(connection)
"""


@pytest.fixture
def old_files(database):
    run_sql(database, (FORMAT_1 / "chats.sql").read_text("utf-8"))
    folders.config_dir().mkdir(parents=True)
    shutil.copy(FORMAT_1 / "settings.json", folders.config_dir())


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


def test_the_first_versions_export_imports_with_everything_in_it(old_files, start, monkeypatch, tmp_path):
    stored = start()
    monkeypatch.setenv("RADEONCHAT_HOME", str(tmp_path / "elsewhere"))
    app = start()
    assert app.history.importer(FORMAT_1 / "export.json")().message == "Imported 2 chats."
    app.settle()
    app.open("Ferry times")
    chat_id = app.session.chat.id
    assert app.history.chats == stored.history.chats
    assert app.history.trees[chat_id].all() == stored.history.trees[chat_id].all()


def test_the_migration_rewrites_no_row(old_files, start, database):
    rows = "SELECT body FROM chats UNION ALL SELECT body FROM messages"
    before = query(database, rows)
    start().close()
    assert query(database, rows) == before and query(database, "PRAGMA user_version") == [(2,)]


def test_a_kill_in_mid_migration_loses_nothing(old_files, start, database):
    assert (
        subprocess.run([sys.executable, "-c", DIES_IN_MID_MIGRATION, database]).returncode == -signal.SIGKILL
    )
    assert database.with_name("chats.sqlite-journal").exists()
    app = start()
    assert len(app.texts) == 4 and not app.causes and query(database, "SELECT * FROM blobs") == []


@pytest.mark.parametrize(
    ("pragma", "cause"), [("max_page_count = 1", "disk_full"), ("query_only = 1", "no_permission")]
)
def test_format_1_is_read_on_a_disk_that_refuses_and_migrated_at_the_next_write(
    old_files, start, database, monkeypatch, attach_picture, tmp_path, pragma, cause
):
    connect = sqlite3.connect

    def hampered(*arguments, **named):
        (connection := connect(*arguments, **named)).execute(f"PRAGMA {pragma}")
        return connection

    with monkeypatch.context() as disk:
        disk.setattr(format_of_file.sqlite3, "connect", hampered)
        app = start()
        assert len(app.texts) == 4 and app.search("天气") and not app.causes
        picture = attach_picture(app)
        app.settle()
        assert app.causes == [cause] and query(database, "PRAGMA user_version") == [(1,)]
        assert "2 chats" in app.history.exporter(None, tmp_path / "all.json")().title
    app.wait_until(lambda: not app.causes)
    assert query(database, "SELECT data FROM blobs") == [(picture.data,)]


@pytest.mark.parametrize("sample", ["chats.sql", "export.json"])
def test_the_second_versions_files_open_with_everything_in_them(start, database, sample):
    if sample == "chats.sql":
        run_sql(database, (FORMAT_2 / sample).read_text("utf-8"))
    app = start()
    if sample == "export.json":
        app.history.importer(FORMAT_2 / sample)()
        app.settle()
    else:
        assert app.session.model_options.system_prompt == "Be brief."
    app.open("Ferry times")
    chat, (question, calling, result, reply) = app.session.chat, app.session.messages
    assert (chat.folder, chat.options.tools, chat.options.reasoning_level) == (
        "Travel",
        ("time/now",),
        "high",
    )
    assert (chat.options.seed, chat.options.stop, chat.draft.text) == (7, ("END",), "And on Sundays?")
    picture, document = question.attachments
    assert app.history.blob(picture.blob).startswith(b"\x89PNG") and document.page_range == (2, 2)
    assert app.session.call_of(result) == calling.tool_calls[0] and calling.tool_calls[0].name == "now"
    assert (result.text, result.tool_server, result.tool_outcome) == ("17:40", "time", "done")
    assert (reply.sources[0].page, reply.seconds_to_first_token, reply.speedup) == (2, 0.25, 1.5)
    assert app.search("17:40")
    table, folder = chat.draft.attachments
    assert (table.encoding, folder.folder) == ("cp1252", "/trips/maps" if sample == "chats.sql" else "")


@pytest.mark.parametrize("samples", [FORMAT_1, FORMAT_2], ids=["first", "second"])
def test_every_setting_in_a_sample_is_read_as_it_was_written(samples, tmp_path):
    store = SettingsStore(Path(shutil.copy(samples / "settings.json", tmp_path)))
    read = json.loads(msgspec.json.encode(store.current)) | {"format": 1}
    assert json.loads((samples / "settings.json").read_bytes()).items() <= read.items() and not store.problem


def test_the_samples_show_every_field_that_is_stored():
    samples = "".join((folder / "chats.sql").read_text("utf-8") for folder in (FORMAT_1, FORMAT_2))
    fields = {field for kind in (Chat, ChatMessage, Attachment, Options) for field in kind.__struct_fields__}
    not_kept = {"branch", "branches", "left_prompt", "deleted"}
    assert {field for field in fields if f'"{field}":' not in samples} == not_kept
