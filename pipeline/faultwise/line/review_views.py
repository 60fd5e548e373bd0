"""A part as the review page shows it. Nothing here may tell what the model decided."""

import base64
from typing import Any, cast

import cv2
import numpy as np

from faultwise.config.schema import Data
from faultwise.dataset.samples import digest_of
from faultwise.dataset.verdicts import Judged
from faultwise.errors import UnusableSample
from faultwise.formats.frame import CELSIUS, Frame
from faultwise.formats.reading import read
from faultwise.formats.recording import Recording

LONGEST_SIDE = 4096  # pixels that are sent
STRETCHES = 3000  # of a channel, which is enough when zoomed in
HEIGHT = 1000  # steps between a channel's least and greatest value
CONTRAST_SIDE = 96  # pixels at which contrast is sought, so that grain does not count
CHANGED = (
    "This file's values are not those that the model judged. Either it was written again, and training will "
    "leave it out, or the model reads it with data settings that this page was not given."
)


def view(one: Judged, settings: Data) -> dict[str, Any]:
    try:
        sample = read(one.part.source, settings)
    except UnusableSample as error:
        return {"problem": f"This part cannot be shown: {error}."}
    shown = _picture(sample, one) if isinstance(sample, Frame) else _traces(cast(Recording, sample))
    return shown | {"problem": "" if digest_of(sample).startswith(one.digest) else CHANGED}


def _picture(frame: Frame, one: Judged) -> dict[str, Any]:
    (height, width, colours), low, high = frame.values.shape, frame.values.min(), frame.values.max()
    pixels = (
        ((_within(frame.values, LONGEST_SIDE) - low) * (255 / ((high - low) or 1))).round().astype(np.uint8)
    )
    heat = colours == 1 and frame.unit == CELSIUS
    png = cv2.imencode(
        ".png", cv2.applyColorMap(pixels, cv2.COLORMAP_INFERNO) if heat else pixels[..., ::-1]
    )[1]
    x, y = one.number("where_x"), one.number("where_y")
    if x is None or y is None:  # or a part without a ring would be known to have passed
        x, y = _strongest_contrast(frame.values)
    else:
        x, y = x - frame.corner[0], y - frame.corner[1]
    return {
        "picture": f"data:image/png;base64,{base64.b64encode(png.tobytes()).decode()}",
        "size": [width, height],
        "ring": [round(x), round(y)],
        "caption": f"{width} × {height} pixels, from {low:.4g} (dark) to {high:.5g} {frame.unit} (bright)",
    }


def _strongest_contrast(values: np.ndarray) -> tuple[float, float]:
    small = _within(values, CONTRAST_SIDE).mean(2)
    contrast = abs(cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3))
    # The rim of a frame is mostly the part's own edge.
    contrast *= np.outer(*(np.hanning(side + 2)[1:-1] for side in small.shape)) ** 0.5
    y, x = (np.add(np.unravel_index(contrast.argmax(), small.shape), 0.5)) * values.shape[
        :2
    ] / small.shape - 0.5
    return float(x), float(y)


def _within(values: np.ndarray, side: int) -> np.ndarray:
    scale = min(1, side / max(values.shape[:2]))
    size = [max(1, round(scale * length)) for length in values.shape[1::-1]]
    return np.atleast_3d(cv2.resize(values, size, interpolation=cv2.INTER_AREA))


def _traces(recording: Recording) -> dict[str, Any]:
    count, traces = recording.values.shape[1], []
    starts = np.arange(0, count, -(-count // STRETCHES))
    for name, values in zip(recording.channels, recording.values, strict=True):
        # The extremes of each stretch, so that a spike is drawn however long the recording.
        drawn = np.c_[np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)].ravel()
        drawn, low, high = values if len(starts) == count else drawn, values.min(), values.max()
        depths = ((high - drawn) / ((high - low) or 1) * HEIGHT).round().astype(int)
        traces.append({"name": f"{name}: {low:.5g} to {high:.5g}", "depths": depths.tolist()})
    length = f"{count / recording.rate_hz:.4g} seconds, " if recording.rate_hz else ""
    several = f" in each of {len(traces)} channels" if len(traces) > 1 else ""  # some may be out of sight
    return {"traces": traces, "height": HEIGHT, "caption": f"{length}{count} samples{several}"}
