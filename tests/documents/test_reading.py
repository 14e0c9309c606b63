import os
import random
import sys
import threading

import pytest

from radeonchat.base.findings import Cancelled
from radeonchat.documents import Attachment, limits, read_attachment, read_attachments, with_attachments
from radeonchat.documents.reading import Reader
from tests.documents.samples import at, pdf, refusal, word_package, zipped

UNICODE = "Größe: 5 m², 会议 甄嬛之, Привет 🦙"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *((encoding, UNICODE) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("utf-8", "BMI,age\n22,40"),
        ("utf-8", "ID3 tags and %PDF-1.7 headers"),
        ("utf-8", "GIF89a is a format"),
        ("utf-8", '<?xml version="1.0" encoding="windows-1251"?>Привет'),
        ("utf-8", "    indented = True"),
        pytest.param("utf-8", "x = 1\n" * 90_000 + "é", id="late-accent"),
    ],
)
def test_utf8_and_marked_text_is_read_without_a_guess(attach, encoding, text):
    assert attach(text.encode(encoding)) == Attachment("notes.txt", text)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Le café coûte 3 € à Genève, où l'été est très agréable."),
        ("cp1252", "It’s a “quoted” price – £5 for the café."),
        ("cp1252", "name,city\nJosé,São Paulo\nZoë,Köln"),
        ("cp1252", "The temperature was 20°C today."),
        ("cp1250", "Spotkanie odbędzie się w środę o godzinie piątej."),
        ("cp1251", "Встреча состоится в среду в пять часов."),
        ("koi8-r", "Встреча состоится в среду в пять часов."),
        ("cp1253", "Η συνάντηση θα γίνει την Τετάρτη στις πέντε."),
        ("cp1254", "Toplantı çarşamba günü saat beşte yapılacağı için hazırlanın."),
        ("gbk", "会议将于星期三下午五点举行，请准时参加。"),
        ("big5", "會議將於星期三下午五點舉行，請準時參加。"),
        ("cp932", "会議は水曜日の午後五時に行われます。"),
        ("euc-jp", "会議は水曜日の午後五時に行われます。資料はあらかじめ読んでおいてください。"),
        ("cp949", "회의는 수요일 오후 다섯 시에 열립니다."),
    ],
)
def test_other_encodings_are_guessed_and_the_guess_is_named(attach, encoding, text):
    attachment = attach(text.encode(encoding))
    assert attachment.text == text
    assert attachment.encoding


