"""Starting in the tray at login. The system's own entry is the only record of whether that is on."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from radeonchat.base.files import write_atomically
from radeonchat.base.program import APP_NAME, TRAY_FLAG, is_frozen

_RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_SWITCHED_OFF = re.compile(r"^(?:Hidden=true|X-GNOME-Autostart-enabled=false)", re.MULTILINE)


def starts_at_login() -> bool:
    with suppress(OSError):
        if sys.platform == "win32":
            import winreg

            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
                return bool(winreg.QueryValueEx(key, APP_NAME))
        return not _SWITCHED_OFF.search(_entry().read_text("utf-8", "replace"))
    return False


def set_start_at_login(wanted: bool) -> None:
    """Raises OSError."""
    if sys.platform == "win32":
        import winreg

        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key, suppress(FileNotFoundError):
            if wanted:
                winreg.SetValueEx(key, APP_NAME, 0, winreg.REG_SZ, subprocess.list2cmdline(_command()))
            else:
                winreg.DeleteValue(key, APP_NAME)
    elif wanted:
        command = " ".join(map(_quoted, _command()))
        entry = f"[Desktop Entry]\nType=Application\nName={APP_NAME}\nIcon=radeonchat\nExec={command}\n"
        write_atomically(_entry(), os.fsencode(entry))
    else:
        _entry().unlink(missing_ok=True)


def _entry() -> Path:
    return user_config_path() / "autostart" / "radeonchat.desktop"


def _command() -> list[str]:
    program = Path(sys.executable)
    if sys.platform == "win32":  # the twin that opens no console
        program = program.with_name(f"{APP_NAME}-Desktop.exe" if is_frozen() else "pythonw.exe")
    if is_frozen():  # an AppImage runs from a folder that is gone once it ends
        return [os.environ.get("APPIMAGE") or str(program), TRAY_FLAG]
    return [str(program), "-m", "radeonchat", TRAY_FLAG]


def _quoted(argument: str) -> str:
    """A desktop entry is unescaped twice: as a string, then as a command line."""
    inside = re.sub(r'["`$\\]', r"\\\g<0>", argument)
    return '"' + inside.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%") + '"'
