"""All that the rest of the pipeline knows about a kind of sample."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from faultwise.config import Physics


class Augmentation(Protocol):
    """Other pictures that the same part could have given."""

    assumptions: dict[str, str]  # by transform, what must be true for it to keep the label
    variants: float  # how many different views there are: infinite once one transform is random
    draws: float  # times that an epoch draws each sample of the rarest class, at least
    changes_measurements: bool  # whether descriptors differ between views, so that their members need them

    @property
    def preparation(self) -> "Preparation": ...

    def measured(self, sample: Any, index: int, view: int) -> Any:
        """The sample as its sensor might also have recorded it."""

    def mask(self, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        """Which pixels of a picture to hide, for self-supervised pretraining."""

    def pictures(self, sample: Any, index: int, view: int) -> np.ndarray:
        """As Preparation.pictures, and equal to it for view 0. The same arguments give the same result."""


class Preparation(Protocol):
    """From a sample to model inputs. It is fitted on the training set and stored with the model."""

    def check(self, sample: Any) -> None:
        """Raise UnusableSample unless the sample is of the form that the model was trained on."""

    def doubt(self, sample: Any) -> str:
        """Why a sample that can be scored must still go to review, or ""."""

    def shifted(self, sample: Any, offset: float, gain: float) -> Any:
        """As a drifting sensor would give it. The offset is in spreads, and the gain about its mean."""

    def is_one(self, array: np.ndarray) -> bool:
        """Whether a bare array is a single sample, and not a stack of them."""

    def pictures(self, sample: Any) -> np.ndarray:
        """The network's input: windows × channels × height × width."""

    def descriptors(self, sample: Any) -> dict[str, np.ndarray]:
        """Named vectors of measurements, each of a fixed length."""

    def descriptor_names(self, family: str, count: int) -> list[str]:
        """In words, for explanations. Several descriptors can share a name."""

    def vitals(self, sample: Any) -> np.ndarray:
        """Measurements that show a blank, dead or shifted input, on the model's scale or as logarithms."""

    def vital_names(self) -> list[tuple[str, str, float]]:
        """Each vital's name, its unit ("" for a logarithm), and the units in a step of the scale."""

    def on_sample(self, maps: np.ndarray, sample: Any) -> np.ndarray:
        """Maps over the pictures, carried back to the sample's own pixels or times."""

    def augmentation(self, physics: Physics, seed: int) -> Augmentation: ...

    def summary(self) -> str: ...
