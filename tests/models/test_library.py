import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from radeonchat.base import folders
from radeonchat.base.settings import Settings
from radeonchat.models import cached_model, delete_model, read_model, resolve_model, scan_library
from radeonchat.models.library import header_cache
from radeonchat.models.stores import locations, walking
from tests.support.model_files import add_blob, ollama_manifest, put, refusal, write_model

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="symbolic links need a privilege there")


def scan(*added):
    return scan_library(Settings(model_folders=tuple(map(str, added))))


def listed(*added):
    return {entry.name: entry.problem.cause if entry.problem else entry.source for entry in scan(*added)}


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*") if "radeonchat" not in path.parts}


@pytest.fixture
def linux(monkeypatch):
    monkeypatch.setattr(locations, "_on_windows", lambda: False)


def add_jan(data, name, **fields):
    folder = data / "llamacpp/models" / name
    write_model(folder / "model.gguf")
    put(
        folder / "model.yml",
        json.dumps({"model_path": f"llamacpp/models/{name}/model.gguf", "name": name} | fields),
    )


def add_ollama(store, name, tmp_path, folder="manifests/registry.ollama.ai/library", **options):
    digest = add_blob(store, write_model(tmp_path / "blob", **options).read_bytes())
    put(store / folder / name.replace(":", "/"), ollama_manifest(template="sha256:" + "0" * 64, model=digest))
    return digest


@pytest.mark.parametrize("folder", ["var/lib/ollama/.ollama/models", "var/snap/ollama/common/models"])
def test_a_packaged_ollama_is_found(tmp_path, linux, system_root, folder):
    add_ollama(system_root / folder, "packaged:latest", tmp_path)
    assert listed() == {"packaged:latest": "Ollama"}


def test_every_program_is_found_in_its_usual_place_and_left_untouched(tmp_path, linux, system_root):
    user = Path.home()
    write_model(folders.models_dir() / "own-Q4_K_M.gguf")
    add_ollama(user / ".ollama/models", "llama3:8b", tmp_path)
    add_ollama(system_root / "usr/share/ollama/.ollama/models", "service:latest", tmp_path)
    write_model(user / ".lmstudio/models/pub/repo/studio.gguf")
    add_jan(user / ".local/share/Jan/data", "jan-nano")
    add_jan(user / ".local/share/Jan/data", "embedder", embedding=True)
    write_model(user / ".local/share/nomic.ai/GPT4All/forall.gguf")
    write_model(user / ".local/share/nomic.ai/GPT4All/incomplete-next.gguf")
    write_model(user / ".cache/huggingface/hub/models--org--Repo-GGUF/snapshots/abc/model.gguf")
    write_model(user / ".cache/huggingface/hub/models--org--Repo-GGUF/blobs/1.gguf.incomplete")
    write_model(user / ".cache/llama.cpp/org_repo_old.gguf")
    before = snapshot(user)
    assert listed() == {
        "own-Q4_K_M": "RadeonChat",
        "llama3:8b": "Ollama",
        "service:latest": "Ollama",
        "studio": "LM Studio",
        "jan-nano": "Jan",
        "forall": "GPT4All",
        "Repo-GGUF": "Hugging Face",
        "org_repo_old": "llama.cpp",
    }
    assert snapshot(user) == before


