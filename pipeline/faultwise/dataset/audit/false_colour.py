"""Tells a thermal camera's coloured picture from a photograph."""

import cv2
import numpy as np

from faultwise.dataset.samples import Samples, still

EXAMINED, COMMON = 40, 0.2  # images, and the share of them that is more than a stray photograph
PIXELS, COLOURS = 160 * 120, 400
VIVID, STRONG = 60, 100  # of 255: the chroma from which a pixel counts, and that which a palette reaches
EDGE, REACH = 90, 48  # of 255: the most change among neighbouring pixels, and among neighbouring colours
HUES = 24  # steps round the colour wheel
# Hues in a row, and how far colours may then lie off one line. JPEG and overlays thicken a real palette.
CURVES = {4: 9, 10: 11}


def false_coloured(samples: Samples) -> tuple[list[str], int]:
    """The names of those that are, and how many were examined."""
    traits = [entry.traits for entry in samples.entries]
    rows = [
        row
        for row in samples.each_class_in_turn()
        if traits[row].get("number of colours") == 3 and traits[row].get("bit depth") == "8-bit"
    ][:EXAMINED]
    names = [samples.entries[row].name for row in rows if is_false_colour(still(samples[row]).values)]
    return names if len(names) >= COMMON * len(rows) else [], len(rows)


def is_false_colour(rgb: np.ndarray) -> bool:
    """A palette maps one number to a colour, so the colours lie on one thin curve through many hues."""
    step = max(1, int((rgb[..., 0].size / PIXELS) ** 0.5))
    # Pixels at an edge blend two colours, which would join the hues of any two objects.
    calm = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3)))[::step, ::step].max(2) < EDGE
    colours = rgb[::step, ::step][calm]
    chroma = np.ptp(colours, axis=1)
    vivid = colours[chroma > VIVID]
    if len(vivid) < 0.02 * calm.size or np.quantile(chroma, 0.99) < STRONG:
        return False
    hues = (cv2.cvtColor(vivid[None], cv2.COLOR_RGB2HSV)[0, :, 0] * HUES / 360).astype(int) % HUES
    seen = np.bincount(hues, minlength=HUES) > len(vivid) / 2000
    thickness = _thickness(vivid)
    return any(
        thickness < most and np.all([np.roll(seen, shift) for shift in range(run)], axis=0).any()
        for run, most in CURVES.items()
    )


def _thickness(colours: np.ndarray) -> float:
    """How far a colour's neighbours typically lie from the line that fits them best."""
    # Each shade counts once, or the background would decide alone.
    shades, counts = np.unique(colours // 4 * 4, axis=0, return_counts=True)
    shades = shades[counts > 1] if (counts > 1).sum() > COLOURS / 4 else shades
    shades = np.random.default_rng(0).permutation(shades)[:COLOURS]
    near = np.linalg.norm(shades[:, None] - shades, axis=2) < REACH
    spreads = [np.linalg.eigvalsh(np.cov(shades[row].T, bias=True))[:2].sum() for row in near[:50]]
    return float(np.sqrt(abs(np.median(spreads))))
