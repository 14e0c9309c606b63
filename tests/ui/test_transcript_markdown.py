import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radeonchat.ui.transcript import markdown
from radeonchat.ui.transcript.blocks import Code, Paragraph, Span, Table
from radeonchat.ui.transcript.markdown import MarkdownStream


def parse(text):
    return MarkdownStream().update(text, finished=True)


def spans(text):
    return [span for block in parse(text) for span in block.spans]


LINES = [
    "", "", "", "words", "more *words*", "# Title", "#tag", "===", "---", "- item", "* other", "  - inner",
    "-", "1. one", "1. one", "7) seven", "   inside", "    code", "```", "```py", "  ```", "~~~", "> quote",
    "| a | b |", "|---|--:|", "$$", "$$x =", "y$$", r"\[", r"\]", r"\begin{align}", r"\end{align}",
    "[ref]", "> - in", "[ref]: https://example.org", "\ttab", "crlf\r",
]  # fmt: skip


@settings(max_examples=400)
@given(st.lists(st.sampled_from(LINES), min_size=6, max_size=24), st.integers(1, 12))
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
    rows = ((Span("a"),), (Span("b"),)), ((Span("1"), Span("\n"), Span("2")), ())
    assert parse("| a | b |\n|---|--:|\n| 1<br>2 |") == [Table(rows, ("left", "right"))]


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


def test_escaped_brackets_are_not_maths():
    assert not any(span.maths for span in spans(r"see \[1\] and \[note\]"))


def test_bold_works_beside_chinese_punctuation():
    assert spans("**重点：**内容") == [Span("重点：", bold=True), Span("内容")]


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
