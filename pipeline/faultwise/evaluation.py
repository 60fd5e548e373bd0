"""Scores a model on labelled data that it has not seen. Nothing is chosen here."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.data.classes import GOOD_NAMES, Classes
from faultwise.data.listing import Listing
from faultwise.data.samples import encode_groups
from faultwise.data.tables import fold
from faultwise.decision.metrics import measure
from faultwise.decision.policy import Verdicts
from faultwise.errors import InputError, some
from faultwise.model import Model
from faultwise.tracker import Tracker


@dataclass(frozen=True)
class Assessment:
    verdicts: Verdicts
    labels: np.ndarray
    figures: dict[str, Any]


def assess(model: Model, listing: Listing, good: str | None, tracker: Tracker) -> Assessment:
    labels = match_labels(listing, model.classes, good)
    inputs = tracker.steps(zip(listing.names, listing.sources, strict=True), "Scoring", len(labels))
    batches = list(model.score(inputs))
    errors = np.array([error for batch in batches for error in batch.errors])
    left_out = [{"path": listing.names[row], "error": errors[row].item()} for row in np.flatnonzero(errors)]
    usable = errors == ""
    if not usable.any():
        raise InputError(f"No sample in {listing.origin} can be used. {listing.names[0]}: {errors[0]}.")
    for file in left_out:
        tracker.note(f"Left out {file['path']}: {file['error']}.")
    new = sorted({listing.labels[row] for row in np.flatnonzero(labels == len(model.classes))})
    if new:
        tracker.note(f"The model never saw the labels {some(new)}. They count as faults.")
    verdicts = model.decide(batches)
    figures = measure(verdicts, labels[usable], encode_groups(listing)[usable], model.classes, model.policy)
    figures |= {"model_id": model.model_id, "left_out": left_out, "new_labels": new}
    return Assessment(verdicts, labels[usable], figures)


def match_labels(listing: Listing, classes: Classes, good: str | None) -> np.ndarray:
    """Labels as the model numbers them. A kind of fault that it does not know comes after its classes."""
    index = {fold(name): position for position, name in enumerate(classes.names)}
    present = {fold(label) for label in listing.labels}
    if not present:
        raise InputError(f"{listing.origin} holds no samples.")
    if unknown := present - index.keys():
        named = {fold(good)} if good else GOOD_NAMES
        index |= dict.fromkeys(unknown & named, 0) if classes.has_good else {}
        if classes.has_good and 0 not in {index.get(label) for label in present}:
            raise InputError(
                f"{listing.origin} has the labels {some(sorted(unknown))}, but the model knows "
                f"{some(classes.names)}. Use the model's labels, or name the good one with --good LABEL."
            )
    return np.array([index.get(fold(label), len(classes)) for label in listing.labels])
