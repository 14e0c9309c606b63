import io
import os
import random
import sys
import zipfile

import docx
import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject

from radeonchat.base.findings import RadeonChatError
from radeonchat.documents import Attachment, limits, read_attachment, with_attachments


@pytest.fixture
def read(tmp_path):
    def read(content, name="notes.txt"):
        (tmp_path / name).write_bytes(content)
        return read_attachment(tmp_path / name).text

    return read


def refusal(call, *arguments):
    with pytest.raises(RadeonChatError) as caught:
        call(*arguments)
    return caught.value.finding


UNICODE = "Größe: 5 m², 会议, Привет 🦙"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *((encoding, UNICODE) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("utf-16-le", "Saved by a program that writes no byte-order mark"),
        ("utf-16-be", "Saved by a program that writes no byte-order mark"),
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
        ("euc-jp", "会議は水曜日の午後五時に行われます。"),
        ("cp949", "회의는 수요일 오후 다섯 시에 열립니다."),
        ("utf-8", "BMI,age\n22,40"),
        ("utf-8", "ID3 tags and %PDF-1.7 headers"),
        ("utf-8", '<meta charset="windows-1251">Привет'),
        ("utf-8", "    indented = True"),
        pytest.param("utf-8", "x = 1\n" * 90_000 + "é", id="late-accent"),
    ],
)
def test_text_is_read_in_the_encodings_people_have(read, encoding, text):
    assert read(text.encode(encoding)) == text


def test_line_ends_become_newlines(read):
    assert read(b"one\r\ntwo\rthree\r\r\n\r\nfour\r\n") == "one\ntwo\nthree\n\nfour"


def test_a_coloured_log_loses_its_colours(read):
    assert read(b"\x1b[1;31mFAILED\x1b[0m test_it") == "FAILED test_it"


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "photo.png", "attachment_unreadable"),
        (b"MZ\x90" + bytes(range(256)), "setup.exe", "attachment_binary"),
        (random.Random(1).randbytes(4000), "noise.txt", "attachment_binary"),
        (zipped(readme="hello"), "archive.zip", "attachment_binary"),
        (b"\xd0\xcf\x11\xe0" + bytes(500), "old.doc", "attachment_unreadable"),
        (b"<html>Sign in first</html>", "paper.pdf", "attachment_unreadable"),
        (b"<html>Sign in first</html>", "paper.docx", "attachment_unreadable"),
        (b"", "empty.pdf", "attachment_empty"),
        (b"\xef\xbb\xbf \r\n", "blank.txt", "attachment_empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_reason(read, content, name, cause):
    finding = refusal(read, content, name)
    assert finding.cause == cause
    assert name in finding.title
    assert finding.fix


def test_missing_files_and_folders_are_refused(tmp_path):
    assert refusal(read_attachment, tmp_path / "gone.txt").cause == "file_not_found"
    assert "has no files" in refusal(read_attachment, tmp_path).title


@pytest.mark.skipif(sys.platform == "win32", reason="no named pipes in folders")
def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert refusal(read_attachment, tmp_path / "pipe").cause == "attachment_not_a_file"


def test_oversized_files_are_refused_with_the_limit(tmp_path, read):
    with (tmp_path / "big.log").open("wb") as file:
        file.truncate(40 * 2**20)
    assert "40 MiB, and the limit is 16 MiB" in refusal(read_attachment, tmp_path / "big.log").title
    assert "4,000,000 characters" in refusal(read, b"word " * 800_001).title


def dictionary(**entries):
    values = {key: NameObject(value) if isinstance(value, str) else value for key, value in entries.items()}
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})


def pdf(*pages, scanned=False, **encryption):
    writer = pypdf.PdfWriter()
    for text in pages:
        page = writer.add_blank_page(595, 842)
        font = dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", Encoding="/WinAnsiEncoding")
        resources = {"Font": dictionary(F1=font)}
        if scanned:
            picture = dictionary(Subtype="/Image", Width=NumberObject(1240), Height=NumberObject(1754))
            resources["XObject"] = dictionary(Scan=picture)
        page[NameObject("/Resources")] = dictionary(**resources)
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET".encode("cp1252"))
        page.replace_contents(content)
    if encryption:
        writer.encrypt(**encryption)
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()


def test_a_pdf_gives_its_pages_and_says_which_have_no_text(read):
    expected = "[Page 1]\nCafé menu\n\n[Page 2 is blank or a picture.]\n\n[Page 3]\nPrices"
    assert read(pdf("Café menu", "", "Prices"), "menu.PDF") == expected
    assert read(pdf("Known by its content"), "download") == "Known by its content"


