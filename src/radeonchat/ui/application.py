"""Starts and ends, in order, what the window needs: Qt, the settings and the runtime."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

import PySide6
from PySide6.QtCore import QMessageLogContext, QtMsgType, qInstallMessageHandler
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from radeonchat.base.program import APP_NAME
from radeonchat.base.settings import SettingsStore
from radeonchat.ui.single_instance import SingleInstance

if TYPE_CHECKING:
    from radeonchat.runtime import Runtime

log = logging.getLogger(__name__)


def run(model: str, on_no_display: Callable[[str], None]) -> int:
    app = _start_qt(on_no_display)
    with ExitStack() as ending:
        instance = SingleInstance()
        if not instance.claim(model):
            return 0
        ending.callback(instance.release)

        from radeonchat.ui import theme
        from radeonchat.ui.window.main_window import MainWindow

        settings = SettingsStore()
        ending.callback(settings.flush)
        theme.apply_theme(app, settings.current.theme, settings.current.zoom)
        app.setWindowIcon(QIcon(str(Path(__file__).with_name("icon.svg"))))
        window = MainWindow(partial(_start_runtime, settings), settings)
        ending.callback(window.shut_down)

        def on_bug(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
            window.report_bug(error)

        sys.excepthook = on_bug
        instance.summoned.connect(window.summon)
        window.started.connect(instance.listen)
        window.started.connect(_collect_garbage_again)
        window.open(model)
        return app.exec()


def _collect_garbage_again() -> None:
    gc.freeze()  # what exists by now stays, and scanning it would only make the window stutter
    gc.enable()


def _start_runtime(settings: SettingsStore) -> "Runtime":
    from radeonchat.runtime import Runtime

    return Runtime(settings)


def _start_qt(on_no_display: Callable[[str], None]) -> QApplication:
    said: list[str] = []

    def while_starting(kind: QtMsgType, context: QMessageLogContext, text: str) -> None:
        said.append(text)
        if kind == QtMsgType.QtFatalMsg:
            on_no_display("\n".join(said))

    qInstallMessageHandler(while_starting)
    QApplication.setApplicationName(APP_NAME)
    QApplication.setDesktopFileName("radeonchat")
    # PySide tells Qt this itself, but in a form that a comma or a quote in the path breaks.
    plugins = Path(PySide6.__file__).parent / ("plugins" if sys.platform == "win32" else "Qt/plugins")
    QApplication.addLibraryPath(str(plugins))
    app = QApplication(sys.argv[:1])
    qInstallMessageHandler(None)
    for text in said:
        log.info("Qt: %s", text)
    return app
