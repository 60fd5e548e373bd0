"""One member in training, with its own random stream, optimiser and schedule."""

import math

import numpy as np
import torch
from torch import nn

from faultwise.config import Config
from faultwise.data.splits import Fold
from faultwise.decision.calibration import balancing_weights
from faultwise.network.batch import pool_windows
from faultwise.network.devices import has_bfloat16, place
from faultwise.network.member import Member
from faultwise.training.features import Features
from faultwise.training.losses import smoothed_loss

MIN_STEPS = 8  # in an epoch, or a few dozen samples would hardly train
WARM_UP = 0.15
HEAD_BOOST = 2.0  # the head starts from nothing, so it learns faster than the pretrained blocks


class Learner:
    def __init__(self, features: Features, labels: np.ndarray, fold: Fold, seed: int, config: Config) -> None:
        self.features, self.labels, self.fold, self.settings = features, labels, fold, config.training
        self.rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        network = config.network
        self.member = Member(features.backbone, network.head, network.dropout, int(labels.max()) + 1)
        place(self.member, features.device)
        self.steps = max(MIN_STEPS, round(len(fold.fit) / self.settings.batch_size))
        groups = parameter_groups(self.member, self.settings.learning_rate, self.settings.weight_decay)
        self.optimizer = torch.optim.AdamW(groups, fused=True)
        total = self.steps * self.settings.epochs
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: _rate(step, total))
        # bfloat16 keeps 8 bits, so it never touches the pixels themselves.
        self.mixed = self.settings.mixed_precision and has_bfloat16(features.device)
        self.mixed &= not features.backbone.whole

    def train_epoch(self) -> dict[str, float]:
        """One epoch of batches in which every class is equally likely."""
        torch.manual_seed(int(self.rng.integers(2**31)))
        chances = balancing_weights(self.labels[self.fold.fit])
        batches = self.rng.choice(self.fold.fit, (self.steps, self.settings.batch_size), p=chances)
        self.member.train()
        totals = torch.stack([self._step(batch) for batch in batches]).mean(0).tolist()
        return dict(zip(("train_loss", "train_accuracy"), totals, strict=True))

    @torch.inference_mode()
    def logits(self, indices: np.ndarray, exact: bool = False) -> np.ndarray:
        self.member.eval()
        with self._precision(self.mixed and not exact):
            logits = torch.cat([self.member(chunk) for chunk in self.features.plain(indices)])
        return pool_windows(logits.float().cpu().numpy(), self.features.counts[indices])

    def _step(self, batch: np.ndarray) -> torch.Tensor:
        targets = torch.from_numpy(self.labels[batch]).to(self.features.device)
        with self._precision(self.mixed):
            logits = self.member(self.features.draw(batch, self.rng)).float()
        loss = smoothed_loss(logits, targets, self.settings.label_smoothing).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
        return torch.stack([loss.detach(), (logits.argmax(1) == targets).float().mean()])

    def _precision(self, mixed: bool) -> torch.autocast:
        return torch.autocast(self.features.device.type if mixed else "cpu", torch.bfloat16, enabled=mixed)


def parameter_groups(member: nn.Module, rate: float, decay: float) -> list[dict]:
    """Weights decay. Biases, norms and other vectors do not: shrinking them smooths nothing."""
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    for name, parameter in member.named_parameters():
        decays = parameter.ndim > 1 and name.endswith("weight")
        groups.setdefault((name.startswith("blocks."), decays), []).append(parameter)
    return [
        {"params": group, "lr": rate * (1 if pretrained else HEAD_BOOST), "weight_decay": decay * decays}
        for (pretrained, decays), group in groups.items()
    ]


def _rate(step: int, total: int) -> float:
    """A linear warm-up, then half a cosine."""
    warm = max(1.0, WARM_UP * total)
    return min(1, (step + 1) / warm) * (1 + math.cos(math.pi * max(0, step - warm) / (total - warm))) / 2
