"""A simulated arc weld with all that is recorded of it: a film as it cools, its current and its settings.

When the arc stops, the steady field of `welds` spreads and fades, as ∂T/∂t = α∇²T − bT has it. The current
sets the power. The defects are shapes, placed in the input and at the time where they would show.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal, special

from faultwise.simulate import welds
from faultwise.simulate.welds import DIFFUSIVITY, LOSS, MM_PER_PIXEL, Batch, X, Y

FAULTS = ("porosity", "crack", "arc-interruption", "burn-through", "poor-shielding")
FRAME_S, BINNING = 0.25, 2  # the camera gives up pixels for speed
TIME = np.arange(2000) / 1000
AMPERES, VOLTS, GAS_L_MIN = 180.0, 22.0, 15.0
PULSE_HZ = 40


@dataclass(frozen=True)
class Weld:
    frames: np.ndarray  # °C
    current: np.ndarray  # A
    settings: dict[str, float]


def simulate(batch: Batch, fault: str | None, severity: float, rng: np.random.Generator) -> Weld:
    """Severity runs from 0 (the noise) to 1."""
    power, speed = batch.power * rng.normal(1, 0.02), batch.speed * rng.normal(1, 0.02)
    x, (torch_x, seam_y) = rng.uniform(26, 33), rng.normal([37, 0], [0.8, 0.5])  # x is the defect's
    current = _current(power, fault, severity, TIME[-1] - (torch_x - x) / speed, rng)
    # Too little gas lets air into the pool, which changes neither its heat nor the current.
    gas = rng.normal(GAS_L_MIN, 0.4) - (fault == "poor-shielding") * (1 + 6 * severity)
    steady = welds.steady_rise(power, speed, torch_x, seam_y)
    across = Y - seam_y
    bead = special.expit((3 - abs(across)) / 0.2) * special.expit((torch_x + 2 - X) / 0.5)
    emissivity = batch.emissivity * (0.75 + 0.25 * bead + 0.006 * welds.texture(rng, 4))
    shape = np.zeros_like(X)
    if fault in welds.FAULTS:
        shape = welds.disturbance(fault, severity, X - x, across - rng.uniform(-1, 1), rng)
    frames = []
    for time in FRAME_S * np.arange(rng.integers(7, 10)):
        spread = np.sqrt(2 * DIFFUSIVITY * time) / MM_PER_PIXEL
        rise = ndimage.gaussian_filter(steady, spread, mode="nearest") * np.exp(-LOSS * time)
        rise *= 1 + shape * _visible(fault, time)
        frame = welds.photograph(rise + batch.ambient, emissivity, batch, rng)
        frames.append(frame.reshape(len(frame) // BINNING, BINNING, -1, BINNING).mean((1, 3)))
    settings = {"power_w": AMPERES * VOLTS * power, "speed_mm_s": speed, "gas_l_min": gas}
    return Weld(np.array(frames), current, settings)


def _visible(fault: str | None, time: float) -> float:
    """The share of a defect's contrast that shows so long after the arc has stopped."""
    if (
        fault == "porosity"
    ):  # once the surface has cooled down to the pores, and until heat has gone round them
        return float((time / 0.75) ** 2 * np.exp(2 - 2 * time / 0.75))
    if fault == "crack":  # it opens as the bead shrinks
        return float(time >= 1)
    return 1.0


def _current(
    power: float, fault: str | None, severity: float, when: float, rng: np.random.Generator
) -> np.ndarray:
    """A pulsed arc. `when` is the time at which the torch passes the defect."""
    pulses = 0.15 * np.tanh(4 * np.sin(2 * np.pi * PULSE_HZ * TIME + rng.uniform(0, 7)))
    wander = signal.lfilter([0.003], [1, -0.98], rng.standard_normal(len(TIME)))  # of the arc's length
    current = AMPERES * power * (1 + pulses + wander)
    if fault == "arc-interruption":  # too short to change the heat that the camera sees
        current *= 1 - (0.2 + 0.8 * severity) * (abs(TIME - when) < 0.002 + 0.01 * severity)
    if fault == "burn-through":  # the pool sags, so the arc lengthens
        current *= 1 - (0.03 + 0.25 * severity) * np.exp(-(((TIME - when) / 0.12) ** 2))
    return current + rng.normal(0, 2, len(TIME))
