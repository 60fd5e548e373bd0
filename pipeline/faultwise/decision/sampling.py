"""How much each reviewed part may count, from which parts of its batch were inspected."""

from dataclasses import dataclass

import numpy as np
from scipy import special

FILTERED = 1e-4  # the chance of so many spot checks in a table from which no row was deleted


@dataclass(frozen=True)
class Design:
    weights: np.ndarray  # all 0 where the batch cannot count
    missing: int = 0  # spot checks without a verdict, which is then why


def design(strata: np.ndarray, inspected: np.ndarray, spot_checks: np.ndarray, rates: np.ndarray) -> Design:
    """A stratum, such as a decision, counts through all its parts if all were inspected, or else through its
    spot checks, if all of those were. If one stratum cannot count, the others alone would be no fair draw."""
    weights, missing, least, blind = np.zeros(len(strata)), 0, 1.0, False
    for stratum in np.unique(strata):
        rows = strata == stratum
        drawn, rate = rows & spot_checks, float(rates[rows].min())
        filtered = drawn.any() and special.bdtrc(drawn.sum() - 1, rows.sum(), rate) < FILTERED
        if inspected[rows].all() and not filtered:
            weights[rows] = 1
        elif rate > 0:
            weights[drawn], least = 1 / rate, min(least, rate)
            missing += int((drawn & ~inspected).sum())
        else:
            blind = True
    # Any scale is unbiased. At this one, no part weighs more than one of a plain random draw.
    return Design(weights * (0 if missing or blind else least), missing)