@pytest.mark.parametrize(
    "content",
    [
        ("Größe\n" * 50).encode() + b"\xe9 stray",
        ("Привет\n" * 50).encode()[1:],
        ("Größe\n" * 50).encode() + "appended\r\n".encode("utf-16-le"),
        "会議は水曜日です".encode("iso2022_jp"),
        "会議は水曜日の午後五時に行われます。".encode("euc-jp"),
        "Größe in m²".encode("utf-16-le"),
        ("ﾔﾏﾀﾞ,1\n" * 60).encode("cp932"),
    ],
    ids=[
        "stray byte",
        "cut",
        "appended UTF-16",
        "ISO-2022",
        "short EUC-JP",
        "unmarked UTF-16",
        "half-width kana",
    ],
)
def test_text_that_may_be_misread_comes_with_a_warning(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    assert "encoding" in " ".join(
        f"{each.title} {each.fix}" for each in read_attachments([tmp_path / "a.txt"]).findings
    )


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unmarked_utf16_in_plain_letters_is_read_with_a_note(attach, encoding):
    attachment = attach("No byte-order mark\r\nat all".encode(encoding))
    assert attachment.text == "No byte-order mark\nat all"
    assert "choose another encoding" in attachment.notes[0]


def test_a_chosen_encoding_replaces_the_guess(attach):
    assert attach("ﾔﾏﾀﾞ,1".encode("cp932"), encoding="shift_jis") == Attachment("notes.txt", "ﾔﾏﾀﾞ,1")
    assert attach("Привет мир".encode("utf-16-le"), encoding="utf-16-le").text == "Привет мир"
    assert "mean nothing in utf-8" in attach(b"caf\xe9", encoding="utf-8").notes[0]
    for name in ("klingon", "zlib", "idna"):
        assert refusal(attach, b"text", "a.txt", name).cause == "invalid_request"


def test_line_ends_become_newlines(attach):
    assert attach(b"one\r\ntwo\rthree\r\r\n\r\nfour\r\n").text == "one\ntwo\nthree\n\nfour"
    assert attach(b"a" + b"\r" * 100_000 + b"b").text == "a" + "\n" * 100_000 + "b"


def test_a_log_loses_what_was_meant_for_the_terminal(attach):
    log = b"\x1b[1;31mFAILED\x1b[0m\x1b[2K\x1b[1A\x1b[?25l N\x08Name" + bytes(3000) + b" end"
    assert attach(log).text == "FAILED Name end"
    assert attach(b"\b10%\b\b\b20%\b\b\b30% done\n\bnext").text == "30% done\nnext"
    codes = b"\x1b[1mA\x1b(B\x1b[m \x1b]0;title\a\x1b]8;;http://h\x1b\\link\x1b]8;;\x1b\\\x1b7\x1b[2 q"
    assert attach(codes) == Attachment("notes.txt", "A link")


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "photo.png", "attachment_unreadable"),
        (b"MZ\x90" + bytes(range(256)), "setup.exe", "attachment_binary"),
        (random.Random(1).randbytes(4000), "noise.txt", "attachment_binary"),
        (zipped({"readme": "hello"}), "archive.zip", "attachment_binary"),
        (zipped({"content.xml": "<a/>"}), "letter.odt", "attachment_binary"),
        (b"\xd0\xcf\x11\xe0" + bytes(500), "old.doc", "attachment_unreadable"),
        (b"<html>Sign in first</html>", "paper.pdf", "attachment_unreadable"),
        (b"<html>Sign in first</html>", "paper.docx", "attachment_unreadable"),
        (b"", "empty.pdf", "attachment_empty"),
        (b"\xef\xbb\xbf \r\n", "blank.txt", "attachment_empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_reason(attach, content, name, cause):
    finding = refusal(attach, content, name)
    assert finding.cause == cause
    assert name in finding.title
    assert finding.fix


def test_missing_files_and_empty_folders_are_refused(tmp_path):
    assert refusal(read_attachment, tmp_path / "gone.txt").cause == "file_not_found"
    assert "has no files" in refusal(read_attachment, tmp_path).title


@pytest.mark.skipif(sys.platform == "win32", reason="no named pipes in folders")
def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert refusal(read_attachment, tmp_path / "pipe").cause == "attachment_not_a_file"


def test_oversized_files_are_refused_with_the_limit(tmp_path, attach):
    with (tmp_path / "big.log").open("wb") as file:
        file.truncate(40 * 2**20)
    assert "40 MiB, and the limit is 16 MiB" in refusal(read_attachment, tmp_path / "big.log").title
    assert "4,000,000 characters" in refusal(attach, b"word " * 800_001).title


def test_one_byte_too_many_is_not_called_the_limit_itself(attach):
    assert "just over the limit of 16 MiB" in refusal(attach, b"a" * (16 * 2**20 + 1)).title


def test_a_message_takes_at_most_a_hundred_files(tmp_path):
    assert refusal(read_attachments, [tmp_path / "a"] * 101).cause == "too_many_attachments"


def long_labels():
    level = f'<lvl><lvlText val="{"x" * 10**6}"/></lvl>'
    lists = (
        f'<abstractNum abstractNumId="1">{level}</abstractNum><num numId="1"><abstractNumId val="1"/></num>'
    )
    item = '<p><pPr><numPr><numId val="1"/></numPr></pPr><r><t>x</t></r></p>'
    return word_package(item * 5000, numbering=lists)


@pytest.mark.parametrize(
    ("make", "name", "reason"),
    [
        (long_labels, "a.docx", "4,000,000 characters"),
        (lambda: word_package("<p/>" * 4_000_000), "a.docx", "3,000,000 elements"),
        (lambda: word_package(" " * 70_000_000), "a.docx", "64 MiB"),
        (lambda: pdf("".join(at(9, 9 * n, "ab " * 10_000, size=1) for n in range(11))), "a.pdf", "one page"),
        (lambda: b"<table>" + b"<tr><td colspan=999 rowspan=999>x" * 100, "a.html", "4,000,000 characters"),
    ],
    ids=["labels", "elements", "bytes", "pages", "spans"],
)
def test_a_small_file_that_expands_hugely_is_refused(attach, make, name, reason):
    finding = refusal(attach, make(), name)
    assert finding.cause == "attachment_too_large"
    assert reason in finding.title


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [("seconds_to_read", lambda size: 0.1, "seconds"), ("MAX_READING_BYTES", 210 * 2**20, "to unpack")],
)
def test_a_reader_that_runs_away_is_ended_and_the_next_file_is_read(
    tmp_path, monkeypatch, limit, value, reason
):
    (tmp_path / "heavy.docx").write_bytes(word_package('<p a="1"/>' * 2_900_000))
    (tmp_path / "light.docx").write_bytes(word_package("<p><r><t>Fine</t></r></p>"))
    reader = Reader()
    with monkeypatch.context() as patch:
        patch.setattr(limits, limit, value)
        assert reason in refusal(reader.read, tmp_path / "heavy.docx").title
    assert reader.read(tmp_path / "light.docx").attachments[0].text == "Fine"
    reader.close()


def test_reading_can_be_cancelled(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(at(9, 9, "Text")))
    (cancelling := threading.Event()).set()
    with pytest.raises(Cancelled):
        Reader(cancelling).read(tmp_path / "a.pdf")


def test_files_come_before_the_question_and_cannot_close_their_own_fence():
    files = [Attachment("a.txt", "one"), Attachment("b\n.md", "```\ntwo\n```")]
    expected = (
        "Attached file: a.txt\n```\none\n```\n\nAttached file: b .md\n````\n```\ntwo\n```\n````\n\nWhy?"
    )
    assert with_attachments("Why?", files) == expected
    assert with_attachments("Why?", ()) == "Why?"
