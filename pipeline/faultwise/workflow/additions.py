"""Compares a training set with that of an earlier model, to tell which parts may set limits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from faultwise.config.schema import Decision
from faultwise.dataset.samples import Samples
from faultwise.decision.policy import SELECTION_MARGIN
from faultwise.decision.selection import DIGITS, as_numbers, selected
from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.tracker import Tracker
from faultwise.workflow.reviewed import Batch, weigh

HELD = 0.5  # of an earlier training set. Users also delete parts from a table.
FULL_MARGIN = 0.5  # selected defects for each fair one, from which the whole margin applies
MOST_SCORED = 400  # added parts of each side, good and faulty
Earlier = tuple[np.ndarray, Callable[[], Model]]  # a model's training digests, and a way to open it


@dataclass(frozen=True)
class Additions:
    samples: Samples  # with their weights
    selected: np.ndarray  # those that are no fair draw on their own, whatever the setting says
    recorded: str  # the value of `decision.selected_parts` under which this training repeats
    margin: float
    note: str


def digests_of(samples: Samples) -> np.ndarray:
    return as_numbers([entry.digest for entry in samples.entries])


def examine(
    samples: Samples,
    earlier: Iterable[Earlier],
    settings: Decision,
    tracker: Tracker,
    batches: Sequence[Batch] = (),
) -> Additions:
    """Reviewed batches tell their own weights. Other parts count in full, unless they were selected."""
    reviewed = weigh(samples, batches)
    plain, notes = np.isnan(reviewed.weights), list(reviewed.notes)
    chosen = plain & np.isin([entry.digest[:DIGITS] for entry in samples.entries], settings.selected_parts)
    if model := _fullest(samples, earlier):
        digests, forced = digests_of(samples), settings.added_parts == "selected"
        chosen |= plain & np.isin(digests, model.learned.digests[model.learned.selected])
        added = np.flatnonzero(plain & ~chosen & ~np.isin(digests, model.learned.digests))
        if len(added) and samples.classes.has_good and model.classes.has_good:
            chosen[added] = forced or _test(model, samples, added, tracker)
            found = f"{chosen[added].sum()} of them score unlike its held-out parts, so they were selected"
            found = "you stated that they were selected" if forced else found
            found = found if chosen[added].any() else "they score like a fair draw, and count in full"
            notes.append(f"{len(added)} parts were added since model {model.model_id}: {found}.")
    elif reviewed.unproven.any():
        chosen |= reviewed.unproven
        notes.append("A reviewed table has no part that passed, so rows may have been deleted from it.")
    elif settings.added_parts == "selected" and not chosen.any():
        raise InputError(
            "decision.added_parts is selected, but no earlier model tells which parts were added. "
            "Train on the first parts alone, then again on all with the same --out."
        )
    left_out = chosen & (settings.added_parts != "fair")
    weights, fault = np.where(plain, ~left_out, reviewed.weights), samples.labels > 0
    if left_out.any():
        notes.append(
            f"The model learns from {left_out.sum()} selected parts, but its limits and figures "
            f"rest on the other {np.count_nonzero(weights)}. If all were drawn at random, set "
            "decision.added_parts=fair."
        )
    elif chosen.any():
        notes.append("All parts count in full, since decision.added_parts is fair.")
    # A handful of selected defects gives little away.
    share = min(1, (fault & (left_out | reviewed.uncovered)).sum() / max(1, weights @ fault) / FULL_MARGIN)
    recorded = ", ".join(samples.entries[row].digest[:DIGITS] for row in np.flatnonzero(chosen))
    unfair, margin = (
        chosen | reviewed.uncovered | reviewed.partial,
        1 + round(float(share) * (SELECTION_MARGIN - 1), 1),
    )
    return Additions(samples.weighted(weights), unfair, recorded, margin, " ".join(notes))


def _fullest(samples: Samples, earlier: Iterable[Earlier]) -> Model | None:
    """The one that knows most of these parts, since additions that it found fair must stay so."""
    digests = digests_of(samples)
    shared = [(np.isin(known, digests).sum(), len(known), load) for known, load in earlier]
    held = [entry for entry in shared if entry[0] > HELD * entry[1]]
    return max(held, key=lambda entry: entry[0])[2]() if held else None


def _test(model: Model, samples: Samples, added: np.ndarray, tracker: Tracker) -> np.ndarray:
    fault, rng = samples.labels[added] > 0, np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(added[fault == side])[:MOST_SCORED] for side in (False, True)])
    inputs = [samples.entries[row].part for row in rows]
    steps = tracker.steps(inputs, "Comparing with the earlier model")
    scored = [one.scores for batch in model.score(steps) for one in batch]
    rows = rows[[one is not None for one in scored]]
    if not len(rows):
        return np.zeros(len(added), bool)
    # One member for each part, as for the held-out ones. Their mean would have lighter tails.
    evidence = np.array([one.evidence[i % len(one.evidence)] for i, one in enumerate(filter(None, scored))])
    scored_fault = samples.labels[rows] > 0
    found = selected(model.learned, evidence, scored_fault, samples.groups[rows])
    return np.isin(fault, scored_fault[found])
