"""Compares a training set with that of an earlier model, to tell which parts may set limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from faultwise.config.schema import Decision
from faultwise.dataset.samples import Samples
from faultwise.decision.policy import fault_score
from faultwise.decision.selection import DIGITS, as_numbers, selected
from faultwise.errors import InputError
from faultwise.model import Model
from faultwise.tracker import Tracker

HELD = 0.5  # of an earlier training set. Users also delete parts from a table.
MOST_SCORED = 400  # added parts of each side, good and faulty
Earlier = tuple[np.ndarray, Callable[[], Model]]  # a model's training digests, and a way to open it


@dataclass(frozen=True)
class Additions:
    selected: np.ndarray  # for each sample, as it was found
    fair: np.ndarray  # likewise, after the setting has had its say
    note: str


def digests_of(samples: Samples) -> np.ndarray:
    return as_numbers([entry.digest for entry in samples.entries])


def recorded(samples: Samples, additions: Additions) -> str:
    """The value of `decision.selected_parts` under which this training repeats."""
    return ", ".join(samples.entries[row].digest[:DIGITS] for row in np.flatnonzero(additions.selected))


def examine(samples: Samples, earlier: Iterable[Earlier], settings: Decision, tracker: Tracker) -> Additions:
    digests, notes = digests_of(samples), []
    chosen = np.isin([entry.digest[:DIGITS] for entry in samples.entries], settings.selected_parts)
    held = [(np.isin(known, digests).sum(), len(known), load) for known, load in earlier]
    held = [entry for entry in held if entry[0] > HELD * entry[1]]
    # The fullest one, since additions that an earlier training found fair must stay so.
    if held:
        model = max(held, key=lambda entry: entry[0])[2]()
        chosen |= np.isin(digests, model.learned.digests[model.learned.selected])
        added = np.flatnonzero(~np.isin(digests, model.learned.digests) & ~chosen)
        if len(added) and samples.classes.has_good and model.classes.has_good:
            forced = settings.added_parts == "selected"
            chosen[added] = forced or _test(model, samples, added, tracker)
            found = f"{chosen[added].sum()} of them score unlike its held-out parts, so they were selected"
            found = "you stated that they were selected" if forced else found
            found = found if chosen[added].any() else "they score like a fair draw, and count in full"
            notes.append(f"{len(added)} parts were added since model {model.model_id}: {found}.")
    elif settings.added_parts == "selected" and not chosen.any():
        raise InputError(
            "decision.added_parts is selected, but no earlier model tells which parts were added. "
            "Train on the first parts alone, then again on all with the same --out."
        )
    fair = ~chosen | (settings.added_parts == "fair")
    if not fair.all():
        notes.append(
            f"The model learns from {chosen.sum()} selected parts, but its limits, probabilities and figures "
            f"rest on the other {fair.sum()}. If all were drawn at random, set decision.added_parts=fair."
        )
    elif chosen.any():
        notes.append("All parts count in full, since decision.added_parts is fair.")
    return Additions(chosen, fair, " ".join(notes))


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
    scores, scored_fault = fault_score(evidence, np.array(model.policy.prior)), samples.labels[rows] > 0
    found = selected(model.learned, scores, scored_fault, samples.groups[rows])
    return np.isin(fault, scored_fault[found])
