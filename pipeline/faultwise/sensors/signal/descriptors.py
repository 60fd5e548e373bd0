"""Measurements of a recording, in families. Each family gets members of its own.

All take channels × samples on the model's scale. Frequencies are shares of the sampling rate.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from faultwise.formats.limits import MIN_SAMPLES

SEGMENTS = 6
BAND_EDGES = np.linspace(0, 1, 33), np.geomspace(1 / 256, 1, 17)
ENVELOPE_BANDS = 160
ENVELOPE_RANGE = (0.001, 0.1)  # impacts repeat far more slowly than the resonances that they ring
RELATED_CHANNELS = 24  # pairs grow with the square of the channels
TINY = 1e-10
LEVEL_NAMES = ["mean", "spread", "lowest value", "highest value", "lopsidedness", "spikiness", "roughness"]
LEVEL_NAMES += ["steepest fall", "steepest rise", "time of the peak", "time of the low"]
LEVEL_NAMES += [f"part {part + 1} of {SEGMENTS}" for part in range(SEGMENTS) for _ in range(4)]


def levels(values: np.ndarray) -> np.ndarray:
    """Level, spread and shape of each channel, over the whole and over parts of it."""
    count = values.shape[1]
    mean, spread = values.mean(1), values.std(1)
    standard = (values - mean[:, None]) / (spread[:, None] + 1e-6)
    square, steps = standard * standard, np.diff(values)
    parts = [mean, spread, values.min(1), values.max(1), (square * standard).mean(1)]
    parts += [np.log1p((square * square).mean(1)), abs(steps).mean(1), steps.min(1), steps.max(1)]
    parts += [values.argmax(1) / count, values.argmin(1) / count]
    sizes = count // SEGMENTS + (np.arange(SEGMENTS) < count % SEGMENTS)
    starts = sizes.cumsum() - sizes
    means = np.add.reduceat(values, starts, 1, np.float64) / sizes
    spreads = np.sqrt(np.add.reduceat((values - means.repeat(sizes, 1)) ** 2, starts, 1) / sizes)
    ends = [end.reduceat(values, starts, 1) for end in (np.minimum, np.maximum)]
    return np.concatenate([*parts, np.array([means, spreads, *ends]).transpose(2, 0, 1).ravel()])


def course(values: np.ndarray, points: int) -> np.ndarray:
    """The curve itself, and its slope."""
    curve = shrink(values, points)
    return np.hstack([curve, np.diff(curve)]).ravel()


def spectrum(values: np.ndarray, length: int) -> np.ndarray:
    """The share of each channel's energy in each band, and the total."""
    power = welch(values, length)
    total = power.sum(1, keepdims=True) + TINY
    bands = [_band_means(power / total, edges) for edges in BAND_EDGES]
    return np.log(np.hstack([*bands, total]) + TINY).ravel()


def envelope(values: np.ndarray, length: int) -> np.ndarray:
    """The spectrum of the high band's strength: the rate at which a bearing or a gear knocks."""
    lines = fft.rfft(_frames(values, length))
    lines[..., : int(ENVELOPE_RANGE[1] * length)] = 0
    strength = abs(fft.ifft(lines, length)) ** 2
    swing = (strength - strength.mean(-1, keepdims=True)) * np.hanning(length)
    amplitude = np.sqrt((abs(fft.rfft(swing)) ** 2).mean(1)) + TINY
    peaks = np.log(np.maximum.reduceat(amplitude, envelope_edges(length), axis=1)[:, :-1])
    # Which lines stand out tells the fault. How far they do tells its severity and the mounting.
    return ((peaks - peaks.mean(1, keepdims=True)) / (peaks.std(1, keepdims=True) + 1e-6)).ravel()


def envelope_edges(length: int) -> np.ndarray:
    return np.unique((np.geomspace(*ENVELOPE_RANGE, ENVELOPE_BANDS + 1) * length).astype(int))


@cache
def related_pairs(channels: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(channels, 1)
    wanted = (second - first == 1) | (channels <= RELATED_CHANNELS)
    return first[wanted], second[wanted]


def relations(values: np.ndarray) -> np.ndarray:
    """For each pair of channels: how they move together, which leads, and how their sizes compare."""
    centred = values - values.mean(1, keepdims=True)
    slope = np.gradient(centred, axis=1)
    size, pace = centred.std(1) + 1e-6, slope.std(1) + 1e-6
    together = centred @ centred.T / np.outer(size, size)
    leading = centred @ slope.T / np.outer(size, pace)
    first, second = related_pairs(len(values))
    pairs = [together[first, second] / values.shape[1], leading[first, second] / values.shape[1]]
    return np.concatenate([*pairs, np.log(size[first] / size[second])])


def welch(values: np.ndarray, length: int) -> np.ndarray:
    return spectrogram(values, length, length // 2).mean(1)


def spectrogram(values: np.ndarray, length: int, hop: int) -> np.ndarray:
    """Power as channels × frames × frequencies."""
    frames = _frames(values, length, hop)
    tapered = (frames - frames.mean(-1, keepdims=True)) * np.hanning(length).astype(np.float32)
    return abs(fft.rfft(tapered)) ** 2 / length**2


def shrink(values: np.ndarray, points: int) -> np.ndarray:
    """Each row at a fixed number of points, averaged where it has more."""
    return _band_means(values, np.linspace(0, 1, points + 1))


def resample(values: np.ndarray, ratio: float) -> np.ndarray:
    """To `ratio` times as many samples. A sharp cut, since a filter's roll-off would betray the old rate."""
    count = max(MIN_SAMPLES, round(values.shape[1] * ratio))
    mirrored = np.hstack([values, values[:, ::-1]]).astype(np.float64)  # so that the ends meet
    return fft.irfft(fft.rfft(mirrored, norm="forward"), 2 * count, norm="forward")[:, :count]


def _band_means(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Means between edges that run from 0 to 1 along the last axis, and may cut through a value."""
    count = values.shape[-1]
    at = edges * count
    whole = np.minimum(at.astype(int), count - 1)
    before = np.cumsum(values, axis=-1, dtype=np.float64) - values
    return np.diff(before[..., whole] + values[..., whole] * (at - whole)) / np.diff(at)


def _frames(values: np.ndarray, length: int, hop: int | None = None) -> np.ndarray:
    """Channels × frames × length, from the first sample to the last. A short recording is mirrored."""
    if values.shape[1] < length:
        values = np.pad(values, ((0, 0), (0, length - values.shape[1])), "reflect")
    spare = values.shape[1] - length
    starts = np.linspace(0, spare, 1 + -(-spare // (hop or length))).astype(int)
    return sliding_window_view(values, length, axis=1)[:, starts]
