import threading

import pytest
from PySide6.QtCore import QObject
from shiboken6 import delete

from radeonchat.base.findings import Cancelled, failure
from radeonchat.ui.background import on_gui_thread, run_in_background

PATIENCE = 120_000


@pytest.mark.parametrize(
    ("error", "expected"),
    [(None, 42), (failure("known", "No."), "known"), (KeyError(), "unknown"), (Cancelled(), "cancelled")],
)
def test_background_work_ends_in_one_callback_on_the_gui_thread(qtbot, qapp, error, expected):
    def work():
        if error:
            raise error
        return 42

    def note(value):
        seen.append((value, threading.current_thread()))

    seen = []
    run_in_background(qapp, work, note, lambda finding: note(finding.cause), lambda: note("cancelled"))
    qtbot.waitUntil(lambda: bool(seen), timeout=PATIENCE)
    assert seen == [(expected, threading.main_thread())]


def test_nothing_is_delivered_to_a_deleted_widget(qtbot, qapp):
    owner, seen = QObject(), []
    on_gui_thread(owner, seen.append)("late")
    on_gui_thread(qapp, seen.append)("in time")
    delete(owner)
    qtbot.waitUntil(lambda: bool(seen), timeout=PATIENCE)
    assert seen == ["in time"]
