"""All that members read of one part."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

PICTURES = "pictures"  # windows × channels × height × width. The other arrays are families of descriptors.
Wanted = Collection[str]  # the names of arrays


@dataclass(frozen=True)
class Prepared:
    arrays: dict[str, np.ndarray]
    indicators: np.ndarray  # a few plain measurements, which show a blank, dead or drifting sensor
    doubt: str = ""  # why it goes to review whatever its scores

    def __or__(self, arrays: dict[str, np.ndarray]) -> "Prepared":
        return Prepared(self.arrays | arrays, self.indicators, self.doubt)
