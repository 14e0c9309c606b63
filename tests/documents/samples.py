"""Small documents and pictures, made on the spot."""

import io
import zipfile

import pypdf
import pytest
from PIL import Image
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject

from radeonchat.base.findings import RadeonChatError


def refusal(call, *arguments):
    with pytest.raises(RadeonChatError) as caught:
        call(*arguments)
    return caught.value.finding


def saved(document, *arguments, **options):
    buffer = io.BytesIO()
    document.save(buffer, *arguments, **options)
    return buffer.getvalue()


def png(colour="red", size=(64, 48)):
    return saved(Image.new("RGB", size, colour), "PNG")


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def relations(**targets):
    items = (f'<Relationship Id="{kind}" Type="x/{kind}" Target="{to}"/>' for kind, to in targets.items())
    return f"<Relationships>{''.join(items)}</Relationships>"


def word_package(body, **parts):
    members = {f"word/{kind}.xml": f"<{kind}>{content}</{kind}>" for kind, content in parts.items()}
    members["_rels/.rels"] = relations(officeDocument="/word/document2.xml")
    members["word/_rels/document2.xml.rels"] = relations(**{kind: f"{kind}.xml" for kind in parts})
    members["word/document2.xml"] = f'<document xmlns="urn:word"><body>{body}</body></document>'
    return zipped(members)


def dictionary(**entries):
    values = {key: NameObject(value) if type(value) is str else value for key, value in entries.items()}
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})


def at(x, y, text, size=10, font="Helvetica"):
    return f"BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET\n" if text else ""


def pdf(*pages, scanned=False, change=None):
    """Each page is a content stream, such as `at` gives. `change` is called with the writer."""
    writer = pypdf.PdfWriter()
    fonts = {
        name: dictionary(Type="/Font", Subtype="/Type1", BaseFont=f"/{name}", Encoding="/WinAnsiEncoding")
        for name in ("Helvetica", "Courier")
    }
    fonts["Symbol"] = dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Symbol")
    resources = dictionary(Font=dictionary(**fonts))
    if scanned:
        scan, side = DecodedStreamObject(), NumberObject(800)
        scan.set_data(b"\x40" * 800 * 800)
        scan.update(dictionary(Subtype="/Image", Width=side, Height=side, ColorSpace="/DeviceGray"))
        scan.update(dictionary(BitsPerComponent=NumberObject(8)))
        resources.update(dictionary(XObject=dictionary(Scan=writer._add_object(scan))))
    for stream in pages:
        page = writer.add_blank_page(595, 842)
        page[NameObject("/Resources")] = resources
        content = DecodedStreamObject()
        content.set_data(("q 595 0 0 842 0 0 cm /Scan Do Q\n" * scanned + stream).encode("cp1252"))
        page.replace_contents(content.flate_encode())
    if change:
        change(writer)
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()
