"""The bundle's entry point. It takes the bundle off the library search path, which children inherit."""

import ctypes
import os
import sys
from pathlib import Path


def restore_library_search() -> None:
    if sys.platform == "win32":
        os.add_dll_directory(sys._MEIPASS)  # this one serves Python's own modules, and is not inherited
        ctypes.windll.kernel32.SetDllDirectoryW(None)
    elif original := os.environ.get("LD_LIBRARY_PATH_ORIG"):
        os.environ["LD_LIBRARY_PATH"] = original
    elif os.environ.get("LD_LIBRARY_PATH") == sys._MEIPASS:
        del os.environ["LD_LIBRARY_PATH"]


def start() -> int:
    restore_library_search()
    if sys.platform == "win32" and sys.argv[1:] in (["--add-to-path"], ["--remove-from-path"]):
        from user_path import set_on_path

        set_on_path(str(Path(sys.executable).parent), wanted=sys.argv[1] == "--add-to-path")
        return 0
    from radeonchat.__main__ import main

    return main()


if __name__ == "__main__":
    sys.exit(start())
