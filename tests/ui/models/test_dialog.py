import sys
from contextlib import closing
from functools import partial

import pytest
from gguf import GGMLQuantizationType as Type
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from radeonchat.base import folders
from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import detect
from radeonchat.models import order_address, order_projector, parse_address, read_model, starters
from radeonchat.models.stores import locations
from radeonchat.runtime import Runtime
from radeonchat.ui.models import ModelsDialog, Welcome
from radeonchat.ui.models.better_fit import BetterFit
from radeonchat.ui.models.feeds import DownloadFeed
from radeonchat.ui.widgets import Banner
from tests.support import hub as local_hub
from tests.support.fake_engines import compile_stand_in, link_engine, make_wheel
from tests.support.hub import TOKEN
from tests.support.machines import RX_7600_XT, lay_out
from tests.support.model_files import add_blob, ollama_manifest, put, write_model, write_projector
from tests.support.package_index import serving_index
from tests.support.shapes import write_shape

hub = local_hub.hub
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux machine")


@pytest.fixture
def settings():
    return SettingsStore()


@pytest.fixture
def bridge(bridge_to, settings, tmp_path_factory, monkeypatch):
    root = lay_out(tmp_path_factory.mktemp("machine"), RX_7600_XT)
    monkeypatch.setattr(locations, "SYSTEM_ROOT", root)
    with closing(Runtime(settings, lambda: detect(root))) as runtime:
        yield bridge_to(runtime, settings)


@pytest.fixture
def until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=120_000)


@pytest.fixture
def dialog(qtbot, bridge, settings):
    dialog = ModelsDialog(bridge, settings)
    qtbot.addWidget(dialog)
    dialog.show()
    return dialog


def cells(table, *columns):
    return [tuple(row.text(column) for column in columns) for row in table.rows if not row.isHidden()]


def banner(page):
    return page.notice.findChildren(Banner)[-1] if page.notice.finding else None


def look_up(dialog, text):
    dialog.show_hub()
    dialog.hub.search.setText(text)
    dialog.hub.search.returnPressed.emit()
    return dialog.hub.repository


def test_the_library_rates_sorts_searches_and_explains(dialog, until, qtbot, tmp_path):
    eight = write_shape("llama-8b-q8", tmp_path / "Llama-8B-Q8_0.gguf", random=False, vocabulary=512)
    write_shape("qwen3-32b", tmp_path / "Qwen-32B-Q4_0.gguf", random=False, vocabulary=512)
    (tmp_path / "a <b>cut.gguf").write_bytes(b"GGUF")
    page = dialog.library
    page.add_folder(str(tmp_path))
    until(lambda: page.feed.fits)
    first, second, third = cells(page.table, 0, 2, 3, 4)
    assert first == ("Llama-8B", "Q8_0", "Folder", "Fits the GPU")
    assert second[3].endswith("/65 on the GPU")
    assert (third[0], third[3]) == ("a <b>cut", "Damaged")
    page.table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert cells(page.table, 0)[0] == ("Qwen-32B",)
    page.search.setText("cut")
    assert "cut short" in banner(page).finding.title
    assert not page.chat.isEnabled()
    page.search.setText("q8 llama")
    assert (cells(page.table, 0), page.delete.isEnabled()) == ([("Llama-8B",)], False)
    with qtbot.waitSignal(dialog.model_chosen) as chosen:
        page.chat.click()
    assert (chosen.args, dialog.isVisible()) == ([eight], False)


def test_search_pages_and_the_best_fit_is_preselected(dialog, until, hub, tmp_path):
    files = {
        f"m-{kind.name}.gguf": write_shape(
            "llama-8b-q8", tmp_path / kind.name, False, type=kind, vocabulary=512
        )
        for kind in (Type.Q4_0, Type.Q8_0, Type.F16)
    }
    for number in range(4):
        hub.add(f"org/llama-{number}", files, licence="llama3.1")
    assert hub.requests == []
    pane, results = look_up(dialog, "llama"), dialog.hub.results
    until(dialog.hub.more.isVisible)
    dialog.hub.more.click()
    until(lambda: len(results.rows) == 4)
    results.setCurrentItem(results.rows[3])
    results.itemClicked.emit(results.rows[3], 0)
    until(pane.download.isEnabled)
    assert pane.licence.text() == "Licence: llama3.1"
    assert cells(pane.table, 0, 2)[:2] == [("Q4_0", "Fits the GPU"), ("Q8_0 · recommended", "Fits the GPU")]
    assert pane.table.chosen.variant.label == "Q8_0"


