"""How often the place of the strongest evidence is that of the defect, where masks say where that is."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from faultwise.dataset.part import Part
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold, held_rows, holders
from faultwise.decision.metrics import proportion
from faultwise.decision.thresholds import effective_count
from faultwise.errors import UnusableSample
from faultwise.formats.frame import Frame
from faultwise.formats.reading import Sample
from faultwise.input import Place
from faultwise.model import Model
from faultwise.tracker import Tracker
from faultwise.workflow.explain import by_fold

NEAR = 8  # pixels of the file
Stopped = tuple[Part, Sample, Place | None, int]  # a defect that did not pass, its place and its group


def located(defects: Iterable[Stopped], tracker: Tracker) -> dict[str, Any]:
    """The figure for those of the defects that have a mask, if any has."""
    found = []
    for part, frame, place, group in defects:
        if not (part.mask and place and isinstance(frame, Frame)):
            continue
        try:
            rows, columns = np.nonzero(part.mask.pixels((frame.file_shape[0], frame.file_shape[1])))
        except UnusableSample as error:
            tracker.note(f"The place is not measured for {part.name}. Its mask cannot be used: {error}.")
            continue
        if len(rows):
            found.append((np.hypot(columns - place[0], rows - place[1]).min(), group))
    if not found:
        return {}
    distances, groups = np.transpose(found)
    near = distances <= NEAR
    return {"located_rate": proportion(near.mean(), effective_count(distances, groups)), "masks": len(near)}


def located_held_out(
    model: Model, samples: Samples, folds: Sequence[Fold], decisions: np.ndarray, tracker: Tracker
) -> dict[str, Any]:
    """In the training set. Each place is that of the fold which learned neither the part nor its mask."""

    def stopped() -> Iterable[Stopped]:
        for row, fold, decision in zip(held_rows(folds), holders(folds), decisions, strict=True):
            part, faulty = samples.entries[row].part, samples.labels[row] or not samples.classes.has_good
            if part.mask and faulty and decision != "pass":
                frame, main = samples[row], model.main
                if isinstance(frame, Frame):  # a mask does not say which frame of a sequence it marks
                    seen = by_fold(model, main, main.encoded([main.prepare(frame)])[0], fold)
                    yield part, frame, main.place(seen, frame), samples.groups[row]

    return located(stopped(), tracker)
