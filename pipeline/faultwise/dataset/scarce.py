"""A line's first defects: kinds of fault with too few parts to be classes of their own."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from faultwise.dataset.classes import ANY_FAULT, GOOD_NAMES, Classes
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import MIN_GROUPS, MIN_SAMPLES, Fold, is_learnable, split
from faultwise.dataset.tables import fold
from faultwise.errors import InputError, some
from faultwise.tracker import Tracker

FEWEST_GOOD = 10  # without defects to learn from


def with_scarce_faults_merged(samples: Samples, tracker: Tracker) -> Samples:
    """They become one class if that is large enough or the only one, and else join the commonest fault."""
    names, labels = samples.classes.names, samples.labels.copy()
    scarce = [label for label in range(1, len(names)) if not is_learnable(samples.groups[labels == label])]
    if not (samples.classes.has_good and scarce and len(names) > 2):
        return samples
    for label in scarce:
        if get_close_matches(fold(names[label]), [fold(names[0]), *GOOD_NAMES], cutoff=0.8):
            raise InputError(
                f"A few parts are labelled {names[label]}. If that means {names[0]}, correct it."
            )
    merged, names = np.isin(labels, scarce), [name for label, name in enumerate(names) if label not in scarce]
    if len(names) > 1 and not is_learnable(samples.groups[merged]):
        target = samples.classes.names[np.bincount(labels[~merged & (labels > 0)]).argmax()]
    else:
        target = next((name for name in names if fold(name) == ANY_FAULT), ANY_FAULT)
    tracker.note(
        f"A class takes {MIN_SAMPLES} parts in {MIN_GROUPS} groups, so for now "
        f"{some(samples.classes.names[label] for label in scarce)} count as {target}."
    )
    classes = Classes(list(dict.fromkeys([*names, target])), True).typed(samples.listing.values)
    labels = classes.encode(np.where(merged, target, np.array(samples.classes.names)[labels]).tolist())
    return replace(samples, classes=classes, labels=labels)


def knows_defects(samples: Samples) -> bool:
    """Whether there are enough for members to learn from."""
    return not samples.classes.has_good or is_learnable(samples.groups[samples.labels > 0])


def folds_of(samples: Samples, members: int, seed: int) -> list[Fold]:
    if knows_defects(samples):
        return split(samples.labels, samples.groups, samples.classes.names, members, seed)
    if (count := int(samples.usual.sum())) < FEWEST_GOOD:
        raise InputError(
            f"Too few samples of {samples.classes.names[0]}: {count} usable. With fewer than {MIN_SAMPLES} "
            f"defects, training takes at least {FEWEST_GOOD} good parts, and is better with 100."
        )
    return split(
        np.zeros(len(samples), int), samples.groups, samples.classes.names[:1], max(2, members), seed
    )
