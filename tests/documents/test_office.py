import datetime
import io
import re
import zipfile

import docx
import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.worksheet.formula import DataTableFormula

from tests.documents.samples import refusal, relations, saved, word_package, zipped


def run(text, look=""):
    return f"<r><rPr>{look}</rPr><t>{text}</t></r>"


def cell(text, properties=""):
    return f"<tc><tcPr>{properties}</tcPr><p>{run(text)}</p></tc>"


def members_of(book):
    with zipfile.ZipFile(io.BytesIO(saved(book))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_word_document_keeps_its_order_and_structure(parse):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_heading("Lease", 2)
    document.add_paragraph("Pay rent", "List Number")
    document.add_paragraph("Keep quiet", "List Number")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Rent", "900 €"
    document.add_paragraph("No\tpets", "List Bullet")
    expected = "Draft\n\n## Lease\n1. Pay rent\n2. Keep quiet\n| Rent | 900 € |\n- No\tpets"
    assert parse(saved(document)).text == expected


def test_tracked_changes_controls_text_boxes_and_footnotes_are_read(parse):
    box = "<txbxContent><p><r><t>Boxed</t></r></p></txbxContent>"
    body = (
        "<p><r><t>Due in </t></r><del><r><delText>30</delText></r></del><ins><r><t>14</t></r></ins>"
        '<r><footnoteReference id="2"/></r></p>'
        "<sdt><sdtContent><p><r><t>Filled in</t></r></p></sdtContent></sdt>"
        f"<p><r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></r></p>"
    )
    notes = '<footnote id="0"><p/></footnote><footnote id="2"><p><r><t>Working days</t></r></p></footnote>'
    expected = "Due in 14[^1]\nFilled in\nBoxed\n\n[^1]: Working days"
    assert parse(word_package(body, footnotes=notes)).text == expected


def test_clauses_are_numbered_as_word_shows_them(parse):
    level = '<lvl><numFmt val="{}"/><lvlText val="{}"/></lvl>'
    levels = level.format("upperRoman", "%1.") + level.format("lowerLetter", "%1(%2)")
    numbering = (
        f'<abstractNum abstractNumId="7">{levels}</abstractNum><num numId="1"><abstractNumId val="7"/></num>'
    )
    clause = '<p><pPr><numPr><ilvl val="{}"/><numId val="1"/></numPr></pPr><r><t>x</t></r></p>'
    body = "".join(map(clause.format, (0, 1, 1, 0, 1)))
    expected = "I. x\n  I(a) x\n  I(b) x\nII. x\n  II(a) x"
    assert parse(word_package(body, numbering=numbering)).text == expected


@pytest.mark.parametrize("change", ["del", "moveFrom"])
def test_a_clause_that_was_deleted_or_moved_away_takes_no_number(parse, change):
    level = '<lvl><numFmt val="decimal"/><lvlText val="%1."/></lvl>'
    numbering = (
        f'<abstractNum abstractNumId="7">{level}</abstractNum><num numId="1"><abstractNumId val="7"/></num>'
    )
    clause = '<p><pPr><numPr><numId val="1"/></numPr><rPr>{}</rPr></pPr>{}</p>'
    body = clause.format(f"<{change}/>", f"<{change}>{run('Gone')}</{change}>") + clause.format(
        "", run("Rent")
    )
    assert parse(word_package(body, numbering=numbering)).text == "1. Rent"


def test_an_emoji_in_words_own_form_is_read_once(parse):
    forms = '<Choice><symEx font="Segoe UI Emoji" char="1F525"/></Choice><Fallback><t>🔥</t></Fallback>'
    body = f"<p>{run('Drill: ')}<r><AlternateContent>{forms}</AlternateContent></r></p>"
    assert parse(word_package(body)).text == "Drill: 🔥"


def test_a_list_restarts_where_word_restarts_it(parse):
    numbering = (
        '<abstractNum abstractNumId="1"><lvl><lvlText val="%1."/></lvl></abstractNum>'
        '<num numId="1"><abstractNumId val="1"/></num><num numId="2"><abstractNumId val="1"/>'
        '<lvlOverride ilvl="0"><startOverride val="7"/></lvlOverride></num>'
    )
    body = "".join(f'<p><pPr><numPr><numId val="{n}"/></numPr></pPr>{run("x")}</p>' for n in (1, 1, 2, 2))
    assert parse(word_package(body, numbering=numbering)).text == "1. x\n2. x\n7. x\n8. x"


def test_a_list_style_and_legal_numbering_give_the_labels_that_word_shows(parse):
    numbering = (
        '<abstractNum abstractNumId="1"><numStyleLink val="Law"/></abstractNum>'
        '<abstractNum abstractNumId="2"><styleLink val="Law"/>'
        '<lvl><numFmt val="upperRoman"/><lvlText val="Article %1"/></lvl>'
        '<lvl><numFmt val="decimalZero"/><isLgl/><lvlText val="Section %1.%2"/></lvl></abstractNum>'
        '<num numId="1"><abstractNumId val="1"/></num>'
    )
    clause = '<p><pPr><numPr><ilvl val="{}"/><numId val="1"/></numPr></pPr><r><t>x</t></r></p>'
    body = "".join(map(clause.format, (0, 1)))
    assert parse(word_package(body, numbering=numbering)).text == "Article I x\n  Section 1.01 x"


RAISED, LOWERED = '<vertAlign val="superscript"/>', '<vertAlign val="subscript"/>'
STYLES = f'<style styleId="a"><rPr>{RAISED}</rPr></style><style styleId="b"><basedOn val="a"/></style>'
STYLES += '<style styleId="c"><rPr><position val="-6"/></rPr></style>'


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (run("10") + run("-", RAISED) + run("12 ", RAISED) + run("m"), "10^{-12} m"),
        (run("H") + run("2", LOWERED) + run("O"), "H_{2}O"),
        (run("10") + run("6", '<rStyle val="b"/>'), "10^{6}"),
        (run("10") + run("6", '<rStyle val="b"/><vertAlign val="baseline"/>'), "106"),
        (run("10") + run("6", '<position val="8"/>'), "10^{6}"),
        (run("10") + run("6", '<position val="3pt"/>'), "10^{6}"),
        (run("H") + run("2", '<rStyle val="c"/>'), "H_{2}"),
        (f"<oMath>{run('{5%}')}</oMath>", r"$\{5\%\}$"),
        (run("900", "<strike/>") + run("750", '<strike val="0"/>'), "~~900~~750"),
        (
            '<r><sym font="Symbol" char="F0A3"/><t>50 </t><sym font="Symbol" char="F06D"/><t>g</t></r>',
            "≤50 µg",
        ),
        (run("W\uf0b1", '<rFonts ascii="Symbol"/>'), "Ω±"),
        ('<r><sym font="Wingdings" char="F0FE"/><t>Yes</t></r>', "☑Yes"),
        ("<r><fldChar><ffData><checkBox><default val='0'/><checked/></checkBox></ffData></fldChar></r>", "☒"),
    ],
)
def test_formatting_that_carries_meaning_is_kept(parse, runs, expected):
    attachment = parse(word_package(f"<p>{runs}</p>", styles=STYLES))
    assert (attachment.text, attachment.notes) == (expected, ())


