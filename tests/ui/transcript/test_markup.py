import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from radeonchat.ui.transcript.markup import markdown
from radeonchat.ui.transcript.markup.blocks import Code, Paragraph, Span, TableRow, words_of
from radeonchat.ui.transcript.markup.markdown import MarkdownStream
from radeonchat.ui.transcript.markup.typed import split_code


def parse(text):
    return MarkdownStream().update(text, finished=True)


def spans(text):
    return [span for block in parse(text) for span in block.spans]


LINES = [
    "", "", "", "words", "more *words*", "# Title", "#tag", "===", "---", "- item", "* other", "  - inner",
    "-", "1. one", "1. one", "7) seven", "   inside", "    code", "```", "```py", "  ```", "~~~", "> quote",
    "| a | b |", "|---|--:|", "$$", "$$x =", "y$$", r"\[", r"\]", r"\begin{align}", r"\end{align}",
    "+ b $$", "so $$ a", "| c |", "Three plain words",
    "[ref]", "> - in", "[ref]: https://example.org", "\ttab", "crlf\r",
]  # fmt: skip


@settings(max_examples=400, derandomize=True)
@given(st.lists(st.sampled_from(LINES), min_size=6, max_size=24), st.integers(1, 12))
@example(["$$", "", "+", "+", "    $$", ""], 1)
@example([r"\[", "", "[x]", "", "a", "", r"  \]"], 1)
def test_any_chunking_gives_the_same_blocks(lines, step):
    text, stream = "\n".join(lines), MarkdownStream()
    for end in range(0, len(text), step):
        stream.update(text[:end], finished=False)
    assert stream.update(text, finished=True) == parse(text)


@pytest.mark.parametrize("piece", ["A paragraph.\n\n", "1. An item\n", "```\ncode\n```\n"])
def test_the_text_parsed_for_a_token_does_not_grow_with_the_reply(piece, monkeypatch):
    parsed, reader, stream = [], markdown._Reader, MarkdownStream()
    monkeypatch.setattr(markdown, "_Reader", lambda text, n: parsed.append(len(text)) or reader(text, n))
    for count in range(1, 200):
        blocks = stream.update(piece * count, finished=False)
    assert len(blocks) == 199
    assert max(parsed) <= 3 * len(piece)


def test_lists_are_numbered_and_hold_code():
    assert parse("3. a\n3. b\n   ```sh\n   ls\n   ```\n   - [x] c") == [
        Paragraph((Span("a"),), depth=1, marker="3."),
        Paragraph((Span("b"),), depth=1, marker="4."),
        Code("ls", "sh", depth=1),
        Paragraph((Span("c"),), depth=2, marker="☑"),
    ]


def test_a_fence_can_hold_a_fence():
    assert parse("````md\n```\n$x$\n```\n````") == [Code("```\n$x$\n```", "md")]


def test_a_table_keeps_its_alignment_and_line_breaks():
    assert parse("| a | b |\n|---|--:|\n| 1<br>2 |") == [
        TableRow(((Span("a"),), (Span("b"),)), ("left", "right"), head=True),
        TableRow(((Span("1"), Span("\n"), Span("2")),), ("left", "right")),
    ]


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| $P(A|B)$ | yes |", ["P(A|B)", "yes"]),
        (r"| $P(A\|B)$ | yes |", ["P(A|B)", "yes"]),
        ("| $|x|$ | $2|y|$ |", ["|x|", "2|y|"]),
        (r"| \(a|b\) | $$c|d$$ |", ["a|b", "c|d"]),
        ("| `a || b` | `ls | wc` |", ["a || b", "ls | wc"]),
        (r"| `a \| b` | or |", ["a | b", "or"]),
        ("| $5 | $10 |", ["$5", "$10"]),
        ("|$$|$$$|", ["$$", "$$$"]),
        ("| ` | ` |", ["`", "`"]),
        ("| one | two | three |", ["one", "two | three"]),
    ],
)
def test_a_bar_within_maths_or_code_stays_in_its_cell_and_no_cell_is_lost(row, cells):
    for table in (f"| a | b |\n|-|-|\n{row}", f"{row}\n|-|-|" if "three" not in row else None):
        assert table is None or [words_of(cell) for cell in parse(table)[-1].cells] == cells


def test_a_new_row_is_parsed_without_those_before_it(monkeypatch):
    parsed, reader, stream = [], markdown._Reader, MarkdownStream()
    monkeypatch.setattr(markdown, "_Reader", lambda text, n: parsed.append(len(text)) or reader(text, n))
    for count in range(200):
        blocks = stream.update("Rows:\n\n| a | b |\n|-|-|\n" + "| 1 | 2 |\n" * count, finished=False)
    assert [block.head for block in blocks[1:]] == [True] + [False] * 199
    assert max(parsed) < 60


