"""The transforms that follow from what the user declared, and no others.

albumentations' own noise and brightness transforms clip floats to [0, 1], so those two are written here.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import albumentations as A
import cv2
import numpy as np

from faultwise.config.schema import Physics
from faultwise.formats.frame import Frame
from faultwise.sensors.image.preparation import ImagePreparation

MASK_TILE, MASK_SHARE = 16, 0.4
X, Y, DIAGONAL = A.HorizontalFlip, A.VerticalFlip, A.Transpose
SYMMETRIES = {
    "none": ((), ""),
    "mirror-x": ((X,), "a part with left and right swapped has the same label"),
    "mirror-y": ((Y,), "a part with top and bottom swapped has the same label"),
    "flips": ((X, Y), "a part mirrored either way has the same label"),
    "dihedral": ((X, Y, DIAGONAL), "a part mirrored or turned by a quarter has the same label"),
    "rotation": ((), "a part turned by any angle has the same label"),
}


class SensorNoise(A.ImageOnlyTransform):
    def __init__(self, kelvin: float) -> None:
        super().__init__(p=1)
        self.kelvin = kelvin

    def apply(self, img: np.ndarray, **params: Any) -> np.ndarray:
        return img + self.kelvin * self.random_generator.standard_normal(img.shape, np.float32)


class SensorDrift(SensorNoise):
    def apply(self, img: np.ndarray, **params: Any) -> np.ndarray:
        return img + self.random_generator.uniform(-self.kelvin, self.kelvin)


class ImageAugmentation:
    visits = 3.5  # as with 80 defects in 600. Where there are more, there is more to learn from them.

    def __init__(self, preparation: ImagePreparation, physics: Physics, seed: int) -> None:
        self.preparation, self.seed = preparation, seed
        mirrors, symmetry = SYMMETRIES[physics.symmetry]
        self.mirrors = [mirror(p=1) for mirror in mirrors]
        self.assumptions: dict[str, str] = {physics.symmetry: symmetry} if symmetry else {}
        camera, placement = [], []
        if physics.noise_k:
            camera.append(SensorNoise(physics.noise_k))
            self.assumptions["noise"] = f"each pixel reads with a noise of {physics.noise_k:g} K"
        if physics.drift_k:
            camera.append(SensorDrift(physics.drift_k))
            self.assumptions["drift"] = f"a whole frame can read up to {physics.drift_k:g} K too warm or cold"
        if physics.tilt_deg:
            self.assumptions["tilt"] = f"a part can lie turned by up to {physics.tilt_deg:g}°"
        if tilt := 180 if physics.symmetry == "rotation" else physics.tilt_deg:
            placement.append(A.Affine(rotate=(-tilt, tilt), border_mode=cv2.BORDER_REPLICATE, p=1))
        if physics.placement:
            # Whole pixels: interpolation would blur a hairline.
            rows, columns = (int(physics.placement * side) for side in preparation.size)
            shift = {"x": (-columns, columns), "y": (-rows, rows)}
            placement.append(A.Affine(translate_px=shift, border_mode=cv2.BORDER_REPLICATE, p=1))
            self.assumptions["shift"] = (
                f"a part can lie up to {physics.placement:.1%} of the frame off centre"
            )
        self.camera, self.placement = A.Compose(camera, strict=True), A.Compose(placement, strict=True)
        self.variants = math.inf if camera or placement else 2 ** len(mirrors)
        self.changes_measurements = bool(physics.drift_k)

    def measured(self, frame: Frame, index: int, view: int) -> Frame:
        return replace(frame, values=self._apply(self.camera, frame.values, index, view)) if view else frame

    def pictures(self, frame: Frame, index: int, views: Sequence[int]) -> list[np.ndarray]:
        return [self._view(frame, index, view) for view in views]

    def _view(self, frame: Frame, index: int, view: int) -> np.ndarray:
        if view == 0:
            return self.preparation.pictures(frame)
        image = self.preparation.on_canvas(self.measured(frame, index, view).values)
        for bit, mirror in enumerate(self.mirrors):
            if self._element(index, view) >> bit & 1:
                image = mirror(image=image)["image"]
        return self._apply(self.placement, image, index, view).transpose(2, 0, 1)[None]

    def mask(self, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        tiles = rng.random([-(-side // MASK_TILE) for side in shape]) < MASK_SHARE
        return tiles.repeat(MASK_TILE, 0).repeat(MASK_TILE, 1)[: shape[0], : shape[1]]

    def _apply(self, transforms: A.Compose, image: np.ndarray, index: int, view: int) -> np.ndarray:
        if not transforms.transforms:
            return image
        # Left alone, the transforms would draw alike, and differently in another order of samples.
        rng = np.random.default_rng([self.seed, view, index, transforms is self.camera])
        transforms.set_random_state(rng, random.Random(int(rng.integers(2**63))))
        return transforms(image=image)["image"]

    def _element(self, index: int, view: int) -> int:
        """Which mirrors apply, as bits. A sample's views go through all combinations before one repeats."""
        count = 2 ** len(self.mirrors)
        return 0 if view % count == 0 else 1 + (index + view % count) % (count - 1)
