"""A small copy of a sample, and what is left of one such copy when another is laid over it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import fft

from faultwise.formats.frame import Frame
from faultwise.formats.recording import Recording

PIXELS, SAMPLES, CHANNELS = 64 * 64, 1024, 16
REACH = 0.125  # the largest shift, as a share of a side
LINES = 256  # of the spectrum, in an outline
BLUR = 1.5  # pixels
CORRELATED, SPIKY = 0.06, 4.5  # the correlation of neighbours and the kurtosis that noise stays below
MOST_NOISE = 0.5  # share of a sample's variance


@dataclass(frozen=True)
class Overlay:
    """Two thumbnails after the best shift."""

    ours: np.ndarray
    theirs: np.ndarray

    @classmethod
    def of(cls, ours: np.ndarray, theirs: np.ndarray) -> "Overlay":
        return cls(*_shifted(ours, theirs))

    def blurred(self) -> "Overlay":
        """Without the fine pattern into which shrinking an image turns a shift."""
        ours, theirs = (cv2.GaussianBlur(one[0], (0, 0), BLUR)[None] for one in (self.ours, self.theirs))
        return Overlay(ours[:, 2:-2, 2:-2], theirs[:, 2:-2, 2:-2])

    @cached_property
    def difference(self) -> np.ndarray:
        """After the best gain and offset. The slopes stand for a shift by part of a pixel."""
        theirs = self.theirs
        slopes = [np.gradient(theirs, axis=axis) for axis in _axes(theirs)]
        terms = np.stack([np.ones(theirs.shape), theirs, *slopes], 1).reshape(
            len(theirs), 2 + len(slopes), -1
        )
        target = self.ours.reshape(len(theirs), -1, 1)
        weights = np.linalg.solve(terms @ terms.mT + 1e-9 * np.eye(terms.shape[1]), terms @ target)
        return (target - terms.mT @ weights).reshape(theirs.shape)

    @property
    def only_noise(self) -> bool:
        """Whether the two show one thing, and differ as two readings of a sensor do."""
        return self.structure < 1 and self.distance < MOST_NOISE

    @property
    def distance(self) -> float:
        """The share of the variance that the other does not explain."""
        return float((self.difference.var() + 1e-12) / (self.ours.var((1, 2)).mean() + 1e-12))

    @cached_property
    def structure(self) -> float:
        """How far the difference is from sensor noise, which is even and uncorrelated. Noise is below 1."""
        _, rows, columns = self.difference.shape
        rest = self.difference.reshape(len(self.difference), -1)
        squares = rest**2
        power = squares.sum(1) + 1e-30
        lags = [1, 2, 3, 4, columns] if rows > 1 else [1, 2, 3, 4]
        correlations = np.array([np.vecdot(rest[:, lag:], rest[:, :-lag]) / power for lag in lags])
        kurtosis = np.median(np.vecdot(squares, squares) * rest.shape[1] / power**2)
        # In all channels together, and in each: many noisy ones would hide the one that differs.
        together = abs(correlations.mean(1)).max() / (CORRELATED + 2.5 / rest.size**0.5)
        alone = correlations[0].max() / (CORRELATED + 2.5 / rest.shape[1] ** 0.5)
        return float(max(together, alone, kurtosis / SPIKY))

    @cached_property
    def shared_detail(self) -> float:
        """From 0 to 1. It must be spread over places and frequencies, unlike that of a tone or a step."""
        pair, axes = np.array([self.ours, self.theirs]), [axis + 1 for axis in _axes(self.ours)]
        for axis in axes:
            pair = np.diff(pair, axis=axis)
        # Tapered, or the edges of any two steady tones would look alike.
        waves = fft.dctn(pair * np.hanning(pair.shape[-1]) ** 2, axes=axes)
        return min(float(np.sign(first * second).mean()) for first, second in (pair, waves))


def thumbnail(sample: Frame | Recording) -> np.ndarray:
    """Channels × rows × columns, each channel on one scale: a grey picture, or the start of a recording."""
    if isinstance(sample, Recording):
        small = sample.values[:CHANNELS, None, :SAMPLES]
    else:
        height, width, _ = sample.values.shape
        scale = min(1, (PIXELS / height / width) ** 0.5)
        size = max(12, round(scale * width)), max(12, round(scale * height))
        small = np.atleast_3d(cv2.resize(sample.values, size, interpolation=cv2.INTER_AREA)).mean(2)[None]
    centred = small - small.mean((1, 2), keepdims=True, dtype=np.float64)
    return (centred / (centred.std((1, 2), keepdims=True) + 1e-30)).astype(np.float32)


def outline(small: np.ndarray) -> np.ndarray:
    """A unit vector that hardly changes with a shift: the strength of the coarse waves."""
    if small.shape[1] == 1:
        waves = abs(fft.rfft(small[:, 0], SAMPLES))[:, : 2 * LINES].mean(0)
    else:
        side = int(LINES**0.5)
        waves = abs(fft.rfft2(small[0], (4 * side, 4 * side)))[np.r_[-side:side], :side].ravel()
    return waves / (np.linalg.norm(waves) + 1e-30)


def _shifted(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of one, and the piece of the other that fits it best."""
    channels, rows, columns = np.minimum(ours.shape, theirs.shape)
    down, across = int(REACH * rows), int(REACH * columns)
    middle = ours[:channels, down : rows - down, across : columns - across]
    pairs = zip(theirs[:3, :rows, :columns], middle, strict=False)
    fit = np.sum([cv2.matchTemplate(*pair, cv2.TM_CCOEFF_NORMED) for pair in pairs], 0)
    top, left = np.unravel_index(fit.argmax(), fit.shape)
    return middle, theirs[:channels, top : top + middle.shape[1], left : left + middle.shape[2]]


def _axes(small: np.ndarray) -> list[int]:
    return [axis for axis in (1, 2) if small.shape[axis] > 1]
