import json
import queue
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from radeonchat.app.advice.first_download import order_starter
from radeonchat.base import folders
from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.models import (
    Downloads,
    Starter,
    delete_model,
    fetch,
    order_address,
    order_projector,
    read_model,
    scan_library,
)
from radeonchat.models.hub.receipts import abandon, receipt_for, save_receipt
from tests.support.model_files import refusal, write_model, write_projector
from tests.support.running import wait_until

DEFAULTS = Settings()


def prepare(settings, cancel=None):
    return order_address("a/m-GGUF:Q4_0", settings, cancel, choose=None)


def pull(settings=DEFAULTS, on_progress=None):
    return fetch(prepare(settings), settings, on_progress)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def parts(hub, tmp_path):
    found = read_model(write_model(tmp_path / "published/m-Q4_0.gguf", parts=2, rows=4000)).parts
    hub.add("a/m-GGUF", {f"Q4_0/{part.name}": part for part in found})
    return found


def test_a_mirror_that_lists_only_by_branch_still_serves_the_pinned_commit(hub, parts):
    hub.lists_by_branch_only = True
    assert pull().read_bytes() == parts[0].read_bytes()
    downloads = [path for role, path, _ in hub.requests if "/resolve/" in path]
    assert downloads and all(hub.repos["a/m-GGUF"].commit in path for path in downloads)


def test_every_part_arrives_and_can_be_deleted(parts):
    seen = []
    path = pull(on_progress=seen.append)
    assert path == folders.models_dir() / "a/m-GGUF/Q4_0" / parts[0].name
    assert [part.read_bytes() for part in read_model(path).parts] == [part.read_bytes() for part in parts]
    done = [progress.done for progress in seen]
    assert done == sorted(done)
    assert done[-1] == seen[0].total == sum(part.stat().st_size for part in parts)
    (entry,) = scan_library(DEFAULTS)
    assert (entry.path, entry.source, entry.deletable) == (path, "RadeonChat", True)
    delete_model(path)
    assert list(folders.models_dir().iterdir()) == []


def test_an_expired_token_stands_only_in_the_way_of_models_that_need_one(hub, parts, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    hub.repos["a/m-GGUF"].gated = True
    assert refusal(pull).cause == "bad_token"
    hub.repos["a/m-GGUF"].gated = False
    assert pull().read_bytes() == parts[0].read_bytes()


def test_half_a_download_is_not_in_the_library_and_resumes(hub, parts):
    receipt = prepare(DEFAULTS)
    hub.cuts, hub.sent = [10**9, 5000, 0, 0, 0], 0
    assert refusal(fetch, receipt, DEFAULTS).cause == "connection_lost"
    assert scan_library(DEFAULTS) == ()
    assert read_model(fetch(receipt, DEFAULTS)).bytes == hub.sent


def test_pulling_again_keeps_to_the_quantisation_that_was_begun(hub, seeing, tmp_path):
    def ordered(settings=DEFAULTS):
        return order_address("A/m-gguf", settings, choose=lambda hub, found: found.variant("Q8_0"))

    half_fetched(hub, 5000)
    assert (ordered().variant.label, ordered().bytes_on_disk()) == ("Q4_0", 5000)
    assert ordered(Settings(download_folder=str(tmp_path))).variant.label == "Q8_0"
    assert order_starter(Starter("M", "a/m-GGUF:Q8_0", 1, ""), DEFAULTS).variant.label == "Q8_0"
    pull()
    assert ordered().variant.label == "Q8_0"


def test_pulling_again_repairs_damage(parts):
    path = pull()
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert pull().read_bytes() == parts[0].read_bytes()


def test_a_wrong_checksum_leaves_no_model(hub, parts):
    parts[0].write_bytes(parts[0].read_bytes()[:-4] + b"oops")
    assert refusal(pull).cause == "checksum_mismatch"
    assert files_in(folders.data_dir()) == []


def test_the_space_for_all_parts_is_checked_first(hub, parts, monkeypatch):
    receipt, room = prepare(DEFAULTS), 64 * 2**20 + parts[0].stat().st_size + 1
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=room))
    hub.requests.clear()
    assert refusal(fetch, receipt, DEFAULTS).cause == "disk_full"
    assert hub.requests == []


