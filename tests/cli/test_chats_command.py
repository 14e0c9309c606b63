import json
from pathlib import Path

from radeonchat.base import folders
from radeonchat.cli.main import run
from tests.chat.sql import run_sql

SAMPLES = Path(__file__).parents[1] / "chat"


def chats(capsys, *arguments, status=0):
    assert run(["chats", *map(str, arguments), "--json"]) == status
    return json.loads(capsys.readouterr().out)


def test_both_formats_are_imported_listed_and_exported_with_the_first_ones_field_names(capsys, tmp_path):
    assert chats(capsys, "list") == [] and not folders.data_dir().exists()
    assert chats(capsys, "import", SAMPLES / "format-1/export.json")["imported"] == 2
    assert chats(capsys, "import", SAMPLES / "format-2/export.json")["imported"] == 1
    listed = [(chat["title"], chat["folder"], chat["messages"]) for chat in chats(capsys, "list")]
    assert listed == [("Ferry times", "", 5), ("北京", "", 2), ("Ferry times", "Travel", 4)]
    assert chats(capsys, "export", tmp_path / "all.json")["chats"] == 3
    exported = json.loads((tmp_path / "all.json").read_bytes())
    old = {
        whole["chat"]["id"]: whole
        for whole in json.loads((SAMPLES / "format-1/export.json").read_bytes())["chats"]
    }
    for whole in exported["chats"][:2]:
        before = old[whole["chat"]["id"]]
        assert whole["messages"] == before["messages"] and whole["chat"]["title"] == before["chat"]["title"]
    again = chats(capsys, "import", tmp_path / "all.json")
    assert (exported["version"], again["imported"], again["already_here"]) == (2, 0, 3)
    assert run(["chats", "list"]) == 0 and "Travel" in capsys.readouterr().out


def test_an_export_that_lacks_something_fails_and_keeps_the_rest(capsys, tmp_path):
    chats(capsys, "import", SAMPLES / "format-1/export.json")
    run_sql(
        database := folders.data_dir() / "chats.sqlite",
        "UPDATE messages SET body = '{' WHERE body LIKE '%天气%'",
    )
    error = chats(capsys, "export", tmp_path / "all.json", status=1)["error"]
    assert error["cause"] == "export_incomplete" and "北京" in error["message"]
    assert len(json.loads((tmp_path / "all.json").read_bytes())["chats"]) == 2
    assert chats(capsys, "export", database, status=1)["error"]["cause"] == "invalid_request"
    assert len(chats(capsys, "list")) == 2


def test_an_export_that_finds_the_database_damaged_is_no_success(capsys, tmp_path):
    chats(capsys, "import", SAMPLES / "format-1/export.json")
    database = folders.data_dir() / "chats.sqlite"
    database.write_bytes(database.read_bytes()[:-5000])
    assert chats(capsys, "export", tmp_path / "all.json", status=1)["error"]["cause"] == "export_incomplete"


def test_a_cache_that_cannot_be_cleared_is_no_success(capsys):
    (folders.cache_dir() / "documents/ask-1.sqlite").mkdir(parents=True)
    assert "ask-1.sqlite" in chats(capsys, "clear-cache", status=1)["error"]["message"]
