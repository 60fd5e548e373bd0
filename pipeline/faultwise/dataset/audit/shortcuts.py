"""Whether a label can be told from a file's size, length, rate, format or bit depth alone."""

import math
from collections.abc import Iterator

import numpy as np

from faultwise.dataset.samples import Samples
from faultwise.ranking import auroc

STRONG = 0.8  # AUROC
CHANCE_SPREADS = 4
BINS = 16


def find_shortcuts(samples: Samples) -> Iterator[tuple[str, str, float]]:
    """Each telling trait, the class that it tells best, and how well."""
    for trait in samples.entries[0].traits:
        cells = _cells([entry.traits[trait] for entry in samples.entries])
        # Of two classes, each tells the other.
        labels = np.unique(samples.labels)[len(samples.classes) == 2 :]
        strengths = {label: _strength(cells, samples.labels == label) for label in labels}
        if strengths and strengths[best := max(strengths, key=strengths.__getitem__)] >= STRONG:
            yield trait, samples.classes.names[best], strengths[best]


def _cells(values: list[str | float]) -> np.ndarray:
    """One cell for each value or, for a number with many values, for each range of them."""
    distinct, cells = np.unique(values, return_inverse=True)
    if len(distinct) <= BINS or isinstance(values[0], str):
        return cells
    return np.searchsorted(np.quantile(cells, np.linspace(0, 1, 1 + math.isqrt(len(cells)))[1:]), cells)


def _strength(cells: np.ndarray, chosen: np.ndarray) -> float:
    """The AUROC of the cells' order, or of their share of the class in the other half. Zero if by chance."""
    count, hits = len(chosen), chosen.sum()
    if hits in (0, count) or not np.ptp(cells):
        return 0.0
    half = np.where(chosen, chosen.cumsum(), (~chosen).cumsum()) % 2 == 0
    shares = np.zeros(count)
    for part in (half, ~half):
        found, total = (
            np.bincount(cells[~part], w[~part], cells.max() + 1) for w in (chosen, np.ones(count))
        )
        shares[part] = ((found + hits / count) / (total + 1))[cells[part]]
    best = max(auroc(score, chosen)(np.ones(count)) for score in (shares, cells, -cells))
    chance = np.sqrt((count + 1) / (12 * hits * (count - hits)))
    return best if best - 0.5 > CHANCE_SPREADS * chance else 0.0
