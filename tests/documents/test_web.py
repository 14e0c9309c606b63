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
        ("<table><tr><td>1<br>200<td>3</table>", "| 1; 200 | 3 |"),
        ("<math><msup><mfenced><mi>a</mi></mfenced><mn>2</mn></msup></math>", "${(a)}^{2}$"),
        ('<input type=checkbox checked> Paid <input value="40">', "☒ Paid [40]"),
        ('<img alt="A map" src="data:image/png;base64,AAAA">', "[Picture: A map]"),
    ],
)
def test_a_page_keeps_its_meaning(parse, html, expected):
    assert parse(html.encode(), "html").text == expected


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