@pytest.mark.parametrize(
    ("runs", "text", "note"),
    [
        (run("secret", "<vanish/>"), "Seen", "Hidden text"),
        (f"<del>{run('old')}</del>", "Seen", "tracked changes"),
        ('<r><sym font="Webdings" char="F021"/></r>', "Seen\ufffd", "no known meaning"),
        ('<r><drawing><docPr descr="A map"/><blip/></drawing></r>', "Seen[Picture: A map]", "pictures"),
        ("<r><drawing><chart/></drawing></r>", "Seen[Chart]", "charts"),
        ('<fldSimple instr="EQ \\f(1,2)"/>', r"Seen{EQ \f(1,2)}", "field code"),
        (
            r"<r><instrText>eq</instrText></r><r><instrText> \r(9)</instrText></r><r><fldChar/></r>",
            r"Seen{eq \r(9)}",
            "field code",
        ),
        ("<r><object/></r>", "Seen[Object]", "embedded objects"),
    ],
)
def test_what_cannot_be_carried_over_is_named(parse, runs, text, note):
    attachment = parse(word_package(f"<p>{run('Seen')}{runs}</p>"))
    assert attachment.text == text
    assert note in " ".join(attachment.notes)


def test_figures_on_two_lines_of_a_cell_do_not_become_one(parse):
    lines = "".join(f"<p>{run(text)}</p>" for text in ("1", "200", "each"))
    assert parse(word_package(f"<tbl><tr><tc>{lines}</tc></tr></tbl>")).text == "| 1; 200 each |"


