import json
import os
import sys
import tracemalloc

import pytest
from markdown_it import MarkdownIt

from radeonchat.base.findings import RadeonChatError
from radeonchat.chat import Options
from radeonchat.chat.storage import exchange
from radeonchat.documents import Attachment


@pytest.fixture
def exported(app, tmp_path):
    app.session.set_options(Options("Be brief."))
    app.send("你好 🦙", Attachment("notes.txt", "text"))
    app.answer("First")
    app.session.regenerate(app.session.messages[-1].id)
    app.job.write(reasoning="Hmm.")
    app.answer("```py\nprint(", "length")
    app.session.new_chat()
    app.turn("Other", "B")
    app.history.exporter(app.history.chats, tmp_path / "chats.json")()
    return tmp_path / "chats.json"


@pytest.fixture
def elsewhere(exported, app, start, monkeypatch, tmp_path):
    monkeypatch.setenv("RADEONCHAT_HOME", str(tmp_path / "elsewhere"))
    return start()


def bring_in(app, path):
    report = app.history.importer(path)()
    app.settle()
    return report


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_brings_back_every_branch_and_setting(app, exported, elsewhere, encoding):
    exported.write_text(exported.read_text("utf-8"), encoding)
    assert bring_in(elsewhere, exported).title == "Imported 2 chats."
    assert elsewhere.history.chats == app.history.chats
    elsewhere.open("你好 🦙")
    chat_id = elsewhere.session.chat.id
    assert elsewhere.history.trees[chat_id].all() == app.history.trees[chat_id].all()
    assert elsewhere.search("first")


def test_importing_again_adds_nothing_and_never_overwrites(app, exported):
    app.turn("More", "C")
    assert bring_in(app, exported).message == "Imported 0 chats. Already here: 2."
    exported.write_text(exported.read_text("utf-8").replace('"B"', '"Changed"'), "utf-8")
    assert bring_in(app, exported).message == "Imported 1 chat. Already here: 1."
    assert app.texts == ["Other", "B", "More", "C"] and app.search("changed")


@pytest.mark.parametrize("word", ["Hmm.", "notes.txt"])
def test_a_chat_that_differs_only_in_reasoning_or_a_file_comes_in_too(app, exported, word):
    exported.write_text(exported.read_text("utf-8").replace(word, "Changed"), "utf-8")
    assert bring_in(app, exported).message == "Imported 1 chat. Already here: 1."


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes and links")
def test_an_export_writes_through_a_link_and_never_replaces_a_pipe(app, exported, tmp_path):
    (link := tmp_path / "link.json").symlink_to(exported)
    app.history.exporter([], link)()
    assert link.is_symlink() and not json.loads(exported.read_bytes())["chats"]
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(RadeonChatError, match="not a file"):
        app.history.exporter(None, pipe)()
    assert pipe.is_fifo()


def test_a_damaged_chat_in_the_file_hides_no_other(exported, elsewhere):
    content = json.loads(exported.read_bytes())
    content["chats"][1]["messages"][0]["role"] = 7
    content["chats"][0]["messages"][0]["parent"] = content["chats"][0]["messages"][1]["id"]  # a loop
    exported.write_text(json.dumps(content))
    message = bring_in(elsewhere, exported).message
    assert message.startswith("Imported 1 chat. Damaged, and left out: 1. Chat 2 in the file:")
    assert "messages[0].role" in message
    elsewhere.open("Other")
    assert elsewhere.texts == ["Other", "B"]


