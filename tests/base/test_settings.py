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


def test_a_newer_file_that_appears_meanwhile_is_left_alone(path):
    store = SettingsStore(path)
    path.write_text(content := '{"format": 99}')
    assert refusal(store.save, theme="light").cause == "newer_format" and path.read_text() == content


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


DAMAGED_KEYS = [
    b'{"api_key":"secret",}',
    b'{"api_key":123456}',
    b'{"api_key":null}',
    b'{"api-key":"secret"}',
    b'{"apiKey":"secret","api_key":""}',
    b'{"api_kye":"secret"}',
    b'{"apiy":"secret"}',
    b'{"api_enabled  api_key":"secret"}',
    b'{"api_kye":"secret",}',
    b'{"API_KEY":"secret","api_key":"",}',
    '{"api_key":"secret","last_model":"\u00fc"}'.encode("cp1252"),
    '{"api_key":"secret",}'.encode("utf-16"),
    b'{"theme": "da',
    b'{"theme": "dark",' + bytes(512) + b'"format": 1}',
    bytes(512),
    b"",
]


@pytest.mark.parametrize("content", DAMAGED_KEYS, ids=range(len(DAMAGED_KEYS)))
@pytest.mark.parametrize("while_running", [False, True])
def test_damage_never_turns_a_key_off_at_this_start_or_the_next(path, content, while_running):
    store, problems = SettingsStore(path), []
    path.write_bytes(content)
    if while_running:
        store.on_problem = problems.append
        store.save(zoom=2.0)
    else:
        store = SettingsStore(path)
        problems.append(store.problem)
    assert store.current.api_key and ["new key" in problem.message for problem in problems] == [True]
    assert SettingsStore(path).current.api_key == store.current.api_key
    assert [kept.read_bytes() for kept in path.parent.glob("*.damaged-*")] == [content]


def test_a_damaged_file_that_shows_an_empty_key_gets_none(path):
    path.write_text('{"api_key": "",}')
    store = SettingsStore(path)
    assert (store.current.api_key, store.problem.cause) == ("", "settings_damaged")


def test_what_is_in_use_replaces_a_file_that_was_damaged_meanwhile(path):
    store = saved(path, api_key="secret", theme="dark")
    path.write_bytes(b"")
    store.save(zoom=2.0)
    assert SettingsStore(path).current == Settings(api_key="secret", theme="dark", zoom=2.0)


def test_a_key_that_was_added_above_the_empty_one_counts(path):
    path.write_text('{"api_key": "secret", "theme": "dark", "api_key": ""}')
    assert SettingsStore(path).current.api_key == "secret"


@pytest.mark.parametrize("obstacle", ["folder", "link to a drive that is not there"])
def test_a_file_that_cannot_be_read_locks_the_api_and_is_not_replaced(path, obstacle):
    path.mkdir() if obstacle == "folder" else path.symlink_to(path.parent / "drive/settings.json")
    store = SettingsStore(path)
    assert store.current.api_key and "locked" in store.problem.title
    assert refusal(store.save, theme="dark").cause == store.problem.cause and not path.is_file()


def test_a_linked_file_stays_linked(path, tmp_path):
    (dotfile := tmp_path / "dotfile.json").write_text("{}")
    path.symlink_to(dotfile)
    saved(path, theme="dark")
    assert path.is_symlink() and SettingsStore(dotfile).current.theme == "dark"


def test_an_override_is_never_stored(tmp_path):
    store = SettingsStore(tmp_path / "settings.json")
    store.override(switch_models=True)
    store.save(theme="dark")
    stored = SettingsStore(tmp_path / "settings.json").current
    assert (store.current.switch_models, stored.switch_models, stored.theme) == (True, False, "dark")


def test_a_save_that_fails_raises(tmp_path):
    (tmp_path / "file").touch()
    assert refusal(SettingsStore(tmp_path / "file/settings.json").save, theme="dark").cause == "file_error"
