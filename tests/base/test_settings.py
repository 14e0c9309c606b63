import json

import pytest

from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.base.wishes import Wishes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "settings.json"


def saved(path, **changes):
    store = SettingsStore(path)
    store.update(**changes)
    store.flush()
    return store


def test_what_is_saved_comes_back(path):
    wishes = {"D:\\Модели 模型\\tiny é.gguf": Wishes(context=2048), "/bad\udcff.gguf": Wishes(layers=1)}
    store = saved(path, theme="dark", model_wishes=wishes)
    assert SettingsStore(path).current == store.current


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_opens(path, encoding):
    path.write_text('{\r\n"theme": "dark"}\r\n', encoding=encoding)
    store = SettingsStore(path)
    assert (store.current.theme, store.problem) == ("dark", None)


@pytest.mark.parametrize(
    "content", [b"", b"[1]", b'{"theme": "da', b"\xff\x00\xfe", b"[" * 100_000], ids=range(5)
)
def test_a_garbled_file_is_kept_aside_and_reported_once(path, content):
    path.write_bytes(content)
    store = SettingsStore(path)
    assert (store.current, store.problem.cause) == (Settings(), "settings_damaged")
    assert [kept.read_bytes() for kept in path.parent.glob("*.damaged-*")] == [content]
    assert SettingsStore(path).problem is None


def test_one_impossible_value_costs_only_itself(path):
    path.write_text('{"theme": "dark", "zoom": -3}')
    store = SettingsStore(path)
    assert (store.current.theme, store.current.zoom) == ("dark", 1.0)
    assert "zoom" in store.problem.title


def test_a_newer_file_is_left_alone(path):
    path.write_text(content := '{"format": 99, "theme": "dark"}')
    assert saved(path, theme="light").problem.cause == "newer_format"
    assert path.read_text() == content


def test_two_processes_keep_each_others_changes(path):
    first = SettingsStore(path)
    saved(path, zoom=2.0)
    first.update(theme="dark")
    first.flush()
    assert json.loads(path.read_text()).items() >= {"zoom": 2.0, "theme": "dark"}.items()
