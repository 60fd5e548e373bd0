"""The preparation and the augmentation of each kind of input."""

from typing import Any

from faultwise.config.schema import Config
from faultwise.dataset.samples import Samples
from faultwise.sensors.image.augmentation import ImageAugmentation
from faultwise.sensors.image.preparation import ImagePreparation
from faultwise.sensors.interface import Augmentation
from faultwise.sensors.numbers import NumbersAugmentation, NumbersPreparation
from faultwise.sensors.sequence.augmentation import SequenceAugmentation
from faultwise.sensors.sequence.preparation import SequencePreparation
from faultwise.sensors.signal.augmentation import SignalAugmentation
from faultwise.sensors.signal.preparation import SignalPreparation

SENSORS: dict[str, Any] = {
    "image": (ImagePreparation, ImageAugmentation),
    "sequence": (SequencePreparation, SequenceAugmentation),
    "signal": (SignalPreparation, SignalAugmentation),
    "numbers": (NumbersPreparation, NumbersAugmentation),
}


def fit_sensor(samples: Samples, config: Config) -> Augmentation:
    """The augmentation, which holds the fitted preparation."""
    preparation, augmentation = SENSORS[
        "sequence" if samples.has_sequences else samples.settings.kind or "numbers"
    ]
    return augmentation(preparation.fit(samples, config), config.physics, config.seed)
