"""Process numbers on one scale each. They are their own descriptors, and have no picture."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from faultwise.config.schema import Config, Physics
from faultwise.errors import some
from faultwise.formats.numbers import Numbers
from faultwise.sensors.prepared import Prepared, Wanted


@dataclass(frozen=True)
class NumbersPreparation:
    families: ClassVar[list[str]] = ["levels"]
    picture_shape: ClassVar[list[int]] = []
    most_values: ClassVar[int] = 0
    names: list[str]
    mean: list[float]
    spread: list[float]

    @classmethod
    def fit(cls, samples: Iterable[Numbers], config: Config) -> "NumbersPreparation":
        rows = list(samples)
        values = np.array([one.values for one in rows])
        # A setting that never changed is measured against its own size, so that any real change shows.
        spread = np.where(np.ptp(values, axis=0), values.std(0), 0.01 * abs(values[0]) + 1e-9)
        return cls(rows[0].channels, values.mean(0).tolist(), spread.tolist())

    def prepare(self, sample: Numbers, wanted: Wanted) -> Prepared:
        scaled = (sample.values - self.mean) / self.spread
        return Prepared({"levels": scaled.astype(np.float32)}, scaled)

    def shifted(self, sample: Numbers, offset: float, gain: float) -> Numbers:
        return replace(sample, values=sample.values + offset * np.array(self.spread))

    def descriptor_names(self, family: str, count: int) -> list[str]:
        return self.names

    def indicator_names(self) -> list[tuple[str, str, float]]:
        return [(name, "units", spread) for name, spread in zip(self.names, self.spread, strict=True)]

    def summary(self) -> str:
        return f"The numbers are {some(self.names, 8)}."


class NumbersAugmentation:
    """Nothing is known of how else they could have read."""

    variants, changes_measurements = 1, False

    def __init__(self, preparation: NumbersPreparation, physics: Physics, seed: int) -> None:
        self.preparation, self.assumptions = preparation, dict[str, str]()

    def measured(self, sample: Numbers, index: int, view: int) -> Numbers:
        return sample
