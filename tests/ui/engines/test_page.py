"""The Engines page on the real runtime, and the race's dialog."""

import sys
import threading
from contextlib import closing

import pytest
from PySide6.QtWidgets import QFileDialog, QLabel, QMessageBox

from radeonchat.base.findings import Cancelled, Finding, failure
from radeonchat.base.jobs import start_job
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.engines import store
from radeonchat.hardware import detect
from radeonchat.runtime import Race, Run, Runtime, State
from radeonchat.ui.engines import EnginesDialog, RaceDialog
from radeonchat.ui.engines.race_chart import Bar
from tests.support.fake_engines import compile_stand_in, engine_files, lay_rocm, link_engine, make_wheel
from tests.support.machines import RX_580, RX_7600_XT, VEGA_56, lay_out
from tests.support.package_index import serving_index
from tests.support.shapes import write_shape

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="describes Linux machines")
PATIENCE = 180_000


def words(widget):
    return " ".join(label.text() for label in widget.findChildren(QLabel) if label.isVisibleTo(widget))


@pytest.fixture
def index(monkeypatch):
    with serving_index() as served:
        monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", served.url)
        yield served


@pytest.fixture
def open_page(qtbot, bridge_to, tmp_path, index, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "no-driver.json"))
    settings, root = SettingsStore(), tmp_path / "root"
    root.mkdir()
    with closing(Runtime(settings, lambda: detect(root))) as runtime:

        def open_for(card):
            lay_out(root, card)
            runtime.refresh().result()
            page = EnginesDialog(bridge, settings)
            qtbot.addWidget(page)
            page.show()
            qtbot.waitUntil(lambda: len(page.cards) == 3, timeout=PATIENCE)
            return page, runtime

        bridge = bridge_to(runtime, settings)
        yield open_for


@pytest.mark.parametrize(
    ("card", "said", "buttons"),
    [
        (RX_7600_XT, "Can be installed", ["install", "build", "from_file"]),
        (VEGA_56, "no kernels for this GPU (gfx900)", ["build", "from_file"]),
        (RX_580, "does not support the chip", []),
    ],
)
def test_each_card_is_told_what_rocm_can_do_for_it(open_page, card, said, buttons):
    page, _ = open_page(card)
    assert said in words(page.cards["rocm"]) and list(page.cards["rocm"].buttons) == buttons
    assert "MiB" in words(page.cards["vulkan"]) and "Not tested yet" in words(page.cards["cpu"])


def test_install_retest_and_remove(qtbot, open_page, index, tmp_path, vulkan_engine, engine_source):
    page, runtime = open_page(RX_7600_XT)
    folder = link_engine(tmp_path / "upstream", vulkan_engine)
    gpu = compile_stand_in(folder, engine_source, "vulkan", runtime.state.machine.gpus[0])
    libraries = {file.name: file.read_bytes() for file in folder.glob("lib*")}
    index.publish("vulkan/llama-cpp-python", make_wheel(tmp_path, libraries))

    page.cards["vulkan"].buttons["install"].click()
    assert page.activity.isVisible() and not page.cards["rocm"].buttons["install"].isEnabled()
    page.close()  # the work goes on
    qtbot.waitUntil(lambda: page.banner is not None, timeout=PATIENCE)
    page.show()
    qtbot.waitUntil(lambda: "Passed its test" in words(page.cards["vulkan"]), timeout=PATIENCE)
    assert "passed its test" in page.banner.finding.title and len(gpu.entries("compute")) == 1

    page.retest_button.click()
    qtbot.waitUntil(lambda: "Passed its test" in words(page.cards["cpu"]), timeout=PATIENCE)
    assert len(gpu.entries("compute")) == 2

    page.cards["vulkan"].buttons["remove"].click()
    next(button for button in page.findChild(QMessageBox).buttons() if button.text() == "Remove").click()
    qtbot.waitUntil(lambda: page.cards["vulkan"].status.state == "installable", timeout=PATIENCE)
    assert "freed" in page.banner.finding.title and not store.engine_home("vulkan").exists()


def test_the_page_repeats_the_problem_that_led_to_it(open_page, tmp_path):
    page, runtime = open_page(RX_7600_XT)
    page.hide()
    runtime.load(write_shape("tiny-llama", tmp_path / "tiny.gguf")).result()
    page.show()
    assert page.banner.finding.title.startswith("Running on the CPU") and "Engines page" not in words(page)


