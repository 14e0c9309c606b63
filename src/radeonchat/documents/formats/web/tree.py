"""Parses a page into what a browser would show of it."""

import re
from typing import Any

from bs4 import BeautifulSoup, Declaration, ProcessingInstruction, Tag

from radeonchat.documents.formats import output
from radeonchat.documents.formats.output import Output

_UNSEEN = ("script", "style", "template", "datalist", "rt", "rp")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
# Markdownify would join the text of these to their neighbours'.
_PLAIN_BLOCKS = (
    "address", "aside", "center", "details", "dialog", "fieldset", "figure", "footer", "form", "header",
    "hgroup", "legend", "main", "nav", "summary",
)  # fmt: skip
_BLOCKS = (
    *_PLAIN_BLOCKS, "article", "blockquote", "div", "dl", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "ol", "p",
    "pre", "section", "table", "ul",
)  # fmt: skip
_TABLE_PARTS = ("caption", "colgroup", "thead", "tbody", "tfoot")
# For each start tag: the open elements that it ends, and those beyond which it ends none.
_IMPLIED_ENDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys(_BLOCKS, (("p",), ("td", "th", "li", "button", "object"))),
    **dict.fromkeys(_TABLE_PARTS, ((*_TABLE_PARTS, "tr"), ("table",))),
    **dict.fromkeys(("td", "th"), (("td", "th"), ("tr", "table"))),
    **dict.fromkeys(("dt", "dd"), (("dt", "dd"), ("dl", "table"))),
    "tr": (("tr", "td", "th", "caption", "colgroup"), ("table",)),
    "li": (("li",), ("ol", "ul", "menu", "table")),
    "option": (("option",), ("select",)),
}


def visible_tree(source: str, out: Output) -> BeautifulSoup:
    source = re.sub(r"<!\[(?!CDATA\[)", "<!?", source)  # a comment to browsers, but an error to this parser
    page = _Page(re.sub("\r\n?", "\n", source.replace("\0", "")), "html.parser")
    for remark in page.find_all(string=lambda text: isinstance(text, ProcessingInstruction | Declaration)):
        remark.extract()
    for tag in page.find_all(True):
        is_hidden = tag.has_attr("hidden") or _HIDING_STYLE.search(str(tag.get("style", "")))
        if is_hidden and tag.get_text(strip=True):
            out.note(output.HIDDEN_LEFT_OUT)
        if is_hidden or tag.name in _UNSEEN:
            tag.extract()
        elif tag.name in _PLAIN_BLOCKS:
            tag.name = "div"
        elif tag.name.endswith(":math"):
            for part in (tag, *tag.find_all(True)):
                part.name = part.name.rpartition(":")[2]
    for listing in page.find_all("pre"):
        for line in reversed(listing.find_all("div")):  # as a block, it would lose its indentation
            line.name = "span"
            if not (line.find("br") or line.get_text().endswith("\n")):
                line.append("\n")
    return page


class _Page(BeautifulSoup):
    """HTML lets end tags such as </td> be left out. Python's parser would nest all that follows."""

    def handle_starttag(self, name: str, *arguments: Any, **options: Any) -> Tag | None:
        ended, bounds = _IMPLIED_ENDS.get(name, ((), ()))
        if any(self.open_tag_counter[each] for each in ended):
            for tag in self.tagStack[::-1]:
                if tag.name in bounds:
                    break
                if tag.name in ended:
                    self.handle_endtag(tag.name)
        return super().handle_starttag(name, *arguments, **options)
