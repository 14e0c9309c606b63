"""Turns a picture as people have it into one that a model can be shown."""

from __future__ import annotations

import io
import math
import re
import warnings
import zlib
from typing import TYPE_CHECKING, BinaryIO, cast

from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.documents import limits
from radeonchat.inference import Image

if TYPE_CHECKING:
    from PIL.Image import Image as Bitmap

SENT_PIXELS = 2048 * 1536  # models scale down to this or less; an area keeps long screenshots legible
SENT_SIDE = 4096
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif")

_READ = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
_SIGNATURE = re.compile(
    rb"(?P<PNG>\x89PNG)|(?P<JPEG>\xff\xd8\xff)|(?P<WEBP>RIFF....WEBP)|(?P<GIF>GIF8[79]a.{,1000}\0)"
    rb"|(?P<BMP>BM.{12}[\x0c-\x7c]\0\0\0)|(?P<TIFF>II\*\0|MM\0\*)|(?P<AVIF>\0...ftypavi[fs])"
    rb"|(?P<HEIC>\0...ftyp(?:he[iv][cxms]|m[is]f1))|(?P<JXL>\xff\x0a|\0\0\0\x0cJXL )|(?P<PSD>8BPS\0)",
    re.DOTALL,
)
_ORIENTATION = 0x0112
_MOST_EXTRAS = 100
_NEARLY_WHITE = 235


def picture_format(head: bytes) -> str | None:
    """By the first bytes, since extensions are often wrong."""
    found = _SIGNATURE.match(head)
    return found.lastgroup if found else None


def no_vision(model_name: str) -> Finding:
    fix = "Choose a model that can see, or remove the pictures."
    return Finding("no_vision", f"{model_name} cannot see pictures.", fix, action="pick_vision_model")


def read_picture(data: bytes, name: str) -> Image:
    """Blocks while it decodes. Raises RadeonChatError with the reason for a refusal."""
    return picture_with_notes(io.BytesIO(data), name)[0]


def picture_with_notes(file: BinaryIO, name: str) -> tuple[Image, tuple[str, ...]]:
    import PIL.Image

    kind, size = picture_format(file.read(1024)), file.seek(0, io.SEEK_END)
    if kind not in _READ:
        what = f"is in the {kind} format, which RadeonChat does not read" if kind else "is not a picture"
        raise failure("attachment_unreadable", f"{name} {what}.", "Save it as a JPEG or PNG.")
    if size > limits.MAX_DOCUMENT_BYTES:
        raise _too_large(name, limits.over_size(size, limits.MAX_DOCUMENT_BYTES))
    # Pillow checks each size in a header before it allocates, but only warns up to twice its limit.
    PIL.Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
    warnings.simplefilter("error", PIL.Image.DecompressionBombWarning)
    try:
        file = _without_damaged_extras(file) if kind == "PNG" else file
        bitmap = PIL.Image.open(file, formats=[kind])
        has_more = kind != "JPEG" and getattr(bitmap, "is_animated", False)
        notes = ("Only its first frame or page is sent.",) if has_more else ()
        if kind in ("PNG", "JPEG") and not has_more and _is_ready(bitmap, size):
            file.seek(0)
            return Image.of(f"image/{kind.lower()}", file.read()), notes
        return encoded(_upright_rgb(bitmap), lossy=kind == "JPEG"), notes
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning) as error:
        raise _too_large(name, f"it has more than {limits.MAX_PIXELS // 10**6} megapixels") from error
    except MemoryError as error:
        raise _too_large(name, "there is not enough memory to unpack it") from error
    except Exception as error:  # Pillow raises nearly any type on a broken file
        title, fix = f"{name} is a damaged {kind} picture.", "Download or save it again."
        raise failure("attachment_unreadable", title, fix, detail=repr(error)) from error


