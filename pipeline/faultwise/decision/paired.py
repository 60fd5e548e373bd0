"""How two models differ on the same parts, with intervals that resample whole groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import special

from faultwise.decision.metrics import TAILS, resamples
from faultwise.ranking import Statistic

UNSEEN = 2  # parts, one changing either way, that every interval allows for (Bonett and Price)


class Change(TypedDict):
    old: float
    new: float
    delta: float
    low: float
    high: float


@dataclass(frozen=True)
class Pair:
    """One figure of both models."""

    old: Statistic
    new: Statistic
    resting_on: int  # groups, of the kind of part that has the fewest
    step: float  # how far one part can move it. Resampling alone finds no doubt where no part changed.


def changes(pairs: Mapping[str, Pair], groups: np.ndarray) -> dict[str, Change]:
    """Student's intervals, since a percentile interval is too narrow on few groups."""
    with np.errstate(invalid="ignore", divide="ignore"):  # a resample can lack a class
        drawn = [[pair.new(w) - pair.old(w) for pair in pairs.values()] for w in resamples(groups)]
    found, everyone = {}, np.ones(len(groups))
    for (name, pair), variance in zip(pairs.items(), np.nanvar(drawn, axis=0), strict=True):
        old, new, count = float(pair.old(everyone)), float(pair.new(everyone)), pair.resting_on
        if count > 1:
            spread = np.sqrt(variance * count / (count - 1) + UNSEEN * pair.step**2)
            margin = float(special.stdtrit(count - 1, TAILS[1]) * spread)
        else:
            margin = np.inf if pair.step else 0.0
        delta = new - old
        found[name] = Change(
            old=old, new=new, delta=delta, low=max(delta - margin, -1.0), high=min(delta + margin, 1.0)
        )
    return found
