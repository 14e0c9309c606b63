import subprocess
import sys

import pytest

import start
from radeonchat.ui.startup import system_libraries
from tests.support.fake_engines import write_files


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A checkout whose set-up commands are recorded, not run."""
    commands = []
    python = tmp_path / ".venv" / "python"
    python.parent.mkdir()
    python.touch()
    (tmp_path / "pyproject.toml").write_text("first")
    write_files(tmp_path, {start.FLAGS_FILE: b"flags"})
    monkeypatch.delenv("RADEONCHAT_ENGINE_INDEX", raising=False)
    for name, value in {"ROOT": tmp_path, "VENV": python.parent, "PYTHON": python}.items():
        monkeypatch.setattr(start, name, value)
    monkeypatch.setattr(subprocess, "call", lambda words, **_: commands.append(words) or 0)
    return commands


def installed(commands):
    return [words[-1] for words in commands if "install" in words]


def test_it_installs_once_and_again_when_the_requirements_change(checkout, tmp_path):
    start.install_project(with_tests=False)
    start.install_project(with_tests=False)
    start.install_project(with_tests=True)
    (tmp_path / "pyproject.toml").write_text("second")
    start.install_project(with_tests=False)
    assert installed(checkout) == [".", ".[dev]", "."]


def test_a_failed_install_says_what_it_needs_and_is_tried_again(checkout, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(subprocess, "call", lambda words, **_: int("install" in words))
        with pytest.raises(SystemExit, match="internet"):
            start.install_project(with_tests=False)
    start.install_project(with_tests=False)
    assert installed(checkout) == ["."]


def test_the_engine_is_set_up_once_for_each_source_and_the_tests_get_the_compiled_one(checkout, monkeypatch):
    for for_tests in (False, False, True):
        start.install_engine(for_tests)
    monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", "none")
    start.install_engine(for_tests=False)
    assert [words[-1] for words in checkout] == ["ready-or-compiled", "compiled"]


def test_a_failed_engine_names_the_compiler(checkout, monkeypatch):
    monkeypatch.setattr(subprocess, "call", lambda words, **_: 1)
    with pytest.raises(SystemExit, match="compiler"):
        start.install_engine(for_tests=False)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [([], True), (["my.gguf"], True), (["--test", "-x"], True), (["ask", "m", "hi"], False), (["-h"], False)],
)
def test_commands_run_on_a_machine_without_the_windows_libraries(arguments, expected):
    assert start.needs_qt(arguments) is expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has system libraries to install")
class TestSystemLibraries:
    @pytest.fixture
    def debian_without_egl(self, checkout, monkeypatch):
        monkeypatch.setattr(system_libraries, "_loads", lambda name: name != "libEGL.so.1")
        monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "debian"})
        advice = system_libraries.missing_libraries(x11=False).message
        monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: advice)

    def test_root_gets_them_installed(self, checkout, debian_without_egl, monkeypatch):
        monkeypatch.setattr("os.geteuid", lambda: 0)
        start.require_system_libraries()
        assert installed(checkout) == ["libegl1"]

    def test_anyone_else_gets_the_line(self, checkout, debian_without_egl, monkeypatch):
        monkeypatch.setattr("os.geteuid", lambda: 1000)
        with pytest.raises(SystemExit, match="sudo apt install libegl1"):
            start.require_system_libraries()
        assert checkout == []

    def test_nothing_is_done_when_none_is_missing(self, monkeypatch):
        commands = []
        monkeypatch.setattr(start, "PYTHON", sys.executable)
        monkeypatch.setattr(start, "succeeds", lambda command, **_: commands.append(command))
        monkeypatch.delenv("DISPLAY", raising=False)
        start.require_system_libraries()
        assert commands == []
