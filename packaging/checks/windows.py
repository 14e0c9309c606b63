"""The installer and the zip, in a new Wine prefix with no Python."""

import os
import shutil
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import wine
from build_engine import MINGW, lavapipe
from build_windows import INSTALLER, NAME
from toolbox import CACHE, DIST, VERSION, emptied

from checks import using
from checks.features import use_every_feature
from checks.upgrades import files_in, previous_release, upgrade_keeps_chats
from tests.support import downloads

PREFIX = CACHE / "check-windows"
DRIVE = PREFIX / "drive_c"
USER = "Zoë Müller"  # Wine cannot follow a shortcut whose target is outside its code page
PROFILE = DRIVE / "users" / USER
INSTALLED = PROFILE / "AppData/Local/Programs/RadeonChat"
DATA = PROFILE / "AppData/Local/radeonchat"
SHORTCUT = PROFILE / "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/RadeonChat.lnk"
UNPACKED = DRIVE / "Мои программы"
ZIP = DIST / f"{NAME}.zip"
MODEL = PROFILE / using.MODEL_NAME
# Longer than an NSIS string (and than Wine will search), with a variable that must stay unexpanded.
OWN_PATH = ";".join([r"%USERPROFILE%\bin", *(rf"C:\tools\number {number}" for number in range(80))])


def seen(path: Path) -> str:
    return "C:\\" + "\\".join(path.relative_to(DRIVE).parts)


def settings() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "RADEONCHAT_HOME"}
    return inherited | wine.environment(PREFIX) | {"USER": USER}


def windows(*command: object) -> str:
    return using.result_of(["wine", *command], env=settings(), cwd=DRIVE)


def start(*command: object) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        ["wine", *map(str, command)], env=settings(), stdin=quiet, stdout=quiet, stderr=quiet
    )


def app(program: str = "radeonchat", **variables: str) -> using.App:
    """The installed one goes by its bare name, as in a new terminal."""
    return using.App(
        ["wine", program], PROFILE, DATA, DATA, seen, settings() | variables, f"{MINGW}-gcc-posix"
    )


def portable_app(**variables: str) -> using.App:
    return app(seen(UNPACKED / "radeonchat.exe"), **variables)


@contextmanager
def desktop() -> Iterator[None]:
    """A Wine that is still running from a command with no screen would show no window on this one."""
    wait_for_wine()
    with using.desktop():
        yield


def install(setup: Path) -> None:
    with desktop():
        windows(setup, "/S")
        wait_for_wine()


def unpack(archive: Path) -> None:
    """Over whatever is there."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(archive, scratch)
        shutil.copytree(Path(scratch, archive.stem), UNPACKED, dirs_exist_ok=True)


@contextmanager
def answering_window(folder: Path, name: str) -> Iterator[None]:
    with desktop(), using.leaving_nothing_running():
        start(seen(folder / "RadeonChat-Desktop.exe"), seen(MODEL))
        using.chat_in_window(DATA, f"windows-{name}")
        yield
        using.kill_app()
    wait_for_wine()


def chat(folder: Path, name: str) -> None:
    with answering_window(folder, name):
        pass


def wait_for_wine() -> None:
    subprocess.run(["wineserver", "--wait"], env=settings(), check=True, timeout=using.PATIENCE_S)


def registry() -> str:
    """The user's part, which Wine writes out once everything has ended."""
    wait_for_wine()
    return (PREFIX / "user.reg").read_text(encoding="utf-8")