def test_a_chosen_folder_is_remembered_and_its_absence_explained(parts, tmp_path):
    drive = tmp_path / "Диск 模型"
    path = pull(Settings(download_folder=str(drive)))
    assert [(entry.path, entry.deletable) for entry in scan_library(DEFAULTS)] == [(path, True)]
    drive.rename(tmp_path / "unplugged")
    assert "drive" in scan_library(DEFAULTS)[0].problem.fix


def test_files_of_the_user_are_neither_overwritten_nor_adopted(parts, tmp_path):
    settings = Settings(download_folder=str(tmp_path / "theirs"))
    theirs = Path(shutil.copytree(parts[0].parent, tmp_path / "theirs/a/m-GGUF/Q4_0"))
    path = pull(settings)
    assert not scan_library(settings)[0].deletable
    assert refusal(delete_model, path).cause == "not_ours"
    path.write_bytes(b"my own work")
    assert refusal(pull, settings).cause == "file_exists"
    assert (path.read_bytes(), len(files_in(theirs))) == (b"my own work", 2)


def test_an_architecture_that_cannot_run_is_refused_before_the_download(hub, tmp_path):
    hub.add("a/m-GGUF", {"m-Q4_0.gguf": write_model(tmp_path / "m.gguf", "novel", rows=4000)})
    assert refusal(pull).cause == "unsupported_architecture"
    assert files_in(folders.data_dir()) == []


class Watched:
    def __init__(self):
        self.changes, self.settings = queue.Queue(), SettingsStore()
        self.downloads = Downloads(self.settings, self.changes.put)

    def until(self, phase, done=0):
        while True:
            change = self.changes.get(timeout=60)
            if change.phase == phase and (not done or (change.progress and change.progress.done >= done)):
                return change


def interrupted(hub):
    """A download that has lost its connection after 200,000 bytes."""
    receipt, app = prepare(DEFAULTS), Watched()
    hub.cuts = [200_000, 0, 0, 0]
    app.downloads.start("m", lambda settings, cancel: receipt)
    assert app.until("failed").problem.cause == "connection_lost"
    return app


def test_pause_and_resume(hub, parts):
    app = interrupted(hub)
    hub.stall_after = 0
    app.downloads.resume(0)
    app.until("running", done=200_000)
    app.downloads.pause(0)
    assert app.until("paused").progress.done == 200_000
    hub.flow.set()
    app.downloads.resume(0)
    assert app.until("done").path.read_bytes() == parts[0].read_bytes()
    assert hub.ranges()[-2:] == ["bytes=200000-", None]


def test_a_restart_finds_the_download_paused_and_resumes_it(hub, parts):
    interrupted(hub)
    hub.requests.clear()
    app = Watched()
    app.downloads.restore()
    (waiting,) = app.downloads.current
    assert (waiting.title, waiting.phase, waiting.progress.done, hub.requests) == (
        "m Q4_0",
        "paused",
        200_000,
        [],
    )
    app.downloads.start("asked for by another name", prepare)
    app.until("done")
    assert len(app.downloads.current) == 1
    assert "bytes=200000-" in hub.ranges()


def test_a_paused_download_does_not_stand_in_for_another_of_its_title(hub, parts):
    app = interrupted(hub)
    hub.repos["b/m-GGUF"] = hub.repos["a/m-GGUF"]
    app.downloads.start("m", partial(order_address, "b/m-GGUF", choose=None))
    assert app.until("done").path.is_relative_to(folders.models_dir() / "b")
    assert [download.phase for download in app.downloads.current] == ["failed", "done"]


