import io
import math

import pytest
from msgspec.structs import replace
from PIL import Image
from pypdf.annotations import Text
from pypdf.generic import (
    ArrayObject,
    DecodedStreamObject,
    NameObject,
    NumberObject,
    RectangleObject,
    TextStringObject,
)

from radeonchat.documents import read_attachments, with_attachments
from tests.documents.samples import at, dictionary, pdf, refusal

DIGIT = 5.56  # points, in 10-point Helvetica


@pytest.fixture
def read(parse):
    return lambda *pages, **options: parse(pdf(*pages, **options), "pdf")


def test_pages_are_numbered_and_can_be_chosen(attach):
    def with_a_preface(writer):
        writer.set_page_label(0, 0, style="/r")
        writer.set_page_label(1, 2, style="/D", start=2)

    menu = attach(pdf(at(72, 720, "Café menu"), "", at(72, 720, "Prices"), change=with_a_preface), "download")
    assert (
        menu.text
        == "[Page 1, printed as i]\nCafé menu\n\n[Page 2 is blank or a picture.]\n\n[Page 3]\nPrices"
    )
    expected = "Attached file: download (pages 3 to 3)\n```\n[Page 3]\nPrices\n```"
    assert with_attachments("", [replace(menu, page_range=(3, 3))]) == expected


def shifted(text, rise, size=7):
    return f"/Helvetica {size} Tf {rise} Ts ({text}) Tj /Helvetica 10 Tf 0 Ts "


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        ("(5 x 10) Tj " + shifted("6", 4) + "( cells) Tj", "5 x 10^{6} cells"),
        ("(About 10) Tj " + shifted("6", 4, size=10) + "( cells) Tj", "About 10^{6} cells"),
        ("(H) Tj " + shifted("2", -2) + "(O and CO) Tj " + shifted("2", -2), "H_{2}O and CO_{2}"),
        ("(x) Tj " + shifted("n + 1000", 4) + "( = 2) Tj", "x^{n + 1000} = 2"),
        (shifted("1", 4) + "(A footnote) Tj", "^{1}A footnote"),
        ("(S) Tj " + shifted("MALL", 0) + "( capitals) Tj", "SMALL capitals"),
        ("(50 ) Tj /Symbol 10 Tf (m) Tj /Helvetica 10 Tf (g) Tj", "50 µg"),
    ],
)
def test_raised_and_lowered_text_stays_so(read, stream, expected):
    page = (
        f"{at(72, 712, 'The line above it')} BT /Helvetica 10 Tf 72 700 Td {stream} ET {at(72, 688, 'Below')}"
    )
    assert read(page).text.replace("μ", "µ") == f"The line above it\n{expected}\nBelow"


def test_struck_out_text_and_fractions_are_told_by_their_bars(read):
    price = at(72, 700, "Now 900 750") + "95 702.5 17 0.6 re f 114 698 17 0.6 re f\n"
    half = at(72, 680, "Take 1") + at(104, 684, "1", 7) + at(104, 676, "2", 7) + "103 682.5 m 109 682.5 l S"
    assert read(price + half).text == "Now ~~900~~ 750\n\nTake 1 $\\frac{1}{2}$"
    assert "struck out" in read(at(72, 700, "900750") + "72 702.5 17 0.6 re f").notes[0]


def test_the_wide_spaces_of_justified_text_do_not_make_a_table(read):
    lines = ["The committee met in spring", "and agreed on everything"]
    page = "12 Tw " + "".join(at(72, 700 - 12 * n, line) for n, line in enumerate(lines))
    assert read(page).text.splitlines() == lines


def test_a_cell_that_wraps_beside_a_centred_one_stays_in_its_row(read):
    page = (
        at(72, 700, "Part")
        + at(160, 700, "Use")
        + at(160, 686, "Holds")
        + at(72, 680, "Bolt")
        + at(160, 674, "it")
    )
    assert read(page).text == "| Part | Use |\n| Bolt | Holds it |"


