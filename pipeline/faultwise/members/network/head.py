"""One member: its own copy of the backbone's last blocks, and a head."""

import copy

import torch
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


class MeanPool(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.width = widths[-1]

    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        return maps[-1].mean((1, 2))


class Head(nn.Module):
    def __init__(self, backbone: Backbone, head: str, dropout: float, classes: int, draws: int = 1) -> None:
        super().__init__()
        self.blocks = copy.deepcopy(backbone.blocks)
        self.pool = SpotPool(backbone.widths) if head == "spots" else MeanPool(backbone.widths)
        # After the last BatchNorm, whose statistics dropout would otherwise shift.
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(self.pool.width, classes)
        # Random weights here would send noise into the pretrained blocks on the first steps.
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)
        self.posterior: torch.Tensor  # changes to the classifier's weights, each of which gives an answer
        self.register_buffer("posterior", torch.zeros(draws, classes, self.pool.width))

    def set_posterior(self, draws: torch.Tensor) -> None:
        self.posterior = draws.to(self.posterior)

    def pooled(self, features: torch.Tensor) -> torch.Tensor:
        return self.dropout(self.pool(self.blocks(features)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Draws × batch × classes."""
        return (
            self.pooled(features) @ (self.classifier.weight + self.posterior).transpose(1, 2)
            + self.classifier.bias
        )