def installs() -> None:
    """Through the wizard's pages."""
    os.environ["USER"] = USER
    wine.make_prefix(emptied(PREFIX))
    MODEL.parent.mkdir()
    shutil.copy(downloads.smol_model(), MODEL)
    with desktop(), using.leaving_nothing_running():
        setup = start(INSTALLER)
        using.window("RadeonChat Setup")
        using.press_enter("windows-setup")
        using.wait_for("the shortcut", SHORTCUT.exists)
        using.wait_for("the last page", lambda: setup.poll() == 0 or using.press_enter("windows-done"))
        using.window("^RadeonChat$")  # the last page offers to start it
        time.sleep(10)  # for the picture alone
        using.screenshot("windows-first-run")
    assert "\0" not in (INSTALLED / "THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
    saved = registry()
    assert f'"DisplayVersion"="{VERSION}"' in saved
    assert r"Classes\\.gguf\\OpenWithProgids" in saved


def answers_in_the_window() -> None:
    """By the command registered for "Open with", which Wine itself ignores. Setup must then refuse to run."""
    assert r'RadeonChat-Desktop.exe\" \"%1\""' in registry()
    with answering_window(INSTALLED, "answer"):
        assert start(INSTALLER, "/S").wait() == 2


def has_every_feature() -> None:
    use_every_feature(app())


def repairs_a_damaged_install() -> None:
    """Then the Start menu's entry opens the window."""
    path = f"{seen(INSTALLED)};{OWN_PATH}"
    windows("reg", "add", r"HKCU\Environment", "/v", "Path", "/t", "REG_EXPAND_SZ", "/d", path, "/f")
    (INSTALLED / "mine.txt").write_text("A file of the user's.")
    replaced = INSTALLED / "_internal" / "base_library.zip"
    replaced.write_bytes(b"damaged")
    with desktop(), using.leaving_nothing_running():
        windows(INSTALLER, "/S")
        start("start", seen(SHORTCUT))
        using.window("RadeonChat")
    assert zipfile.is_zipfile(replaced) and (INSTALLED / "mine.txt").exists()
    assert using.answers(DATA)
    (path,) = (line for line in registry().splitlines() if line.lower().startswith('"path"='))
    assert path.count("RadeonChat") == 1, path


def uninstalls() -> None:
    with desktop():
        windows(seen(INSTALLED / "Uninstall RadeonChat.exe"), "/S")
        saved = registry()
    assert [file.name for file in INSTALLED.rglob("*")] == ["mine.txt"]
    assert not SHORTCUT.exists()
    assert using.answers(DATA) and MODEL.exists()
    assert OWN_PATH.replace("\\", "\\\\") + '"' in saved
    assert not [line for line in saved.splitlines() if "radeonchat" in line.lower() or ".gguf" in line]


def zip_answers_in_the_window() -> None:
    emptied(UNPACKED)
    unpack(ZIP)
    chat(UNPACKED, "zip")


def zip_has_every_feature() -> None:
    use_every_feature(portable_app())


def zip_answers_on_lavapipe() -> None:
    """Wine passes Vulkan on to the Linux driver."""
    driver = {
        "VK_DRIVER_FILES": str(lavapipe() / "share/vulkan/icd.d/lvp_icd.x86_64.json"),
        "MESA_SHADER_CACHE_DIR": str(CACHE / "mesa-shaders"),
    }
    with desktop():
        reply = using.ask(portable_app(**driver, **using.LAVAPIPE), "--backend=vulkan", "--strict")
    assert (reply["backend"], reply["layers"]) == ("vulkan", 31), reply


def setup_upgrades_the_previous_release() -> None:
    """And leaves none of its files."""
    emptied(DATA)
    install(previous_release("windows", "*-setup.exe"))
    installed = app(seen(INSTALLED / "radeonchat.exe"))
    upgrade_keeps_chats(installed, lambda name: chat(INSTALLED, f"setup-{name}"), partial(install, INSTALLER))
    assert files_in(INSTALLED / "_internal") == files_in(UNPACKED / "_internal")
    assert f'"DisplayVersion"="{VERSION}"' in registry()


def zip_upgrades_the_previous_release() -> None:
    """Unpacked over it, so the files that only the previous release had are still there."""
    emptied(DATA)
    emptied(UNPACKED)
    unpack(previous_release("windows", "*.zip"))
    upgrade_keeps_chats(portable_app(), lambda name: chat(UNPACKED, f"zip-{name}"), partial(unpack, ZIP))
    use_every_feature(portable_app())


STEPS = (
    installs,
    answers_in_the_window,
    has_every_feature,
    repairs_a_damaged_install,
    uninstalls,
    zip_answers_in_the_window,
    zip_has_every_feature,
    zip_answers_on_lavapipe,
    setup_upgrades_the_previous_release,
    zip_upgrades_the_previous_release,
)
