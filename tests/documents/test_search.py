import os
import random
import threading

import numpy as np
import pytest
from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.findings import Cancelled, failure
from radeonchat.base.jobs import Job
from radeonchat.documents import Attachment, delete_index, read_attachment, retrieve, with_attachments
from radeonchat.documents.folder import list_folder
from radeonchat.documents.reading import Reader
from radeonchat.documents.search import index, places
from radeonchat.documents.search.passages import PASSAGE_BYTES, passages_of
from radeonchat.inference import Message, ModelRef, Request, Vectors
from tests.documents.samples import at, pdf, png, refusal

SUBJECTS = (("doctor", "physician"), ("car", "vehicle"))


class Models:
    """Tokens are four characters long, and a vector says which subjects a text names."""

    def __init__(self):
        self.embedded, self.before_embedding = [], lambda: None

    def count(self, request):
        job = Job()
        job.run(lambda _: sum(len(message.text) for message in request.messages) // 4)
        return job

    def embed(self, model, texts, *, client, truncate=False):
        def work(_cancel):
            self.before_embedding()
            self.embedded += texts
            rows = np.array(
                [[0.5, *(any(word in text for word in words) for words in SUBJECTS)] for text in texts]
            )
            rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
            return Vectors(tuple(row.tobytes() for row in rows), len(texts))

        job = Job()
        job.run(work)
        return job


@pytest.fixture
def models():
    return Models()


@pytest.fixture
def embedder(tmp_path):
    (path := tmp_path / "embedder.gguf").touch()
    return ModelRef(path, "Embedder")


@pytest.fixture
def ask(models):
    def ask(attachments, *turns, context=2048, chat="chat", **options):
        messages = tuple(Message.of(("user", "assistant")[n % 2], text) for n, text in enumerate(turns))
        return retrieve(attachments, Request(messages), context, models, chat=chat, **options).result(60)

    return ask


def filler(seed, sentences=400):
    words, draw = ["stone", "river", "cloud", "field", "wind", "light", "path", "hill"], random.Random(seed)
    return " ".join(f"The {' '.join(draw.choices(words, k=8))}." for _ in range(sentences))


def long_file(*facts, name="long.txt"):
    return Attachment(name, "\n\n".join(f"{filler(n)} {fact}" for n, fact in enumerate((*facts, ""))))


def stored_indexes():
    return list((folders.cache_dir() / "documents").glob("*"))


def test_a_file_that_fits_is_sent_whole_and_not_indexed(ask):
    files = [Attachment("a.txt", filler(1, 100))]
    found = ask(files, "Why?")
    assert with_attachments("Why?", files, found, last=True) == with_attachments("Why?", files)
    assert not stored_indexes()


@pytest.mark.parametrize("context", [512, 2048, 8192])
def test_a_long_file_gives_its_best_passages_within_the_context(ask, context):
    files = [long_file("The lighthouse keeper is called Odile.", "Bread costs three crowns.")]
    found = ask(files, "What is the lighthouse keeper's name?", context=context)
    prompt = with_attachments("?", files, found, last=True)
    assert "Odile" in found.sources[0].text
    assert "Odile" in prompt and len(prompt) / 4 < context * 0.7
    assert "Odile" not in with_attachments("?", files, found)


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("仓库的密码是七四二九。", "仓库密码是多少？"),
        ("村里的猫叫小白。", "猫呢"),
        ("会議室の鍵は受付にあります。", "鍵はどこですか"),
        ("회의실 열쇠는 안내 데스크에 있습니다.", "열쇠가 어디에 있나요?"),
        ("กุญแจห้องประชุมอยู่ที่แผนกต้อนรับ", "กุญแจอยู่ที่ไหน"),
        ("Ключ лежит у Ивана.", "где КЛЮЧ?"),
        ("चाबी मेज़ पर है।", "चाबी कहाँ?"),
        ("Die Straße zum Café ist gesperrt.", "STRASSE cafe"),
        ("Call parseHeaderLine first.", "how is a header parsed"),
        ("Keep the re-\nfrigerator shut.", "refrigerator"),
        ("It holds H_{2}O only.", "H2O?"),
        ("The NEAR-miss was logged.", 'NEAR( "miss* OR -x: ^ \0 ?'),
    ],
)
def test_keywords_are_found_in_any_script_and_spelling(ask, fact, question):
    assert fact in ask([long_file(fact, "别的事情。Другое.")], question).sources[0].text


