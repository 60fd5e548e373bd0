"""One member in training. An epoch depends only on its number, the seed and the state before it."""

import copy
import math

import numpy as np
import torch
from scipy.special import softmax
from timm.layers import DropPath
from torch import nn

from faultwise.config.schema import Config
from faultwise.dataset.splits import Fold
from faultwise.decision.calibration import balancing_weights
from faultwise.members.network.backbone import Backbone
from faultwise.members.network.devices import place, precision, repeatable
from faultwise.members.network.head import Head
from faultwise.members.network.outputs import pool_windows
from faultwise.members.network.training import posterior, regularizers
from faultwise.members.network.training.features import Features
from faultwise.members.network.training.locating import Marks, mask_loss, peak_loss
from faultwise.members.network.training.losses import smoothed_loss
from faultwise.members.network.training.side_tasks import SideTasks, side_targets

MIN_STEPS = 8  # in an epoch, or a few dozen samples would hardly train
WARM_UP = 0.15


class Learner(nn.Module):
    def __init__(self, features: Features, backbone: Backbone, fold: Fold, config: Config) -> None:
        super().__init__()
        self.features, self.fold, self.seed, self.config = features, fold, fold.seed, config
        self.labels, self.settings = features.samples.labels, config.training
        self.rows = bootstrap(fold.fit, self.labels, fold.seed) if config.ensemble.bagging else fold.fit
        self.masked = self.settings.masks and features.samples.masked[fold.fit].any()
        torch.manual_seed(fold.seed)
        classes = features.samples.classes
        self.member = Head(backbone, config.network.head, len(classes), locates=classes.has_good)
        self.side_tasks = SideTasks(
            self.member.pool.width, side_targets(features.samples, self.settings.tasks)
        )
        # The member as it was at the end of each earlier cycle of the learning rate.
        self.snapshots = nn.ModuleList(
            copy.deepcopy(self.member) for _ in range(config.ensemble.snapshots - 1)
        )
        place(self, features.device)
        trained = nn.ModuleList([self.member, self.side_tasks])
        self.optimizer = regularizers.make_optimizer(trained, self.settings)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.weights = list(regularizers.weights_of(self.member).values())
        counts = np.unique(self.labels[fold.fit], return_counts=True)[1]
        drawn = max(len(fold.fit), features.augmentation.visits * counts.min() * len(counts))
        self.steps = max(MIN_STEPS, round(drawn / self.settings.batch_size))
        self.noise = torch.Generator(features.device)  # its own, since members train side by side

    def train_epoch(self, epoch: int) -> dict[str, float]:
        """One epoch, counted from 1, of batches in which every class is equally likely."""
        rng = np.random.default_rng([self.seed, epoch])
        self.noise.manual_seed(int(rng.integers(2**31)))
        chances = balancing_weights(self.labels[self.rows])
        batches = rng.choice(self.rows, (self.steps, self.settings.batch_size), p=chances)
        cycle = self.steps * self.settings.epochs // self.config.ensemble.snapshots
        faulty = self._faulty_frames() if self.features.samples.has_sequences else None
        for layer in self.member.modules():  # a backbone's own random layers would share one stream
            layer.training = not isinstance(layer, nn.Dropout | DropPath)
        results = []
        for step, batch in enumerate(batches, (epoch - 1) * self.steps):
            finished, position = divmod(step, cycle)
            if position == 0 and 0 < finished <= len(self.snapshots):
                self.snapshots[finished - 1].load_state_dict(self.member.state_dict())
            share = _rate(position, cycle) if finished <= len(self.snapshots) else 0
            for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = rate * share
            results.append(self._step(batch, *self.features.batch(batch, rng, faulty)))
        return dict(zip(("train_loss", "train_accuracy"), torch.stack(results).mean(0).tolist(), strict=True))

    @torch.inference_mode()
    def held_out(self, members: list[Head], exact: bool = True) -> np.ndarray:
        """Logits on the fold held out: the members' outputs × samples × classes."""
        self.eval()
        with precision(self.features.device, self.features.mixed and not exact):
            chunks = self.features.plain(self.fold.held)
            logits = torch.cat([torch.cat([member(chunk)[0] for member in members]) for chunk in chunks], 1)
        return pool_windows(logits.float().cpu().numpy(), self.features.counts[self.fold.held])

    @repeatable()
    @torch.no_grad()
    def finished(self) -> list[Head]:
        """The snapshots and the member. Posterior samples give a lone member its `disagreement`."""
        members, ensemble = [*self.eval().snapshots, self.member], self.config.ensemble
        alone = ensemble.members == ensemble.snapshots == 1
        source = ensemble.draws
        if source == "auto":
            source = "none" if not alone else "dropout" if self.config.network.dropout else "laplace"
        torch.manual_seed(self.seed)
        for member in members:
            if source == "dropout":
                member.set_posterior(
                    posterior.dropout_samples(member.classifier, self.config.network.dropout)
                )
            elif source == "laplace":
                pooled = torch.cat([member.pooled(chunk)[0] for chunk in self.features.plain(self.fold.fit)])
                member.set_posterior(posterior.laplace_samples(member.classifier, pooled))
        return members

    @torch.inference_mode()
    def _faulty_frames(self) -> dict[int, np.ndarray]:
        """A defect may show in one frame only. Each is drawn by the odds that the member so far gives it."""
        self.eval()
        rows = self.fold.fit[~self.features.samples.reference[self.fold.fit]]
        if not len(rows):
            return {}
        logits = (
            torch.cat([self.member(chunk)[0][0] for chunk in self.features.plain(rows)])
            .double()
            .cpu()
            .numpy()
        )
        each = zip(rows.tolist(), np.split(logits, self.features.counts[rows].cumsum()), strict=False)
        return {row: softmax(np.nan_to_num(own[:, self.labels[row]] - own[:, 0])) for row, own in each}

    def _step(self, batch: np.ndarray, inputs: torch.Tensor, marks: Marks) -> torch.Tensor:
        settings, targets = self.settings, torch.from_numpy(self.labels[batch]).to(inputs.device)

        def forward(inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
            with precision(inputs.device, self.features.mixed):
                pooled, maps = self.member.pooled(inputs)
            # After the last BatchNorm, whose statistics dropout would otherwise shift.
            pooled = regularizers.with_dropout(pooled.float(), self.config.network.dropout, self.noise)
            logits = self.member.classifier(pooled)
            loss = smoothed_loss(logits, targets, settings.label_smoothing).mean()
            if maps is not None:
                loss = loss + peak_loss(maps.float(), targets > 0, settings.label_smoothing)
                if self.masked:
                    loss = loss + mask_loss(maps.float(), targets > 0, marks)
            return loss, logits, pooled

        if settings.input_noise:
            inputs = regularizers.with_noise(inputs, settings.input_noise * inputs.std(), self.noise)
        if settings.adversarial:
            moved = regularizers.adversarial(
                inputs, lambda x: forward(x)[0], settings.adversarial * inputs.std()
            )
            inputs[::2] = moved[::2]  # half of the batch stays clean
        self.optimizer.zero_grad()
        with regularizers.noisy_weights(self.weights, settings.weight_noise, self.noise):
            loss, logits, pooled = forward(inputs)
            side = settings.task_weight * self.side_tasks.loss(pooled, batch)
            (loss + side + regularizers.penalty(self.weights, settings.l1, settings.l2)).backward()
        self.optimizer.step()
        return torch.stack([loss.detach(), (logits.argmax(1) == targets).float().mean()])


def bootstrap(rows: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Drawn with replacement within each class, so that none is lost."""
    rng = np.random.default_rng(seed)
    classes = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    return np.concatenate([rng.choice(members, len(members)) for members in classes])


def _rate(step: int, total: int) -> float:
    """A linear warm-up, then half a cosine."""
    warm = WARM_UP * total
    return min(1, (step + 1) / warm) * (1 + math.cos(math.pi * max(0, step - warm) / (total - warm))) / 2