ROWS = [("Entry", "Debit", "Credit"), ("Rent", "1700", ""), ("Salary", "", "950"), ("Food", "20", "")]
TABLE = "| Entry | Debit | Credit |\n| Rent | 1700 |  |\n| Salary |  | 950 |\n| Food | 20 |  |"


def ledger(*, right_aligned=False, by_column=False):
    cells = [(row, column) for row in range(4) for column in range(3)]
    stream = ""
    for row, column in sorted(cells, key=lambda cell: cell[by_column]):
        text, x = ROWS[row][column], 72 + 90 * column
        stream += at(
            x + 80 - DIGIT * len(text) if right_aligned and text.isdigit() else x, 700 - 16 * row, text
        )
    return stream


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("ruled", [False, True])
@pytest.mark.parametrize("right_aligned", [False, True])
def test_a_blank_cell_keeps_its_place(read, right_aligned, ruled, by_column):
    rules = "".join(f"{x} 645 m {x} 712 l S\n" for x in (68, 158, 248, 338)) * ruled
    before, after = at(72, 716, "What the account shows for this month of the year"), at(72, 630, "The end")
    page = before + rules + ledger(right_aligned=right_aligned, by_column=by_column) + after
    assert f"year\n{TABLE}\n\nThe end" in read(page).text


@pytest.mark.parametrize(
    ("matrix", "rotation"),
    [("1 0 0 1 0 0", 90), ("0 1 -1 0 800 0", 90), ("0 -1 1 0 -300 600", 0), ("-1 0 0 -1 595 842", 180)],
)
def test_a_turned_page_reads_as_an_upright_one(read, matrix, rotation):
    page = f"{matrix} cm {ledger()}"
    assert read(page, change=lambda writer: writer.pages[0].rotate(rotation)).text == TABLE


def test_a_heading_over_two_columns_does_not_join_them(read):
    assert read(at(162, 716, "Amounts in euros, before tax") + ledger()).text.endswith(TABLE)


def grid(lefts, rows, top=700, step=16):
    cells = (
        (x, top - step * n, text) for n, row in enumerate(rows) for x, text in zip(lefts, row, strict=True)
    )
    return "".join(at(*cell) for cell in cells)


@pytest.mark.parametrize(
    "page",
    [
        grid((72, 130, 158), ROWS),
        grid((72, 162, 252), ROWS, step=60),
        grid((72, 162, 252), ROWS[:2]) + grid((72, 162, 252), ROWS[2:], top=600),
        grid((72, 200, 280), ROWS[:1]) + grid((72, 160, 240), ROWS[1:], top=684),
    ],
    ids=["close headings", "tall rows", "a gap", "headings right of their values"],
)
def test_values_stay_under_their_headings_however_the_table_is_spaced(read, page):
    assert read(page).text == TABLE


def test_evenly_spaced_headings_are_not_taken_for_a_sentence(read):
    page = grid((72, 110, 148, 186), [("bad", "end", "one", "pen"), ("a", "", "", "8"), ("b", "1", "2", "3")])
    assert read(page).text.splitlines()[:2] == ["| bad | end | one | pen |", "| a |  |  | 8 |"]


@pytest.mark.parametrize("rows", [1, 2])
def test_a_table_keeps_its_columns_on_the_next_page(read, rows):
    text = read(ledger(), grid((72, 162, 252), [("Bonus", "", "50")] * rows)).text
    assert text.endswith("[Page 2]" + "\n| Bonus |  | 50 |" * rows)


LEFT = [
    "The committee met in spring and",
    "agreed that the old bridge must",
    "be closed to lorries at once, as",
    "its piers have cracked.",
]
RIGHT = [
    "Meanwhile the ferry will run on",
    "every day except Sundays, from",
    "six in the morning until dusk,",
    "and is free of charge.",
]