def test_downloading_again_follows_a_changed_folder(hub, parts, tmp_path):
    app = interrupted(hub)
    app.settings.update(download_folder=str(tmp_path / "larger"))
    app.downloads.start("m", prepare)
    assert app.until("done").path.is_relative_to(tmp_path / "larger")


def test_clicking_again_leaves_one_row(hub, parts):
    app, hub.refusals = Watched(), [("/api/", 404, {})] * 2
    for _ in range(2):
        app.downloads.start("m", prepare)
        app.until("failed")
    assert len(app.downloads.current) == 1
    receipt, hub.stall_after = prepare(DEFAULTS), 2**17
    for _ in range(2):
        app.downloads.start("m", lambda settings, cancel: receipt)
    wait_until(lambda: receipt.bytes_on_disk() and len(app.downloads.current) == 1, seconds=60)
    app.downloads.pause(app.downloads.current[0].number)
    app.downloads.start("m", lambda settings, cancel: receipt)
    hub.flow.set()
    wait_until(lambda: [download.phase for download in app.downloads.current] == ["done"], seconds=60)


def test_cancel_removes_what_arrived(hub, parts):
    app = interrupted(hub)
    app.downloads.cancel(0)
    assert app.downloads.current == ()
    wait_until(lambda: not (folders.models_dir() / "a").exists(), seconds=60)
    assert files_in(folders.data_dir()) == []


def half_fetched(hub, *cuts):
    receipt, hub.cuts = prepare(DEFAULTS), [*cuts, 0, 0, 0]
    assert refusal(fetch, receipt, DEFAULTS).cause == "connection_lost"
    return receipt


def test_cancel_spares_a_model_that_was_finished_elsewhere(hub, parts):
    stale = half_fetched(hub, 5000)
    path = pull()
    abandon(stale)
    assert [(entry.path, entry.problem) for entry in scan_library(DEFAULTS)] == [(path, None)]


@pytest.mark.parametrize("cuts", [[5000], [10**9, 5000]])
@pytest.mark.parametrize("keeps_partial", [True, False])
def test_a_model_copied_in_during_a_pause_is_listed_and_spared(hub, parts, cuts, keeps_partial):
    receipt = half_fetched(hub, *cuts)
    if not keeps_partial:
        shutil.rmtree(receipt.path.parent)
    shutil.copytree(parts[0].parent, receipt.path.parent, dirs_exist_ok=True)
    assert [(entry.path, entry.deletable) for entry in scan_library(DEFAULTS)] == [(receipt.path, False)]
    abandon(receipt)
    assert files_in(folders.data_dir()) == [part.name for part in parts]


def test_resuming_does_not_overwrite_a_file_that_came_during_the_pause(hub, parts):
    receipt = half_fetched(hub, 10**9, 5000)
    theirs = receipt.path.with_name(parts[1].name)
    theirs.write_bytes(b"my own work")
    assert refusal(fetch, receipt, DEFAULTS).cause == "file_exists"
    assert theirs.read_bytes() == b"my own work"


@pytest.mark.parametrize("is_the_same", [False, True])
def test_a_file_that_comes_while_the_download_runs_is_not_overwritten(hub, parts, is_the_same):
    receipt = prepare(DEFAULTS)
    content = parts[0].read_bytes() if is_the_same else b"my own work"
    assert (
        refusal(fetch, receipt, DEFAULTS, lambda _: receipt.path.write_bytes(content)).cause == "file_exists"
    )
    assert receipt.path.read_bytes() == content
    if not is_the_same:
        receipt.path.unlink()
    assert fetch(receipt, DEFAULTS).read_bytes() == parts[0].read_bytes()
    assert files_in(receipt.folder) == [part.name for part in parts]
    assert [entry.deletable for entry in scan_library(DEFAULTS)] == [not is_the_same]