def test_a_gated_model_from_token_to_deletion(dialog, until, qtbot, hub, tmp_path):
    hub.add("a/m", {"m-F16.gguf": write_shape("tiny-llama", tmp_path / "m")}, gated=True)
    pane = look_up(dialog, "https://huggingface.co/a/m/blob/main/m-F16.gguf")
    until(lambda: banner(pane))
    assert (banner(pane).finding.cause, pane.download.isEnabled()) == ("gated_repo", False)
    qtbot.keyClicks(dialog.hub.token, TOKEN)
    banner(pane).action_button.click()
    until(pane.download.isEnabled)
    dialog.hub.set_download_folder(str(tmp_path / "chosen"))
    hub.stall_after = 2**17
    pane.download.click()
    until(lambda: dialog.downloads.rows and " of " in dialog.downloads.rows[0].status.text())
    row = dialog.downloads.rows[0]
    row.pause.click()
    until(row.resume.isVisible)
    assert row.status.text().startswith("Paused at")
    hub.flow.set()
    row.resume.click()
    until(row.chat.isVisible)
    assert row.download.path == tmp_path / "chosen/a/m/m-F16.gguf"
    dialog.tabs.setCurrentWidget(dialog.library)
    until(dialog.library.delete.isEnabled)
    dialog.library.delete.click()
    question = dialog.findChild(QMessageBox)
    next(each for each in question.buttons() if each.text() == "Delete").click()
    until(lambda: not dialog.library.table.rows)
    assert list((tmp_path / "chosen").iterdir()) == []


def test_a_warning_comes_before_a_model_that_cannot_run(dialog, until, hub, tmp_path):
    hub.add("a/new", {"new.gguf": write_model(tmp_path / "new.gguf", "novel")})
    pane = look_up(dialog, "a/new")
    until(pane.download.isEnabled)
    assert (banner(pane).finding.cause, pane.download.text()) == (
        "unsupported_architecture",
        "Download anyway",
    )


def test_a_failed_search_can_be_tried_again(dialog, until, hub):
    hub.add("a/m", {})
    hub.refusals = [("search", 429, {"RateLimit": "r=0;t=100"})]
    look_up(dialog, "m")
    until(lambda: banner(dialog.hub))
    assert banner(dialog.hub).finding.fix == "Try again in 100 seconds."
    banner(dialog.hub).action_button.click()
    until(lambda: cells(dialog.hub.results, 0) == [("a/m",)])


def test_the_welcome_names_the_card_and_offers_what_is_here_first(bridge, settings, qtbot, until, hub):
    folders.models_dir().mkdir(parents=True)
    path = write_shape("tiny-llama", folders.models_dir() / "mine.gguf")
    welcome = Welcome(bridge, settings)
    qtbot.addWidget(welcome)
    welcome.show()
    until(lambda: welcome.chat_buttons and welcome.download_buttons)
    assert welcome.headline.text() == "Found a Radeon RX 7600 XT, 16 GiB"
    assert list(welcome.download_buttons) == ["smaller", "recommended", "larger"]
    assert hub.requests == [] and welcome.why_no_gpu.isHidden()
    with qtbot.waitSignal(welcome.model_chosen) as chosen:
        welcome.chat_buttons[0].click()
    assert chosen.args == [path]
    welcome.tiny.click()
    until(lambda: welcome.downloads.rows and welcome.downloads.rows[0].download.problem)
    assert "HuggingFaceTB/SmolLM2-135M-Instruct" in welcome.downloads.rows[0].status.text()


def test_a_welcome_that_found_no_gpu_offers_the_reason(bridge, settings, qtbot, until):
    until(lambda: bridge.runtime.state.budget)
    welcome, state = Welcome(bridge, settings), bridge.runtime.state
    qtbot.addWidget(welcome)
    bridge.state_changed.emit(replace(state, budget=replace(state.budget, gpus=())))
    assert not welcome.why_no_gpu.isHidden()
    with qtbot.waitSignal(welcome.doctor_wanted):
        welcome.why_no_gpu.click()


def test_a_file_that_only_ollama_loads_leads_to_its_download(dialog, until, hub, settings, tmp_path):
    blob = add_blob(tmp_path, write_model(tmp_path / ".m.gguf", "gptoss").read_bytes())
    put(tmp_path / "manifests/ollama.com/library/gpt-oss/20b", ollama_manifest(model=blob))
    hub.add("ggml-org/gpt-oss-20b-GGUF", {"m-MXFP4.gguf": write_model(tmp_path / ".n.gguf")})
    dialog.library.add_folder(str(tmp_path))
    until(lambda: cells(dialog.library.table, 4) == [("Only for Ollama",)])
    until(dialog.library.remedy.isVisible)
    dialog.library.remedy.click()
    until(dialog.hub.repository.download.isEnabled)
    assert dialog.hub.isVisible() and dialog.hub.repository.table.chosen.variant.label == "MXFP4"


