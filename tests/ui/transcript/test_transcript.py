import pytest
from msgspec.structs import replace
from PySide6.QtCore import QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication, QImage, QTextCursor, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QDialog,
    QLabel,
    QPlainTextEdit,
    QProgressBar,
    QTableView,
    QWidget,
)

from radeonchat.chat import ChatMessage
from radeonchat.documents import Attachment
from radeonchat.inference import ToolCall
from radeonchat.ui.look import theme
from radeonchat.ui.transcript import FindBar, Transcript
from radeonchat.ui.transcript.markup import markdown
from radeonchat.ui.transcript.message.row import Row
from radeonchat.ui.transcript.rendering import formulas
from radeonchat.ui.transcript.text import bodies, tables
from radeonchat.ui.transcript.text.text_view import TextView

PATIENCE = 120_000
PICTURE = "\ufffc"


@pytest.fixture
def view(qtbot, qapp):
    theme.apply_theme(qapp, "light")
    transcript = Transcript(lambda result: ToolCall(result.tool_call_id, "clock", "{}"), lambda blob: None)
    qtbot.addWidget(transcript)
    transcript.resize(800, 600)
    transcript.show()
    transcript.activateWindow()
    qtbot.waitUntil(transcript.isActiveWindow, timeout=PATIENCE)
    return transcript


def question(text="Why?", id="q", **fields):
    return ChatMessage(id, "user", text, **fields)


def reply(text, id="r", finish_reason="stop", **fields):
    return ChatMessage(id, "assistant", text, finish_reason=finish_reason, **fields)


def long_chat(count):
    answer = "Answer {0}\n\n```python\nprint({0})\n```"
    return [reply(answer.format(n), str(n)) if n % 2 else question(f"Ask {n}", str(n)) for n in range(count)]


def shown(parent, kind):
    found = [child for child in parent.findChildren(kind) if child.isVisible()]
    return sorted(found, key=lambda child: child.mapTo(parent, QPoint()).y())


def texts(parent):
    return [text.toPlainText() for text in shown(parent, TextView)]


def labels(parent):
    return [label.text() for label in shown(parent, QLabel)]


def buttons(parent, name):
    return [
        button
        for button in shown(parent, QAbstractButton)
        if name in (button.text(), button.accessibleName())
    ]


def on_screen(view):
    rows = sorted(view.rows.items())
    return [(row.message.id, row.y()) for _, row in rows if row.geometry().intersects(view.viewport().rect())]


def stream(view, qtbot, text):
    with qtbot.waitSignal(view.arranged, timeout=PATIENCE):
        view.update_message(reply(text, finish_reason=None))
        view._catch_up()


def test_the_work_per_token_does_not_grow_with_the_chat(view, qtbot, monkeypatch):
    def work(count):
        view.set_messages([*long_chat(count), question(), reply("", finish_reason=None)])
        drawn, parsed, draw, reader = [], [], Row.set_message, markdown._Reader
        qtbot.waitUntil(lambda: view._unbuilt() is None, timeout=PATIENCE)
        widgets = sum(len(row.findChildren(QWidget)) for row in view.rows.values())
        with monkeypatch.context() as patch:
            patch.setattr(
                Row, "set_message", lambda row, m, last: drawn.append(m.id) or draw(row, m, last=last)
            )
            patch.setattr(markdown, "_Reader", lambda text, n: parsed.append(len(text)) or reader(text, n))
            for paragraphs in range(1, 31):
                for tokens in range(10):
                    view.update_message(reply("Words.\n\n" * paragraphs + "a" * tokens, finish_reason=None))
                view._catch_up()
        return widgets, drawn, max(parsed)

    widgets, drawn, parsed = work(50)
    assert drawn == ["r"] * 30  # one redraw for ten tokens, of the last message alone
    assert parsed < 40
    assert work(500) == work(5000) == (widgets, drawn, parsed)


def test_scrolling_moves_by_exactly_what_was_asked_and_keeps_few_rows(view):
    view.set_messages(long_chat(5000))
    for _ in range(40):
        top, y = on_screen(view)[0]
        view.scroll_by(-170)
        assert dict(on_screen(view))[top] == y + 170
        assert len(view.rows) < 25


