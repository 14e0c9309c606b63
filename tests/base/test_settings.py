import json

import pytest

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import Settings, SettingsStore
from tests.support.model_files import refusal


@pytest.fixture
def path(tmp_path):
    return tmp_path / "settings.json"


def saved(path, **changes):
    store = SettingsStore(path)
    store.update(**changes)
    store.flush()
    return store


def test_what_is_saved_comes_back(path):
    options = {
        "D:\\Модели 模型\\tiny é.gguf": LoadOptions(context=2048),
        "/bad\udcff.gguf": LoadOptions(layers=1),
    }
    store = saved(path, theme="dark", model_wishes=options)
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
    assert (store.current, store.problem.cause) == (
        Settings(api_key=store.current.api_key),
        "settings_damaged",
    )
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


def test_numbers_as_people_type_them_are_understood(path):
    path.write_text('{"api_port": "8080", "prompt_cache_mib": 512.0, "zoom": "1.5", "api_key": "007"}')
    store = SettingsStore(path)
    assert store.current == Settings(api_port=8080, prompt_cache_mib=512, zoom=1.5, api_key="007")
    assert store.problem is None


@pytest.mark.parametrize(
    "stored",
    [
        {"prompt_cache_mib": 10**30},
        {"idle_unload_minutes": float("inf")},
        {"model_wishes": {"a.gguf": {"layers": 10**30}}},
    ],
)
def test_a_number_too_large_for_the_engine_or_a_dialog_is_reset(path, stored):
    path.write_text(json.dumps(stored))
    store = SettingsStore(path)
    assert store.current == Settings() and next(iter(stored)) in store.problem.title


def test_a_slip_in_editing_is_named_by_its_line(path):
    path.write_text('{\n"theme": "dark"\n"zoom": 2}')
    assert "at line 3" in SettingsStore(path).problem.title


@pytest.mark.parametrize(
    ("content", "locked"),
    [
        (b'{"api_key":"secret",}', True),
        (b'{"api_key":123456}', True),
        ('{"api_key":"secret","last_model":"\u00fc"}'.encode("cp1252"), True),
        ('{"api_key":"secret",}'.encode("utf-16"), True),
        (b'{"theme": "da', True),
        (b"", True),
        (b'{"api_key": "",}', False),
        (b'{"theme": "dark",}', False),
    ],
)
def test_damage_never_turns_a_key_off_at_this_start_or_the_next(tmp_path, content, locked):
    file = tmp_path / "settings.json"
    file.write_bytes(content)
    first = SettingsStore(file)
    assert bool(first.current.api_key) == locked == ("new key" in first.problem.message)
    assert SettingsStore(file).current.api_key == first.current.api_key


def test_an_override_is_never_stored(tmp_path):
    store = SettingsStore(tmp_path / "settings.json")
    store.override(switch_models=True)
    store.save(theme="dark")
    stored = SettingsStore(tmp_path / "settings.json").current
    assert (store.current.switch_models, stored.switch_models, stored.theme) == (True, False, "dark")


def test_a_save_that_fails_raises(tmp_path):
    (tmp_path / "file").touch()
    assert refusal(SettingsStore(tmp_path / "file/settings.json").save, theme="dark").cause == "file_error"
