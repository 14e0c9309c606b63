import json

import pytest

from radeonchat.base import folders
from radeonchat.cli.main import run


@pytest.mark.parametrize(
    "words",
    ["models", "engines list", "plan absent", "ask absent Hi", "bench absent", "serve absent", "pull ?"],
)
def test_every_command_that_repairs_the_settings_says_so(capsys, words):
    folders.config_dir().mkdir(parents=True)
    (folders.config_dir() / "settings.json").write_text('{"api_key": "secret",}')
    run(words.split())
    assert capsys.readouterr().err.count("locked with a new key") == 1


@pytest.mark.parametrize("option", ["--add-folder", "--remove-folder"])
def test_a_change_of_folders_that_cannot_be_saved_is_a_failure(capsys, home, tmp_path, option):
    home.write_text("a file in the folder's place")
    assert run(["models", option, str(tmp_path), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["cause"] == "file_error"
