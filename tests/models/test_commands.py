import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from gguf import GGMLQuantizationType as Type

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.cli.main import run
from radeonchat.runtime import Runtime
from tests.support.hub import TOKEN
from tests.support.model_files import add_blob, ollama_manifest, put, write_model
from tests.support.shapes import write_shape


@pytest.fixture
def command(capsys):
    def call(*arguments, status=0):
        assert run([*map(str, arguments)]) == status
        printed = capsys.readouterr()
        call.stderr = printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return call


@pytest.fixture
def published(hub, tmp_path):
    kinds = (Type.Q4_0, Type.F16)
    files = {f"m-{k.name}.gguf": write_shape("tiny-llama", tmp_path / k.name, type=k) for k in kinds}
    return hub.add("a/m", files, licence="gemma")


def test_search_list_pull_and_delete(command, published):
    assert "radeonchat pull" in command("models")
    assert "a/m" in command("models", "--search", "m")
    listing = command("pull", "a/m", "--list", "--json")
    assert (listing["licence"], listing["preselected"]) == ("gemma", "Q4_0")
    assert [row["name"] for row in listing["quantisations"]] == ["Q4_0", "F16"]
    path = Path(command("pull", "a/m", "--json")["path"])
    assert "licence gemma" in command.stderr
    (row,) = command("models", "--json")
    assert (row["name"], row["path"], row["source"], row["bytes"]) == (
        "m-Q4_0",
        str(path),
        "RadeonChat",
        path.stat().st_size,
    )
    assert command("models", "--delete", "a/m", "--json") == []
    assert not path.exists()


def test_a_file_address_into_a_chosen_folder(command, hub, published, tmp_path):
    printed = command("pull", f"{hub.url}/a/m/blob/main/m-F16.gguf", "--folder", tmp_path / "big disk")
    assert printed.strip() == str(tmp_path / "big disk/a/m/m-F16.gguf")
    assert "m-F16" in command("models")


def test_a_token_opens_a_gated_repository_and_is_written_nowhere(command, published, monkeypatch, home):
    published.gated = True
    assert command("pull", "a/m:f16", "--json", status=1)["error"]["cause"] == "gated_repo"
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert TOKEN not in command("pull", "a/m:f16") + command.stderr
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_an_unknown_architecture_takes_force(command, hub, tmp_path):
    hub.add("a/new", {"new.gguf": write_model(tmp_path / "new.gguf", "novel")})
    assert "--force" in command("pull", "a/new", "--json", status=1)["error"]["message"]
    assert Path(command("pull", "a/new", "--force", "--json")["path"]).exists()


def test_added_folders_are_remembered_and_trouble_goes_to_stderr(command, tmp_path):
    write_shape("tiny-llama", tmp_path / "good.gguf")
    (tmp_path / "bad.gguf").write_text("<html>")
    command("models", "--add-folder", tmp_path)
    assert [row["name"] for row in command("models", "--json")] == ["good"]
    assert "bad.gguf is not a usable model: it is a web page" in command.stderr
    assert command("models", "--all", "--json")[1]["problem"]["cause"] == "corrupt_model"
    assert command("models", "--delete", "good", "--json", status=1)["error"]["cause"] == "not_ours"
    assert command("models", "--remove-folder", tmp_path, "--json") == []


def test_a_model_in_ollamas_store_answers_by_its_name(command, smol_model):
    store = Path.home() / ".ollama/models"
    layers = {"model": add_blob(store, smol_model.read_bytes()), "system": add_blob(store, b"Be terse.")}
    put(store / "manifests/registry.ollama.ai/library/smol/latest", ollama_manifest(**layers))
    question = "What is the capital of France?"
    assert "Paris" in command(
        "ask", "smol", question, "--temperature", 0, "--max-tokens", 8, "--backend", "cpu"
    )
    shutil.rmtree(store)


def test_a_path_in_other_alphabets_is_listed_loaded_and_remembered(command, tmp_path, monkeypatch):
    folder = tmp_path / "Модели 模型"
    (folder / "temp é").mkdir(parents=True)
    monkeypatch.setenv("RADEONCHAT_HOME", str(folder / "настройки"))
    for name in ("TEMP", "TMP", "TMPDIR"):
        monkeypatch.setenv(name, str(folder / "temp é"))
    path = write_shape("tiny-llama", folder / "tiny é.GGUF")
    command("models", "--add-folder", folder)
    assert [(row["name"], row["path"]) for row in command("models", "--json")] == [("tiny é", str(path))]
    assert command("ask", "tiny é", "Hi", "--max-tokens", 3, "--backend", "cpu", "--json")["tokens"] > 0
    with closing(Runtime(settings := SettingsStore())) as runtime:
        runtime.load(path, LoadOptions(backend="cpu")).result(300)
    settings.flush()
    assert SettingsStore().current.last_model == str(path)
    path.unlink()
    assert str(path) in command("ask", path, "Hi", "--json", status=1)["error"]["message"]
