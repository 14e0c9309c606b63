"""The installer and the zip, in a new Wine prefix with no Python."""

import os
import shutil
import subprocess
import zipfile
from functools import partial
from pathlib import Path

import wine
from build_engine import lavapipe
from build_windows import INSTALLER, NAME
from toolbox import CACHE, DIST, VERSION, emptied

from checks import using
from checks.features import call_a_tool, use_commands
from tests.support import downloads

PREFIX = CACHE / "check-windows"
DRIVE = PREFIX / "drive_c"
USER = "Zoë Müller"  # Wine cannot follow a shortcut whose target is outside its code page
PROFILE = DRIVE / "users" / USER
INSTALLED = PROFILE / "AppData/Local/Programs/RadeonChat"
DATA = PROFILE / "AppData/Local/radeonchat"
SHORTCUT = PROFILE / "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/RadeonChat.lnk"
MODEL = DRIVE / using.MODEL_NAME
# Longer than an NSIS string (and than Wine will search), with a variable that must stay unexpanded.
OWN_PATH = ";".join([r"%USERPROFILE%\bin", *(rf"C:\tools\number {number}" for number in range(80))])


def seen(path: Path) -> str:
    return "C:\\" + "\\".join(path.relative_to(DRIVE).parts)


def settings() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "RADEONCHAT_HOME"}
    return inherited | wine.environment(PREFIX) | {"USER": USER}


def windows(*command: object, **variables: str) -> str:
    return using.result_of(["wine", *command], env=settings() | variables, cwd=DRIVE)


def start(*command: object) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        ["wine", *map(str, command)], env=settings(), stdin=quiet, stdout=quiet, stderr=quiet
    )


def radeonchat(*arguments: object) -> str:
    """By its bare name, as in a new terminal."""
    return windows("radeonchat", *arguments)


def registry() -> str:
    """The user's part, which Wine writes out once everything has ended."""
    subprocess.run(["wineserver", "--wait"], env=settings(), check=True, timeout=using.PATIENCE_S)
    return (PREFIX / "user.reg").read_text(encoding="utf-8")


def installs() -> None:
    """Through the wizard's pages."""
    os.environ["USER"] = USER
    wine.make_prefix(emptied(PREFIX))
    MODEL.parent.mkdir()
    shutil.copy(downloads.smol_model(), MODEL)
    with using.desktop(), using.leaving_nothing_running():
        setup = start(INSTALLER)
        using.window("RadeonChat Setup")
        using.press_enter("windows-setup")
        using.wait_for("the shortcut", SHORTCUT.exists)
        using.wait_for("the last page", lambda: setup.poll() == 0 or using.press_enter("windows-done"))
        using.window("^RadeonChat$")  # the last page offers to start it
        using.screenshot("windows-first-run")
    saved = registry()
    assert f'"DisplayVersion"="{VERSION}"' in saved
    assert r"Classes\\.gguf\\OpenWithProgids" in saved


def answers_in_the_window() -> None:
    """By the command registered for "Open with", which Wine itself ignores. Setup must then refuse to run."""
    assert r'RadeonChat-Desktop.exe\" \"%1\""' in registry()
    for file in DATA.glob("chats.sqlite*"):
        file.unlink()
    with using.desktop(), using.leaving_nothing_running():
        start(seen(INSTALLED / "RadeonChat-Desktop.exe"), seen(MODEL))
        using.chat_in_window(DATA, "windows-answer")
        assert start(INSTALLER, "/S").wait() == 2
        using.kill_app()
    registry()


def has_every_command() -> None:
    use_commands(radeonchat, seen(MODEL), MODEL.parent, seen(MODEL.parent))
    call_a_tool(radeonchat, seen(MODEL), DATA)


def upgrade_keeps_data() -> None:
    """Then the Start menu's entry opens the window."""
    path = f"{seen(INSTALLED)};{OWN_PATH}"
    windows("reg", "add", r"HKCU\Environment", "/v", "Path", "/t", "REG_EXPAND_SZ", "/d", path, "/f")
    (INSTALLED / "mine.txt").write_text("A file of the user's.")
    replaced = INSTALLED / "_internal" / "base_library.zip"
    replaced.write_bytes(b"of an earlier version")
    with using.desktop(), using.leaving_nothing_running():
        windows(INSTALLER, "/S")
        start("start", seen(SHORTCUT))
        using.window("RadeonChat")
    assert zipfile.is_zipfile(replaced) and (INSTALLED / "mine.txt").exists()
    assert "Paris" in using.saved_chats(DATA)
    (path,) = (line for line in registry().splitlines() if line.lower().startswith('"path"='))
    assert path.count("RadeonChat") == 1, path


def uninstalls() -> None:
    with using.desktop():
        windows(seen(INSTALLED / "Uninstall RadeonChat.exe"), "/S")
        saved = registry()
    assert [file.name for file in INSTALLED.rglob("*")] == ["mine.txt"]
    assert not SHORTCUT.exists()
    assert "Paris" in using.saved_chats(DATA) and MODEL.exists()
    assert OWN_PATH.replace("\\", "\\\\") + '"' in saved
    assert not [line for line in saved.splitlines() if "radeonchat" in line.lower() or ".gguf" in line]


def zip_answers_on_lavapipe() -> None:
    """Wine passes Vulkan on to the Linux driver."""
    folder = emptied(DRIVE / "Мои программы")
    shutil.unpack_archive(DIST / f"{NAME}.zip", folder)
    portable = partial(
        windows,
        seen(folder / NAME / "radeonchat.exe"),
        VK_DRIVER_FILES=str(lavapipe() / "share/vulkan/icd.d/lvp_icd.x86_64.json"),
        MESA_SHADER_CACHE_DIR=str(CACHE / "mesa-shaders"),
        **using.LAVAPIPE,
    )
    with using.desktop():
        reply = using.ask(portable, seen(MODEL), "--backend=vulkan", "--strict")
    assert (reply["backend"], reply["layers"]) == ("vulkan", 31), reply


STEPS = (
    installs,
    answers_in_the_window,
    has_every_command,
    upgrade_keeps_data,
    uninstalls,
    zip_answers_on_lavapipe,
)
