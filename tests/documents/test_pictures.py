import io
import struct
import zlib

import pytest
from PIL import Image

from radeonchat.documents import picture_reading, read_picture
from tests.documents.samples import png, refusal, saved

RED = (200, 30, 30)


def shown(data):
    picture = read_picture(data, "picture")
    bitmap = Image.open(io.BytesIO(picture.data))
    assert (bitmap.mode, Image.MIME[bitmap.format]) == ("RGB", picture.media_type)
    assert bitmap.getexif().get(0x0112, 1) == 1
    return bitmap


@pytest.mark.parametrize(
    ("mode", "colour", "format", "expected"),
    [
        *(("RGB", RED, format, RED) for format in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")),
        ("L", 90, "JPEG", (90, 90, 90)),
        ("1", 1, "PNG", (255, 255, 255)),
        ("I;16", 0x5A5A, "PNG", (90, 90, 90)),
        ("I;16B", 0x5A5A, "TIFF", (90, 90, 90)),
        ("CMYK", (55, 225, 225, 0), "JPEG", RED),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("RGBA", (0, 0, 0, 128), "WEBP", (127, 127, 127)),
        ("LA", (0, 0), "PNG", (255, 255, 255)),
    ],
)
def test_colours_arrive_as_they_look(mode, colour, format, expected):
    bitmap = shown(saved(Image.new(mode, (40, 30), colour), format))
    assert bitmap.size == (40, 30)
    assert bitmap.getpixel((9, 9)) == pytest.approx(expected, abs=4)


def test_a_white_drawing_on_nothing_stays_visible():
    drawing = Image.new("RGBA", (9, 9))
    drawing.putpixel((4, 4), (255, 255, 255, 255))
    bitmap = shown(saved(drawing, "PNG"))
    assert (bitmap.getpixel((4, 4)), bitmap.getpixel((0, 0))) == ((255, 255, 255), (0, 0, 0))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_photo_is_turned_upright(format):
    photo, exif = Image.new("RGB", (80, 40), "blue"), Image.Exif()
    photo.paste(RED, (0, 0, 40, 40))
    exif[0x0112] = 6
    bitmap = shown(saved(photo, format, exif=exif))
    assert bitmap.size == (40, 80)
    assert bitmap.getpixel((20, 10)) == pytest.approx(RED, abs=6)


def test_large_pictures_are_scaled_and_ready_ones_are_left_alone():
    assert shown(saved(Image.new("L", (8000, 6000)), "JPEG")).size == (2048, 1536)
    assert shown(png(size=(1, 9000))).size == (1, 4096)
    assert read_picture(png(), "a").data == png()


def test_a_damaged_optional_chunk_is_passed_over():
    assert read_picture(png()[:33] + b"\0\0\0\1iCCPxBAD!" + png()[33:], "a").data == png()


def test_the_rest_of_an_animation_is_named_as_left_out():
    frames = [Image.new("RGB", (9, 9), colour) for colour in ("red", "blue")]
    reading = picture_reading(saved(frames[0], "GIF", save_all=True, append_images=frames[1:]), "a.gif")
    assert "first frame" in reading.findings[0].title


@pytest.mark.parametrize("name", ["photo.JPG", "photo.txt", "photo"])
def test_a_picture_is_known_by_its_content(attach, name):
    assert attach(png(), name).media_type == "image/png"


@pytest.mark.parametrize("side", [9000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    data = png()[:12] + header + struct.pack(">I", zlib.crc32(header)) + png()[33:]
    finding = refusal(read_picture, data, "huge.png")
    assert (finding.cause, "80 megapixels" in finding.title) == ("too_large", True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (saved(Image.effect_noise((99, 99), 50).convert("RGB"), "JPEG")[:2000], "a damaged JPEG"),
        (png()[:60], "a damaged PNG"),
        (b"\0\0\0\x18ftypheic" + bytes(99), "HEIC format"),
        (b"<html>Sign in</html>", "not a picture"),
    ],
    ids=["JPEG", "PNG", "HEIC", "HTML"],
)
def test_what_cannot_be_read_is_named(attach, data, words):
    finding = refusal(attach, data, "photo.jpg")
    assert (finding.cause, words in finding.title) == ("attachment_unreadable", True)