def maths(tag, properties="", **parts):
    inside = (f"<{name}>{part if '<' in part else run(part)}</{name}>" for name, part in parts.items())
    return f"<{tag}><{tag}Pr>{properties}</{tag}Pr>{''.join(inside)}</{tag}>"


@pytest.mark.parametrize(
    ("equation", "latex"),
    [
        (run("1") + maths("f", num="1", den="2"), r"1\frac{1}{2}"),
        (maths("rad", "<degHide/>", deg="", e="49"), r"\sqrt{49}"),
        (
            maths("f", num=maths("rad", deg="3", e=maths("sSup", e="x", sup="2")), den="2a"),
            r"\frac{\sqrt[3]{x^{2}}}{2a}",
        ),
        (maths("sSubSup", e=maths("d", e="a+b"), sub="i", sup="n"), "{(a+b)}_{i}^{n}"),
        (maths("nary", '<chr val="∑"/>', sub="k=1", sup="n", e="k"), r"\sum_{k=1}^{n}{k}"),
        (maths("nary", sub="", sup="", e="x dx"), r"\int{x dx}"),
        (maths("func", fName=maths("limLow", e="lim", lim="n→∞"), e="a"), r"\underset{n→∞}{lim} {a}"),
        (maths("acc", '<chr val="\u20d7"/>', e="v"), r"\vec{v}"),
        (maths("bar", '<pos val="top"/>', e="x"), r"\overline{x}"),
        (
            f"<m>{2 * f'<mr><e>{run(1)}</e><e>{run(2)}</e></mr>'}</m>",
            r"\begin{matrix}1 & 2 \\ 1 & 2\end{matrix}",
        ),
        (maths("f", num=f"<del>{run(1)}</del><ins>{run(3)}</ins>", den="4"), r"\frac{3}{4}"),
    ],
)
def test_equations_become_latex(parse, equation, latex):
    assert parse(word_package(f"<p>{run('So ')}<oMath>{equation}</oMath></p>")).text == f"So ${latex}$"


def test_every_value_keeps_its_column(parse):
    start, goes_on = '<vMerge val="restart"/>', "<vMerge/>"
    nested = f"<tc><tbl><tr>{cell('a')}{cell('b')}</tr></tbl></tc>"
    rows = [
        cell("North", start) + cell("40", start) + cell("in|out"),
        cell("", goes_on) + cell("", goes_on) + cell("20"),
        cell("Delivery", '<gridSpan val="2"/>') + cell("75"),
        '<trPr><gridBefore val="1"/></trPr>' + nested + f"<sdt><sdtContent>{cell(9)}</sdtContent></sdt>",
    ]
    assert parse(word_package(f"<tbl><tr>{'</tr><tr>'.join(rows)}</tr></tbl>")).text.splitlines() == [
        "| North | 40 | in¦out |",
        "| North | 40 (merged with above) | 20 |",
        "| Delivery |  | 75 |",
        "|  | (a; b) | 9 |",
    ]


