"""Getting the window open, or saying why it cannot be. Qt is imported only once that can be told."""

import faulthandler
import gc
import logging
import os
import signal
import sys
from contextlib import suppress

from radeonchat.base import folders
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.program import APP_NAME, COMMANDS, TRAY_FLAG

_MAX_CRASH_LOG_BYTES = 2**20

log = logging.getLogger(__name__)


class _LogStarter(logging.Handler):
    """Opens the log at its first record, which seldom comes before the first frame."""

    def emit(self, record: logging.LogRecord) -> None:
        from radeonchat.base.logs import start_logging

        start_logging("window")  # which replaces this handler
        logging.getLogger("radeonchat").handle(record)


def open_window(arguments: list[str]) -> int:
    gc.disable()  # starting makes many objects and no garbage; `application` turns it on again
    logging.getLogger("radeonchat").setLevel(logging.INFO)
    logging.getLogger("radeonchat").addHandler(_LogStarter())
    _record_crashes()
    in_tray = arguments == [TRAY_FLAG]
    if len(arguments) > 1:
        fix = f"Put a path with spaces in quotes. The commands are {', '.join(COMMANDS)}."
        report_failure(
            Finding("usage", f"“{arguments[0]}” is no command, and the window takes one model.", fix)
        )
        return 2
    if not _has_display() and not os.environ.get("QT_QPA_PLATFORM"):
        fix = "The command line needs none: see radeonchat --help."
        report_failure(Finding("no_display", "There is no display to open the window on.", fix))
        return 1
    # Qt's event loop would swallow Ctrl+C. Chats are saved as they change, so ending at once loses nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        from radeonchat.ui.startup.application import run

        return run(arguments[0] if arguments and not in_tray else "", _qt_gave_up, in_tray=in_tray)
    except RadeonChatError as error:
        report_failure(error.finding)
    except Exception as error:
        log.exception("the window failed")
        missing = _missing_libraries() if isinstance(error, ImportError) else None
        fix = f"The log in {folders.log_dir()} has the details."
        report_failure(missing or Finding("unknown", f"{APP_NAME} could not start: {error}.", fix))
    return 1


def report_failure(finding: Finding) -> None:
    """In the log and on the terminal, and in a dialog of the system's own when no terminal is watching."""
    log.error("%s %s", finding.message, finding.detail)
    if sys.stderr is not None:
        print(f"radeonchat: {finding.message}", file=sys.stderr, flush=True)
    if sys.platform == "win32":
        if sys.stderr is None:
            import ctypes

            ctypes.windll.user32.MessageBoxW(None, finding.message, APP_NAME, 0x10)
    elif _has_display() and not (sys.stderr and sys.stderr.isatty()):
        _desktop_dialog(finding.message)


def _desktop_dialog(text: str) -> None:
    import html
    import subprocess

    commands = (
        ["zenity", "--error", "--no-markup", f"--title={APP_NAME}", f"--text={text}"],
        [
            "kdialog",
            "--title",
            APP_NAME,
            "--error",
            f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>",
        ],
        ["xmessage", "-center", "-title", APP_NAME, f" {text}"],
        ["notify-send", "--", APP_NAME, html.escape(text)],
    )
    # The system's programs must not load a packaged app's libraries.
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    for command in commands:
        with suppress(OSError):
            quiet = subprocess.DEVNULL
            subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment)
            return


def _qt_gave_up(reason: str) -> None:
    """Qt is about to abort, having found no way to put a window on the screen."""
    fix = "Check that a desktop is running and that QT_QPA_PLATFORM, if set, is right."
    unexplained = Finding("no_display", "The window could not connect to the display.", fix, detail=reason)
    report_failure(_missing_libraries() or unexplained)
    os._exit(1)


def _has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _missing_libraries() -> Finding | None:
    from radeonchat.ui.startup.system_libraries import missing_libraries

    return missing_libraries(x11=bool(os.environ.get("DISPLAY"))) if sys.platform == "linux" else None


def _record_crashes() -> None:
    path = folders.log_dir() / "crash.log"
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = "w" if path.exists() and path.stat().st_size > _MAX_CRASH_LOG_BYTES else "a"
        faulthandler.enable(path.open(mode, encoding="utf-8"))
