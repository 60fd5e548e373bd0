"""A training set as every kind of member is handed it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faultwise.config.schema import Config
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold
from faultwise.members.network.outputs import PATCHES, STRIPS, strips
from faultwise.parallel import batched, in_parallel
from faultwise.sensors.interface import Augmentation
from faultwise.sensors.prepared import FRAMES, Prepared
from faultwise.tracker import Tracker

if TYPE_CHECKING:
    from faultwise.members.network.training.features import Features

AT_ONCE = 8  # samples in a thread's job


@dataclass
class PreparedSet:
    """Each costly part is computed once, when the first member asks for it."""

    samples: Samples
    augmentation: Augmentation
    config: Config
    tracker: Tracker
    checkpoint: Path | None = None  # where a long fit may keep its state

    @cached_property
    def descriptors(self) -> dict[str, np.ndarray]:
        """By family: views × samples × descriptors."""
        return {
            family: np.array([[view.arrays.pop(family) for view in views] for views in self._views]).swapaxes(
                0, 1
            )
            for family in self.augmentation.preparation.families
        }

    @property
    def plain(self) -> list[Prepared]:
        """Each sample's indicators and doubt."""
        return [views[0] for views in self._views]

    @property
    def frames(self) -> list[np.ndarray]:
        """Each sequence's frames × descriptors. Other kinds of sample have none."""
        return [one.arrays[FRAMES] for one in self.plain if FRAMES in one.arrays]

    def lesson(self, views: np.ndarray, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the labels that a fold's model learns from, in every view."""
        return np.concatenate(views[:, fold.fit]), np.tile(self.samples.labels[fold.fit], len(views))

    def usual(self, views: np.ndarray) -> np.ndarray:
        return np.median(views[0, self.samples.reference], axis=0)

    @cached_property
    def features(self) -> "Features":
        from faultwise.members.network.training.features import Features  # torch takes seconds to import

        return Features.of(self.samples, self.augmentation, self.config, self.tracker)

    @property
    def has_pictures(self) -> bool:
        return bool(self.augmentation.preparation.picture_shape)

    @property
    def patch_name(self) -> str:
        """A recording's patches do without the network, which would cost it most of its time."""
        unwanted = {"network", "neighbours"} <= self.config.ensemble.left_out
        return PATCHES if self.samples.settings.kind == "image" and not unwanted else STRIPS

    def patches(self, row: int) -> np.ndarray:
        if self.patch_name == STRIPS:
            return strips(self.augmentation.pictures(self.samples[row], row, [0])[0])
        return self.features.patches(row)

    @cached_property
    def _views(self) -> list[list[Prepared]]:
        augmentation, preparation = self.augmentation, self.augmentation.preparation
        count = self.config.training.views_used if augmentation.changes_measurements else 1

        def views(row: int) -> list[Prepared]:
            sample = self.samples[row]
            measured = (augmentation.measured(sample, row, view) for view in range(count))
            return [preparation.prepare(one, [*preparation.families, FRAMES]) for one in measured]

        rows = self.tracker.steps(range(len(self.samples)), "Describing")
        jobs = in_parallel(lambda some: list(map(views, some)), batched(rows, AT_ONCE))
        return [one for job in jobs for one in job]
