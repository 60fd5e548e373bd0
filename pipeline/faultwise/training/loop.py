"""The one training loop. Members advance together, so that one epoch can be chosen for all of them."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from faultwise.config import Training
from faultwise.decision.calibration import balancing_weights
from faultwise.errors import InputError
from faultwise.network.devices import repeatable
from faultwise.tracker import Tracker
from faultwise.training.learner import Learner
from faultwise.training.losses import smoothed_loss


@dataclass(frozen=True)
class History:
    epochs: list[dict[str, float]]
    kept: int  # the epoch whose weights the members have, counted from 1


class EarlyStopping:
    def __init__(self, patience: int) -> None:
        self.patience, self.loss, self.epoch = patience, math.inf, 0
        self.weights: list[dict[str, Any]] = []

    def should_stop(self, epoch: int, loss: float, members: Sequence[torch.nn.Module]) -> bool:
        if loss < self.loss or not self.patience:
            self.loss, self.epoch = loss, epoch
            self.weights = [copy.deepcopy(member.state_dict()) for member in members]
        return 0 < self.patience <= epoch - self.epoch

    def restore(self, members: Sequence[torch.nn.Module]) -> None:
        for member, weights in zip(members, self.weights, strict=True):
            member.load_state_dict(weights)


def train_members(learners: Sequence[Learner], settings: Training, tracker: Tracker) -> History:
    members = [learner.member for learner in learners]
    stopping, epochs = EarlyStopping(settings.patience), []
    for epoch in tracker.steps(range(1, settings.epochs + 1), f"Fine-tuning {len(learners)} members"):
        learners[0].features.start_epoch(epoch)
        with repeatable():
            trained = [learner.train_epoch() for learner in learners]
            metrics = {name: float(np.mean([one[name] for one in trained])) for name in trained[0]}
            metrics |= _held_out(learners, settings.label_smoothing)
        if not all(map(math.isfinite, metrics.values())):
            raise InputError(f"Training diverged in epoch {epoch}. Lower training.learning_rate.")
        epochs.append(metrics)
        tracker.epoch(epoch, metrics)
        if stopping.should_stop(epoch, metrics["held_out_loss"], members):
            break
    stopping.restore(members)
    return History(epochs, stopping.epoch)


def _held_out(learners: Sequence[Learner], smoothing: float) -> dict[str, float]:
    """Pooled over the folds: the few defects of one fold would make a noisy, flattering choice."""
    logits = np.concatenate([learner.logits(learner.fold.held) for learner in learners])
    labels = np.concatenate([learner.labels[learner.fold.held] for learner in learners])
    losses = smoothed_loss(torch.from_numpy(logits), torch.from_numpy(labels), smoothing).numpy()
    weights = balancing_weights(labels)
    return {
        "held_out_loss": float(weights @ losses),
        "held_out_accuracy": float(weights @ (logits.argmax(1) == labels)),
    }
