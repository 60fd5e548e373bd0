"""The transforms of images, applied alike to all frames of a sequence."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from faultwise.config.schema import Physics
from faultwise.formats.sequence import FrameSequence
from faultwise.sensors.image.augmentation import ImageAugmentation
from faultwise.sensors.sequence.preparation import Film, SequencePreparation


class SequenceAugmentation:
    def __init__(self, preparation: SequencePreparation, physics: Physics, seed: int) -> None:
        self.preparation, self.image = preparation, ImageAugmentation(preparation.image, physics, seed)
        self.assumptions, self.variants = self.image.assumptions, self.image.variants
        self.visits, self.changes_measurements = self.image.visits, self.image.changes_measurements

    def measured(self, sample: Film, index: int, view: int) -> Film:
        change = partial(self.image.measured, index=index, view=view)
        return self.preparation.changed(sample, change) if view else sample

    def mask(self, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        return self.image.mask(shape, rng)

    def pictures(self, sample: Film, index: int, views: Sequence[int]) -> list[np.ndarray]:
        sequence = FrameSequence.of(sample)
        frames = map(sequence.frame, self.preparation.measured(sequence).windows)
        each = [self.image.pictures(frame, index, views) for frame in frames]
        return [np.concatenate(view) for view in zip(*each, strict=True)]
