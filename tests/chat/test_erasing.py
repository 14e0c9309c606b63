"""What is deleted leaves nothing on the disk."""

import random
from contextlib import closing

import pytest

from radeonchat.base import folders
from radeonchat.base.findings import failure
from radeonchat.base.jobs import Job
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Chat, ChatMessage, Draft, Options
from radeonchat.chat.storage.archive import Archive
from radeonchat.documents import Attachment, read_attachment
from tests.chat.sql import run_sql
from tests.chat.test_attachments import MANUAL
from tests.chat.test_formats import FORMAT_1
from tests.support.running import running, wait_until


def files_with(folder, *markers):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if any(marker in path.read_bytes() for marker in markers)]


@pytest.mark.parametrize("way", ["answered and deleted", "stopped and deleted", "stopped and erased"])
def test_a_chat_that_is_gone_leaves_none_of_its_letters_in_the_search_index(app, database, way):
    app.turn("Kept", "okapi")
    app.session.new_chat()
    app.send("ZQXJKVWPFG")
    chat_id = app.session.chat.id
    if way.startswith("answered"):
        app.answer("A")
    app.session.stop()
    app.settle()
    if way.endswith("deleted"):
        app.session.delete(chat_id)
    else:
        app.session.set_draft(Draft())
    assert chat_id in app.runtime.forgotten
    app.close()
    assert not [n for n in range(8) if b"zqxjkvwpfg"[n : n + 3] in database.read_bytes()]


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_deleted_message_takes_the_excerpts_of_its_files_with_it(app, home, tmp_path_factory, kind):
    file = tmp_path_factory.mktemp("papers") / "vault.txt"
    file.write_text(f"{MANUAL}The okapi is called Zqxjkv.")
    app.send("Read this", read_attachment(file if kind == "file" else file.parent))
    app.answer("Done.")
    app.send("What is the okapi called?", Attachment("zoo.txt", f"{MANUAL}The okapi is in shed 9."))
    app.answer("I would rather not say.")
    assert "Zqxjkv" in str(app.session.messages[-1].sources)
    app.session.delete_message(app.session.messages[0].id)
    assert {source.name for source in app.session.messages[-1].sources} == {"zoo.txt"}
    app.close()
    assert not files_with(home, b"Zqxjkv", b"zqxjkv")


def write_rows_that_move_between_pages(archive):
    choose = random.Random(0)
    for number in range(600):
        chat = choose.randrange(40)
        message = ChatMessage(str(number % 200), "user", f"<{chat}> " * choose.choice([3, 20, 150]))
        archive.put_message(str(chat), message)
        archive.put_chat(Chat(str(chat), draft=Draft(message.text)))
        if number % 20 == 19:
            archive.save().result()


def leaves_a_copy(archive, chat, home):
    archive.remove_chat(str(chat))
    archive.release(str(chat), words=True)
    assert archive.save().result()
    return bool(files_with(home, f"<{chat}> ".encode()))


def test_no_copy_stays_of_a_row_that_moved_between_pages(home):
    with closing(Archive(pytest.fail, pytest.fail)) as archive:
        write_rows_that_move_between_pages(archive)
        assert not any(leaves_a_copy(archive, chat, home) for chat in range(40))


def test_a_file_too_large_to_rewrite_at_once_loses_such_copies_at_closing(home, monkeypatch):
    monkeypatch.setattr("radeonchat.chat.storage.database._MAX_REWRITTEN_BYTES", 0)
    with closing(Archive(pytest.fail, pytest.fail)) as archive:
        write_rows_that_move_between_pages(archive)
        chat = next(chat for chat in range(40) if leaves_a_copy(archive, chat, home))
    assert not files_with(home, f"<{chat}> ".encode())
    with closing(Archive(pytest.fail, pytest.fail)) as archive:
        kept = archive.use(lambda store: store.chats()).result()
    assert {int(each.id) for each in kept} == set(range(chat + 1, 40))


def test_the_letters_of_a_chat_that_format_1_deleted_go_at_the_migration(start, database, home):
    run_sql(database, (FORMAT_1 / "chats.sql").read_text("utf-8"))
    run_sql(
        database,
        """PRAGMA secure_delete = ON;
        INSERT INTO search (rowid, text) VALUES (99, 'zqx'); DELETE FROM search WHERE rowid = 99""",
    )
    assert files_with(home, b"zqx")
    start().close()
    assert not files_with(home, b"zqx")


def test_a_chat_with_a_long_file_on_a_real_model_leaves_nothing_in_the_home(start, tiny, home):
    with running(tiny(), settings := SettingsStore(), slots=1, context=2048) as runtime:
        app = start(runtime, settings)
        app.session.set_options(Options("Zqxjkv is the word.", temperature=0, max_tokens=4))
        app.send("Where is zqxjkv? " * 20, Attachment("zqxjkv.txt", "The zqxjkv is in a shed.\n\n" * 500))
        app.wait_until(lambda: not app.session.busy)
        secret = app.session.chat.id
        app.session.new_chat()
        app.session.set_options(Options(max_tokens=1))
        app.send("Hi")  # it takes the only slot, so the first chat's prompt goes to the disk
        app.wait_until(lambda: not app.session.busy)
        wait_until(lambda: list(folders.cache_dir().glob("prompts/*.cache")))
        assert len(files_with(home, b"zqxjkv")) == 2
        app.session.delete(secret)
        app.close()
    assert not files_with(home, b"zqxjkv", b"Zqxjkv") and not list(folders.cache_dir().glob("prompts/*"))


def test_a_cache_that_cannot_be_erased_is_reported(app):
    (refused := Job()).fail(failure("no_permission", "Not allowed."))
    app.runtime.forget_chat = lambda _key: refused
    app.turn("One", "A")
    app.session.delete(app.session.chat.id)
    app.settle()
    assert app.causes == ["no_permission"] and "still on the disk" in app.session.findings[0].title