def test_stores_that_were_moved_are_followed(tmp_path, monkeypatch, linux, system_root):
    user = Path.home()
    for name in ("env", "unit 100%"):
        add_ollama(tmp_path / name, f"{name[:3]}:1", tmp_path)
    for name in ("pointed/models", "studio", "forall", "cpp", "extra", "hf/hub/models--a--b/snapshots/c"):
        write_model(tmp_path / name / f"{name.split('/')[0]}.gguf")
    add_jan(tmp_path / "jan", "imported", model_path=str(write_model(tmp_path / "elsewhere/x.gguf")))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "env"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "cpp"))
    unit = f'[Service]\nEnvironment="A=b" "OLLAMA_MODELS={(tmp_path / "unit 100%").as_posix()}"\n'
    put(system_root / "etc/systemd/system/ollama.service.d/override.conf", unit)
    put(user / ".lmstudio-home-pointer", json.dumps(str(tmp_path / "pointed")) + "\r\n")
    put(
        tmp_path / "pointed/settings.json",
        "\ufeff" + json.dumps({"downloadsFolder": str(tmp_path / "studio")}),
    )
    put(user / ".local/share/Jan/settings.json", {"data_folder": str(tmp_path / "jan")})
    put(user / ".config/nomic.ai/GPT4All.ini", f"[General]\nmodelPath={(tmp_path / 'forall').as_posix()}/\n")
    put(
        user / ".cache/lemonade/config.json",
        {"models_dir": "auto", "extra_models_dir": str(tmp_path / "extra")},
    )
    assert listed() == {
        "env:1": "Ollama",
        "uni:1": "Ollama",
        "pointed": "LM Studio",
        "studio": "LM Studio",
        "imported": "Jan",
        "forall": "GPT4All",
        "hf": "Hugging Face",
        "extra": "Lemonade",
        "cpp": "llama.cpp",
    }


def test_the_places_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(locations, "_on_windows", lambda: True)
    local, roaming = tmp_path / "Local #1", tmp_path / "Roaming"
    monkeypatch.setenv("LOCALAPPDATA", str(local))
    monkeypatch.setenv("APPDATA", str(roaming))
    write_model(local / "nomic.ai/GPT4All/forall.gguf")
    write_model(local / "llama.cpp/old.gguf")
    add_jan(roaming / "Jan/data", "jan")
    add_ollama(tmp_path / "D", "moved:1", tmp_path)
    (local / "Ollama").mkdir()
    with closing(sqlite3.connect(local / "Ollama/db.sqlite")) as database, database:
        database.execute("CREATE TABLE settings (models TEXT)")
        database.execute("INSERT INTO settings VALUES (?)", (str(tmp_path / "D"),))
    assert listed() == {"forall": "GPT4All", "old": "llama.cpp", "jan": "Jan", "moved:1": "Ollama"}


@pytest.mark.parametrize(
    "junk", ["", "{", "[1]", '{"downloadsFolder": 5}', "\0", "[" * 50_000, '"~nobody9/x']
)
def test_broken_settings_of_other_programs_hide_nothing(linux, junk):
    user = Path.home()
    write_model(user / ".lmstudio/models/a/b/kept.gguf")
    for name in (
        ".lmstudio-home-pointer",
        ".lmstudio/settings.json",
        ".config/nomic.ai/GPT4All.ini",
        ".local/share/Jan/data/llamacpp/models/x/model.yml",
        ".cache/lemonade/config.json",
    ):
        put(user / name, junk[:100] if name.endswith(".yml") else junk)
    assert listed() == {"kept": "LM Studio"}


@pytest.mark.parametrize("line", ["a: !!bool maybe", "a: !!timestamp soon", r'model_path: "\ud800"'])
def test_an_odd_record_of_jans_hides_no_other_model(linux, line):
    data = Path.home() / ".local/share/Jan/data"
    add_jan(data, "kept")
    put(data / "llamacpp/models/odd/model.yml", line)
    put(data.parent / "settings.json", {"data_folder": "/\ud800"})
    assert listed()["kept"] == "Jan"


def test_ollama_names_lists_and_damage(tmp_path):
    store, v2 = Path.home() / ".ollama/models", "manifests-v2/ollama.com/library"
    old = add_ollama(store, "both:1", tmp_path, rows=1)
    new = add_ollama(store, "both:1", tmp_path, v2, rows=2)
    add_ollama(store, "repo:Q4", tmp_path, "manifests/hf.co/someone", rows=3)
    add_ollama(store, "twin:latest", tmp_path, "manifests/registry.ollama.ai/someone", rows=3)
    plain = add_blob(store, write_model(tmp_path / "plain", rows=4).read_bytes())
    members = [
        {"runner": "mlx", "digest": "sha256:" + "1" * 64},
        {"runner": "ggml", **ollama_manifest(model=old)},
        {"runner": "llamacpp", "digest": add_blob(store, json.dumps(ollama_manifest(model=plain)).encode())},
    ]
    put(store / v2 / "listed/1", {"manifests": members})
    put(store / v2 / "tensors/1", ollama_manifest(tensor=old))
    put(store / v2 / "escape/1", ollama_manifest(model="sha256:../../../x"))
    put(store / v2 / "lost/1", ollama_manifest(model="sha256:" + "2" * 64))
    put(store / v2 / "garbled/1", "{")
    assert listed() == {
        "both:1": "Ollama",
        "hf.co/someone/repo:Q4": "Ollama",
        "listed:1": "Ollama",
        "lost:1": "file_not_found",
        "garbled:1": "corrupt_model",
    }
    assert resolve_model("both:1", Settings()).name == new.replace(":", "-")
    assert resolve_model("listed:1", Settings()).name == plain.replace(":", "-")
    assert resolve_model("someone/twin", Settings()) == resolve_model("hf.co/someone/repo:Q4", Settings())


