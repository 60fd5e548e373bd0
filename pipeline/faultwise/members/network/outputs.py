"""What the network adds to prepared parts, in torch and in ONNX alike."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from faultwise.sensors.prepared import PICTURES, Prepared

LOGITS, PATCHES = "network", "patches"  # outputs × classes, and patches × channels
TILE = 8  # pixels


class Encoder(Protocol):
    def run(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Logits as outputs × windows × classes, and the frozen layers' windows × patches × channels."""


def encoded(network: Encoder | None, batch: Sequence[Prepared]) -> list[Prepared]:
    if network is None:
        return [one | {PATCHES: tiles(one.arrays[PICTURES])} for one in batch]
    windows, patches = network.run(np.concatenate([one.arrays[PICTURES] for one in batch]))
    counts = [len(one.arrays[PICTURES]) for one in batch]
    each = zip(
        batch,
        pool_windows(windows, counts).swapaxes(0, 1),
        np.split(patches, np.cumsum(counts)),
        strict=False,
    )
    return [one | {LOGITS: logits, PATCHES: own.reshape(-1, own.shape[-1])} for one, logits, own in each]


def tiles(pictures: np.ndarray) -> np.ndarray:
    """Without a network, the patches are upright strips of the pictures."""
    windows, channels, height, width = pictures.shape
    strips = pictures[..., : width - width % TILE].reshape(windows, channels * height, -1, TILE)
    return (
        np.concatenate([strips.mean(-1), strips.std(-1)], 1).swapaxes(1, 2).reshape(-1, 2 * channels * height)
    )


def pool_windows(logits: np.ndarray, counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """From … × windows × classes to … × samples × classes.

    Averaging in the exponent lets one clearly faulty window count for more than many quiet ones.
    """
    centred = logits.astype(np.float64) - logits.mean(-1, keepdims=True)
    starts = np.cumsum(counts) - counts
    return np.logaddexp.reduceat(centred, starts, axis=-2) - np.log(counts)[:, None]
