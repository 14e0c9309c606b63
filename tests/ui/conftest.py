"""The real main window, and the things that a user does to it."""

import gc

import pytest
import shiboken6
from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QObject, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QTextEdit

from radeonchat.app import App
from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import detect
from radeonchat.runtime import Runtime
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.look import theme
from radeonchat.ui.window.main_window import MainWindow
from tests.support.scripted import PATIENCE_SECONDS, ScriptedReplies


@pytest.fixture(autouse=True)
def every_qt_object_has_an_owner(qapp):
    """Python collects garbage on any thread, and a QObject destroyed off the GUI thread corrupts the heap."""
    gc.freeze()  # hides what is older than the test from `get_objects`
    gc.disable()
    yield
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    ownerless = [
        type(each).__name__
        for each in gc.get_objects()
        if issubclass(type(each), QObject)
        and not isinstance(each, QEventLoop)  # pytest-qt's, which the collection below takes
        and shiboken6.isValid(each)
        and shiboken6.ownedByPython(each)
    ]
    gc.collect()
    gc.unfreeze()
    gc.enable()
    assert not ownerless, "give these a Qt parent, or delete them"


@pytest.fixture
def bridge_to(qapp):
    """bridge_to(runtime) is the window's bridge, for a part that is tested without the window."""
    owner = QObject()
    yield lambda runtime, settings=None: RuntimeBridge(App(settings, lambda _: runtime), owner)
    for bridge in owner.children():
        bridge.close()
    owner.deleteLater()


class RuntimeWithScript(ScriptedReplies, Runtime):
    pass


class User:
    def __init__(self, qtbot, runtime_class, model, detect):
        self._qtbot = qtbot
        self.settings = SettingsStore()
        theme.apply_theme(QApplication.instance(), self.settings.current.theme, self.settings.current.zoom)
        self.runtime = runtime_class(self.settings, detect)
        self.window = window = MainWindow(App(self.settings, lambda _: self.runtime))
        self.session, self.composer, self.sidebar = window.session, window.view.composer, window.sidebar
        window.open(str(model))
        window.activateWindow()
        self.wait(lambda: window.isActiveWindow() and not self.session.restoring)

    def leave(self):
        self.window.close()
        self.window.shut_down()
        self.settings.flush()
        self.window.hide()
        self.window.deleteLater()

    def wait(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_SECONDS * 1000)

    def type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)

    def press(self, keys):
        QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(keys))

    def click(self, name, inside=None):
        def found():
            buttons = (inside or self.window).findChildren(QAbstractButton)
            return [
                b
                for b in buttons
                if b.isVisible() and b.isEnabled() and name in (b.text().strip(), b.accessibleName())
            ]

        self.wait(found)
        QTest.mouseClick(found()[0], Qt.MouseButton.LeftButton)

    def paste(self, text):
        QApplication.clipboard().setText(text)
        self.press("Ctrl+V")

    def drop(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(path) for path in paths])
        rest = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
        QApplication.sendEvent(self.window, QDragEnterEvent(QPointF(400, 200), *rest))
        QApplication.sendEvent(self.window, QDropEvent(QPointF(400, 200), *rest))

    def ask(self, question):
        self.type(question)
        self.press("Return")
        self.wait(lambda: not self.composer.box.text())

    def turn(self, question, answer):
        """With a scripted runtime."""
        self.ask(question)
        self.answer(answer)

    @property
    def job(self):
        """The scripted reply that is under way, once it has been asked for."""
        self.wait(lambda: self.runtime.jobs and not self.runtime.jobs[-1].job.done())
        return self.runtime.jobs[-1]

    def write(self, text):
        self.job.write(text)
        return self.job

    def answer(self, text, *ending):
        self.write(text).finish(*ending)
        self.wait(lambda: not self.session.busy)

    def choose(self, *names):
        """From the menu that is open, and then from its submenus."""
        menu = opened = QApplication.activePopupWidget()
        for name in names:
            action = next(action for action in menu.actions() if action.text() == name)
            menu = action.menu()
        opened.close()
        action.trigger()

    def sees(self, text):
        labels = [label.text() for label in self.window.findChildren(QLabel) if label.isVisible()]
        pages = [page.toPlainText() for page in self.window.findChildren(QTextEdit) if page.isVisible()]
        return any(text in shown for shown in labels + pages)

    def banner(self, cause):
        def found():
            return [
                banner for finding, banner in self.window.view.banners.shown.items() if finding.cause == cause
            ]

        self.wait(found)
        return found()[0]

    def dialog(self):
        self.wait(QApplication.activeModalWidget)
        return QApplication.activeModalWidget()

    def back_to_window(self):
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)

    @property
    def listed(self):
        return [row.title for row in self.sidebar.list.rows.rows]


@pytest.fixture
def open_app(qtbot, qapp):
    """Opens the window, after closing the one before. Replies are scripted unless `real` is set.

    `root` holds a described machine.
    """
    users = []

    def open_app(model="", *, real=False, root=None):
        if users:
            users.pop().leave()
        users.append(User(qtbot, Runtime if real else RuntimeWithScript, model, lambda: detect(root)))
        return users[0]

    yield open_app
    if users:
        users.pop().leave()
    theme.apply_theme(qapp)
