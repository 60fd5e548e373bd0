"""Scores a model on labelled data that it has not seen. Nothing is chosen here."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.config.sources import digest
from faultwise.dataset.classes import GOOD_NAMES, Classes
from faultwise.dataset.listing import Listing
from faultwise.dataset.part import MAIN
from faultwise.dataset.samples import encode_groups
from faultwise.dataset.tables import fold
from faultwise.decision.metrics import measure
from faultwise.decision.policy import Verdicts
from faultwise.decision.selection import as_numbers
from faultwise.errors import InputError, some
from faultwise.model import Model
from faultwise.tracker import Tracker
from faultwise.workflow.location import located


@dataclass(frozen=True)
class Assessment:
    verdicts: Verdicts
    labels: np.ndarray
    weights: np.ndarray
    figures: dict[str, Any]


def assess(model: Model, listing: Listing, good: str | None, tracker: Tracker) -> Assessment:
    labels = match_labels(listing, model.classes, good)
    for note in listing.notes:
        tracker.note(note)
    inputs = tracker.steps(listing.parts, "Scoring", len(labels))
    scored = [one for batch in model.score(inputs) for one in batch]
    errors = np.array([one.error for one in scored])
    left_out = [
        {"path": listing.parts[row].name, "error": errors[row].item()} for row in np.flatnonzero(errors)
    ]
    usable = np.flatnonzero(errors == "")
    if not len(usable):
        raise InputError(f"No sample in {listing.origin} can be used. {listing.parts[0].name}: {errors[0]}.")
    for file in left_out:
        tracker.note(f"Left out {file['path']}: {file['error']}.")
    digests = as_numbers([scored[row].digest for row in usable])
    unseen = ~np.isin(digests, model.learned.digests)
    if not unseen.any():
        raise InputError(
            f"The model was trained on every part in {listing.origin}, so figures there would flatter it. "
            "Give parts that it has not seen."
        )
    rows, learned = usable[unseen], [listing.parts[row].name for row in usable[~unseen]]
    new = sorted({listing.parts[row].label for row in rows[labels[rows] == len(model.classes)]})
    shared = shared_groups(model, listing, rows)
    for listed, message in (
        (learned, f"Left out {len(learned)} parts that the model was trained on: {some(learned, 3)}."),
        (shared, f"Training had parts of the groups {some(shared)} too, which may flatter the figures."),
        (new, f"The model never saw the labels {some(new)}. They count as faults."),
    ):
        if listed:
            tracker.note(message)
    verdicts = model.decide([scores for row in rows if (scores := scored[row].scores)])
    groups = encode_groups(listing)
    figures = measure(verdicts, labels[rows], groups[rows], model.classes, model.policy)
    stopped = rows[(verdicts.decision != "pass") & ((labels[rows] > 0) | (not model.classes.has_good))]
    masked = ((scored[row], groups[row]) for row in stopped if listing.parts[row].mask)
    figures |= located(
        (
            (one.part, model.main.read(one.part), one.scores.place, group)
            for one, group in masked
            if one.scores and one.scores.source == MAIN
        ),
        tracker,
    )
    figures |= {"model_id": model.model_id, "left_out": left_out, "new_labels": new}
    return Assessment(
        verdicts,
        labels[rows],
        np.ones(len(rows)),
        figures | {"training_parts": learned, "shared_groups": shared},
    )


def group_digests(listing: Listing) -> np.ndarray:
    """Of each row's group, if the table names groups."""
    named = [part.group for part in listing.parts] if listing.groups and listing.parts[0].columns else []
    return as_numbers([digest(fold(group)) for group in named])


def shared_groups(model: Model, listing: Listing, rows: np.ndarray) -> list[str]:
    groups = group_digests(listing)
    if not (len(groups)):
        return []
    return sorted(
        {listing.parts[row].group for row in rows[np.isin(groups[rows], model.learned.group_digests)]}
    )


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
