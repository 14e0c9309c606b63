"""Starts and ends, in order, what the window needs: Qt and the app."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType

import PySide6
from PySide6.QtCore import QMessageLogContext, Qt, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from radeonchat import __version__
from radeonchat.base.program import APP_NAME
from radeonchat.ui.startup.single_instance import SingleInstance

log = logging.getLogger(__name__)


def run(model: str, on_no_display: Callable[[str], None], *, in_tray: bool = False) -> int:
    qt = _start_qt(on_no_display)
    with ExitStack() as ending:
        instance = SingleInstance()
        if not instance.claim(model):
            return 0
        ending.callback(instance.release)

        from radeonchat.app import App
        from radeonchat.ui.look import theme
        from radeonchat.ui.window.main_window import MainWindow

        app = App()
        theme.apply_theme(qt, app.settings.current.theme, app.settings.current.zoom)
        qt.setQuitOnLastWindowClosed(False)
        window = MainWindow(app)
        ending.callback(window.shut_down)

        def on_bug(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
            window.report_bug(error)

        sys.excepthook = on_bug
        instance.summoned.connect(window.summon)
        window.started.connect(instance.listen)
        window.started.connect(_on_started)
        window.ended.connect(qt.exit, Qt.ConnectionType.QueuedConnection)
        if in_tray:
            window.open_in_tray()
        else:
            window.open(model)
        return qt.exec()


def _on_started() -> None:
    log.info("%s %s has started on %s", APP_NAME, __version__, sys.platform)
    gc.freeze()  # what exists by now stays, and scanning it would only make the window stutter
    gc.enable()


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
    # Quicker than `setStyle`, for whose result PySide would build all the constants of QStyle.
    app = QApplication([*sys.argv[:1], "-style", "Fusion"])
    qInstallMessageHandler(None)
    for text in said:
        log.info("Qt: %s", text)
    return app
