"""All that the rest of the pipeline knows about a kind of sample."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from faultwise.sensors.prepared import Prepared, Wanted


class Preparation(Protocol):
    """From a sample to model inputs. It is fitted on the training set and stored with the model."""

    @property
    def families(self) -> list[str]:
        """Of descriptors: the vectors, each of a fixed length, that `prepare` can give."""

    @property
    def most_values(self) -> int:
        """A sample that declares more is refused unread."""

    @property
    def picture_shape(self) -> list[int]:
        """Channels, height and width of one window. Empty for a kind that has no pictures."""

    def prepare(self, sample: Any, wanted: Wanted) -> Prepared:
        """Computes only the arrays that are wanted. Raises UnusableSample for a sample of another form."""

    def shifted(self, sample: Any, offset: float, gain: float) -> Any:
        """As a drifting sensor would give it. The offset is in spreads, and the gain about its mean."""

    def is_one(self, array: np.ndarray) -> bool:
        """Whether a bare array is a single sample, and not a stack of them."""

    def descriptor_names(self, family: str, count: int) -> list[str]:
        """In words, for explanations. Several descriptors can share a name."""

    def indicator_names(self) -> list[tuple[str, str, float]]:
        """Each indicator's name, its unit ("" for a logarithm), and the units in a step of the scale."""

    def on_sample(self, maps: np.ndarray, sample: Any) -> np.ndarray:
        """Maps over the pictures, carried back to the sample's own pixels or times."""

    def summary(self) -> str: ...


class Augmentation(Protocol):
    """Other pictures that the same part could have given."""

    assumptions: dict[str, str]  # by transform, what must be true for it to keep the label
    variants: float  # how many different views there are: infinite once one transform is random
    visits: float  # times that an epoch takes each sample of the rarest class, at least
    changes_measurements: bool  # whether descriptors differ between views, so that their members need them

    @property
    def preparation(self) -> Preparation: ...

    def measured(self, sample: Any, index: int, view: int) -> Any:
        """The sample as its sensor might also have recorded it."""

    def mask(self, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
        """Which pixels of a picture to hide, for self-supervised pretraining."""

    def pictures(self, sample: Any, index: int, views: Sequence[int]) -> list[np.ndarray]:
        """View 0 is what `prepare` gives. The same arguments give the same result, on any thread."""