@pytest.mark.parametrize("across", [False, True], ids=["drawn by column", "drawn by line"])
def test_two_columns_are_read_one_after_the_other(read, across):
    lines = [
        (x, 700 - 12 * row, text) for x, side in ((72, LEFT), (240, RIGHT)) for row, text in enumerate(side)
    ]
    lines.sort(key=lambda line: -line[1] if across else 0)
    title = "A title that runs across both of the columns below it"
    page = at(72, 730, title, size=12) + "".join(at(*line) for line in lines) + at(237, 40, "17")
    assert read(page).text == "\n\n".join([title, "\n".join(LEFT), "\n".join(RIGHT), "17"])


def test_short_columns_under_a_short_heading_are_read_one_after_the_other(read):
    left, right = ["The cat sat on", "the mat and then", "fell fast asleep."], RIGHT[1:]
    page = at(72, 730, "News") + grid((72, 320), zip(left, right, strict=True)) + at(72, 600, "End")
    assert "\n".join(left) in read(page).text


@pytest.mark.parametrize(
    "rows",
    [
        [("The lamp does not light", "Replace the small fuse"), ("The fan is loud", "Clean the air filter")]
        * 2,
        [("12 Jan 2024", "14 Feb 2024")] * 9,
        [("two big eggs", "beat them up")] * 9,
    ],
    ids=["long", "dates", "lower case"],
)
def test_a_table_of_several_words_a_cell_is_not_taken_for_columns(read, rows):
    assert read(grid((72, 240), rows)).text.splitlines() == [f"| {one} | {other} |" for one, other in rows]


def test_bullets_and_listings_are_not_taken_for_tables(read):
    items = "".join(at(72, y, "•") + at(90, y, "An item here") for y in (700, 688))
    code = at(72, 676, "if a:    # why", font="Courier") + at(96, 664, "b()  # how", font="Courier")
    assert read(items + code).text == "• An item here\n• An item here\nif a:    # why\n    b()  # how"


def test_form_answers_and_comments_are_read(read):
    def fill_in(writer):
        field = dictionary(Subtype="/Widget", FT="/Tx", T=TextStringObject("Name"), V=TextStringObject("Zoë"))
        field[NameObject("/Rect")] = RectangleObject((0, 0, 99, 20))
        fields = ArrayObject([writer.add_annotation(0, field).indirect_reference])
        writer.root_object.update(dictionary(AcroForm=dictionary(Fields=fields)))
        writer.add_annotation(0, Text(rect=(0, 0, 9, 9), text="Check this"))

    assert (
        read(at(72, 700, "Form"), change=fill_in).text
        == "Form\n\n[Form fields]\nName: Zoë\n\n[Comments]\nCheck this"
    )


def test_form_answers_go_by_the_words_on_show_or_a_note_says_that_they_do_not(read):
    def texts(*each):
        return ArrayObject(map(TextStringObject, each))

    def fill_in(writer):
        choice = dictionary(FT="/Ch", T=TextStringObject("f1"), TU=TextStringObject("Status"))
        options = ArrayObject([texts("1", "Single"), texts("2", "Married")])
        choice.update(dictionary(V=TextStringObject("2"), Opt=options))
        box = dictionary(FT="/Btn", T=TextStringObject("c1"), V="/On", AS="/On")
        box.update(dictionary(AP=dictionary(N=dictionary(On=writer._add_object(DecodedStreamObject())))))
        fields = ArrayObject()
        for field in (choice, box):
            field.update(dictionary(Subtype="/Widget", Rect=RectangleObject((0, 0, 99, 20))))
            fields.append(writer.add_annotation(0, field).indirect_reference)
        writer.root_object.update(dictionary(AcroForm=dictionary(Fields=fields)))

    form = read(at(72, 700, "Form"), change=fill_in)
    assert form.text == "Form\n\n[Form fields]\nStatus: Married\nc1: On"
    assert "boxes ticked on page 1" in form.notes[0]


