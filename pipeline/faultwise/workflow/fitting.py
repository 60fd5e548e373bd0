"""From one input's samples to the members that judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faultwise.config.schema import Config
from faultwise.dataset.samples import Samples
from faultwise.dataset.splits import Fold
from faultwise.decision.calibration import Calibration
from faultwise.input import Input
from faultwise.members.ensemble import Ensemble, novelty_of
from faultwise.members.fitting import calibrate, fit_members, held_out
from faultwise.members.interface import Fitted
from faultwise.members.network.outputs import LOGITS, PATCHES, Encoder
from faultwise.members.prepared_set import PreparedSet
from faultwise.sensors.kinds import fit_sensor
from faultwise.tracker import Tracker

if TYPE_CHECKING:
    from faultwise.members.network.training.loop import FineTuned


@dataclass(frozen=True)
class FittedInput:
    """Its arrays hold the held-out parts, fold after fold."""

    input: Input
    prepared: PreparedSet
    fitted: list[Fitted]  # also those that earned no weight
    calibration: Calibration  # of those

    @property
    def tuned(self) -> "FineTuned | None":
        return next((one.tuned for one in self.fitted if one.tuned), None)

    @property
    def logits(self) -> np.ndarray:
        return np.stack([one.held_out for one in self.fitted])

    @property
    def evidence(self) -> np.ndarray:
        return self.calibration.evidence(self.logits)

    @property
    def novelty(self) -> np.ndarray:
        return novelty_of([one.member for one in self.fitted], list(self.logits))


def fit_input(
    name: str,
    samples: Samples,
    folds: Sequence[Fold],
    config: Config,
    tracker: Tracker,
    checkpoint: Path | None = None,
) -> FittedInput:
    own, config = samples.of(name), config.for_input(name)
    prepared = PreparedSet(own, fit_sensor(own, config), config, tracker, checkpoint)
    tracker.note(f"{name}: " * bool(samples.further) + prepared.augmentation.preparation.summary())
    fitted, network = [], None
    for one in fit_members(prepared, folds):
        fitted.append(one)
        if one.tuned:  # at once, so that later kinds see patches as prediction gives them
            network = _compiled(prepared, folds, one.tuned)
    calibration = calibrate(fitted, prepared, folds)
    ensemble = Ensemble.of([one.member for one in fitted], calibration)
    network = (network or _compiled(prepared, folds, None)) if {LOGITS, PATCHES} & ensemble.reads else None
    found = Input(name, own.settings, prepared.augmentation.preparation, network, ensemble)
    return FittedInput(found, prepared, fitted, calibration)


def _compiled(prepared: PreparedSet, folds: Sequence[Fold], tuned: "FineTuned | None") -> Encoder:
    from faultwise.members.finishing import compiled, gap_between  # torch takes seconds to import

    if not tuned:
        return compiled(None, prepared)
    held = held_out(prepared.samples, folds)
    return compiled(tuned.layers, prepared, gap_between(tuned.logits.mean(0), held.labels) * held.has_good)
