"""Simulated vibration of a rolling bearing.

A damaged race strikes each passing ball, and every strike rings the housing's resonance. The strikes
repeat at a rate that follows from the geometry, with a little slip.
"""

from dataclasses import dataclass

import numpy as np

RATE_HZ, SAMPLES = 8000, 4096
TIME = np.arange(SAMPLES) / RATE_HZ
BALLS, BALL_TO_PITCH = 9, 0.2
# Strikes per turn of the shaft.
ORDERS = {"outer-race": BALLS / 2 * (1 - BALL_TO_PITCH), "inner-race": BALLS / 2 * (1 + BALL_TO_PITCH)}
FAULTS = tuple(ORDERS)
NOISE_G = 0.1


@dataclass(frozen=True)
class Batch:
    """What the recordings of one machine share."""

    shaft_hz: float
    resonance_hz: float
    gain: float
    unbalance_g: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Batch":
        return cls(*rng.normal([29.5, 2600, 1, 0.15], [0.2, 200, 0.08, 0.03]))


def simulate(
    batch: Batch, fault: str | None, severity: float, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, float], None]:
    """Acceleration in g. Severity runs from 0 (under the noise) to 1."""
    shaft = batch.shaft_hz * rng.normal(1, 0.003)
    turn = 2 * np.pi * shaft * TIME + rng.uniform(0, 7)
    force = rng.normal(0, NOISE_G / 4, SAMPLES)  # rolling rings the housing too
    if fault:
        periods = rng.normal(1, 0.005, int(TIME[-1] * shaft * ORDERS[fault]) + 2).cumsum() - rng.uniform(0, 1)
        strikes = (periods / (shaft * ORDERS[fault]) * RATE_HZ).astype(int)
        strikes = strikes[(strikes >= 0) & (strikes < SAMPLES)]
        # The inner race turns through the load zone, and the outer one stands in it.
        load = 1 + 0.7 * np.cos(turn[strikes]) if fault == "inner-race" else 1
        force[strikes] += 1.5 * NOISE_G * 8**severity * load * rng.normal(1, 0.1, len(strikes))
    ring = np.exp(-900 * TIME[:64]) * np.sin(2 * np.pi * batch.resonance_hz * TIME[:64])
    rotation = batch.unbalance_g * (np.sin(turn) + 0.3 * np.sin(2 * turn + 1))
    shaken = np.convolve(force, ring)[:SAMPLES] + rotation + rng.normal(0, NOISE_G, SAMPLES)
    return batch.gain * shaken, {}, None
