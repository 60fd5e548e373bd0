"""Picture files, and the temperatures that thermal cameras put inside them."""

import io
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import imagecodecs
import numpy as np
from PIL import Image, UnidentifiedImageError
from tifffile import TiffFile

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats import flir, tiff
from faultwise.formats.frame import Frame, to_frame
from faultwise.formats.limits import MAX_VALUES, check_shape

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".fff", ".seq"}
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_END = b"IEND\xaeB`\x82"
MAKE = 0x010F  # the EXIF tag
INCOMPLETE = "not a complete PNG, JPEG, BMP or TIFF image"
Page = TypeVar("Page")

# They would print their own complaints beside the error that names the file.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module=r"PIL\.(Image|JpegImagePlugin|PngImagePlugin|TiffImagePlugin)$")


def read_picture(path: Path, settings: Data, most_values: int) -> Frame:
    raw = path.read_bytes()
    if raw.startswith(TIFF_MAGIC):
        return to_frame(_tiff(raw, settings.select, most_values), settings)
    if raw.startswith(flir.MAGIC):
        return _radiometric(raw, settings, most_values)
    with _header(raw) as image:
        maker = "" if settings.select == ["palette"] else _thermal_maker(image)
        if maker == "FLIR":
            segments = [content for _, content in getattr(image, "applist", [])]
            return _radiometric(flir.joined(segments), settings, most_values)
        if maker:
            raise UnusableSample(
                f"a {maker} thermal file, whose temperatures cannot be read. Its picture is rescaled for "
                "each shot. Export it as TIFF or CSV with the maker's tool"
            )
        check_shape((image.height, image.width), most_values)
    # imagecodecs takes two thirds of OpenCV's time, but knows nothing of orientation or animation.
    plain = image.mode == "I;16" and raw.endswith(PNG_END) and b"eXIf" not in raw and "loop" not in image.info
    return to_frame(_grey_png(raw) if plain else _decode(raw), settings)


def _header(raw: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(raw))
    except Image.DecompressionBombError:
        raise UnusableSample(f"more than the limit of {MAX_VALUES:,} pixels") from None
    except UnidentifiedImageError:
        raise UnusableSample(INCOMPLETE) from None


def _decode(raw: bytes, page: int = 0) -> np.ndarray:
    # Unlike imread, decoding from memory refuses a cut-off JPEG.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    done, decoded = cv2.imdecodemulti(np.frombuffer(raw, np.uint8), flags, range=(page, page + 1))
    if not (done and decoded):
        raise UnusableSample(INCOMPLETE)
    return decoded[0][..., ::-1] if decoded[0].ndim == 3 else decoded[0]


def _grey_png(raw: bytes) -> np.ndarray:
    try:
        return np.atleast_3d(imagecodecs.png_decode(raw))[..., 0]  # without its transparency
    except imagecodecs.PngError:
        raise UnusableSample(INCOMPLETE) from None


def _tiff(raw: bytes, select: list[str], most_values: int) -> np.ndarray:
    with TiffFile(io.BytesIO(raw)) as file:
        page = _page(tiff.full_pages(file), select, "a TIFF")
        tiff.check(page, most_values)
        # These are photographs and not measurements, and OpenCV turns them into RGB.
        if page.photometric in tiff.PRINT_COLOURS and page.bitspersample == 8:
            return _decode(raw, page.index)
        return tiff.pixels(page)


def _radiometric(raw: bytes, settings: Data, most_values: int) -> Frame:
    records = _page(flir.frames(raw), settings.select, "a FLIR sequence")
    # In °C already, whatever data.scale says.
    return to_frame(flir.temperatures(records, most_values), Data(region=settings.region))


def _thermal_maker(image: Image.Image) -> str:
    segments = getattr(image, "applist", [])
    if any(marker == "APP1" and content.startswith(flir.SEGMENT) for marker, content in segments):
        return "FLIR"
    if any(marker == "APP2" and b"IJPEG" in content[:16] for marker, content in segments):
        return "InfiRay"
    make = str(image.getexif().get(MAKE, "")).upper() if segments else ""
    if make.startswith("DJI") and any(marker == "APP3" for marker, _ in segments):
        return "DJI"
    return next((name for name in ("HIKMICRO", "Testo") if make.startswith(name.upper())), "")


def _page(pages: Sequence[Page], select: list[str], what: str) -> Page:
    if len(pages) == 1:
        return pages[0]
    if len(select) == 1 and select[0].isdecimal() and 1 <= int(select[0]) <= len(pages):
        return pages[int(select[0]) - 1]
    raise UnusableSample(
        f"{what} of {len(pages)} pages. Choose one with --set data.select=NUMBER, or split it"
    )