def test_a_crashed_engine_is_shown_as_failed_with_its_reason(
    qtbot, open_page, tmp_path, vulkan_engine, engine_source
):
    page, runtime = open_page(RX_7600_XT)
    folder = link_engine(store.engine_home("rocm") / store.LIBRARY_FOLDER, vulkan_engine)
    rocm = lay_rocm(tmp_path / "root", loadable=True)
    compile_stand_in(
        folder, engine_source, "rocm", runtime.state.machine.gpus[0], fault="segfault", rocm=rocm
    )
    runtime.load(write_shape("tiny-llama", tmp_path / "tiny.gguf"), LoadOptions(backend="rocm")).result()
    qtbot.waitUntil(lambda: "Failed" in words(page.cards["rocm"]), timeout=PATIENCE)
    assert "crashed" in words(page.cards["rocm"])


def test_the_wrong_file_is_refused_in_words(qtbot, open_page, tmp_path):
    page, _ = open_page(RX_7600_XT)
    page.cards["vulkan"].buttons["from_file"].click()
    page.findChild(QFileDialog).fileSelected.emit(str(make_wheel(tmp_path, engine_files())))
    qtbot.waitUntil(lambda: page.banner is not None, timeout=PATIENCE)
    assert page.banner.finding.cause == "cpu_only_build" and page.retest_button.isEnabled()


def test_a_build_names_what_it_lacks(qtbot, open_page):
    page, _ = open_page(VEGA_56)
    page.cards["rocm"].buttons["build"].click()
    qtbot.waitUntil(lambda: page.banner is not None, timeout=PATIENCE)
    assert "ROCm's development files" in words(page.banner)


def test_cancel_stops_a_download(qtbot, open_page, index, tmp_path):
    page, _ = open_page(RX_7600_XT)
    index.publish("vulkan/llama-cpp-python", make_wheel(tmp_path, engine_files("vulkan")))
    index.cuts = 99
    page.cards["vulkan"].buttons["install"].click()
    page.activity.cancel_button.click()
    qtbot.waitUntil(page.retest_button.isEnabled, timeout=PATIENCE)
    assert page.banner is None and not store.engine_home("vulkan").exists()


class Racing:
    """A runtime whose race ends when the test says so."""

    state = State()

    def __init__(self, outcome):
        self.runtime, self._outcome = self, outcome
        self.finish = threading.Event()

    def find_fastest(self, on_progress, on_decided):
        def work(cancel):
            on_progress("ROCm, flash attention on", 0.25)
            while not self.finish.wait(0.01):
                if cancel.is_set():
                    raise Cancelled
            if isinstance(self._outcome, Exception):
                raise self._outcome
            return self._outcome

        self.job = start_job(work)
        return self.job


def open_race(qtbot, outcome):
    dialog = RaceDialog(racing := Racing(outcome))
    qtbot.addWidget(dialog)
    dialog.show()
    qtbot.waitUntil(lambda: dialog.activity.bar.value() == 250, timeout=PATIENCE)
    return dialog, racing


def test_the_race_is_drawn_fastest_first_with_those_that_could_not_run(qtbot):
    winner, broken = (
        Run("rocm", True, 1000, 50, 7.0),
        Run("rocm", False, problem=Finding("x", "<b>It crashed.</b>")),
    )
    dialog, racing = open_race(
        qtbot, Race((Run("vulkan", True, 500, 25, 14.0), broken, winner), winner, True)
    )
    racing.finish.set()
    qtbot.waitUntil(dialog.again_button.isVisible, timeout=PATIENCE)
    assert "ROCm with flash attention is the fastest" in dialog.words.text()
    assert [bar.fraction for bar in dialog.findChildren(Bar)] == [0.5, 1, 1, 1, 0.5, 0.5]
    qtbot.waitUntil(lambda: "<b>It crashed.</b>" in words(dialog), timeout=PATIENCE)


def test_a_race_that_cannot_run_says_why(qtbot):
    dialog, racing = open_race(qtbot, failure("no_model", "No model is chosen."))
    racing.finish.set()
    qtbot.waitUntil(lambda: "No model is chosen." in words(dialog), timeout=PATIENCE)


def test_cancel_stops_the_race(qtbot):
    dialog, racing = open_race(qtbot, None)
    dialog.activity.cancel_button.click()
    with pytest.raises(Cancelled):
        racing.job.result(60)
    assert not dialog.isVisible()
