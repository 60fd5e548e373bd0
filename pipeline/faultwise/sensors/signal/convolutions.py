"""Random convolution features: how often each of many small dilated filters exceeds a threshold.

The idea is that of ROCKET and MiniRocket (Dempster, Schmidt and Webb).
"""

from collections.abc import Sequence

import numpy as np

TAPS, FILTERS, THRESHOLDS, SOURCES = 9, 64, 4, 3
BANKS = 24  # each has one dilation and reads a few channels
MAX_POSITIONS = 512  # of a long recording, spread evenly


def draw_banks(examples: Sequence[np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Filters, and thresholds from their responses to some training recordings."""
    channels, length = len(examples[0]), min(2048, np.median([example.shape[1] for example in examples]))
    dilations = np.geomspace(1, max(1, (length - 1) / (TAPS - 1)), BANKS).astype(np.int64)
    sources = np.array([rng.permutation(channels)[:SOURCES] for _ in range(BANKS)])
    filters = rng.standard_normal((BANKS, FILTERS, sources.shape[1], TAPS))
    filters -= filters.mean(-1, keepdims=True)
    used = rng.random(filters.shape[:3])
    filters *= ((used < 0.3) | (used == used.min(-1, keepdims=True)))[..., None]
    filters = filters.reshape(BANKS, FILTERS, -1).astype(np.float32)
    thresholds = np.empty((THRESHOLDS, BANKS, FILTERS), np.float32)
    for row in thresholds:
        chosen = rng.integers(len(examples), size=BANKS)
        for bank, example in enumerate(chosen):
            part = slice(bank, bank + 1)
            ordered = np.sort(_responses(examples[example], dilations[part], sources[part], filters[part])[0])
            row[bank] = ordered[np.arange(FILTERS), rng.integers(ordered.shape[1], size=FILTERS)]
    return {"dilations": dilations, "sources": sources, "filters": filters, "thresholds": thresholds}


def convolve(
    values: np.ndarray,
    dilations: np.ndarray,
    sources: np.ndarray,
    filters: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    responses = _responses(values, dilations, sources, filters)
    above = np.packbits(responses > thresholds[..., None], axis=-1)  # counting bits is the fastest sum
    shares = np.bitwise_count(above).sum(-1, dtype=np.float32) / responses.shape[-1]
    return np.concatenate([shares.ravel(), responses.max(-1).ravel()])


def _responses(
    values: np.ndarray, dilations: np.ndarray, sources: np.ndarray, filters: np.ndarray
) -> np.ndarray:
    """Banks × filters × positions."""
    count = values.shape[1]
    # Golden-ratio steps, since even ones could fall in step with a periodic signal.
    spread = np.sort(np.arange(MAX_POSITIONS) * 0.6180339887498949 % 1 * count).astype(int)
    positions = np.arange(count) if count <= MAX_POSITIONS else spread
    reach = TAPS // 2 * int(dilations.max())
    padded = np.pad(values, ((0, 0), (reach, reach)), "edge")
    offsets = reach + dilations[:, None, None] * np.arange(-(TAPS // 2), TAPS // 2 + 1)
    starts = (padded.shape[1] * sources[..., None] + offsets).reshape(len(filters), -1, 1)
    return filters @ padded.take(starts + positions)
