"""Simulated thermography of a weld, seen from above with the torch at the right.

A Gaussian source moves along a thin plate. In the source's frame the temperature rise is steady:
α∇²T + v ∂T/∂x − bT + q = 0, where b is the loss to the backing and the air. That is solved by Fourier
transform. Defects disturb the rise locally, and the camera sees it through the surface's emissivity.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, special

HEIGHT, WIDTH, MM_PER_PIXEL = 76, 152, 0.3
Y, X = (np.mgrid[:HEIGHT, :WIDTH] - np.array([HEIGHT - 1, 0]).reshape(2, 1, 1) / 2) * MM_PER_PIXEL
DIFFUSIVITY = 7.0  # mm²/s, hot steel
LOSS = 0.13  # 1/s
MELTING_C = 1480.0
PLANCK_K = 3690.0  # the second radiation constant over the camera's wavelength, 3.9 µm
CAMERA_EMISSIVITY = 0.8
NOISE_K = 2.0
MARKED = 1 / 3  # of a defect's strongest change, above which a pixel is in its mask
FAULTS = ("porosity", "lack-of-fusion", "crack", "burn-through")


@dataclass(frozen=True)
class Batch:
    """What the welds of one batch share."""

    power: float
    speed: float  # mm/s
    ambient: float  # °C
    emissivity: float
    camera_offset: float  # K

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Batch":
        return cls(*rng.normal([1, 7, 24, 0.78, 0], [0.03, 0.35, 1.5, 0.025, 0.7]))


def simulate(
    batch: Batch, fault: str | None, severity: float, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, float], np.ndarray | None]:
    """A frame in °C and a defect's place in pixels and mask. Severity runs from 0 (the noise) to 1."""
    torch_x, seam_y = rng.normal([37, 0], [0.8, 0.5])
    across = Y - seam_y - 0.12 * np.sin(X / 5 + rng.uniform(0, 7))
    rise = steady_rise(batch.power * rng.normal(1, 0.02), batch.speed * rng.normal(1, 0.02), torch_x, seam_y)
    liquid = special.expit((rise + batch.ambient - MELTING_C) / 25)
    half_width = max(liquid.sum(0).max() * MM_PER_PIXEL / 2, 1.5)
    bead = special.expit((half_width - abs(across)) / 0.2) * special.expit((torch_x - 1 - X) / 0.5)
    ripples = np.sin(2 * np.pi * (X - 0.3 * across**2) / rng.uniform(1.3, 1.7) + 2 * texture(rng, 12))
    solid = 0.75 + 0.25 * bead + 0.015 * bead * ripples + 0.006 * texture(rng, 4) + 0.004 * texture(rng, 1)
    emissivity = batch.emissivity * solid * (1 - 0.2 * liquid)
    place, mask = {}, None
    if fault:
        x, y = rng.uniform(5, 24), rng.uniform(-0.5, 0.5) * half_width
        if fault == "lack-of-fusion":
            y = np.copysign(0.9 * half_width, y)
        change = disturbance(fault, severity, X - x, across - y, rng)
        rise, mask = rise * (1 + change), abs(change) > MARKED * abs(change).max()
        place = {"defect_x": x / MM_PER_PIXEL, "defect_y": (y + seam_y) / MM_PER_PIXEL + (HEIGHT - 1) / 2}
    for _ in range(rng.poisson(0.7)):  # spatter beside the bead is harmless, and must not be learned
        x, y = rng.uniform(5, 45), rng.choice([-1, 1]) * rng.uniform(half_width + 2, 11)
        rise = rise + rng.uniform(60, 350) * _blob(X - x, across - y, 0.25, 0.25)
    return photograph(rise + batch.ambient, emissivity, batch, rng), place, mask


def steady_rise(power: float, speed: float, torch_x: float, seam_y: float) -> np.ndarray:
    shape = (2 * HEIGHT, 6 * WIDTH)  # room for the trail to fade before it wraps around
    ky = 2 * np.pi * fft.fftfreq(shape[0], MM_PER_PIXEL)[:, None]
    kx = 2 * np.pi * fft.rfftfreq(shape[1], MM_PER_PIXEL)
    k2, radius = kx**2 + ky**2, 1.3
    source = np.exp(-k2 * radius**2 / 2 - 1j * (kx * torch_x + ky * (seam_y - Y[0, 0])))
    field = fft.irfft2(source / (DIFFUSIVITY * k2 - 1j * speed * kx + LOSS), shape)
    rise = 1.02e5 * power / MM_PER_PIXEL**2 * field[:HEIGHT, :WIDTH]
    # Convection in the pool carries superheat away.
    return np.minimum(rise, MELTING_C) + 0.45 * np.maximum(rise - MELTING_C, 0)


def disturbance(
    fault: str, severity: float, dx: np.ndarray, dy: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The relative change that a defect makes to the temperature rise around it."""
    contrast = 0.02 + 0.33 * severity**0.7
    if fault == "porosity":  # gas under the surface holds the heat back
        pores = np.vstack([[0, 0], rng.normal(0, [1.5, 0.5], (rng.integers(1, 5), 2))])
        spots = [_blob(dx - x, dy - y, *[rng.uniform(0.3, 0.55)] * 2) for x, y in pores]
        return contrast * np.max(spots, axis=0)
    if fault == "lack-of-fusion":  # the unfused edge takes up less heat
        return -contrast * _blob(dx, dy, 2 + 2 * severity, 0.45)
    if fault == "crack":  # the gap radiates as a cavity, and heat piles up on one side of it
        angle = rng.choice([0, np.pi / 2]) + rng.normal(0, 0.2)
        along, off = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
        off, length = off - 0.15 * np.sin(2.5 * along), 1.2 + 1.2 * severity
        step = 0.4 * np.tanh(off / 0.15) * _blob(along, off, length, 0.7)
        return contrast * (1.3 * _blob(along, off, length, 0.2) + step)
    radius = 0.6 + 0.9 * severity  # burn-through: a sag or a hole, with a hot rim
    distance = np.hypot(dx / 1.4, dy) / radius
    return contrast * (0.5 * np.exp(-8 * (distance - 1.3) ** 2) - 2.5**severity * np.exp(-(distance**4)))


def photograph(
    celsius: np.ndarray, emissivity: np.ndarray, batch: Batch, rng: np.random.Generator
) -> np.ndarray:
    def radiance(temperature: np.ndarray | float) -> np.ndarray:
        return 1 / np.expm1(PLANCK_K / (temperature + 273.15))

    seen = emissivity * radiance(celsius) + (1 - emissivity) * radiance(batch.ambient)
    emitted = (
        ndimage.gaussian_filter(seen, 0.7) - (1 - CAMERA_EMISSIVITY) * radiance(20)
    ) / CAMERA_EMISSIVITY
    apparent = PLANCK_K / np.log1p(1 / emitted) - 273.15
    noise = rng.normal(0, NOISE_K, apparent.shape) + rng.normal(0, NOISE_K / 3, WIDTH)
    return (apparent + noise + batch.camera_offset).astype(np.float32)


def _blob(dx: np.ndarray, dy: np.ndarray, length: float, width: float) -> np.ndarray:
    return np.exp(-((dx / length) ** 2 + (dy / width) ** 2) / 2)


def texture(rng: np.random.Generator, grain: float) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal((HEIGHT, WIDTH)), grain)
    return field / field.std()