def test_the_model_card_is_fetched_only_on_a_click(dialog, until, hub, tmp_path):
    card = b'---\nlicense: mit\n---\n<div><img src="logo.png"></div>\n\n# Owl\n\nGood at **night**.'
    hub.add("a/owl", {"m-Q4_0.gguf": write_model(tmp_path / "m.gguf"), "README.md": card})
    dialog.show_hub()
    dialog.hub.look_up("a/owl")
    pane = dialog.hub.repository
    until(pane.download.isEnabled)
    assert not any("README" in path for _, path, _ in hub.requests)
    pane.show_card.click()
    until(lambda: pane.card.text.strip() == "# Owl\n\nGood at **night**.")


def test_a_poor_fit_is_offered_the_quantisation_that_fits(qtbot, bridge, settings, until, hub, tmp_path):
    shape = {"random": False, "vocabulary": 512}
    (tmp_path / "a/m-GGUF").mkdir(parents=True)
    sizes = {"Q4_0": Type.Q4_0, "Q8_0": Type.Q8_0}
    files = {
        f"m-{q}.gguf": write_shape(
            "qwen3-32b", tmp_path / f"a/m-GGUF/m-{q}.gguf", type=kind, blocks=36, **shape
        )
        for q, kind in sizes.items()
    }
    hub.add("a/m-GGUF", files)
    until(lambda: bridge.runtime.state.budget)
    qtbot.addWidget(remedy := BetterFit(bridge, settings))
    remedy.offer_for(read_model(files["m-Q8_0.gguf"]))
    assert hub.requests == []
    remedy.search.click()
    until(remedy.download.isVisible)
    assert remedy.verdict.text().startswith("Q4_0 from a/m-GGUF fits wholly, at ~")


def test_one_click_fetches_the_missing_engine_with_the_model(
    qtbot, bridge, settings, until, hub, tiny, tmp_path, vulkan_engine, engine_source, monkeypatch
):
    until(lambda: bridge.runtime.state.budget)
    folder = link_engine(tmp_path / "upstream", vulkan_engine)
    compile_stand_in(folder, engine_source, "vulkan", bridge.runtime.state.machine.gpus[0])
    wheel = make_wheel(tmp_path, {file.name: file.read_bytes() for file in folder.glob("lib*")})
    published = hub.add("any/starter", {"starter-F16.gguf": tiny()})
    hub.repos |= {parse_address(starter.address).repo: published for starter in starters()}
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "no-driver.json"))
    with serving_index() as index:
        monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", index.url)
        index.publish("vulkan/llama-cpp-python", wheel)
        qtbot.addWidget(welcome := Welcome(bridge, settings))
        welcome.show()
        until(welcome.engine.isVisible)
        assert "Vulkan engine" in welcome.engine.text.text() and index.requests == hub.requests == []
        with qtbot.waitSignal(welcome.model_chosen, timeout=120_000) as chosen:
            welcome.download_buttons["recommended"].click()
    assert bridge.runtime.load(chosen.args[0]).result().backend == "vulkan"


def test_the_first_screen_opens_a_finished_download_once(qtbot, bridge, settings, hub, until, tmp_path):
    hub.add("a/m-GGUF", {"m-Q4_0.gguf": write_model(tmp_path / "m-Q4_0.gguf")})
    qtbot.addWidget(welcome := Welcome(bridge, settings))
    opened, downloads = [], DownloadFeed.of(bridge, settings).downloads
    welcome.engine.fetch = lambda: None
    welcome.model_chosen.connect(opened.append)
    downloads.start("m", partial(order_address, "a/m-GGUF", choose=None))
    until(lambda: opened and not downloads.current)
    qtbot.wait(50)
    assert len(opened) == 1


def test_the_selected_model_sees_once_its_projector_has_arrived(bridge, settings, hub, until, tmp_path):
    path = write_model(tmp_path / "a/m-GGUF/m-Q4_0.gguf")
    hub.add("a/m-GGUF", {path.name: path, "mmproj-F16.gguf": write_projector(tmp_path / "p.gguf")})
    assert bridge.runtime.select(path).result().capabilities == ()
    DownloadFeed.of(bridge, settings).downloads.start("Projector", partial(order_projector, path))
    until(lambda: bridge.runtime.selected_model.capabilities == ("vision",))
