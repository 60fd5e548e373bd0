"""Self-supervised pretraining of the blocks that members will fine-tune. It reads no label."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from faultwise.config.schema import Config
from faultwise.dataset.inputs import list_inputs
from faultwise.errors import InputError, UnusableSample
from faultwise.formats.reading import Source, read
from faultwise.members.network.backbone import Backbone
from faultwise.members.network.devices import laid_out, place, repeatable
from faultwise.members.network.training.features import Features
from faultwise.members.network.training.regularizers import make_optimizer
from faultwise.sensors.prepared import PICTURES
from faultwise.tracker import Tracker

BATCH = 32
DETAIL = 4  # each cell of the last map redraws this many pixels a side
TEMPERATURE = 0.2


def pretrain(features: Features, config: Config, tracker: Tracker) -> Backbone:
    settings, samples, augmentation = config.training, features.samples, features.augmentation
    if not list(features.backbone.blocks.parameters()):
        raise InputError("training.pretraining has nothing to train at network.depth=0. Raise the depth.")
    unlabelled = _unlabelled(config.data.unlabelled, features, tracker)
    torch.manual_seed(config.seed)
    rng, masked = np.random.default_rng(config.seed), settings.pretraining == "masked"
    blocks, width = copy.deepcopy(features.backbone.blocks), features.backbone.widths[-1]
    head = nn.Linear(width, features.backbone.cut.shape[0] * DETAIL**2 if masked else 128)
    network = place(nn.ModuleDict({"blocks": blocks, "head": head}), features.device).train()
    optimizer = make_optimizer(network, settings)

    def encode(indices: np.ndarray) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A random view of each sample, its mask, and the blocks' output with that part hidden."""
        extra = len(samples)
        chosen = [samples[i] if i < extra else read(unlabelled[i - extra], samples.settings) for i in indices]
        views = [
            augmentation.pictures(s, i, [int(rng.integers(1000))])[0]
            for s, i in zip(chosen, indices, strict=True)
        ]
        pictures = torch.from_numpy(np.stack([rng.choice(view) for view in views])).to(features.device)
        hidden = np.stack([augmentation.mask(pictures.shape[2:], rng) for _ in indices])
        masks = torch.from_numpy(hidden[:, None]).to(pictures)
        with torch.no_grad():
            shared = features.backbone.trunk(laid_out(pictures * (1 - masks)))
        return pictures, masks, head(blocks(shared)[-1])

    count = len(samples) + len(unlabelled)
    for _ in tracker.steps(range(settings.pretraining_epochs), f"Pretraining ({settings.pretraining})"):
        for indices in np.array_split(rng.permutation(count), math.ceil(count / BATCH)):
            with repeatable():
                if masked:
                    loss = masked_loss(*encode(indices))
                else:
                    loss = contrastive_loss(*(encode(indices)[2].mean((1, 2)) for _ in range(2)))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    optimizer.zero_grad()
    return replace(features.backbone, blocks=blocks.eval())


def _unlabelled(given: str | None, features: Features, tracker: Tracker) -> list[Source]:
    settings, usable = features.samples.settings, []
    for part in list_inputs(given or [], str(settings.kind), encoding=settings.encoding):
        try:
            features.augmentation.preparation.prepare(read(part.source, settings), [PICTURES])
            usable.append(part.source)
        except UnusableSample as error:
            tracker.note(f"Left out {part.name}: {error}.")
    if given and not usable:
        raise InputError(f"data.unlabelled: nothing in {given} can be used.")
    return usable


def masked_loss(pictures: torch.Tensor, masks: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
    """How well the hidden parts are redrawn."""
    redrawn = F.pixel_shuffle(output.permute(0, 3, 1, 2), DETAIL)
    # On the CPU, since MPS pools only sizes that divide.
    target, hidden = (
        F.interpolate(one.cpu(), redrawn.shape[2:], mode="area").to(output.device)
        for one in (pictures, masks)
    )
    return ((redrawn - target).square().mean(1, keepdim=True) * hidden).sum() / hidden.sum().clamp(min=1)


def contrastive_loss(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """How well each view finds the other view of its sample, among all views in the batch."""
    views = F.normalize(torch.cat([first, second]), dim=1)
    likeness = (views @ views.T / TEMPERATURE).fill_diagonal_(-math.inf)
    return F.cross_entropy(likeness, torch.arange(len(views), device=views.device).roll(len(first)))
