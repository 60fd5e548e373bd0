"""A part as the review page shows it. Nothing here may tell what the model decided."""

import base64
import random
from collections.abc import Mapping, Sequence
from typing import Any, cast

import cv2
import numpy as np

from faultwise.config.schema import Config
from faultwise.dataset.part import MAIN
from faultwise.dataset.samples import digest_of
from faultwise.dataset.tables import NUMBER, fold, is_reserved
from faultwise.dataset.verdicts import Judged
from faultwise.errors import InputError, UnusableSample
from faultwise.formats.frame import CELSIUS, Frame
from faultwise.formats.reading import infer_kind, read
from faultwise.formats.recording import Recording
from faultwise.formats.sequence import FrameSequence

LONGEST_SIDE = 4096  # pixels that are sent
STRETCHES = 3000  # of a channel, which is enough when zoomed in
HEIGHT = 1000  # steps between a channel's least and greatest value
CONTRAST_SIDE = 96  # pixels at which contrast is sought, so that grain does not count
CHANGED = (
    "This file's values are not those that the model judged. Either it was written again, and training will "
    "leave it out, or the model reads it with data settings that this page was not given."
)


EVIDENCE_IN, FRAME, WHERE = "evidence_in", "frame", ("where_x", "where_y")


class Viewer:
    """Every picture has a ring and every sequence a first frame, or a part without would be known to have
    passed. Where the model gave none, they fall where the model's own fall in the other parts.
    """

    def __init__(self, queue: Sequence[Judged], config: Config) -> None:
        names = dict.fromkeys([MAIN, *(name for one in queue for name in one.part.further)])
        self.settings = {name: config.for_input(name).data for name in names}
        self.rings = {name: [ring for one in queue if (ring := _stated(one, name, *WHERE))] for name in names}
        self.starts = {name: [at[0] for one in queue if (at := _stated(one, name, FRAME))] for name in names}
        self.named = list(map(fold, config.data.numbers))
        for name, settings in self.settings.items():
            sources = [one.part.source_of(name) for one in queue if name in {MAIN, *one.part.further}]
            try:
                kind = settings.kind or (infer_kind(sources, settings) if sources else None)
            except InputError as error:
                own = "" if name == MAIN else f"inputs.{name.removeprefix('path_')}."
                raise InputError(str(error).replace("data.", f"{own}data.")) from None
            self.settings[name] = settings.model_copy(update={"kind": kind})

    def view(self, one: Judged) -> dict[str, Any]:
        further = [self.input(one, name) for name in self.settings if name != MAIN]
        return self.input(one, MAIN) | {"further": further, "numbers": self._numbers(one)}

    def input(self, one: Judged, name: str, frame: int | None = None) -> dict[str, Any]:
        """A `frame`, counted from 1, is a step from the first view of a sequence."""
        shown: dict[str, Any] = {"input": name}
        try:
            sample = read(one.part.source_of(name), self.settings[name])
            if name == MAIN and not frame:
                shown["problem"] = "" if digest_of(sample).startswith(one.digest) else CHANGED
            if isinstance(sample, FrameSequence):
                frame = min(max(1, frame or self._start(one, name, len(sample))), len(sample))
                shown |= {"frame": frame, "frames": len(sample)}
                sample = sample.frame(frame - 1)
        except UnusableSample as error:
            what = "This part" if len(self.settings) == 1 else name
            return {"input": name, "problem": f"{what} cannot be shown: {error}."}
        if not isinstance(sample, Frame):
            return shown | _traces(cast(Recording, sample))
        x, y = _stated(one, name, *WHERE) or _decoy(sample, self.rings[name])
        return shown | _picture(sample) | {"ring": [round(x - sample.corner[0]), round(y - sample.corner[1])]}

    def _start(self, one: Judged, name: str, length: int) -> int:
        usual = [start for start in self.starts[name] if start <= length] or range(1, length + 1)
        return int((_stated(one, name, FRAME) or random.Random(repr(one.key)).choices(usual))[0])

    def _numbers(self, one: Judged) -> Mapping[str, str]:
        """Those that were named, or else all that a part of several inputs carries, but no model's."""
        columns = one.part.columns
        if self.named or EVIDENCE_IN not in columns:
            return {name: columns.get(f"input_{name}", one[name]) for name in self.named}
        hidden = {MAIN, FRAME, "group", "mask", *self.settings}
        return {
            name: cell
            for name, cell in columns.items()
            if not (
                name in hidden or is_reserved(name.removeprefix("input_")) or name.startswith("input_input_")
            )
            and NUMBER.fullmatch(cell.replace(" ", "").replace("−", "-"))
            and any(map(str.isdigit, cell))
        }


def _stated(one: Judged, name: str, *columns: str) -> list[float]:
    """The numbers in those columns, if the model gave them for this input of a part that it stopped."""
    found = [value for value in map(one.number, columns) if value is not None]
    its = (one[EVIDENCE_IN] or MAIN) == name and fold(one["decision"]) != "pass"
    return found if its and len(found) == len(columns) else []


def _picture(frame: Frame) -> dict[str, Any]:
    (height, width, colours), low, high = frame.values.shape, frame.values.min(), frame.values.max()
    pixels = (
        ((_within(frame.values, LONGEST_SIDE) - low) * (255 / ((high - low) or 1))).round().astype(np.uint8)
    )
    heat = colours == 1 and frame.unit == CELSIUS
    png = cv2.imencode(
        ".png", cv2.applyColorMap(pixels, cv2.COLORMAP_INFERNO) if heat else pixels[..., ::-1]
    )[1]
    return {
        "picture": f"data:image/png;base64,{base64.b64encode(png.tobytes()).decode()}",
        "size": [width, height],
        "caption": f"{width} × {height} pixels, from {low:.4g} (dark) to {high:.5g} {frame.unit} (bright)",
    }


def _decoy(frame: Frame, rings: list[list[float]]) -> list[float]:
    """The strongest local contrast within the extent of the real `rings`, in the file's pixels."""
    small = _within(frame.values, CONTRAST_SIDE).mean(2)
    contrast = abs(cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 3))
    # The rim of a frame is mostly the part's own edge.
    contrast *= np.outer(*(np.hanning(side + 2)[1:-1] for side in small.shape)) ** 0.5
    cells = np.moveaxis(np.indices(small.shape)[::-1], 0, -1)
    places = (cells + 0.5) * frame.values.shape[1::-1] / small.shape[::-1] - 0.5 + frame.corner
    allowed = places.clip(np.min(rings, 0), np.max(rings, 0)) if rings else places
    outside = abs(places - allowed).sum(2)
    contrast[outside > outside.min()] = -1
    return allowed.reshape(-1, 2)[contrast.argmax()].tolist()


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