def encoded(bitmap: Bitmap, *, lossy: bool) -> Image:
    buffer = io.BytesIO()
    bitmap.info.clear()
    if lossy:
        bitmap.save(buffer, "JPEG", quality=92, subsampling=0)
    else:
        bitmap.save(buffer, "PNG", compress_level=3)
    return Image.of("image/jpeg" if lossy else "image/png", buffer.getvalue())


def rgb_pixels(data: bytes, longest_side: int) -> tuple[int, int, bytes]:
    """The width, height and pixels of a stored picture, for showing it."""
    import PIL.Image

    bitmap = PIL.Image.open(io.BytesIO(read_picture(data, "The picture").data))  # an import may hold anything
    bitmap.thumbnail((longest_side, longest_side))
    return bitmap.width, bitmap.height, bitmap.tobytes()


def scale_to_send(width: float, height: float) -> float:
    return min(math.sqrt(SENT_PIXELS / (width * height)), SENT_SIDE / max(width, height))


def _too_large(name: str, reason: str) -> RadeonChatError:
    return failure("too_large", f"{name} is too large: {reason}.", "Scale it down, or crop it.")


def _without_damaged_extras(png: BinaryIO) -> BinaryIO:
    """Browsers pass over an optional chunk with a wrong checksum, where Pillow refuses the picture."""
    png.seek(0)
    kept = [png.read(8)]
    while len(header := png.read(8)) == 8 and header[4:] != b"IDAT" and len(kept) < _MOST_EXTRAS:
        body = png.read(min(int.from_bytes(header[:4]), limits.MAX_DOCUMENT_BYTES) + 4)
        is_damaged = header[4:5].islower() and zlib.crc32(header[4:] + body[:-4]).to_bytes(4) != body[-4:]
        kept.append(b"" if is_damaged else header + body)
    return png if all(kept) else io.BytesIO(b"".join([*kept, header, png.read()]))


def _is_ready(bitmap: Bitmap, file_size: int) -> bool:
    """Whether the file can be sent as it is, which spares a JPEG a second loss."""
    if bitmap.mode != "RGB" or bitmap.has_transparency_data or scale_to_send(*bitmap.size) < 1:
        return False
    bitmap.load()
    return (
        bitmap.getexif().get(_ORIENTATION, 1) == 1 and file_size <= 4 * bitmap.width * bitmap.height + 2**16
    )


def _upright_rgb(bitmap: Bitmap) -> Bitmap:
    from PIL import ImageOps

    def size_to_send() -> tuple[int, int]:
        scale = min(1.0, scale_to_send(*bitmap.size))
        return max(1, int(bitmap.width * scale)), max(1, int(bitmap.height * scale))

    bitmap.draft(None, size_to_send())  # a large JPEG is then decoded at a fraction of its size
    bitmap.load()
    if bitmap.mode[0] in "IF":  # converting straight to RGB would clip these at 255
        has_16_bits = bitmap.mode.startswith("I;16")
        bitmap = bitmap.convert("F").resize(size_to_send())
        brightest = 65535 if has_16_bits else cast(float, bitmap.getextrema()[1]) or 1
        bitmap = bitmap.point(lambda value: value * (255 / brightest) + 0.5)
    mode = "RGBA" if bitmap.has_transparency_data else "RGB"
    if bitmap.mode != mode:
        bitmap = bitmap.convert(mode)
    bitmap.thumbnail(size_to_send())
    ImageOps.exif_transpose(bitmap, in_place=True)
    return _on_background(bitmap) if mode == "RGBA" else bitmap


def _on_background(bitmap: Bitmap) -> Bitmap:
    """On white, unless what is drawn is itself white and would vanish."""
    import PIL.Image
    from PIL import ImageStat

    drawn = ImageStat.Stat(bitmap.convert("L"), bitmap.getchannel("A"))
    is_white = drawn.count[0] and drawn.extrema[0][0] > _NEARLY_WHITE
    background = PIL.Image.new("RGB", bitmap.size, "black" if is_white else "white")
    background.paste(bitmap, mask=bitmap)
    return background
