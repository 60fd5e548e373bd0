"""Do cracks one pixel wide survive on frames of a megapixel? The frames are simulated.

usage: hairlines.py [KEY=VALUE ...]
"""

import sys
import time

import cv2
import numpy as np

import faultwise
from faultwise.config.sources import parse_pairs

SIDE, NOISE, DEPTHS, LENGTHS = 1024, 5, (15, 40), (60, 200)  # in pixels and grey levels
TRAINING, TESTING = 180, 150


def plate(rng: np.random.Generator, cracked: bool) -> np.ndarray:
    """Brushed metal under uneven light, with harmless specks that are as dark as a crack."""

    def texture(rows: int, columns: int) -> np.ndarray:
        return cv2.resize(
            rng.standard_normal((rows, columns), np.float32), (SIDE, SIDE), None, 0, 0, cv2.INTER_CUBIC
        )

    frame = rng.normal(140, 8) + 12 * texture(4, 4) + 4 * texture(400, 12) + 3 * texture(150, 150)
    marks = np.zeros((SIDE, SIDE), np.float32)
    for centre in rng.integers(SIDE, size=(rng.poisson(12), 2)).tolist():
        cv2.circle(marks, centre, int(rng.integers(1, 4)), rng.uniform(*DEPTHS), -1)
    if cracked:
        angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.25, int(rng.uniform(*LENGTHS)) // 10).cumsum()
        course = rng.uniform(200, SIDE - 200, 2) + 10 * np.c_[np.cos(angles), np.sin(angles)].cumsum(0)
        cv2.polylines(marks, [course.astype(np.int32)], False, rng.uniform(*DEPTHS))
    return (frame - marks + NOISE * texture(SIDE, SIDE)).clip(0, 255).astype(np.uint8)


def plates(count: int, seed: int) -> tuple[list[np.ndarray], list[str]]:
    rng, labels = np.random.default_rng(seed), ["crack", "good", "good"] * (count // 3)
    return [plate(rng, label == "crack") for label in labels], labels


def main(pairs: list[str]) -> None:
    training, began = plates(TRAINING, seed=0), time.perf_counter()
    model = faultwise.train(*training, config={"physics.symmetry": "flips"} | parse_pairs(pairs), track=False)
    print(f"Trained on {TRAINING} simulated frames in {time.perf_counter() - began:.0f} s.")
    figures = faultwise.evaluate(model, *plates(TESTING, seed=1))
    for title, found in (
        ("Cross-validated", model.about["cross_validated"]),
        (f"On {TESTING} new frames", figures),
    ):
        print(f"{title}:")
        for name in ("auroc", "escape_rate", "good_pass_rate"):
            print("  {}: {value:.3f} ({low:.3f} to {high:.3f})".format(name, **found[name]))


if __name__ == "__main__":
    main(sys.argv[1:])