@pytest.mark.parametrize("degrees", [0.2, -0.5, 1.5, -2.5, 4, 91])
def test_a_crooked_scan_keeps_each_figure_in_its_row(read, degrees):
    rows = [
        ("Item", "Count", "Total"),
        ("Bolts", "100", "20"),
        ("Nuts", "250", "30"),
        ("Screws", "475", "50"),
    ]
    cells = (at(100 * x, -14 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row))
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    page = f"{cos:f} {sin:f} {-sin:f} {cos:f} 100 400 cm\n{''.join(cells)}"
    assert read(page).text.splitlines() == [f"| {' | '.join(row)} |" for row in rows]


def test_text_is_struck_out_in_a_page_that_was_wrapped_in_a_form(read):
    def wrap(writer):
        page, form = writer.pages[0], DecodedStreamObject()
        form.set_data(f"{at(72, 600, '900 750')} 72 603 m {72 + 3 * DIGIT} 603 l S".encode())
        form.update(dictionary(Subtype="/Form", BBox=page.mediabox))
        form[NameObject("/Matrix")] = ArrayObject(map(NumberObject, (1, 0, 0, 1, 0, 50)))
        page["/Resources"].update(dictionary(XObject=dictionary(Page=writer._add_object(form))))

    assert read("0.9 0 0 0.9 30 40 cm /Page Do", change=wrap).text == "~~900~~ 750"


@pytest.mark.parametrize("turn", [0, 90])
def test_what_is_cropped_away_is_left_out_with_a_note(read, turn):
    def crop(writer):
        writer.pages[0].rotate(turn).cropbox = RectangleObject((300, 0, 595, 842))

    half = read(at(72, 700, "Left") + at(400, 700, "Right"), change=crop)
    assert (half.text, half.notes) == ("Right", ("Text beyond the edge of page 1 is left out.",))


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (r"[(M\250) 445 (uller)] TJ", "Müller"),
        (r"[(Fran\270) 416 (cois)] TJ", "François"),
        (r"(Die ) Tj 2.5 Ts [-200 (\250)] TJ 0 Ts [533 (Ubung)] TJ", "Die Übung"),
        (r"(`it\264s) Tj", "`it\N{ACUTE ACCENT}s"),
    ],
)
def test_an_accent_that_is_drawn_over_a_letter_joins_it(read, shown, expected):
    assert read(f"BT /Helvetica 10 Tf 72 700 Td {shown} ET").text == expected


@pytest.mark.parametrize("stamp", ["", "Scanned with a phone"])
def test_a_scan_is_refused_unless_it_can_be_sent_as_pictures(tmp_path, stamp):
    (scan := tmp_path / "scan.pdf").write_bytes(pdf(*[at(9, 9, stamp)] * 2, scanned=True))
    assert refusal(read_attachments, [scan]).cause == "attachment_scanned"
    reading = read_attachments([scan], scans_as_pictures=True)
    assert [page.name for page in reading.attachments] == ["scan.pdf, page 1", "scan.pdf, page 2"]
    assert reading.attachments[0].blob == reading.images[0].sha256
    assert Image.open(io.BytesIO(reading.images[0].data)).getpixel((600, 800)) == (64, 64, 64)


def test_scanned_pages_among_others_are_named(read):
    text = "This page was scanned, and a recognition program then laid its words over the picture."
    attachment = read(at(9, 700, text), "", scanned=True)
    assert text in attachment.text
    assert attachment.notes[0].startswith("No text could be read on page 2")


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_only_a_pdf_that_needs_a_password_to_open_is_refused(read, algorithm):
    def locked(password):
        return read(
            at(9, 9, "Text"), change=lambda writer: writer.encrypt(password, "owner", algorithm=algorithm)
        )

    assert locked("").text == "Text"
    assert "password" in refusal(locked, "x").title


def test_a_cut_pdf_is_refused(parse):
    assert refusal(parse, pdf(at(9, 9, "Hello"))[:200], "pdf").cause == "attachment_unreadable"