def test_sources_have_their_page_and_keep_to_the_chosen_pages(ask, attach):
    pages = ["".join(at(9, 800 - 9 * n, filler(n, 2), 7) for n in range(60)) for _ in range(4)]
    pages[2] += at(9, 99, "The valve opens at nine bar.")
    manual = attach(pdf(*pages), "manual.pdf")
    assert ask([manual], "valve").sources[0].place == "manual.pdf, page 3"
    assert {source.page for source in ask([replace(manual, page_range=(1, 2))], "valve").sources} <= {1, 2}
    assert not ask([replace(manual, page_range=(3, 3))], "valve", context=4096).searched


def test_a_short_file_stays_whole_beside_a_long_one(ask):
    short, long = Attachment("rules.txt", "Answer in French."), long_file()
    assert ask([short, long], "river").searched == {long}


def test_a_file_that_trimming_would_drop_at_a_follow_up_is_searched_instead(models):
    files, first = [Attachment("a.txt", filler(1)[:6600])], Message.of("user", "Why?", pinned=True)
    follow_up = (first, Message.of("assistant", "So."), Message.of("user", "And the river?"))
    for messages, is_searched in (((first,), False), (follow_up, True)):
        assert bool(retrieve(files, Request(messages), 2048, models).result(60).sources) == is_searched


def test_a_question_that_matches_nothing_gets_passages_from_all_over(ask):
    file = long_file("", "", "")
    places = [file.text.index(source.text) for source in ask([file], "Summarise", context=8192).sources]
    assert places[0] == 0 and places[-1] > 0.8 * len(file.text)


def test_a_follow_up_is_searched_with_what_came_before_and_a_new_subject_is_not(ask):
    files = [long_file("The ferry leaves at six.", "The tram leaves at seven.", "Dogs pay half fare.")]
    assert (
        "seven" in ask(files, "Tell me about the tram", "It is red.", "When does it leave?").sources[0].text
    )
    assert "Dogs" in ask(files, "When does the tram leave?", "At seven.", "What do dogs pay?").sources[0].text


def test_a_small_context_gets_the_part_of_a_passage_that_matches(ask):
    (source,) = ask([long_file("The keeper is called Odile.")], "Who is the keeper?", context=128).sources
    assert "Odile" in source.text


def test_a_context_too_small_for_any_excerpt_is_said(ask):
    assert refusal(lambda: ask([long_file()], "river " * 140, context=256)).cause == "prompt_too_long"


def test_passages_cover_the_text_and_rows_keep_their_heading():
    rows = "\n".join(["| Part | Price |", *(f"| bolt {n} | {n} |" for n in range(300))])
    text = f"{filler(1, 60)}\n{'字' * 2000}\n{rows}"
    passages = [source.text for source in passages_of(Attachment("a", text))]
    assert max(len(passage.encode()) for passage in passages) < 1.5 * PASSAGE_BYTES
    assert sum(passage.count("字") for passage in passages) >= 2000
    assert all(any(row in passage for passage in passages) for row in rows.splitlines())
    assert all("| Part | Price |" in passage for passage in passages if "bolt" in passage)


# ---- By meaning ----


def test_meaning_finds_other_words_and_keywords_still_count(ask, embedder):
    files = [long_file("A physician comes on Mondays.", "Error E4711 means a flat battery.")]
    assert "physician" not in ask(files, "doctor?").sources[0].text
    assert "physician" in ask(files, "doctor?", embedder=embedder).sources[0].text
    assert "E4711" in ask(files, "E4711", embedder=embedder).sources[0].text


def test_indexing_is_cancelled_resumed_and_not_repeated(ask, models, embedder):
    files, halfway, may_go_on, progress = [long_file("")], threading.Event(), threading.Event(), []
    models.before_embedding = lambda: models.embedded and (halfway.set(), may_go_on.wait(60))
    request = Request((Message.of("user", "car"),))
    job = retrieve(files, request, 2048, models, embedder=embedder, chat="chat")
    assert halfway.wait(60)
    job.cancel()
    may_go_on.set()
    with pytest.raises(Cancelled):
        job.result(60)
    ask(files, "car", embedder=embedder, on_progress=progress.append)
    assert 0 < progress[0].fraction < 1
    ask(files, "doctor", embedder=embedder)
    assert sorted(models.embedded) == sorted(
        ["car", "doctor", *(each.text for each in passages_of(files[0]))]
    )


def test_a_failing_embedder_leaves_the_keywords(ask, models, embedder):
    def fail():
        raise failure("out_of_memory", "It did not load.")

    models.before_embedding = fail
    found = ask([long_file("Odile rows.")], "Odile", embedder=embedder)
    assert "Odile" in found.sources[0].text
    assert [finding.cause for finding in found.findings] == ["keywords_only"]