def test_the_bar_and_the_keys_reach_the_whole_chat(view, qtbot):
    view.set_messages(long_chat(5000))
    bar = view.verticalScrollBar()
    bar.setSliderDown(True)
    for quarter in (3, 2, 1):
        bar.setSliderPosition(bar.maximum() * quarter // 4)
        assert abs(int(on_screen(view)[0][0]) - 1250 * quarter) < 25
    dragged_to = on_screen(view)
    bar.setSliderDown(False)
    assert on_screen(view) == dragged_to
    qtbot.keyClick(view, Qt.Key.Key_Home)
    assert on_screen(view)[0][0] == "0"
    qtbot.keyClick(view, Qt.Key.Key_End)
    assert on_screen(view)[-1][0] == "4999"


def test_the_wheel_over_code_scrolls_the_chat(view):
    view.set_messages([question(), reply("```\n" + "line\n" * 200 + "```")])
    before = view.rows[1].y()
    QTest.wheelEvent(view.windowHandle(), QPointF(view.rect().center()), QPoint(0, 120))
    assert view.rows[1].y() > before


def test_a_reply_is_followed_only_from_the_end(view, qtbot):
    view.set_messages([*long_chat(100), question(), reply("", finish_reason=None)])
    stream(view, qtbot, "Line.\n\n" * 40)
    assert view.rows[101].geometry().bottom() == view.viewport().height() - 1
    assert not buttons(view, "Jump to latest")
    view.scroll_to(10, 0)
    before = on_screen(view)
    stream(view, qtbot, "Line.\n\n" * 80 + "The end")
    assert on_screen(view) == before
    buttons(view, "Jump to latest")[0].click()
    assert texts(view)[-1] == "Line.\n" * 80 + "The end"


def test_a_streamed_reply_looks_like_one_that_was_opened(view, qtbot):
    text = "Title\n===\n**bold** 🦙\n\n- a\n- b\n\n"
    text += "| x | y |\n|---|---|\n| 1 | 2 |\n| 3 | 4 |\n\n```\nz\n```\n> q"
    view.set_messages([question(), reply("", finish_reason=None)])
    for end in range(len(text) + 1):
        stream(view, qtbot, text[:end])
    view.update_message(reply(text))
    streamed = view.grab().toImage()
    view.set_messages([question(), reply(text)])
    assert view.grab().toImage() == streamed


def test_a_selection_survives_the_stream(view, qtbot):
    view.set_messages([reply("One two", finish_reason=None)])
    [text] = shown(view, TextView)
    cursor = text.textCursor()
    cursor.setPosition(4)
    cursor.setPosition(7, QTextCursor.MoveMode.KeepAnchor)
    text.setTextCursor(cursor)
    stream(view, qtbot, "One two three")
    assert (text.toPlainText(), text.textCursor().selectedText()) == ("One two three", "two")


def test_code_is_coloured_and_copied_as_written(view, qtbot):
    code = 'x = "🦙" if a < b else 0\n\tpass'
    view.set_messages([reply(f"```Python\n{code}\n```")])
    layout = shown(view, TextView)[0].document().begin().layout()
    qtbot.waitUntil(lambda: bool(layout.formats()), timeout=PATIENCE)
    colours = {(part.start, part.length): part.format.foreground().color() for part in layout.formats()}
    assert colours[9, 2] == theme.colour("pink")
    buttons(view, "Copy the code")[0].click()
    assert QGuiApplication.clipboard().text() == code


def test_wide_code_and_tables_scroll_sideways(view):
    table = "|" + "a_long_heading|" * 20 + "\n|" + "-|" * 20
    view.set_messages([reply(f"```\n{'x = 1; ' * 90}\n```\n{table}\n\n{'y' * 900}")])
    assert [text.horizontalScrollBar().isVisible() for text in shown(view, TextView)] == [True, True, False]


def test_formulas_are_drawn_or_left_as_source_and_copy_as_source(view, qtbot):
    view.set_messages([reply(r"If $x^2$ and $\nosuchcommand$ and $\frac{1$ then $y$")])
    expected = rf"If {PICTURE} and \nosuchcommand and \frac{{1 then {PICTURE}"
    qtbot.waitUntil(lambda: texts(view) == [expected], timeout=PATIENCE)
    [text] = shown(view, TextView)
    text.selectAll()
    qtbot.keyClick(text, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert QGuiApplication.clipboard().text() == r"If $x^2$ and \nosuchcommand and \frac{1 then $y$"


@pytest.mark.parametrize(
    "latex",
    [
        r"\begin{align} a &= 1 \tag{1} \\ b &= 2 \tag{2} \end{align}",
        r"\frac{a}{b} \tag{3a} \label{x}",
        r"\begin{eqnarray} a &=& b \end{eqnarray}",
        r"\begin{alignat*}{2} a &= b \end{alignat*}",
        r"\ce{2H2 + O2 -> 2H2O}",
        r"\ce{SO4^2- + Ba^{2+} <=>[\Delta][Pt] BaSO4 v + ^{14}C}",
        r"\norm{x} \le \abs{y} \in \R",
    ],
)
def test_common_packages_and_numbered_equations_are_typeset(latex):
    assert formulas._typeset((latex, True)).startswith(b"<svg")


@pytest.mark.parametrize("latex", [r"a = b \\", r"\\ a = b", r"\begin{aligned} a &= b \\ \end{aligned}"])
def test_a_formula_with_an_empty_first_or_last_line_is_drawn(qapp, latex):
    assert not formulas.picture(formulas._typeset((latex, True)), "#000000", 16, 2, 1).isNull()


def test_a_formula_without_a_size_stays_source():
    assert formulas._typeset((r"\\ \\ a", True)) is None


def test_chemistry_keeps_amounts_counts_and_charges_apart():
    expected = r"2\,\text{Na}^{+} + \text{SO}_{4}^{2-} \;\longrightarrow\; \text{X}\cdot 10\text{H}_{2}"
    assert formulas.simplify(r"\ce{2Na+ + SO4^2- -> X*10H2}") == expected


def test_a_formula_that_takes_too_long_stays_source_and_stops_no_other(view, qtbot, monkeypatch):
    monkeypatch.setattr(formulas, "_MAX_SECONDS", 0.5)
    nested = r"\frac{1}{1+" * 20 + "x" + "}" * 20
    view.set_messages([reply(f"${nested}$ then $z^9$")])
    qtbot.waitUntil(lambda: texts(view) == [f"{nested} then {PICTURE}"], timeout=PATIENCE)


def test_the_deadline_of_a_formula_is_not_spent_on_a_generator_being_closed():
    from ziamath.zmath import Latex

    closed = 0
    with pytest.raises(TimeoutError), formulas._deadline(0):
        for _ in range(2000):
            closed += any(True for _ in "ab")
        Latex(r"\frac{1}{1+x}")
    assert closed == 2000


def numbers(rows):
    return "| N | Square |\n|--|--|\n" + "".join(f"| {n} | sq{n * n} |\n" for n in range(rows))


def test_a_long_table_is_written_bit_by_bit_with_its_columns_in_line(view, qtbot):
    view.set_messages([reply(numbers(200) + f"| {'9' * 60} | last |")])
    [text] = shown(view, TextView)
    assert "last" not in text.toPlainText()
    qtbot.waitUntil(lambda: "last" in text.toPlainText(), timeout=PATIENCE)
    view.arrange()
    assert text.toPlainText().split()[:-2] == numbers(200).replace("|", "").replace("-", "").split()
    for width in (800, 700):
        view.resize(width, 600)
        lefts = [text.cursorRect(match).left() for match in text.matches(["sq"])]
        assert len(lefts) == 201 and max(lefts[1:]) - min(lefts[1:]) <= 1


def test_a_long_table_with_formulas_is_written_to_its_end(view, qtbot):
    view.set_messages([reply("| a | b |\n|-|-|\n" + "| $q_1$ | $\\nosuch$ |\n" * 100 + "| $q_2$ | end |")])
    qtbot.waitUntil(lambda: texts(view)[0].count(PICTURE) == 101, timeout=PATIENCE)


def test_a_table_of_too_many_cells_opens_in_a_window_of_its_own(view, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 20)
    view.set_messages([reply(numbers(300))])
    assert texts(view)[0].split()[-1] == "sq64"
    buttons(view, "Show all 300 rows")[0].click()
    sheet = view.findChild(QTableView).model()
    assert sheet.index(299, 1).data() == "sq89401" and sheet.rowCount() == 300


def test_code_and_tables_past_the_limits_of_one_reply_are_shown_as_text(view, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BOXES", 3)
    monkeypatch.setattr(bodies, "MAX_CELLS_IN_ALL", 4)
    view.set_messages([reply(f"{numbers(1)}\n{numbers(1)}\n```\na\n```\n```\nb\n```")])
    assert [text.accessibleName() for text in shown(view, TextView)] == [
        "Table",
        "Reply text",
        "Code",
        "Reply text",
    ]
    assert texts(view)[1:] == ["N | Square\n0 | sq0", "a", "b"]


@pytest.mark.parametrize(
    "text", ["a\n" * 10_000, "word " * 60_001, "QUJD" * 5000], ids=["lines", "characters", "one word"]
)
def test_a_message_too_long_to_unfold_opens_in_a_window(view, text):
    view.set_messages([question(text)])
    buttons(view, f"Show all {len(text):,} characters")[0].click()
    box = view.findChild(QDialog).findChild(QPlainTextEdit)
    assert box.toPlainText() == text
    assert (box.wordWrapMode().name == "WrapAnywhere") == (len(text.split()) == 1)
    assert len(texts(view)[0]) <= 2000


def test_the_users_code_looks_like_code_and_the_rest_stays_as_typed(view):
    view.set_messages([question("Fix `f`, 2 * 3 * 4:\n```python\ndef f():\n\tpass\n```\n# thanks")])
    assert texts(view) == ["Fix f, 2 * 3 * 4:", "def f():\n\tpass", "# thanks"]
    assert shown(view, TextView)[1].font().family() == theme.font(monospace=True).family()
    view.set_markdown(False)
    assert "```python" in texts(view)[0]


def test_find_marks_every_match_and_steps_through_them(view, qtbot):
    def marks():
        found = [(text, mark) for text in shown(view, TextView) for mark in text.extraSelections()]
        [(text, current)] = [
            (t, m) for t, m in found if m.format.background().color() == theme.colour("warning")
        ]
        assert view.rect().contains(text.mapTo(view, text.cursorRect(current.cursor).center()))
        return len(found), current.cursor.selectedText()

    chat = [question("An Okapi\n```\nan OKAPI\n```", "a"), *long_chat(200)[1:]]
    view.set_messages([*chat, reply("an **okapi**, [x](https://an.okapi)", reasoning="AN okapi?")])
    bar = FindBar(view)
    qtbot.addWidget(bar)
    bar.open()
    bar.box.setText("an okapi")
    qtbot.waitUntil(lambda: bar.count.text() == "3 of 4", timeout=PATIENCE)
    seen = [marks()]
    for _ in range(3):
        qtbot.keyClick(bar.box, Qt.Key.Key_Return)
        seen.append(marks())
    assert seen == [(2, "AN okapi"), (2, "an okapi"), (2, "An Okapi"), (2, "an OKAPI")]
    bar.dismiss()
    assert not any(text.extraSelections() for text in shown(view, TextView))


def test_model_text_loads_and_starts_nothing(view, tmp_path, monkeypatch):
    path, opened = tmp_path / "secret.png", []
    QImage(8, 8, QImage.Format.Format_RGB32).save(str(path))
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    tag = f'<img src="{path.name}">'
    view.set_messages([question(tag), reply(f"{tag} ![cat]({path.as_uri()})", model=tag)])
    assert texts(view) == [tag, f"{tag} cat"]
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in shown(view, QLabel))
    assert all("<img" not in child.toolTip() for child in view.findChildren(QWidget))
    text = shown(view, TextView)[1]
    assert text.document().resource(QTextDocument.ResourceType.ImageResource, QUrl(path.as_uri())).isNull()
    for url in (path.as_uri(), "https://example.org"):
        text.anchorClicked.emit(QUrl(url))
    assert opened == [QUrl("https://example.org")]


def test_a_link_shows_its_real_target_and_opens_on_a_click(view, qtbot, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    view.set_messages([reply("[your bank](https://example.org/elsewhere)")])
    [text] = shown(view, TextView)
    assert "https://example.org/elsewhere" in text.textCursor().charFormat().toolTip()
    qtbot.mouseClick(text.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(12, 8))
    assert opened == [QUrl("https://example.org/elsewhere")]


def test_a_screen_reader_hears_a_reply_once_when_it_ends(view, qtbot, monkeypatch):
    heard = []
    monkeypatch.setattr("radeonchat.ui.widgets.announce", lambda _, text: heard.append(text))
    view.set_messages([reply("", finish_reason=None)])
    stream(view, qtbot, "Once")
    for _ in range(2):
        view.update_messages([reply("Once upon", finish_reason="cancelled")])
    assert heard == ["Stopped early. Once upon"]


def test_reasoning_is_folded_and_stays_open_when_scrolled_away(view):
    view.set_messages([*long_chat(100), reply("4", reasoning="sum")])
    assert "sum" not in texts(view)
    buttons(view, "Reasoning")[0].click()
    view.scroll_to(0, 0)
    view.scroll_to_end()
    assert texts(view)[-2:] == ["sum", "4"]


def test_the_footer_tells_how_a_reply_came_about_and_gives_its_source(view):
    view.set_messages(
        [reply("**Hi**", model="Qwen3 8B", backend="rocm", tokens=1200, tokens_per_second=31.4)]
    )
    assert labels(view) == ["ROCm · 31 tok/s · 1,200 tokens · Qwen3 8B"]
    buttons(view, "Copy the message")[0].click()
    assert QGuiApplication.clipboard().text() == "**Hi**"
    buttons(view, "More")[0].click()
    QApplication.activePopupWidget().actions()[0].trigger()
    assert view.findChild(QDialog).findChild(QPlainTextEdit).toPlainText() == "**Hi**"


@pytest.mark.parametrize(
    ("last", "reason", "offered"),
    [
        (reply("Once", finish_reason="length"), "Stopped at the length limit", {"Continue": "resume"}),
        (
            reply("Once", finish_reason="error"),
            "Stopped by an error",
            {"Continue": "resume", "Retry": "regenerate"},
        ),
        (reply("", finish_reason="interrupted"), "Interrupted when the app closed", {"Retry": "regenerate"}),
        (question(), "This message has no reply", {"Get a reply": "regenerate"}),
    ],
)
def test_an_unfinished_turn_says_why_and_offers_a_way_on(view, qtbot, last, reason, offered):
    def offers():
        return {name for name in ("Continue", "Retry", "Get a reply") if buttons(view, name)}

    view.set_messages([last])
    assert reason in labels(view)
    assert offers() == set(offered)
    for name, signal in offered.items():
        with qtbot.waitSignal(getattr(view, signal)) as raised:
            buttons(view, name)[0].click()
        assert raised.args == [last.id]
    view.update_messages([last, reply("Later", "later")])
    assert offers() == set()


def test_the_footer_gives_the_wait_the_reading_speed_and_the_gain_of_speculation(view):
    timings = {"seconds_to_first_token": 0.42, "prompt_tokens_per_second": 1250, "tokens_per_second": 50}
    view.set_messages([reply("Hi", speedup=1.62, **timings)])
    assert labels(view) == ["50 tok/s (1.6× by guessing ahead) · began in 0.42 s · read 1,250 tok/s"]


def test_branches_are_flipped_but_not_while_busy(view, qtbot):
    view.set_messages([question(), reply("B", branch=1, branches=2)])
    assert "2/2" in labels(view)
    assert not buttons(view, "Next version")[0].isEnabled()
    with qtbot.waitSignal(view.switch_branch) as raised:
        buttons(view, "Previous version")[0].click()
    assert raised.args == ["r", -1]
    view.update_messages([question(), reply("A", "other", branches=2)])
    assert texts(view) == ["Why?", "A"]
    view.set_busy(True)
    assert not any(
        b.isEnabled() for name in ("Next version", "Edit", "Regenerate") for b in buttons(view, name)
    )


def test_an_edit_survives_scrolling_and_is_sent_with_enter(view, qtbot):
    view.set_messages([*long_chat(100), question(), reply("So.")])
    view.edit_last()
    qtbot.keyClicks(QApplication.focusWidget(), " Really")
    view.scroll_to(0, 0)
    view.scroll_to_end()
    with qtbot.waitSignal(view.edited) as raised:
        qtbot.keyClick(shown(view, QPlainTextEdit)[0], Qt.Key.Key_Return)
    assert raised.args == ["q", "Why? Really"]
    view.edit_last()
    with qtbot.assertNotEmitted(view.edited), qtbot.waitSignal(view.editing_ended):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Escape)
    assert texts(view)[-2:] == ["Why?", "So."]


def test_attachments_and_turns_that_left_the_prompt_are_shown(view):
    asked = question(attachments=(Attachment("a.pdf", "Its text"),))
    view.set_messages([asked, reply("So.")])
    buttons(view, "Attached file a.pdf")[0].click()
    assert view.findChild(QDialog).findChild(QPlainTextEdit).toPlainText() == "Its text"
    view.update_messages([replace(asked, left_prompt=True), reply("So.")])
    assert ["no longer sees" in "".join(labels(view.rows[index])) for index in (0, 1)] == [True, False]


def test_the_wait_names_its_phase(view, qtbot):
    view.set_messages([question(), reply("", finish_reason=None)])
    view.set_waiting("Reading the prompt…", 0.4)
    qtbot.waitUntil(lambda: "Reading the prompt…" in labels(view), timeout=PATIENCE)
    assert shown(view, QProgressBar)[0].value() == 40


def test_a_search_hit_is_unfolded_marked_and_brought_into_view(view):
    chat = long_chat(1000)
    chat[300] = question("filler\n" * 300 + "the Okapi", "300")
    view.set_messages(chat)
    view.mark(["okapi"])
    view.reveal("300")
    [text] = shown(view.rows[300], TextView)
    [mark] = text.extraSelections()
    assert mark.cursor.selectedText() == "Okapi"
    assert view.rect().contains(text.mapTo(view, text.cursorRect(mark.cursor).center()))


def test_a_long_paste_is_folded(view):
    view.set_messages([question("line\n" * 1000)])
    assert len(texts(view)[0]) < 200
    buttons(view, "Show all 5,000 characters")[0].click()
    assert texts(view) == ["line\n" * 1000]


def test_code_that_a_fold_cuts_cannot_be_copied_in_part(view):
    code = "x\n" * 1999 + "end"
    view.set_messages([reply(f"```\n{code}\n```")])
    assert not buttons(view, "Copy the code")
    buttons(view, "Show all 4,009 characters")[0].click()
    buttons(view, "Copy the code")[0].click()
    assert QGuiApplication.clipboard().text() == code


def test_markdown_can_be_switched_off(view):
    view.set_messages([reply("# Hi")])
    view.set_markdown(False)
    assert texts(view) == ["# Hi"]


def test_zoom_and_theme_reach_what_is_on_screen(view, qapp):
    view.set_messages([reply("Hi")])
    height = shown(view, TextView)[0].height()
    theme.apply_theme(qapp, "dark", 2)
    [text] = shown(view, TextView)
    assert text.height() > 1.7 * height
    assert text.textCursor().charFormat().foreground().color() == theme.colour("text")
    assert view.grab().toImage().pixelColor(2, 2) == theme.colour("page")
    theme.apply_theme(qapp, "light")


def test_tab_visits_named_controls_from_top_to_bottom(view, qtbot):
    view.set_messages([question(), reply("```\nx\n```")])
    view.setFocus()
    names = []
    for _ in range(10):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        names.append(QApplication.focusWidget().accessibleName())
    footer = ["Copy the message", "Edit"]
    assert names == ["Your message", *footer, "More", "Copy the code", "Code", *footer, "Regenerate", "More"]