@pytest.mark.parametrize(
    ("text", "latex", "kind"),
    [
        ("so $a_1 * b_1 * c$ holds", "a_1 * b_1 * c", "inline"),
        ("the $n$th of 5", "n", "inline"),
        ("so $ x + 1 $ holds", "x + 1", "inline"),
        ("设$x=1$则", "x=1", "inline"),
        ("it costs $5, so $2x$ is more", "2x", "inline"),
        (r"so \( x \) holds", "x", "inline"),
        (r"so \[x^2\] holds", "x^2", "display"),
        ("so $$x$$ holds", "x", "display"),
        ("so\n$$\na\n=\nb\n- c\n$$\nholds", "a\n=\nb\n- c", "display"),
        ("$$a +\nb\n$$", "a +\nb", "display"),
        ("- item\n  \\[\n  x\n  \\]", "x", "display"),
        ("\\begin{align}\nx\n\\end{align}", "\\begin{align}\nx\n\\end{align}", "display"),
        ("$$\na = 1\n\nb = 2\n$$", "a = 1\n\nb = 2", "display"),
        ("$$ K_e = K_m\n+ K_b $$", "K_e = K_m\n+ K_b", "display"),
        ("Then \\[ a\n- b^2\n\n> c \\] holds", "a\n- b^2\n\n> c", "display"),
        ("1. so $$ a =\n   - b $$", "a =\n- b", "display"),
        ("$$\n\nThis was left open.\n\n$$x$$", "x", "display"),
        ("```math\nx\n```", "x", "display"),
    ],
)
def test_maths_is_found_as_models_write_it(text, latex, kind):
    assert [(span.text, span.maths) for span in spans(text) if span.maths] == [(latex, kind)]


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $10",
        "$5-$10",
        "5$ or 10$",
        "5 $ + 3 $",
        "US$5 to US$9",
        "$HOME/$USER",
        "$a and $b",
        "$$$ or $$",
    ],
)
def test_prices_and_variables_are_not_maths(text):
    assert "".join(span.text for span in spans(text) if not span.maths) == text


def test_price_levels_in_a_list_are_not_maths():
    assert [words_of(item.spans) for item in parse("- Cafe: $$\n- Bar: $$")] == ["Cafe: $$", "Bar: $$"]


def test_escaped_brackets_are_not_maths():
    assert not any(span.maths for span in spans(r"see \[1\] and \[note\]"))


@pytest.mark.parametrize(
    ("text", "styled"),
    [
        ("**重点：**内容", Span("重点：", bold=True)),
        ("**중요(필수)**입니다", Span("중요(필수)", bold=True)),
        ("*斜体（x）*后面", Span("斜体（x）", italic=True)),
        ('これは**"引用"**です', Span('"引用"', bold=True)),
        ("约**50%**的", Span("50%", bold=True)),
        ("旧~~（十）~~新", Span("（十）", struck=True)),
    ],
)
def test_emphasis_works_beside_cjk_text(text, styled):
    assert styled in spans(text) and not set("*~") & set(words_of(spans(text)))


def test_html_stays_text():
    text = '<img src="/etc/x.png"> <b>bold</b> <script>go()</script>'
    assert spans(text) == [Span(text)]


@pytest.mark.parametrize(
    "target", ["file:///etc/hosts", "smb://host/share", "ms-settings:", "/bin/sh", "javascript:go"]
)
def test_only_web_and_mail_links_are_links(target):
    assert spans(f"[here]({target})") == [Span("here"), Span(f" ({target})")]
    assert spans(f"![cat]({target})") == [Span("cat")]


def test_pictures_and_bare_addresses_become_links():
    found = spans("![cat](https://example.org/c.png) (see https://example.org/a_(b)).")
    assert [(span.text, span.link) for span in found if span.link] == [
        ("cat", "https://example.org/c.png"),
        ("https://example.org/a_(b)", "https://example.org/a_(b)"),
    ]


def test_code_that_the_user_begins_beside_its_fence_is_all_shown():
    assert split_code("See:\n```def f(): # why?\n    pass\n```") == [
        "See:",
        Code("def f(): # why?\n    pass"),
    ]
    assert split_code("```c++\nint a;\n```") == [Code("int a;", "c++")]


@pytest.mark.parametrize(
    "deep",
    ["> " * 60 + "okapi", "> " + "- " * 60 + "okapi", "".join(f"{'  ' * n}- okapi\n" for n in range(30))],
)
def test_no_text_is_lost_in_or_after_deep_nesting(deep):
    shown = words_of(spans(f"{deep}\n\nThe end"))
    assert shown.count("okapi") == deep.count("okapi") and shown.endswith("The end")
