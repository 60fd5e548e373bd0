"""Prepared samples, as every kind of member takes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Prepared:
    pictures: np.ndarray  # windows × channels × height × width
    descriptors: dict[str, np.ndarray]
    vitals: np.ndarray


def stack_descriptors(descriptors: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.stack([row[name] for row in descriptors]) for name in descriptors[0]}


def pool_windows(logits: np.ndarray, counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """From … × windows × classes to … × samples × classes.

    Averaging in the exponent lets one clearly faulty window count for more than many quiet ones.
    """
    centred = logits.astype(np.float64) - logits.mean(-1, keepdims=True)
    starts = np.cumsum(counts) - counts
    return np.logaddexp.reduceat(centred, starts, axis=-2) - np.log(counts)[:, None]
