"""Draws a sample with the evidence in it. Words go in a caption, which a page shows as text."""

import io
import textwrap
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from faultwise.dataset.part import MAIN
from faultwise.dataset.samples import still
from faultwise.formats.frame import Frame
from faultwise.formats.numbers import Numbers
from faultwise.formats.reading import Sample
from faultwise.formats.recording import Recording
from faultwise.formats.sequence import FrameSequence
from faultwise.input import Input, Place
from faultwise.model import Model
from faultwise.sensors.numbers import NumbersPreparation
from faultwise.sensors.signal.preparation import SignalPreparation
from faultwise.store.predictions import MAKER
from faultwise.workflow.explain import explain

WORDS = {MAIN: "main file"}
SMALL, LARGE = 180, 400  # a picture has about as many pixels as a square with this side
RED, RING, WHITE = (60, 30, 255), (255, 255, 0), (255, 255, 255)  # blue, green, red
FONT, LINE, MARGIN = (cv2.FONT_HERSHEY_SIMPLEX, 0.4), 16, 24


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # height × width × blue, green and red, or height × width in black and white
    caption: list[str]
    form: str  # that suits it: JPEG would smear a line drawing

    def for_page(self) -> tuple[str, bytes]:
        """The name of a format, and the picture in it."""
        options = [cv2.IMWRITE_JPEG_QUALITY, 75, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        if self.form == "png":
            options = [cv2.IMWRITE_PNG_COMPRESSION, 4, cv2.IMWRITE_PNG_BILEVEL, int(self.pixels.ndim == 2)]
        return self.form, cv2.imencode(f".{self.form}", self.pixels, options)[1].tobytes()

    def as_file(self) -> bytes:
        """A PNG that stands alone, with what OpenCV's font can write of the caption."""
        width = max(self.pixels.shape[1], LARGE)
        plain = [text.encode("ascii", "ignore").decode() for text in self.caption]
        lines = [line for text in plain for line in textwrap.wrap(text, width // 7)]
        margins = 0, LINE * len(lines) + 6, 0, width - self.pixels.shape[1]
        sheet = cv2.copyMakeBorder(self.pixels, *margins, cv2.BORDER_CONSTANT, value=WHITE)
        for number, line in enumerate(lines, 1):
            cv2.putText(sheet, line, (4, len(self.pixels) + LINE * number), *FONT, (0, 0, 0), 1, cv2.LINE_AA)
        file, notes = io.BytesIO(), PngImagePlugin.PngInfo()
        notes.add_text("Software", MAKER)
        Image.fromarray(cv2.cvtColor(sheet, cv2.COLOR_BGR2RGB)).save(file, "png", pnginfo=notes)
        return file.getvalue()


def draw(source: Input, sample: Sample, heat: np.ndarray | None, place: Place | None, side: int) -> Picture:
    """`heat` lies over the frame or along the recording, from 0 (like good parts) to 1 (clearly faulty)."""
    heat = heat if heat is None else heat.clip(0, 1).astype(np.float32)
    sample = still(sample)
    if isinstance(sample, Frame):
        return _frame(sample, heat, place, side)
    if isinstance(sample, Numbers):
        return _numbers(sample, cast(NumbersPreparation, source.preparation), side)
    return _recording(sample, cast(SignalPreparation, source.preparation), heat, side)


def explained(
    model: Model,
    source: Input,
    sample: Sample,
    label: int,
    place: Place | None,
    side: int,
    fold: int | None = None,
) -> Picture:
    """With the model's evidence. `label` and `fold` are those of `explain`."""
    found = explain(model, source, sample, label, fold)
    picture = draw(source, found.shown, found.heat, place, side)
    if isinstance(sample, FrameSequence) and found.frame is not None:
        picture.caption.insert(0, f"Frame {found.frame + 1} of {len(sample)}.")
    if len(model.inputs) > 1:
        picture.caption.insert(
            0, f"The strongest evidence is in the part's {WORDS.get(source.name, source.name)}."
        )
    if found.descriptors and found.heat is not None:
        picture.caption.append(
            f"Measurements of the whole part carry {found.descriptor_share:.0%} of this decision, and red "
            f"cannot show those. The chief ones: {'; '.join(found.descriptors)}."
        )
    return picture


def coloured(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """In its own colours or a thermal palette, and in grey."""
    levels = ((values - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8)
    if levels.ndim == 3:
        return cv2.cvtColor(levels, cv2.COLOR_RGB2BGR), cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), levels


def _frame(frame: Frame, heat: np.ndarray | None, place: Place | None, side: int) -> Picture:
    values = frame.repaired().values
    height, width, colours = values.shape
    # A browser enlarges a small frame for nothing, but a ring needs pixels.
    zoom = min(side / np.sqrt(height * width), 3 * side / max(height, width), max(1, side / 60))
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    low, high = values.min(), values.max()
    fitted = cv2.resize(values, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    shown, grey = coloured(fitted, low, high)
    panels = [shown] if heat is None else [shown, _reddened(grey[..., None], cv2.resize(heat, size))]
    if place:
        centre = [int((at - start + 0.5) * zoom) for at, start in zip(place, frame.corner, strict=True)]
        for colour, thickness in (((0, 0, 0), 4), (RING, 2)):
            cv2.circle(panels[-1], centre, max(8, min(size) // 8), colour, thickness, cv2.LINE_AA)
    caption = [] if colours == 3 else [f"From {low:.5g} (dark) to {high:.5g} {frame.unit} (bright)."]
    return Picture(np.concatenate(panels, 0 if width > 2 * height else 1), caption, "jpeg")


def _recording(
    recording: Recording, preparation: SignalPreparation, heat: np.ndarray | None, side: int
) -> Picture:
    values = preparation.channels_of(recording)
    (channels, count), width = values.shape, 2 * side - MARGIN
    lane = max(LINE, side // max(2, channels), side // 10)
    # The extremes of each stretch, so that a spike is drawn however long the recording.
    starts = np.unique(np.arange(width) * count // width)
    extremes = np.dstack([pick.reduceat(values, starts, 1) for pick in (np.minimum, np.maximum)])
    across = MARGIN + starts.repeat(2) * (width - 1) / (count - 1)
    pixels = np.full((lane * channels, 2 * side), 255, np.uint8)
    caption = [f"{count / recording.rate_hz:.4g} seconds." if recording.rate_hz else f"{count} samples."]
    for row, (name, trace) in enumerate(zip(preparation.names, extremes.reshape(channels, -1), strict=True)):
        low, high = trace.min(), trace.max()
        down = lane * (row + 0.5 - 0.8 * (trace - (low + high) / 2) / (high - low or 1))
        cv2.polylines(pixels, [np.c_[across, down].round().astype(np.int32)], False, 0)
        cv2.putText(pixels, str(row + 1), (1, lane * row + lane // 2 + 4), *FONT, 0)
        caption.append(f"({row + 1}) {name}: {low:.5g} to {high:.5g}.")
    if heat is None:
        return Picture(cv2.threshold(pixels, 160, 255, cv2.THRESH_BINARY)[1], caption, "png")
    along = cv2.resize(np.maximum.reduceat(heat.ravel(), starts * heat.size // count)[None], (width, 1))
    return Picture(_reddened(pixels[..., None], np.pad(along, ((0, 0), (MARGIN, 0)))), caption, "png")


def _numbers(numbers: Numbers, preparation: NumbersPreparation, side: int) -> Picture:
    """Each as a dot on a line whose box holds the usual values, two spreads each way."""
    pixels, caption = np.full((2 * LINE * len(numbers.values), 2 * side), 255, np.uint8), []
    for row, (name, value, mean, spread) in enumerate(
        zip(preparation.names, numbers.values, preparation.mean, preparation.spread, strict=True)
    ):
        y, step = LINE * (2 * row + 1), (side - MARGIN) / 6
        cv2.line(pixels, (MARGIN, y), (2 * side - MARGIN, y), 0)
        cv2.rectangle(pixels, (round(side - 2 * step), y - 6), (round(side + 2 * step), y + 6), 0)
        cv2.circle(pixels, (round(side + step * np.clip((value - mean) / spread, -6, 6)), y), 5, 0, -1)
        cv2.putText(pixels, str(row + 1), (1, y + 4), *FONT, 0)
        caption.append(
            f"({row + 1}) {name}: {value:.5g}, usually {mean - 2 * spread:.4g} to {mean + 2 * spread:.4g}."
        )
    return Picture(pixels, caption, "png")


def _reddened(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    cover = 0.65 * heat[..., None] ** 2
    return ((1 - cover) * pixels + cover * RED).astype(np.uint8)