def test_a_split_model_is_one_entry_and_a_missing_part_is_named(tmp_path):
    first = write_model(tmp_path / "m.gguf", parts=2)
    second = tmp_path / "m-00002-of-00002.gguf"
    (entry,) = scan(tmp_path)
    assert (entry.name, entry.path, entry.bytes) == ("m", first, first.stat().st_size + second.stat().st_size)
    model = read_model(second)
    assert (model.path, model.parts, len(model.tensors)) == (first, (first, second), 3)
    second.unlink()
    finding = refusal(read_model, first)
    assert finding.cause == "missing_shard"
    assert second.name in finding.title
    assert listed(tmp_path) == {"m": "missing_shard"}


def test_a_projector_is_known_by_its_header(tmp_path):
    write_model(tmp_path / "m.gguf")
    shutil.copy(write_model(tmp_path / "mmproj-m-f16.gguf", "clip"), tmp_path / "other.gguf")
    assert listed(tmp_path) == {"m": "Folder"}
    finding = refusal(read_model, tmp_path / "other.gguf")
    assert finding.cause == "not_a_chat_model"
    assert "vision projector" in finding.title


def test_only_chat_models_are_listed(tmp_path):
    extra_head = {"qwen35.nextn_predict_layers": 1}
    write_model(tmp_path / "search.gguf", "nomic-bert")
    write_model(tmp_path / "pooled.gguf", "qwen3", keys={"qwen3.pooling_type": 3})
    write_model(tmp_path / "lora.gguf", keys={"general.type": "adapter"})
    write_model(tmp_path / "calibration.gguf", keys={"general.type": "imatrix"})
    write_model(tmp_path / "helper.gguf", "eagle3")
    write_model(tmp_path / "mtp-gemma.gguf")
    write_model(tmp_path / "MTP/gemma-Q8_0-MTP.gguf")
    write_model(tmp_path / "head.gguf", "qwen35", blocks=[1], keys=extra_head)
    for unfinished in ("a.gguf.part", "b.gguf.crdownload", "downloading_c.gguf.part", "._whole.gguf"):
        write_model(tmp_path / unfinished)
    write_model(tmp_path / "whole-mtp-q4.gguf", "qwen35", keys=extra_head)
    write_model(tmp_path / "Whole-MTP-Q8_0.gguf")
    assert listed(tmp_path).keys() == {"whole-mtp-q4", "Whole-MTP-Q8_0"}


def test_trouble_is_shown_last_with_its_reason_and_hides_nothing(tmp_path):
    good = write_model(tmp_path / "zebra.gguf")
    (tmp_path / "cut.gguf").write_bytes(good.read_bytes()[:-100])
    write_model(tmp_path / "future.gguf", "novel")
    assert list(listed(tmp_path / "unplugged", tmp_path).items()) == [
        ("zebra", "Folder"),
        ("cut", "corrupt_model"),
        ("future", "unsupported_architecture"),
        ("unplugged", "folder_missing"),
    ]


def test_a_folder_that_may_not_be_read_is_reported(tmp_path, monkeypatch):
    write_model(tmp_path / "open/m.gguf")
    (tmp_path / "locked").mkdir()
    scandir = os.scandir

    def guarded(path):
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert listed(tmp_path) == {"m": "Folder", "locked": "no_permission"}


def test_an_endless_folder_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "MAX_NAMES_PER_STORE", 2)
    for name in "abcd":
        write_model(tmp_path / "all" / name / "m.gguf")
    assert listed(tmp_path / "all") == {"all": "too_large"}