def test_a_cut_word_document_is_refused(parse):
    content = saved(docx.Document())
    assert refusal(parse, content[: len(content) // 2]).cause == "attachment_unreadable"


def test_a_workbook_keeps_dates_units_formulas_and_columns(parse):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Day", "Debit", "Credit", "Share", "Postcode"])
    sheet.append([datetime.date(2024, 2, 1), None, 0.1 + 0.2, 0.15, 1067])
    sheet.append([None, "=C2*2", True])
    sheet["C2"].number_format, sheet["D2"].number_format = "#,##0.00 [$€-407]", "0%"
    sheet["E2"].number_format = "00000"
    sheet.append([CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6")), 2_500_000])
    sheet["B4"].number_format = '0.0,,"M"'
    sheet.merge_cells("A2:A3")
    book.create_sheet("Secret").sheet_state = "hidden"
    attachment = parse(saved(book))
    assert attachment.text.splitlines() == [
        "## Sheet: Sheet",
        "| Day | Debit | Credit | Share | Postcode |",
        "| 2024-02-01 |  | 0.3 € | 15% | 01067 |",
        "| 2024-02-01 (merged with above) | =C2*2 | TRUE |",
        "| 106 | 2500000 |",
    ]
    for words, note in zip(
        ("10⁶ reads as 106", "without their results", "Secret"), attachment.notes, strict=True
    ):
        assert words in note


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (15, r"0\%", "15 %"),
        (15, r"0\ \k\g", "15 kg"),
        (-3, '0 "Cr";0 "Dr"', "-3 Dr"),
        (-5, r'_("$"* #,##0_);_("$"* \(#,##0\);_("$"* "-"_)', "-5 $"),
        (DataTableFormula("A1:B2"), "0", "=TABLE()"),
        (0, '"Yes";"Yes";"No"', "0 No"),
        (5551234, '000"-"0000', "5551234"),
        (5, '[<1]0.0"mg";0"g"', "5"),
        ("one_x000D_\ntwo", "@", "one two"),
        (12500, '0,.0"K"', "12500"),
        (123456, '0"."0000"万"', "123456"),
        (1250.5, '#,##0.00 "Fr."', "1250.5 Fr."),
    ],
)
def test_a_cell_has_the_unit_that_excel_shows(parse, value, number_format, shown):
    book = openpyxl.Workbook()
    book.active.cell(1, 1, value).number_format = number_format
    assert parse(saved(book)).text.splitlines()[1] == f"| {shown} |"


@pytest.mark.parametrize(
    ("usual", "odd", "reason"),
    [
        (
            b"schemas.openxmlformats.org/spreadsheetml/2006",
            b"purl.oclc.org/ooxml/spreadsheetml",
            "Strict Open",
        ),
        (b'<row r="1"', b'<row r="2147483647"', "is damaged"),
    ],
)
def test_a_workbook_that_cannot_be_read_is_refused_with_the_reason(parse, usual, odd, reason):
    book = openpyxl.Workbook()
    book.active.append([1])
    content = zipped({name: part.replace(usual, odd) for name, part in members_of(book).items()})
    assert reason in refusal(parse, content).title


@pytest.mark.parametrize(
    ("is_calculated", "result", "shown"), [(False, 0, "=A1+B1"), (True, 0, "0"), (False, 7, "7")]
)
def test_a_zero_that_only_stands_in_for_a_result_gives_way_to_its_formula(
    parse, is_calculated, result, shown
):
    book = openpyxl.Workbook()
    book.active.append([0, 7, "=A1+B1"])
    book.calculation.fullCalcOnLoad = not is_calculated
    members, sheet = members_of(book), "xl/worksheets/sheet1.xml"
    members[sheet], changes = re.subn(rb"<v ?/>|<v></v>", b"<v>%d</v>" % result, members[sheet])
    attachment = parse(zipped(members))
    assert changes == 1 and attachment.text.endswith(f"| 0 | 7 | {shown} |")
    assert bool(attachment.notes) == shown.startswith("=")


def test_a_sheets_text_boxes_are_named_as_left_out(parse):
    book = openpyxl.Workbook()
    book.active.append([1200])
    box = {"xl/drawings/drawing1.xml": "<wsDr><sp><txBody><p><r><t>In EUR</t></r></p></txBody></sp></wsDr>"}
    assert "boxes" in parse(zipped(members_of(book) | box)).notes[0]


def test_slides_come_in_the_order_of_the_show_with_their_notes(parse):
    order = '<sldId id="9" r:id="two"/><sldId id="8" r:id="one"/>'
    table = f'<tbl><tr>{cell("Sum")}<tc hMerge="1"/>{cell(7)}</tr></tbl>'
    deck = {
        "_rels/.rels": relations(officeDocument="ppt/show.xml"),
        "ppt/show.xml": f'<show xmlns:r="x/relationships"><sldIdLst>{order}</sldIdLst></show>',
        "ppt/_rels/show.xml.rels": relations(one="1.xml", two="2.xml"),
        "ppt/1.xml": f"<sld>{table}<chart/></sld>",
        "ppt/2.xml": f'<sld><p>{run(10)}<r><rPr baseline="30000"/><t>6</t></r></p></sld>',
        "ppt/_rels/2.xml.rels": relations(notesSlide="notes.xml"),
        "ppt/notes.xml": f"<notes><p>{run('Pause')}</p></notes>",
    }
    attachment = parse(zipped(deck))
    assert list(attachment.chosen_pages()) == [
        (1, "[Slide 1]\n10^{6}\nSpeaker's notes: Pause\n\n"),
        (2, "[Slide 2]\n| Sum |  | 7 |"),
    ]
    assert "charts" in attachment.notes[0]
