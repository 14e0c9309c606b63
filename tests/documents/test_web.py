import pytest

from tests.documents.samples import refusal, zipped


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (
            "<h2>Dose</h2><p>10<sup>6</sup> in H<sub>2</sub>O<script>x()</script>",
            "## Dose\n\n10^{6} in H_{2}O",
        ),
        ('It costs 750<a href="#note">1</a>', "It costs 750[1]"),
        ("<s>900</s>750<b hidden>secret</b>", "~~900~~750"),
        ("<math><mfrac><mn>1</mn><msqrt><mn>2</mn></msqrt></mfrac></math>", r"$\frac{1}{\sqrt{2}}$"),
        (
            "<table><tr><td rowspan=2>North<td>1<td>2<tr><td><td>3<tr><td colspan=2>Sum<td>5</table>",
            "| North | 1 | 2 |\n| North |  | 3 |\n| Sum |  | 5 |",
        ),
        ("<ol><li>One<li><p>Two<li>Three</ol>", "1. One\n2. Two\n3. Three"),
        ("<ol type=I start=4><li>A<li value=9>B<ul><li>C</ul></ol>", "IV. A\nIX. B\n    - C"),
        ("<![if x]>One<![ endif ]> <![odd]>two", "One two"),
        ("<ol reversed><li>A<li>B</ol>", "2. A\n1. B"),
        ("<select><option>10<option selected>20</select><button>1</button>", "[20][1]"),
        ("<header>1</header><main>2</main><footer>3</footer>", "1\n\n2\n\n3"),
        ('<p style="DISPLAY: NONE">a<p>b<ul><li hidden>c<li>d</ul>', "b\n\n- d"),
        ('<table><tr hidden><td>0<tr><td style="text-decoration: line-through">9<td>7', "| ~~9~~ | 7 |"),
        ("<table><tr><td><p>1</p><p>200</p><td>3</table>", "| 1; 200 | 3 |"),
        ("<p>One\rtwo</p>\r<p><ruby>漢<rt>kan</rt></ruby></p>", "One\ntwo\n\n漢"),
        ("<table><tr><td>1<br>200<td>3</table>", "| 1; 200 | 3 |"),
        ("<table><tr><td><h3>49</h3><h5>12 months</h5><td>3</table>", "| 49; 12 months | 3 |"),
        ("<m:math><m:msup><m:mn>10</m:mn><m:mn>6</m:mn></m:msup></m:math>", "${10}^{6}$"),
        ("<pre><div><div>if x:</div><div>  y<br></div><div>z</div></div></pre>", "```\nif x:\n  y\nz\n```"),
        (
            "<table><tr><td><pre>1\n2</pre><td><pre>if x:  # a\n  y |= 1</pre></table>",
            "```\n1\n2\n```\n```\nif x:  # a\n  y |= 1\n```",
        ),
        ("<math><msup><mfenced><mi>a</mi></mfenced><mn>2</mn></msup></math>", "${(a)}^{2}$"),
        ('<input type=checkbox checked> Paid <input value="40">', "☒ Paid [40]"),
        ('<img alt="A map" src="data:image/png;base64,AAAA">', "[Picture: A map]"),
    ],
)
def test_a_page_keeps_its_meaning(parse, html, expected):
    assert parse(html.encode(), "html").text == expected


def test_a_long_table_without_end_tags_keeps_its_rows(parse):
    page = "<table>" + "<tr><td>1<td>2" * 600 + "<tfoot><tr><th>Long<td>" + "x" * 3000
    assert parse(page.encode(), "html").text.splitlines() == ["| 1 | 2 |"] * 600 + [
        f"| Long | {'x' * 3000} |"
    ]


def test_a_page_is_read_in_the_encoding_that_it_declares(parse):
    assert parse('<meta charset="koi8-r"><p>да'.encode("koi8-r"), "html").text == "да"


def test_a_page_of_only_scripts_is_read_as_source(attach):
    assert attach(b"<script>start()</script>", "index.html").text == "<script>start()</script>"


def test_a_book_is_read_in_the_order_of_its_spine_unless_it_is_locked(parse):
    items = '<item id="a" href="a.xhtml"/><item id="b" href="b%202.xhtml"/>'
    book = {
        "META-INF/container.xml": '<container><rootfile full-path="text/book.opf"/></container>',
        "text/book.opf": f'<package>{items}<itemref idref="b"/><itemref idref="a"/></package>',
        "text/a.xhtml": "<p>The end</p>",
        "text/b 2.xhtml": '<?xml version="1.0"?><html><body><p>Café</p></body></html>',
    }
    assert parse(zipped(book)).text == "Café\n\nThe end"
    book["META-INF/encryption.xml"] = '<encryption><CipherReference URI="text/a.xhtml"/></encryption>'
    assert "DRM" in refusal(parse, zipped(book)).title
