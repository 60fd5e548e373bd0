"""Draws data.region on a frame, so that the user can check it."""

from contextlib import suppress
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from faultwise.config.schema import Data
from faultwise.errors import InputError, UnusableSample
from faultwise.formats.limits import LARGEST
from faultwise.formats.reading import as_stored
from faultwise.reports.heatmaps import RING, Picture, coloured

SIDE = 900  # pixels along the picture's longer side


def draw_region(file: Path, settings: Data) -> Path:
    """Into a new file in the working folder."""
    assert settings.region
    try:
        values = as_stored(file, settings.model_copy(update={"region": None})).values
    except UnusableSample as error:
        raise InputError(
            f"{file}: the region can be read, but the whole frame cannot be drawn: {error}."
        ) from None
    values = np.where(abs(values) < LARGEST, values, np.nan)
    low, high = np.nanquantile(values, [0.001, 0.999])  # or one dead pixel would set the scale
    values, zoom = np.nan_to_num(values, nan=low).clip(low, high), SIDE / max(values.shape[:2])
    size = [max(1, round(side * zoom)) for side in values.shape[1::-1]]
    fitted = cv2.resize(values, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_NEAREST)
    pixels = coloured(fitted, low, high)[0]
    for colour, thickness in (((0, 0, 0), 4), (RING, 2)):
        cv2.rectangle(pixels, [round(length * zoom) for length in settings.region], colour, thickness)
    caption = f"Only the inside of the box is judged: data.region={','.join(map(str, settings.region))}"
    picture = Picture(pixels, [caption], "png").as_file()
    for number in count(1):
        path = Path(f"{file.stem}.region{f'-{number}' * (number > 1)}.png")
        with suppress(FileExistsError), path.open("xb") as new:
            new.write(picture)
            break
    return path
