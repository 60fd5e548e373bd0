"""The pixels of a TIFF page, upright and with their values as stored."""

import logging
import math
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from faultwise.errors import UnusableSample
from faultwise.formats.limits import check_frames, check_shape, check_values
from faultwise.formats.timebase import SECONDS

GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
PRINT_COLOURS = (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB)

# It would print its own complaint beside the error that names the file.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def full_pages(file: TiffFile) -> list[Any]:
    """Without thumbnails and masks."""
    check_frames(len(file.pages))
    pages = [page.aspage() for page in file.pages]
    if not pages:
        raise UnusableSample("the TIFF is cut off")
    if (file.imagej_metadata or {}).get("images", 1) > len(pages):
        raise UnusableSample("an ImageJ stack whose pages are not listed. Save it as single images")
    largest = max(_size(page.imagelength, page.imagewidth) for page in pages)
    return [
        page for page in pages if _size(page.imagelength, page.imagewidth) == largest and not page.is_mask
    ]


def frame_rate(file: TiffFile) -> float | None:
    """As ImageJ states it."""
    stated = file.imagej_metadata or {}
    interval = stated.get("finterval", 0) * SECONDS.get(stated.get("tunit", "s"), 1)
    return float(f"{1 / interval if interval > 0 else stated.get('fps', 0):.7g}") or None


def page_at(file: TiffFile, offset: int, index: int) -> Any:
    """Without walking through all the pages before it."""
    file.filehandle.seek(offset)
    return TiffPage(file, index)


def check(page: Any, most_values: int) -> None:
    check_shape((page.imagelength, page.imagewidth), most_values)
    check_values(max(_size(*page.shaped), _size(*page.chunks)) // 4)
    if max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
        raise UnusableSample("the TIFF is cut off")
    if page.imagedepth > 1:
        raise UnusableSample(f"a TIFF volume of {page.imagedepth} slices. Save it as single images")


def pixels(page: Any) -> np.ndarray:
    """Height × width × 1 or 3."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # the bands are on the first or last axis
    values = _colours(page, np.concatenate(planes, axis=2))
    orientation = int(page.tags.valueof("Orientation", 1))
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _size(*sides: Any) -> int:
    # A damaged tag holds a list, and multiplying that would fill the memory.
    return math.prod(map(int, sides))


def _colours(page: Any, bands: np.ndarray) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)  # some writers store 8 bits
        return palette.astype(np.uint8)[bands[..., 0].astype(int)]
    if page.photometric == PHOTOMETRIC.RGB:
        return bands[..., :3]
    if page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED:  # alpha
        bands = bands[..., :-1]
    if page.photometric not in GREY or bands.shape[2] not in (1, 3):
        raise UnusableSample(
            "a TIFF whose bands are neither grey nor RGB. Save the band that matters by itself"
        )
    if bands.dtype.kind not in "bu" or page.bitspersample > 8:  # measurements, however they are to be shown
        return bands
    white = 2**page.bitspersample - 1
    bands = bands.astype(np.uint8)
    bands = white - bands if page.photometric == PHOTOMETRIC.MINISWHITE else bands
    return bands * (255 // white)  # under 8 bits, white is still 255