def test_a_message_that_repeats_an_id_is_kept(exported, elsewhere):
    content = json.loads(exported.read_bytes())
    messages = content["chats"][0]["messages"]
    messages.append(messages[1] | {"text": "Pasted twice"})
    exported.write_text(json.dumps(content))
    assert bring_in(elsewhere, exported).message == "Imported 2 chats."
    assert elsewhere.search("pasted")
    assert bring_in(elsewhere, exported).message == "Imported 0 chats. Already here: 2."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "bad_import"),
        (b"\xff\x00\x89PNG", "bad_import"),
        (b"[" * 100_000, "bad_import"),
        (b'{"format": "other", "version": 1}', "bad_import"),
        (b'{"format": "radeonchat-chats", "version": 1, "chats": [{"chat"', "bad_import"),
        (b'{"format": "radeonchat-chats", "version": 1, "chats": [{"chat": 7}]}', "bad_import"),
        (b'{"format": "radeonchat-chats", "version": 1, "Chats": []}', "bad_import"),
        (b'{"format": "radeonchat-chats", "version": 3}', "newer_format"),
        (b" " * 200_001, "too_large"),
        (None, "file_not_found"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_export_is_refused_with_the_reason(app, tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(exchange, "MAX_IMPORT_BYTES", 200_000)
    if content is not None:
        (tmp_path / "x.json").write_bytes(content)
    with pytest.raises(RadeonChatError) as refusal:
        bring_in(app, tmp_path / "x.json")
    assert refusal.value.finding.cause == cause and not app.history.chats


def test_markdown_shows_the_branch_on_show(exported, start, tmp_path):
    app = start()
    app.history.exporter(app.history.chats[1:], tmp_path / "chat.md")()
    assert (tmp_path / "chat.md").read_text("utf-8") == (
        "# 你好 🦙\n\n## System prompt\n\nBe brief.\n\n## You\n\n*Attached: notes.txt*\n\n你好 🦙\n\n"
        "## Tiny\n\n> **Reasoning**\n>\n> Hmm.\n\n```py\nprint(\n```\n"
    )


def test_an_import_takes_little_more_memory_than_its_file(app, tmp_path):
    message = {"id": "1", "role": "user", "text": "word " * 4000 + "🦙"}
    chats = [{"chat": {"id": str(number), "title": "t"}, "messages": [message]} for number in range(100)]
    content = json.dumps({"format": "radeonchat-chats", "version": 1, "chats": chats}, ensure_ascii=False)
    size = (tmp_path / "large.json").write_bytes(content.encode())
    tracemalloc.start()
    try:
        assert bring_in(app, tmp_path / "large.json").title == "Imported 100 chats."
        assert tracemalloc.get_traced_memory()[1] < 2 * size
    finally:
        tracemalloc.stop()


def test_bytes_that_are_no_text_cost_only_their_chat(exported, elsewhere):
    exported.write_bytes(exported.read_bytes().replace(b"First", b"F\xe9rst"))
    assert bring_in(elsewhere, exported).message == (
        "Imported 1 chat. Damaged, and left out: 1. Chat 2 in the file: Invalid UTF-8 encoded string."
    )


def test_a_longer_export_of_a_chat_makes_one_copy_however_often_it_is_imported(
    app, exported, start, monkeypatch, tmp_path, home
):
    app.turn("More", "C")
    app.history.exporter(None, longer := tmp_path / "longer.json")()
    monkeypatch.setenv("RADEONCHAT_HOME", str(tmp_path / "elsewhere"))
    app = start()
    for path in (exported, longer, longer, exported, longer):
        bring_in(app, path)
    assert sorted(chat.name for chat in app.history.chats) == ["Other", "Other", "你好 🦙"]
    app.session.delete(json.loads(exported.read_bytes())["chats"][0]["chat"]["id"])  # the shorter one
    assert bring_in(app, longer).message == "Imported 0 chats. Already here: 2."
    app.history.exporter(None, with_the_copy := tmp_path / "back.json")()
    monkeypatch.setenv("RADEONCHAT_HOME", str(home))
    assert bring_in(start(), with_the_copy).message == "Imported 0 chats. Already here: 2."


def test_an_import_that_fills_the_disk_says_how_far_it_got_and_can_be_finished(app, tmp_path):
    message = {"id": "1", "role": "user", "text": "word " * 10_000}
    chats = [{"chat": {"id": str(number), "title": "t"}, "messages": [message]} for number in range(20)]
    file = tmp_path / "large.json"
    file.write_text(json.dumps({"format": "radeonchat-chats", "version": 1, "chats": chats}))
    app.history.archive.use(lambda store: store.connection.execute("PRAGMA max_page_count = 200").close())
    with pytest.raises(RadeonChatError, match=r"stopped after \d+ chats\. The disk is full"):
        bring_in(app, file)
    bring_in(app, file)
    assert len(app.history.chats) == 20


@pytest.mark.parametrize(
    "cut",
    ["~~~py\nx", "````md\n```\nx\n```", "- a\n  ```\n  x", "> ```\n> x", "```\nx\n```", "<!-- x", "<pre>"],
)
def test_a_reply_that_was_cut_off_swallows_no_later_message(app, tmp_path, cut):
    app.turn("One", cut)
    app.turn("Two", "B")
    app.history.exporter(None, tmp_path / "chat.md")()
    assert MarkdownIt().render((tmp_path / "chat.md").read_text()).count("<h2>You</h2>") == 2
