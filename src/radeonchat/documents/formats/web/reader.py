"""The text of a page, or of a book's pages in their order."""

from radeonchat.base.findings import failure
from radeonchat.documents.decoding import decode
from radeonchat.documents.formats.output import Output
from radeonchat.documents.formats.package import Package, beside
from radeonchat.documents.formats.web.markdown import as_markdown
from radeonchat.documents.formats.web.tree import visible_tree


def read_page(data: bytes, out: Output, encoding: str | None = None) -> None:
    decoded = decode(data, encoding, is_html=True)
    out.encoding = out.encoding or decoded.guessed
    out.add(as_markdown(visible_tree(decoded.text, out), out), apart=True)


def read_book(package: Package, out: Output) -> None:
    listing = next(package.xml("meta-inf/container.xml").iter("rootfile")).attrib["full-path"]
    book = package.xml(listing)
    paths = {item.get("id"): beside(listing, item.attrib["href"]) for item in book.iter("item")}
    chapters = [paths[entry.get("idref")] for entry in book.iter("itemref")]
    if "meta-inf/encryption.xml" in package.parts:
        locked = {
            entry.get("URI") for entry in package.xml("meta-inf/encryption.xml").iter("CipherReference")
        }
        if locked.intersection(chapters):
            title = f"{out.name} is locked against copying (DRM)."
            raise failure("attachment_unreadable", title, "Use a copy that is not locked.")
    for path in chapters:
        read_page(package.read(path), out)
