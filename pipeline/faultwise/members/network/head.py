"""One member: its own copy of the backbone's last blocks, and a head."""

import copy
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import nn

from faultwise.members.network.backbone import Backbone

DETECTORS = 128


class SpotPool(nn.Module):
    """Learned detectors, pooled by mean and by maximum: the mean alone dilutes a small defect."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.detectors = nn.ModuleList(
            nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, DETECTORS), nn.ReLU()) for width in widths
        )
        self.width = 2 * DETECTORS * len(widths)

    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        pooled = []
        for detect, patches in zip(self.detectors, maps, strict=True):
            found = detect(patches.flatten(0, 2)).view(patches.shape[0], -1, DETECTORS)
            pooled += [found.mean(1), found.amax(1)]
        return torch.cat(pooled, 1)


class FoldedSpotPool(nn.Module):
    """A trained SpotPool as 1×1 convolutions, which ONNX Runtime can run and pool in 8 bits."""

    def __init__(self, pool: SpotPool) -> None:
        super().__init__()
        self.detectors = nn.ModuleList()
        for norm, linear, _ in cast(Any, pool.detectors):
            gains = norm.weight / (norm.running_var + norm.eps).sqrt()
            detect = nn.utils.skip_init(nn.Conv2d, len(gains), DETECTORS, 1)
            detect.weight.data = (linear.weight * gains)[..., None, None]
            detect.bias.data = linear(norm.bias - gains * norm.running_mean)
            self.detectors.append(detect)

    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        pooled = []
        for detect, patches in zip(self.detectors, maps, strict=True):
            found = detect(patches.permute(0, 3, 1, 2)).relu()
            rows, columns = map(int, found.shape[2:])
            # As a product, the mean takes a tenth of the time.
            shares = found.new_full((1, rows * columns), 1 / (rows * columns))
            mean = shares @ found.permute(0, 2, 3, 1).reshape(-1, rows * columns, DETECTORS)
            pooled += [mean.flatten(1), F.max_pool2d(found, (rows, columns)).flatten(1)]
        return torch.cat(pooled, 1)


class MeanPool(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.width = widths[-1]

    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        return maps[-1].mean((1, 2))


class Head(nn.Module):
    def __init__(self, backbone: Backbone, head: str, classes: int, posterior: int = 1) -> None:
        super().__init__()
        self.blocks = copy.deepcopy(backbone.blocks)
        self.pool = SpotPool(backbone.widths) if head == "spots" else MeanPool(backbone.widths)
        self.classifier = nn.Linear(self.pool.width, classes)
        # Random weights here would send noise into the pretrained blocks on the first steps.
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)
        self.posterior: torch.Tensor  # changes to the classifier's weights, each of which gives an output
        self.register_buffer("posterior", torch.zeros(posterior, classes, self.pool.width))

    def set_posterior(self, samples: torch.Tensor) -> None:
        self.posterior = samples.to(self.posterior)

    def pooled(self, features: torch.Tensor) -> torch.Tensor:
        return self.pool(self.blocks(features))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Posterior samples × batch × classes."""
        return (
            self.pooled(features) @ (self.classifier.weight + self.posterior).transpose(1, 2)
            + self.classifier.bias
        )
