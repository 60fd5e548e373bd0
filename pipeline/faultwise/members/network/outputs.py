"""What the network adds to prepared parts, in torch and in ONNX alike."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from faultwise.sensors.prepared import PICTURES, Prepared, Wanted

LOGITS, PATCHES = "network", "patches"  # outputs × classes, and patches × channels
MAPS = "maps"  # windows × rows × columns: a fault logit at each patch. Not every network gives them.
STRIPS = "strips"  # patches that need no network
TILE = 8  # pixels


class Encoder(Protocol):
    def run(self, pictures: np.ndarray) -> tuple[np.ndarray, ...]:
        """Logits (outputs × windows × classes), frozen patches (windows × patches × channels), any maps."""


def encoded(network: Encoder | None, batch: Sequence[Prepared], wanted: Wanted = (STRIPS,)) -> list[Prepared]:
    if STRIPS in wanted:
        batch = [one | {STRIPS: strips(one.arrays[PICTURES])} for one in batch]
    if network is None:
        return list(batch)
    windows, patches, *maps = network.run(np.concatenate([one.arrays[PICTURES] for one in batch]))
    counts = [len(one.arrays[PICTURES]) for one in batch]
    if maps:
        batch = [
            one | {MAPS: own} for one, own in zip(batch, np.split(maps[0], np.cumsum(counts)), strict=False)
        ]
    each = zip(
        batch,
        pool_windows(windows, counts).swapaxes(0, 1),
        np.split(patches, np.cumsum(counts)),
        strict=False,
    )
    return [one | {LOGITS: logits, PATCHES: own.reshape(-1, own.shape[-1])} for one, logits, own in each]


def strips(pictures: np.ndarray) -> np.ndarray:
    """The mean and spread of each row, within upright strips of the pictures."""
    windows, channels, height, width = pictures.shape
    cut = pictures[..., : width - width % TILE].reshape(windows, channels * height, -1, TILE)
    return np.concatenate([cut.mean(-1), cut.std(-1)], 1).swapaxes(1, 2).reshape(-1, 2 * channels * height)


def grid_of(patches: int, shape: Sequence[int]) -> list[int]:
    """The rows and columns of a picture's patches: the two factors that are nearest to its proportions."""
    grids = [[rows, patches // rows] for rows in range(1, patches + 1) if patches % rows == 0]
    return min(grids, key=lambda grid: abs(np.log(grid[0] * shape[2] / (grid[1] * shape[1]))))


def pool_windows(logits: np.ndarray, counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """From … × windows × classes to … × samples × classes.

    Averaging in the exponent lets one clearly faulty window count for more than many quiet ones.
    """
    centred = logits.astype(np.float64) - logits.mean(-1, keepdims=True)
    starts = np.cumsum(counts) - counts
    return np.logaddexp.reduceat(centred, starts, axis=-2) - np.log(counts)[:, None]