def test_a_projector_that_two_paused_downloads_await_is_not_ours(hub, seeing):
    receipt = half_fetched(hub, 5000)
    other = order_address("a/m-GGUF:Q8_0", DEFAULTS, choose=None)
    save_receipt(other)
    (theirs := receipt.folder / "mmproj-F16.gguf").write_bytes(b"my own work")
    for path in [fetch(each, DEFAULTS) for each in (receipt, other)]:
        delete_model(path)
    assert theirs.read_bytes() == b"my own work"


def test_a_projector_that_came_during_a_pause_is_neither_replaced_nor_deleted(hub, seeing):
    for ending in (abandon, lambda receipt: delete_model(fetch(receipt, DEFAULTS))):
        receipt = half_fetched(hub, 5000)
        theirs = receipt.folder / "mmproj-F16.gguf"
        theirs.write_bytes(b"my own work")
        ending(receipt)
        assert (files_in(folders.data_dir()), theirs.read_bytes()) == ([theirs.name], b"my own work")
        theirs.unlink()


@pytest.mark.parametrize("copied_in", [False, True])
def test_a_receipt_that_does_not_say_what_it_awaits_still_opens(hub, parts, copied_in):
    receipt = half_fetched(hub, 10**9, 5000)
    (record,) = (folders.data_dir() / "downloads").iterdir()
    files = [{"path": f.path, "size": f.size, "sha256": f.sha256} for f in receipt.files]
    old = {
        "repo": "a/m-GGUF",
        "commit": receipt.commit,
        "variant": {"label": "Q4_0", "files": files, "converted": False, "missing": []},
        "chosen_folder": "",
        "licence": "apache-2.0",
        "found_there": [],
        "finished": False,
        "replaces": None,
        "format": 1,
        "companions": [],
    }
    record.write_text(json.dumps(old))
    if copied_in:
        shutil.copy(parts[1], receipt.path.parent)
    fetch(receipt_for(receipt.path), DEFAULTS)
    assert [(entry.problem, entry.deletable) for entry in scan_library(DEFAULTS)] == [(None, not copied_in)]


def test_an_old_version_outlives_a_cancelled_update(hub, tmp_path):
    hub.add("a/m-GGUF", {"m-Q4_0.gguf": write_model(tmp_path / "old.gguf")})
    path = pull()
    hub.add("a/m-GGUF", {"m-Q4_0.gguf": write_model(tmp_path / "new.gguf", rows=4000)})
    app = interrupted(hub)
    assert [entry.path for entry in scan_library(DEFAULTS)] == [path]
    app.downloads.cancel(0)
    wait_until(lambda: receipt_for(path).finished, seconds=60)
    assert (files_in(path.parent), path.read_bytes()) == ([path.name], (tmp_path / "old.gguf").read_bytes())
    assert pull().read_bytes() == (tmp_path / "new.gguf").read_bytes()


def republished(hub, tmp_path, **changes):
    found = read_model(write_model(tmp_path / "new/m-Q4_0.gguf", parts=2, **changes)).parts
    hub.add("a/m-GGUF", {f"Q4_0/{part.name}": part for part in found})
    return found


def contents(files):
    return [file.read_bytes() for file in files]


@pytest.mark.parametrize("cuts", [[0], [5000], [10**9, 5000]])
def test_an_old_split_model_outlives_a_cancelled_update(hub, parts, tmp_path, cuts):
    path = pull()
    republished(hub, tmp_path, rows=3000)
    receipt = half_fetched(hub, *cuts)
    assert [(entry.path, entry.problem) for entry in scan_library(DEFAULTS)] == [(path, None)]
    abandon(receipt)
    assert contents(sorted(path.parent.iterdir())) == contents(parts)


