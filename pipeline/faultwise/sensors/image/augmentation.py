"""The transforms that follow from what the user declared, and no others.

albumentations turns and shifts. Its noise and brightness transforms clip floats to [0, 1], so those two are
written here.
"""

import math
import random
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import cv2
import numpy as np

from faultwise.config.schema import Physics
from faultwise.formats.frame import Frame
from faultwise.sensors.image.preparation import ImagePreparation, as_pictures

MASK_TILE, MASK_SHARE = 16, 0.4
X, Y, DIAGONAL = np.fliplr, np.flipud, lambda image: image.swapaxes(0, 1)
SYMMETRIES = {
    "none": ((), ""),
    "mirror-x": ((X,), "a part with left and right swapped has the same label"),
    "mirror-y": ((Y,), "a part with top and bottom swapped has the same label"),
    "flips": ((X, Y), "a part mirrored either way has the same label"),
    "dihedral": ((X, Y, DIAGONAL), "a part mirrored or turned by a quarter has the same label"),
    "rotation": ((), "a part turned by any angle has the same label"),
}


class ImageAugmentation:
    visits = 3.5  # as with 80 defects in 600. Where there are more, there is more to learn from them.

    def __init__(self, preparation: ImagePreparation, physics: Physics, seed: int) -> None:
        self.preparation, self.physics, self.seed = preparation, physics, seed
        self.mirrors, symmetry = SYMMETRIES[physics.symmetry]
        self.assumptions: dict[str, str] = {physics.symmetry: symmetry} if symmetry else {}
        self.placement = []
        if physics.noise_k:
            self.assumptions["noise"] = f"each pixel reads with a noise of {physics.noise_k:g} K"
        if physics.drift_k:
            self.assumptions["drift"] = f"a whole frame can read up to {physics.drift_k:g} K too warm or cold"
        if physics.tilt_deg:
            self.assumptions["tilt"] = f"a part can lie turned by up to {physics.tilt_deg:g}°"
        if tilt := 180 if physics.symmetry == "rotation" else physics.tilt_deg:
            self.placement.append(_affine(rotate=(-tilt, tilt)))
        if physics.placement:
            # Whole pixels: interpolation would blur a hairline.
            rows, columns = (int(physics.placement * side) for side in preparation.size)
            self.placement.append(_affine(translate_px={"x": (-columns, columns), "y": (-rows, rows)}))
            self.assumptions["shift"] = (
                f"a part can lie up to {physics.placement:.1%} of the frame off centre"
            )
        self.noisy = bool(physics.noise_k or physics.drift_k)
        self.variants = math.inf if self.noisy or self.placement else 2 ** len(self.mirrors)
        self.changes_measurements = bool(physics.drift_k)

    def measured(self, frame: Frame, index: int, view: int) -> Frame:
        if not (view and self.noisy):
            return frame
        rng, values = np.random.default_rng([self.seed, view, index, 1]), frame.values
        if noise := self.physics.noise_k:
            values = values + noise * rng.standard_normal(values.shape, np.float32)
        if drift := self.physics.drift_k:
            values = values + rng.uniform(-drift, drift)
        return replace(frame, values=values)

    def pictures(self, frame: Frame, index: int, views: Sequence[int]) -> list[np.ndarray]:
        @cache
        def canvas(view: int) -> np.ndarray:
            return self.preparation.on_canvas(self.measured(frame, index, view).values)

        return [as_pictures(self._placed(canvas(view if self.noisy else 0), index, view)) for view in views]

    def marks(self, frame: Frame, mask: np.ndarray, index: int, views: Sequence[int]) -> list[np.ndarray]:
        """For each of a frame's `pictures`, the share of every pixel that its mask covers."""
        x, y, width, height = self.preparation.box(frame)
        # The margin stays unmarked: there a defect at the frame's edge is only a long streak.
        canvas = np.zeros((*self.preparation.canvas, 1), np.float32)
        method = cv2.INTER_AREA if width < mask.shape[1] else cv2.INTER_LINEAR
        fitted = cv2.resize(mask.astype(np.float32), (width, height), interpolation=method)
        canvas[y : y + height, x : x + width, 0] = fitted
        return [self._placed(canvas, index, view)[..., 0] for view in views]

    def mask(self, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        tiles = rng.random([-(-side // MASK_TILE) for side in shape]) < MASK_SHARE
        return tiles.repeat(MASK_TILE, 0).repeat(MASK_TILE, 1)[: shape[0], : shape[1]]

    def _placed(self, image: np.ndarray, index: int, view: int) -> np.ndarray:
        for bit, mirror in enumerate(self.mirrors):
            if self._element(index, view) >> bit & 1:
                image = mirror(image)
        if not (view and self.placement):
            return image
        rng = np.random.default_rng([self.seed, view, index, 0])
        for transform in map(copy, self.placement):  # it holds its random state, which threads must not share
            transform.set_random_state(rng, random.Random(int(rng.integers(2**63))))
            image = transform(image=np.ascontiguousarray(image))["image"]
        return image

    def _element(self, index: int, view: int) -> int:
        """Which mirrors apply, as bits. A sample's views go through all combinations before one repeats."""
        count = 2 ** len(self.mirrors)
        return 0 if view % count == 0 else 1 + (index + view % count) % (count - 1)


def _affine(**ranges: Any) -> Any:
    from albumentations import Affine  # it takes a second to import

    return Affine(**ranges, border_mode=cv2.BORDER_REPLICATE, p=1)
