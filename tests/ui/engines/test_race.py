from functools import partial
from types import SimpleNamespace

import pytest
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLabel, QScrollArea

from radeonchat.base.findings import failure
from radeonchat.base.jobs import start_job
from radeonchat.runtime import Race, Run, State, race_table
from radeonchat.ui.engines.race import RaceDialog


def test_a_variant_and_its_efficiency_are_shown_and_can_be_copied(qtbot):
    winner = Run("vulkan", True, 1000, 60, 6.0, variant="no MTP", tokens_per_joule=0.4)
    race = Race((Run("cpu", True, 50, 5, 80.0), winner), winner, True, "A model on a card.")
    runtime = SimpleNamespace(state=State(), find_fastest=lambda *_: start_job(lambda cancel: race))
    dialog = RaceDialog(SimpleNamespace(runtime=runtime))
    qtbot.addWidget(dialog)
    dialog.show()
    qtbot.waitUntil(dialog.copy_button.isVisible, timeout=60_000)
    assert {"Flash attention on, no MTP", "Efficiency", "0.40"} <= {
        w.text() for w in dialog.findChildren(QLabel)
    }
    dialog.copy_button.click()
    assert QGuiApplication.clipboard().text() == race_table(race)


def test_a_long_result_scrolls_and_leaves_the_buttons_on_the_screen(qtbot):
    runs = tuple(Run("vulkan", True, 1000, 60, 6.0, variant=f"variant {n}") for n in range(30))
    race = Race(runs, runs[0], False)
    runtime = SimpleNamespace(state=State(), find_fastest=lambda *_: start_job(lambda cancel: race))
    dialog = RaceDialog(SimpleNamespace(runtime=runtime))
    qtbot.addWidget(dialog)
    dialog.show()
    qtbot.waitUntil(lambda: dialog.findChild(QScrollArea).verticalScrollBar().maximum() > 0, timeout=60_000)
    assert dialog.copy_button.isVisible() and dialog.height() < dialog.screen().availableSize().height()


@pytest.mark.parametrize(("is_decided", "words"), [(False, "Nothing was changed"), (True, "is kept")])
def test_a_race_that_fails_says_whether_its_result_is_kept(qtbot, is_decided, words):
    def race(on_decided, _cancel):
        if is_decided:
            on_decided()
        raise failure("out_of_vram", "Out of memory.")

    runtime = SimpleNamespace(state=State(), find_fastest=lambda _, tell: start_job(partial(race, tell)))
    qtbot.addWidget(dialog := RaceDialog(SimpleNamespace(runtime=runtime)))
    dialog.show()
    qtbot.waitUntil(dialog.again_button.isVisible, timeout=60_000)
    assert words in dialog.words.text()
