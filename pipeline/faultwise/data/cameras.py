"""Picture files, and the temperatures that thermal cameras put inside them."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageSequence, UnidentifiedImageError

from faultwise.config import Data
from faultwise.data.containers import optional
from faultwise.data.images import CELSIUS, Frame, to_frame
from faultwise.data.limits import MAX_VALUES, check_shape
from faultwise.errors import UnusableSample

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}
MAKE = 0x010F  # the EXIF tag

# OpenCV would print its own complaint beside the error that names the file.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_picture(path: Path, settings: Data, most_values: int) -> Frame:
    raw = path.read_bytes()
    pages, maker = _survey(raw, most_values)
    if maker and settings.select != ["palette"]:
        if maker != "FLIR":
            raise UnusableSample(
                f"a {maker} thermal file, whose temperatures cannot be read. Its picture is rescaled for "
                "each shot. Export it as TIFF or CSV with the maker's tool"
            )
        celsius = optional("flyr", "flir").unpack(io.BytesIO(raw)).celsius
        return Frame(np.asarray(celsius, np.float32)[..., None], CELSIUS, "float")
    page = _page(pages, settings.select)
    # Unlike imread, decoding from memory refuses a cut-off JPEG.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    done, decoded = cv2.imdecodemulti(np.frombuffer(raw, np.uint8), flags, range=(page, page + 1))
    if not (done and decoded):
        raise UnusableSample("not a complete PNG, JPEG, BMP or TIFF image")
    return to_frame(decoded[0][..., ::-1] if decoded[0].ndim == 3 else decoded[0], settings)


def _survey(raw: bytes, most_values: int) -> tuple[list[int], str]:
    """From the headers alone: the pages of full size, and the maker if the file is radiometric."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(raw)) as image:
            areas = (
                [page.width * page.height for page in ImageSequence.Iterator(image)]
                if image.format == "TIFF"
                else [image.width * image.height]
            )
            check_shape((image.height, image.width), most_values)
            return [page for page, area in enumerate(areas) if area == max(areas)], _thermal_maker(image)
    except Image.DecompressionBombError:
        raise UnusableSample(f"more than the limit of {MAX_VALUES:,} pixels") from None
    except UnidentifiedImageError:  # some TIFFs, such as 64-bit ones, are known to OpenCV alone
        return [0], ""


def _thermal_maker(image: Image.Image) -> str:
    segments = getattr(image, "applist", [])
    if any(marker == "APP1" and content.startswith(b"FLIR\0") for marker, content in segments):
        return "FLIR"
    if any(marker == "APP2" and b"IJPEG" in content[:16] for marker, content in segments):
        return "InfiRay"
    make = str(image.getexif().get(MAKE, "")).upper() if segments else ""
    if make.startswith("DJI") and any(marker == "APP3" for marker, _ in segments):
        return "DJI"
    return next((name for name in ("HIKMICRO", "Testo") if make.startswith(name.upper())), "")


def _page(pages: list[int], select: list[str]) -> int:
    if len(pages) == 1:
        return pages[0]
    if len(select) == 1 and select[0].isdecimal() and 1 <= int(select[0]) <= len(pages):
        return pages[int(select[0]) - 1]
    raise UnusableSample(
        f"a TIFF of {len(pages)} pages. Choose one with --set data.select=NUMBER, or split it"
    )
