"""The one training loop. Members advance together, so that one epoch can be chosen for all of them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from faultwise.config.schema import Config
from faultwise.dataset.splits import Fold
from faultwise.decision.calibration import Calibration, balancing_weights
from faultwise.errors import InputError
from faultwise.members.network.devices import side_by_side
from faultwise.members.network.layers import Layers
from faultwise.members.network.training.checkpoint import Checkpoint, work_key
from faultwise.members.network.training.features import Features
from faultwise.members.network.training.learner import Learner
from faultwise.members.network.training.pretraining import pretrain
from faultwise.members.network.training.regularizers import sparsity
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


@dataclass(frozen=True)
class FineTuned:
    layers: Layers
    history: History
    logits: np.ndarray  # of each member on the fold that it held out: outputs × samples × classes
    sparsity: float


def fine_tune(
    features: Features, folds: Sequence[Fold], config: Config, tracker: Tracker, state: Path | None = None
) -> FineTuned:
    """With a file for its `state`, an interrupted training goes on where it was."""
    backbone = features.backbone
    if config.training.pretraining != "none":
        backbone = pretrain(features, config, tracker)
    learners = [Learner(features, backbone, fold, config) for fold in folds]
    checkpoint = Checkpoint(state, work_key(features.samples, config, config.model_dump())) if state else None
    history = train_members(learners, config, tracker, checkpoint)
    finished = {learner: learner.finished() for learner in learners}
    logits = list(side_by_side(lambda one: one.held_out(finished[one]), learners, features.device))
    heads = [head for heads in finished.values() for head in heads]
    layers = Layers(backbone, heads, config.network.head, len(features.samples.classes))
    return FineTuned(layers, history, np.concatenate(logits, axis=1), sparsity(layers.members))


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
    def advance(learner: Learner) -> tuple[dict[str, float], np.ndarray]:
        return learner.train_epoch(epoch), learner.held_out([learner.member], exact=False)[0]

    (features := learners[0].features).start_epoch(epoch)
    trained, held_out = zip(*side_by_side(advance, learners, features.device), strict=True)
    # Pooled over the folds: the few defects of one fold would make a noisy, flattering choice.
    logits = np.concatenate(held_out)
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
