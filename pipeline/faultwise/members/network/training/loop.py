"""The one training loop. Members advance together, so that one epoch can be chosen for all of them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from faultwise.config.schema import Config
from faultwise.decision.calibration import Calibration, balancing_weights
from faultwise.errors import InputError
from faultwise.members.network.training.checkpoint import Checkpoint
from faultwise.members.network.training.learner import Learner
from faultwise.tracker import Tracker


@dataclass(frozen=True)
class History:
    epochs: list[dict[str, float]]
    patience: int  # 0 keeps the last epoch

    @property
    def kept(self) -> int:
        """The epoch whose weights the members end with, counted from 1."""
        losses = [epoch["held_out_loss"] for epoch in self.epochs]
        return 1 + losses.index(min(losses)) if self.patience and losses else len(losses)

    @property
    def out_of_patience(self) -> bool:
        return 0 < self.patience <= len(self.epochs) - self.kept


def train_members(
    learners: Sequence[Learner], config: Config, tracker: Tracker, checkpoint: Checkpoint | None = None
) -> History:
    settings = config.training
    best, done = checkpoint.restore(learners) if checkpoint else ([], [])
    # Snapshots need every cycle of the learning rate to finish.
    history = History(done, settings.patience if config.ensemble.snapshots == 1 else 0)
    if done:
        tracker.note(f"Resuming after epoch {len(done)}.")
    for epoch in tracker.steps(range(1, settings.epochs + 1), f"Fine-tuning {len(learners)} members"):
        if epoch > len(history.epochs):
            if history.out_of_patience:
                break
            history.epochs.append(_run_epoch(learners, epoch))
            if history.kept == epoch:
                best = [copy.deepcopy(learner.member.state_dict()) for learner in learners]
            if checkpoint:
                checkpoint.save(learners, best, history.epochs)
        tracker.epoch(epoch, history.epochs[epoch - 1])
    for learner, weights in zip(learners, best, strict=True):
        learner.member.load_state_dict(weights)
    return history


def _run_epoch(learners: Sequence[Learner], epoch: int) -> dict[str, float]:
    learners[0].features.start_epoch(epoch)
    trained = [learner.train_epoch(epoch) for learner in learners]
    # Pooled over the folds: the few defects of one fold would make a noisy, flattering choice.
    logits = np.concatenate([learner.held_out([learner.member], exact=False)[0] for learner in learners])
    if not np.isfinite(logits).all():
        raise InputError(f"Training diverged in epoch {epoch}. Lower training.learning_rate.")
    labels = np.concatenate([learner.labels[learner.fold.held] for learner in learners])
    # As the model will be calibrated. Otherwise growing confidence would stop members that still gain.
    calibrated = Calibration.fit(logits[None], labels).evidence(logits[None])
    losses = -log_softmax(calibrated, axis=1)[np.arange(len(labels)), labels]
    weights = balancing_weights(labels)
    return {name: float(np.mean([one[name] for one in trained])) for name in trained[0]} | {
        "held_out_loss": float(weights @ losses),
        "held_out_accuracy": float(weights @ (logits.argmax(1) == labels)),
    }
