"""Picture files, and the temperatures that thermal cameras put inside them."""

import io
import logging
import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from mmap import ACCESS_READ, mmap
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
from PIL import Image, UnidentifiedImageError
from tifffile import TiffFile

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats import flir, radiometric, tiff
from faultwise.formats.frame import Frame, to_frame
from faultwise.formats.limits import MAX_VALUES, check_shape
from faultwise.formats.sequence import FrameSequence, frame_or_sequence
from faultwise.formats.temperature_units import in_stated_unit

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".fff", ".seq"}
SUFFIXES |= {".pgm", ".ppm", ".pbm", ".pnm", ".pfm", ".jp2", ".avif", *radiometric.CLOSED}
MAGIC = re.compile(rb"\x89PNG|\xff\xd8\xff|BM....\0\0\0\0|RIFF....WEBP|GIF8[79]a", re.DOTALL)
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_END = b"IEND\xaeB`\x82"
INCOMPLETE = "not a complete PNG, JPEG, BMP or TIFF image"

# They would print their own complaints beside the error that names the file.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module=r"PIL\.(Image|JpegImagePlugin|PngImagePlugin|TiffImagePlugin)$")


def is_picture(path: Path) -> bool:
    """By its suffix, or else by its first bytes."""
    start = _start(path)
    return (
        path.suffix.lower() in SUFFIXES
        or start.startswith(TIFF_MAGIC + flir.MAGIC)
        or bool(MAGIC.match(start))
    )


def read_picture(path: Path, settings: Data, most_values: int) -> Frame | FrameSequence:
    radiometric.check_suffix(path)
    start = _start(path)
    if start.startswith(TIFF_MAGIC):
        return _tiff(path, settings, most_values)
    if start.startswith(flir.MAGIC):
        return _flir(lambda: _mapped(path), settings, most_values)
    if path.suffix.lower() in (".seq", ".fff"):
        raise radiometric.refusal(f"a {path.suffix} file that is not in FLIR's format", "the maker's tool")
    raw = path.read_bytes()
    with _header(raw) as image:
        if settings.select != ["palette"]:
            segments = [content for _, content in getattr(image, "applist", [])]
            if any(content.startswith(flir.SEGMENT) for content in segments):
                return _flir(lambda: nullcontext(flir.joined(segments)), settings, most_values)
            radiometric.check_maker(image)
        check_shape((image.height, image.width), most_values)
    # imagecodecs takes two thirds of OpenCV's time, but knows nothing of orientation or animation.
    plain = image.mode == "I;16" and raw.endswith(PNG_END) and b"eXIf" not in raw and "loop" not in image.info
    return to_frame(_grey_png(raw) if plain else _decode(raw), settings)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(12)


def _mapped(path: Path) -> mmap:
    with path.open("rb") as file:
        return mmap(file.fileno(), 0, access=ACCESS_READ)


def _header(raw: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(raw))
    except Image.DecompressionBombError:
        raise UnusableSample(f"more than the limit of {MAX_VALUES:,} pixels") from None
    except UnidentifiedImageError:
        raise UnusableSample(INCOMPLETE) from None


def _decode(raw: bytes | mmap, page: int = 0) -> np.ndarray:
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


def _tiff(path: Path, settings: Data, most_values: int) -> Frame | FrameSequence:
    with TiffFile(path) as file:
        pages = tiff.full_pages(file)
        places, notes = [(page.offset, page.index) for page in pages], pages[0].description.splitlines()
        rate_hz = tiff.frame_rate(file)

    def load(number: int) -> Frame:
        with TiffFile(path) as file:
            page = tiff.page_at(file, *places[number])
            tiff.check(page, most_values)
            # These are photographs and not measurements, and OpenCV turns them into RGB.
            if page.photometric in tiff.PRINT_COLOURS and page.bitspersample == 8:
                return to_frame(_decode(_mapped(path), page.index), settings)
            pixels = tiff.pixels(page)
        return to_frame(
            pixels, in_stated_unit(settings, notes, pixels) if pixels.dtype.kind == "f" else settings
        )

    return frame_or_sequence(len(places), load, settings, rate_hz)


def _flir(
    opened: Callable[[], AbstractContextManager[flir.File]], settings: Data, most_values: int
) -> Frame | FrameSequence:
    with opened() as file:
        frames = flir.frames(file)
        rate_hz = flir.frame_rate(file, frames)

    def load(number: int) -> Frame:
        with opened() as file:
            celsius = flir.temperatures(file, frames[number], most_values)
        return to_frame(celsius, Data(region=settings.region))  # whatever data.scale says

    return frame_or_sequence(len(frames), load, settings, rate_hz)