# ---- The stored index ----


def test_an_index_goes_with_its_chat(ask):
    for chat in ("one", "../two", ""):
        ask([long_file()], "river", chat=chat)
    for left, chat in ((2, "one"), (1, ""), (0, "../two")):
        delete_index(chat)
        assert len(stored_indexes()) == left


def test_an_index_that_cannot_be_deleted_is_reported():
    places.index_path("chat").mkdir(parents=True)
    with pytest.raises(OSError, match="chat-"):
        delete_index("chat")


def test_a_damaged_or_unwritable_index_does_not_stop_the_search(ask):
    files = [long_file("Odile rows.")]
    ask(files, "Odile")
    stored_indexes()[0].write_bytes(b"not a database" * 99)
    assert "Odile" in ask(files, "Odile").sources[0].text
    (place := folders.cache_dir() / "documents").rmdir()
    place.write_text("a file in the folder's place")
    assert "Odile" in ask(files, "Odile").sources[0].text


# ---- Folders ----


@pytest.fixture
def project(tmp_path):
    files = {
        ".git/config": "x",
        ".gitignore": "*.log\n/docs/drafts/\n!\n",
        "docs/.gitignore": "!keep.log\n",
        "docs/.env": "KEY=1",
        "docs/guide.md": "The port is 8080.",
        "docs/keep.log": "kept",
        "docs/deep/debug.log": "ignored",
        "docs/drafts/old.md": "ignored",
        "docs/tool.bin": bytes(range(256)),
        "docs/logo.png": png(),
        "docs/broken.pdf": "%PDF-1.4",
        "secret.txt": "outside",
    }
    for name, content in files.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / "project" / "docs"


@pytest.mark.skipif(os.name == "nt", reason="links and pipes need Unix")
def test_a_folder_lists_what_it_skips(ask, project):
    (project / "out").symlink_to("../secret.txt")
    (project / "loop").symlink_to(".")
    os.mkfifo(project / "pipe")
    folder = read_attachment(project)
    assert sorted(folder.notes) == [
        "Skipped (a link that leads outside): out.",
        "Skipped (a link within the folder): loop.",
        "Skipped (a picture): logo.png.",
        "Skipped (binary): tool.bin.",
        "Skipped (hidden): .env, .gitignore.",
        "Skipped (in .gitignore): drafts, deep/debug.log.",
        "Skipped (not a regular file): pipe.",
    ]
    found = ask([folder], "Which port?")
    assert [file.name for file in found.folders[folder.folder]] == ["docs/guide.md", "docs/keep.log"]
    assert "8080" in with_attachments("", [folder], found)
    assert "docs/broken.pdf" in found.findings[0].title
    assert not ask([folder], "And again?").findings


def test_odd_patterns_in_a_gitignore_do_not_stop_the_listing(tmp_path):
    (tmp_path / ".gitignore").write_text(f"[z-a]\n{'*' * 30}.log\n{'*a' * 20}b\n")
    for name in ("a" * 60, "run.log"):
        (tmp_path / name).write_text("text")
    listing = list_folder(tmp_path)
    assert f"{tmp_path.name}/{'a' * 60}" in listing.files
    assert listing.skipped["in .gitignore"] == ["run.log"]


def test_a_wide_heading_row_does_not_crowd_out_the_passages():
    table = Attachment("a.csv", "語" * 400 + "\n" + "1,2\n" * 900)
    assert max(len(passage.text.encode()) for passage in passages_of(table)) < 1.7 * PASSAGE_BYTES


def test_only_changed_files_are_read_and_indexed_again(ask, project, monkeypatch):
    (project / "broken.pdf").unlink()
    (project / "long.txt").write_text(filler(1))
    folder = read_attachment(project)
    assert "8080" in ask([folder], "Which port?").sources[0].text
    (project / "guide.md").write_text("The port is now 9090.")
    (project / "keep.log").unlink()
    done, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda self, path: done.append(path.name) or read(self, path))
    monkeypatch.setattr(index, "passages_of", lambda file: done.append(file.name) or passages_of(file))
    assert [source.text for source in ask([folder], "Which port was kept?").sources] == [
        "The port is now 9090."
    ]
    assert done == ["guide.md", "docs/guide.md"]


def test_a_folder_that_has_gone_is_named(ask, project):
    folder = read_attachment(project)
    project.rename(project.with_name("moved"))
    assert [finding.cause for finding in ask([folder], "port").findings] == ["file_not_found"]