def test_an_update_of_a_split_model_resumes(hub, parts, tmp_path):
    path = pull()
    new = republished(hub, tmp_path, rows=3000)
    receipt = half_fetched(hub, 10**9, 5000)
    assert receipt.bytes_on_disk() == new[0].stat().st_size + 5000
    fetch(receipt, DEFAULTS)
    assert contents(sorted(path.parent.iterdir())) == contents(new)


def test_an_update_fetches_only_the_parts_that_changed(hub, parts, tmp_path):
    pull()
    new = republished(hub, tmp_path, rows=4000, keys={"tokenizer.chat_template": "fixed"})
    receipt, hub.sent = prepare(DEFAULTS), 0
    assert receipt.bytes - receipt.bytes_on_disk() == new[0].stat().st_size
    assert contents(read_model(fetch(receipt, DEFAULTS)).parts) == contents(new)
    assert hub.sent == new[0].stat().st_size


def test_downloads_stay_ours_when_the_whole_home_moves(parts, home, tmp_path, monkeypatch):
    pull()
    monkeypatch.setenv("RADEONCHAT_HOME", str(shutil.move(home, tmp_path / "moved")))
    (entry,) = scan_library(DEFAULTS)
    delete_model(entry.path)
    assert files_in(folders.data_dir()) == []


@pytest.fixture
def seeing(hub, tmp_path):
    template = {"tokenizer.chat_template": "image"}
    files = {
        f"m-{q}.gguf": write_model(tmp_path / f"{q}.gguf", "gemma4", rows=400, keys=template)
        for q in ("Q4_0", "Q8_0")
    }
    files |= {f"mmproj-{q}.gguf": write_projector(tmp_path / f"p{q}.gguf", "gemma4v") for q in ("F32", "F16")}
    head = {"gemma4-assistant.embedding_length_out": 64}
    hub.add(
        "a/m-GGUF", files | {"mtp-m.gguf": write_model(tmp_path / "h.gguf", "gemma4-assistant", keys=head)}
    )
    return files


def test_the_projector_and_head_come_along_and_go_with_the_last_quantisation(seeing):
    first, second = pull(), fetch(order_address("a/m-GGUF:Q8_0", DEFAULTS, choose=None), DEFAULTS)
    assert files_in(first.parent) == ["m-Q4_0.gguf", "m-Q8_0.gguf", "mmproj-F16.gguf", "mtp-m.gguf"]
    delete_model(first)
    assert read_model(second).capabilities == ("vision", "mtp")
    delete_model(second)
    assert files_in(folders.models_dir()) == []


def test_a_missing_projector_is_offered_without_writing_to_another_apps_folder(seeing):
    theirs = Path.home() / ".lmstudio/models/a/m-GGUF"
    theirs.mkdir(parents=True)
    shutil.copy(seeing["m-Q4_0.gguf"], theirs / "m-Q4_0.gguf")
    (entry,) = scan_library(DEFAULTS)
    assert entry.lacks_projector
    fetch(order_projector(entry.path, DEFAULTS), DEFAULTS)
    (entry,) = scan_library(DEFAULTS)
    assert (entry.lacks_projector, entry.capabilities, files_in(theirs)) == (
        False,
        ("vision",),
        ["m-Q4_0.gguf"],
    )


def test_an_embedder_can_be_pulled(hub, tmp_path):
    hub.add("a/m-GGUF", {"m-Q4_0.gguf": write_model(tmp_path / "e.gguf", "bert")})
    assert read_model(pull(), "embedding").capabilities == ("embedding",)


@pytest.mark.parametrize(("architecture", "can_chat"), [("llama", True), ("bert", False)])
def test_only_a_download_that_can_chat_is_offered_for_it(hub, tmp_path, architecture, can_chat):
    hub.add("a/m-GGUF", {"m-Q4_0.gguf": write_model(tmp_path / "m-Q4_0.gguf", architecture)})
    app = Watched()
    app.downloads.start("m", prepare)
    done = app.until("done")
    assert done.path.exists() and done.can_chat == can_chat
