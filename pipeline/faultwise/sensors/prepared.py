"""All that members read of one part."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

PICTURES = "pictures"  # windows × channels × height × width. Most others are families of descriptors.
FRAMES = "frames"  # frames × descriptors, of a sequence
Wanted = Collection[str]  # the names of arrays


@dataclass(frozen=True)
class Prepared:
    arrays: dict[str, np.ndarray]
    indicators: np.ndarray  # a few plain measurements, which show a blank, dead or drifting sensor
    doubt: str = ""  # why it goes to review whatever its scores

    def __or__(self, arrays: dict[str, np.ndarray]) -> "Prepared":
        return Prepared(self.arrays | arrays, self.indicators, self.doubt)