@pytest.mark.parametrize("stamp", ["", "Scanned with a phone"])
def test_a_scan_is_refused(read, stamp):
    assert refusal(read, pdf(stamp, stamp, scanned=True), "scan.pdf").cause == "attachment_scanned"


def test_a_scan_with_recognised_text_is_read(read):
    text = "This page was scanned, and a recognition program then laid its words over the picture."
    assert read(pdf(text, scanned=True), "scan.pdf") == text


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_only_a_pdf_that_needs_a_password_to_open_is_refused(read, algorithm):
    locked = {"owner_password": "owner", "algorithm": algorithm}
    assert read(pdf("No printing", user_password="", **locked), "a.pdf") == "No printing"
    assert "password" in refusal(read, pdf("Secret", user_password="x", **locked), "a.pdf").title


def test_a_cut_or_endless_pdf_is_refused(read, monkeypatch):
    assert refusal(read, pdf("Hello")[:200], "cut.pdf").cause == "attachment_unreadable"
    monkeypatch.setattr(limits, "MAX_PDF_SECONDS", -1)
    assert refusal(read, pdf("Hello"), "slow.pdf").cause == "attachment_too_large"


def saved(document):
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def test_a_word_document_keeps_its_order_and_structure(read):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_heading("Lease", 2)
    document.add_paragraph("Pay rent", "List Number")
    document.add_paragraph("Keep quiet", "List Number")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Rent", "900 €"
    document.add_paragraph("No\tpets", "List Bullet")
    expected = "Draft\n\n## Lease\n1. Pay rent\n2. Keep quiet\n| Rent | 900 € |\n- No\tpets"
    assert read(saved(document), "lease.docx") == expected


def word_package(body, **parts):
    def relations(**targets):
        items = (f'<Relationship Type="x/{kind}" Target="{target}"/>' for kind, target in targets.items())
        return f"<Relationships>{''.join(items)}</Relationships>"

    members = {f"word/{kind}.xml": f"<{kind}>{content}</{kind}>" for kind, content in parts.items()}
    members["_rels/.rels"] = relations(officeDocument="/word/document2.xml")
    members["word/_rels/document2.xml.rels"] = relations(**{kind: f"{kind}.xml" for kind in parts})
    members["word/document2.xml"] = f'<document xmlns="urn:word"><body>{body}</body></document>'
    return zipped(**members)


def test_tracked_changes_controls_text_boxes_and_footnotes_are_read(read):
    box = "<txbxContent><p><r><t>Boxed</t></r></p></txbxContent>"
    body = (
        "<p><r><t>Due in </t></r><del><r><delText>30</delText></r></del><ins><r><t>14</t></r></ins>"
        '<r><footnoteReference id="2"/></r></p>'
        "<sdt><sdtContent><p><r><t>Filled in</t></r></p></sdtContent></sdt>"
        f"<p><r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></r></p>"
    )
    notes = '<footnote id="0"><p/></footnote><footnote id="2"><p><r><t>Working days</t></r></p></footnote>'
    expected = "Due in 14[^2]\nFilled in\nBoxed\n\n[^2]: Working days"
    assert read(word_package(body, footnotes=notes), "a.docx") == expected


def test_clauses_are_numbered_as_word_shows_them(read):
    level = '<lvl><numFmt val="{}"/><lvlText val="{}"/></lvl>'
    levels = level.format("upperRoman", "%1.") + level.format("lowerLetter", "%1(%2)")
    numbering = (
        f'<abstractNum abstractNumId="7">{levels}</abstractNum><num numId="1"><abstractNumId val="7"/></num>'
    )
    clause = '<p><pPr><numPr><ilvl val="{}"/><numId val="1"/></numPr></pPr><r><t>x</t></r></p>'
    body = "".join(map(clause.format, (0, 1, 1, 0, 1)))
    expected = "I. x\n  I(a) x\n  I(b) x\nII. x\n  II(a) x"
    assert read(word_package(body, numbering=numbering), "a.docx") == expected


def test_a_cut_or_inflating_word_document_is_refused(read, monkeypatch):
    content = saved(docx.Document())
    assert refusal(read, content[: len(content) // 2], "cut.docx").cause == "attachment_unreadable"
    monkeypatch.setattr(limits, "MAX_DOCX_XML_BYTES", 10_000)
    assert refusal(read, word_package("<p/>" * 10_000), "a.docx").cause == "attachment_too_large"


def test_files_come_before_the_question_and_cannot_close_their_own_fence():
    files = [Attachment("a.txt", "one"), Attachment("b\n.md", "```\ntwo\n```")]
    expected = (
        "Attached file: a.txt\n```\none\n```\n\nAttached file: b .md\n````\n```\ntwo\n```\n````\n\nWhy?"
    )
    assert with_attachments("Why?", files) == expected
    assert with_attachments("Why?", ()) == "Why?"
