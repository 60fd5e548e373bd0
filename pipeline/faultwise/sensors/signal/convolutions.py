"""Random convolution features: how often each of many small dilated filters exceeds a threshold.

The idea is that of ROCKET and MiniRocket (Dempster, Schmidt and Webb).
"""

from collections.abc import Iterator, Sequence

import numpy as np

TAPS, FILTERS, THRESHOLDS, SOURCES = 9, 32, 4, 3
BANKS = 24  # each has one dilation and reads a few channels
# Where a long recording is read. Golden-ratio steps, since even ones could fall in step with its period.
POSITIONS = np.sort(np.arange(512) * 0.6180339887498949 % 1)
BANKS_AT_ONCE = 4  # whose responses stay in the processor's cache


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
            ordered = np.sort(
                next(_responses(examples[example], dilations[part], sources[part], filters[part]))[0]
            )
            row[bank] = ordered[np.arange(FILTERS), rng.integers(ordered.shape[1], size=FILTERS)]
    return {"dilations": dilations, "sources": sources, "filters": filters, "thresholds": thresholds}


def convolve(
    values: np.ndarray,
    dilations: np.ndarray,
    sources: np.ndarray,
    filters: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    counts, peaks = [], []
    limits = np.split(thresholds[..., None], len(filters) // BANKS_AT_ONCE, 1)
    for responses, limit in zip(_responses(values, dilations, sources, filters), limits, strict=True):
        counts.append(np.bitwise_count(np.packbits(responses > limit, axis=-1)))  # the fastest sum
        peaks.append(responses.max(-1))
    shares = np.einsum("...i->...", np.concatenate(counts, 1, dtype=np.float32)) / responses.shape[-1]
    return np.concatenate([shares, *peaks], axis=None)


def _responses(
    values: np.ndarray, dilations: np.ndarray, sources: np.ndarray, filters: np.ndarray
) -> Iterator[np.ndarray]:
    """A few banks × filters × positions at a time. Past its ends, a recording keeps its value."""
    count, reach = values.shape[1], TAPS // 2 * int(dilations.max())
    positions = np.arange(count) if count <= len(POSITIONS) else (POSITIONS * count).astype(int)
    padded = values.take(np.arange(-reach, count + reach), 1, mode="clip")
    offsets = reach + dilations[:, None, None] * np.arange(-(TAPS // 2), TAPS // 2 + 1)
    starts = (padded.shape[1] * sources[..., None] + offsets).reshape(len(sources), -1, 1)
    for first in range(0, len(filters), BANKS_AT_ONCE):
        banks = slice(first, first + BANKS_AT_ONCE)
        yield filters[banks] @ padded.take(starts[banks] + positions, mode="wrap")
