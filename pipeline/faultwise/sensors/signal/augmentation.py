"""The changes to a recording that follow from what the user declared, and no others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from faultwise.config.schema import Physics
from faultwise.formats.recording import Recording
from faultwise.sensors.signal.descriptors import resample
from faultwise.sensors.signal.preparation import SignalPreparation

Rng = np.random.Generator
Transform = Callable[[np.ndarray, float, Rng], np.ndarray]


def rotate(values: np.ndarray, _: float, rng: Rng) -> np.ndarray:
    """Starts later and fills up with the mirrored start, where wrapping around would make a step."""
    return _delayed(values, int(rng.integers(values.shape[1] // 4 + 1)), "reflect")


def jitter(values: np.ndarray, share: float, rng: Rng) -> np.ndarray:
    return _delayed(values, round(rng.uniform(-share, share) * values.shape[1]), "edge")


def gain(values: np.ndarray, share: float, rng: Rng) -> np.ndarray:
    return values * rng.uniform(1 - share, 1 + share, (len(values), 1))


def speed(values: np.ndarray, share: float, rng: Rng) -> np.ndarray:
    return resample(values, 1 / rng.uniform(1 - share, 1 + share))


def attenuate(values: np.ndarray, decibels: float, rng: Rng) -> np.ndarray:
    lines = fft.dct(values, axis=1)
    band = np.exp(-(((np.linspace(0, 1, values.shape[1]) - rng.random()) / 0.1) ** 2))
    band[0] = 0  # the level is not a band
    return fft.idct(lines * 10 ** (-rng.uniform(0, decibels) * band / 20), axis=1)


def drop_channel(values: np.ndarray, _: float, rng: Rng) -> np.ndarray:
    dropped = np.arange(len(values))[:, None] == rng.integers(2 * len(values))
    return np.where(dropped & (len(values) > 1), values.mean(1, keepdims=True), values)


def reverse(values: np.ndarray, _: float, rng: Rng) -> np.ndarray:
    return values[:, :: rng.choice([-1, 1])]


def flip_sign(values: np.ndarray, _: float, rng: Rng) -> np.ndarray:
    return values * rng.choice([-1, 1])


# By setting: the transform, and what it assumes.
DECLARED: dict[str, tuple[Transform, str]] = {
    "steady": (rotate, "the signal is steady, so a recording could have begun at any time"),
    "trigger_jitter": (jitter, "the trigger can be early or late by {:.1%} of the recording"),
    "gain": (gain, "each sensor's gain can be off by {:.1%}"),
    "speed": (speed, "the machine can run {:.1%} faster or slower"),
    "response_db": (attenuate, "the mounting can weaken a band by {:g} dB"),
    "redundant_channels": (drop_channel, "any one channel can be flat, and the others still show the fault"),
    "reversible": (reverse, "a recording played backwards has the same label"),
    "sign_symmetric": (flip_sign, "a recording with every sign flipped has the same label"),
}


class SignalAugmentation:
    visits = 0.0  # the network gains too little on recordings to earn longer epochs

    def __init__(self, preparation: SignalPreparation, physics: Physics, seed: int) -> None:
        self.preparation, self.noise, self.seed = preparation, physics.noise, seed
        self.declared = {name: amount for name in DECLARED if (amount := getattr(physics, name))}
        self.assumptions = {name: DECLARED[name][1].format(amount) for name, amount in self.declared.items()}
        if self.noise:
            self.assumptions["noise"] = f"adding {self.noise:g} times a channel's own noise changes no label"
        self.variants = math.inf if self.assumptions else 1
        self.changes_measurements = bool(self.declared)

    def measured(self, recording: Recording, index: int, view: int) -> Recording:
        rng, values = np.random.default_rng([self.seed, view, index]), recording.values
        for name, amount in self.declared.items() if view else ():
            values = DECLARED[name][0](values, amount, rng)
        return replace(recording, values=values.astype(np.float32))

    def pictures(self, recording: Recording, index: int, views: Sequence[int]) -> list[np.ndarray]:
        plain = self.preparation.scaled(recording)
        noise = self.noise * noise_floor(plain) if any(views) else 0

        def picture(view: int) -> np.ndarray:
            changed = view and self.declared
            values = self.preparation.scaled(self.measured(recording, index, view)) if changed else plain
            if view and self.noise:
                rng = np.random.default_rng([self.seed, view, index, 1])
                values = values + noise * rng.standard_normal(values.shape)
            # A change of speed changes the length, but every view must have the same number of windows.
            return self.preparation.windows(values, self.preparation.window_count(plain))

        return list(map(picture, views))

    def mask(self, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        """One channel, or a quarter of the time in all of them."""
        hidden, channels, span = np.zeros(shape, bool), len(self.preparation.mean), shape[1] // 4
        if channels > 1 and rng.random() < 0.5:
            np.split(hidden, channels)[rng.integers(channels)][:] = True
        else:
            hidden[:, rng.integers(shape[1] - span + 1) :][:, :span] = True
        return hidden


def noise_floor(values: np.ndarray) -> np.ndarray:
    """Each channel's white noise. Noise in proportion to its whole spread would bury weak lines."""
    taper = np.hanning(values.shape[1])
    lines = fft.dct((values - values.mean(1, keepdims=True)) * taper, norm="ortho")
    return np.median(abs(lines), axis=1, keepdims=True) / (0.6745 * np.sqrt(np.mean(taper**2)))


def _delayed(values: np.ndarray, delay: int, fill: str) -> np.ndarray:
    """Pads and never cuts, so that no event is lost."""
    return np.pad(values, ((0, 0), (max(0, delay), max(0, -delay))), fill)  # type: ignore[call-overload]