@needs_links
def test_links_loops_and_odd_names(tmp_path):
    real = write_model(tmp_path / "Модели 模型/tiny é.GGUF")
    write_model(tmp_path / "raw").rename(tmp_path / os.fsdecode(b"latin \xe9.gguf"))
    (real.parent / "up").symlink_to(tmp_path)
    (real.parent / "z soft.gguf").symlink_to(real)
    (real.parent / "z hard.gguf").hardlink_to(real)
    (tmp_path / "self.gguf").symlink_to(tmp_path / "self.gguf")
    (tmp_path / "unplugged.gguf").symlink_to(tmp_path / "gone/x.gguf")
    expected = {
        "latin \ufffd": "Folder",
        "tiny é": "Folder",
        "self": "file_error",
        "unplugged": "file_not_found",
    }
    assert listed(tmp_path, real.parent) == expected
    assert resolve_model("Z HARD", Settings(model_folders=(str(tmp_path),))) == real


@needs_links
def test_a_split_model_in_the_hub_cache_keeps_its_snapshot_path(tmp_path):
    repo = Path.home() / ".cache/huggingface/hub/models--org--big"
    write_model(tmp_path / "big.gguf", parts=2)
    for commit in ("aaa", "bbb"):
        (repo / "snapshots" / commit).mkdir(parents=True)
        for part in tmp_path.glob("*.gguf"):
            (repo / "snapshots" / commit / part.name).symlink_to(part)
    (entry,) = scan()
    assert entry.path == repo / "snapshots/aaa/big-00001-of-00002.gguf"
    assert resolve_model("org/big", Settings()) == entry.path


def test_names_are_unique_and_resolve(tmp_path):
    for name in ("a/Qwen-Q4_0", "a/Qwen-Q8_0", "b/Qwen-Q8_0", "b/Solo-F16"):
        write_model(tmp_path / f"{name}.gguf")
    settings = Settings(model_folders=(str(tmp_path),))
    entries = scan_library(settings)
    assert [resolve_model(entry.name, settings) for entry in entries] == [entry.path for entry in entries]
    assert len(entries) == 4
    assert resolve_model("solo", settings) == resolve_model(str(tmp_path / "b/Solo-F16.gguf"), settings)
    assert resolve_model("qwen:q4_0", settings).name == "Qwen-Q4_0.gguf"
    assert refusal(resolve_model, "qwen", settings).cause == "ambiguous_model"
    assert refusal(resolve_model, "Solo-F1", settings).fix == "Did you mean Solo-F16?"
    for absent in ("", "x" * 5000, "a\0b", str(tmp_path), str(tmp_path / "no.gguf")):
        assert refusal(resolve_model, absent, settings).cause == "file_not_found"


def test_a_second_scan_opens_only_what_changed(tmp_path, monkeypatch):
    paths = [
        write_model(tmp_path / f"{n}.gguf", keys={"llama.attention.head_count_kv": [1, 2]}) for n in "abc"
    ]
    first, opened, read = scan(tmp_path), [], header_cache.read_file_header
    monkeypatch.setattr(header_cache, "read_file_header", lambda path: opened.append(path) or read(path))
    assert scan(tmp_path) == first
    assert cached_model(paths[0]) == read_model(paths[0])
    write_model(paths[1], rows=16)
    assert scan(tmp_path)[1].bytes > first[1].bytes
    assert opened == [paths[1]]


def test_a_garbled_or_unwritable_cache_changes_nothing(tmp_path):
    write_model(tmp_path / "m.gguf")
    first = scan(tmp_path)
    (record,) = (folders.cache_dir() / "headers").iterdir()
    record.write_bytes(record.read_bytes().replace(b"llama", b"lla_a"))
    assert scan(tmp_path) == first
    shutil.rmtree(record.parent)
    record.parent.write_text("in the way")
    assert scan(tmp_path) == first


def test_a_model_that_we_did_not_download_cannot_be_deleted():
    path = write_model(folders.models_dir() / "dropped-in.gguf")
    assert not scan()[0].deletable
    assert refusal(delete_model, path).cause == "not_ours"
    assert path.exists()
