"""One member: its own copy of the backbone's last blocks, and a head."""

import copy
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import nn

from faultwise.members.network.backbone import Backbone

DETECTORS = 128
PEAK_PATCHES = 4  # the highest of a map, whose mean stands for the whole picture
Pooled = tuple[torch.Tensor, list[torch.Tensor]]  # batch × width, and the patches that were pooled


class SpotPool(nn.Module):
    """Learned detectors, pooled by mean and by maximum: the mean alone dilutes a small defect."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.detectors = nn.ModuleList(
            nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, DETECTORS), nn.ReLU()) for width in widths
        )
        self.width = 2 * DETECTORS * len(widths)

    def forward(self, maps: list[torch.Tensor]) -> Pooled:
        pooled, detected = [], []
        for detect, patches in zip(self.detectors, maps, strict=True):
            found = detect(patches.flatten(0, 2)).view(*patches.shape[:3], DETECTORS)
            pooled += [found.mean((1, 2)), found.amax((1, 2))]
            detected.append(found)
        return torch.cat(pooled, 1), detected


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

    def forward(self, maps: list[torch.Tensor]) -> Pooled:
        pooled, detected = [], []
        for detect, patches in zip(self.detectors, maps, strict=True):
            found = detect(patches.permute(0, 3, 1, 2)).relu()
            rows, columns = map(int, found.shape[2:])
            # As a product, the mean takes a tenth of the time.
            shares = found.new_full((1, rows * columns), 1 / (rows * columns))
            detected.append(found.permute(0, 2, 3, 1))
            mean = shares @ detected[-1].reshape(-1, rows * columns, DETECTORS)
            pooled += [mean.flatten(1), F.max_pool2d(found, (rows, columns)).flatten(1)]
        return torch.cat(pooled, 1), detected


class MeanPool(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.width = widths[-1]

    def forward(self, maps: list[torch.Tensor]) -> Pooled:
        return maps[-1].mean((1, 2)), maps


class Locator(nn.Module):
    """A fault logit at each patch of the finest grid, from the detectors of every grid."""

    def __init__(self, grids: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(grids, DETECTORS, 1))
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, detected: list[torch.Tensor]) -> torch.Tensor:
        fine, *coarse = ((found @ self.weight[grid])[..., 0] for grid, found in enumerate(detected))
        size = [int(side) for side in fine.shape[1:]]
        return sum(
            (F.interpolate(one[:, None], size, mode="bilinear")[:, 0] for one in coarse), fine + self.bias
        )


def peak(maps: torch.Tensor) -> torch.Tensor:
    """Each map's fault logit as a whole: a part is faulty if a few of its patches are."""
    patches = maps.flatten(1)
    return patches.topk(min(PEAK_PATCHES, int(patches.shape[1]))).values.mean(1)


class Head(nn.Module):
    def __init__(
        self, backbone: Backbone, head: str, classes: int, posterior: int = 1, locates: bool = False
    ) -> None:
        super().__init__()
        self.blocks = copy.deepcopy(backbone.blocks)
        self.pool = SpotPool(backbone.widths) if head == "spots" else MeanPool(backbone.widths)
        self.locator = Locator(len(backbone.widths)) if locates and head == "spots" else None
        self.classifier = nn.Linear(self.pool.width, classes)
        # Random weights here would send noise into the pretrained blocks on the first steps.
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)
        self.posterior: torch.Tensor  # changes to the classifier's weights, each of which gives an output
        self.register_buffer("posterior", torch.zeros(posterior, classes, self.pool.width))

    def set_posterior(self, samples: torch.Tensor) -> None:
        self.posterior = samples.to(self.posterior)

    def pooled(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """What the classifier reads and, if this member locates, its maps as batch × rows × columns."""
        pooled, detected = self.pool(self.blocks(features))
        return pooled, self.locator(detected) if self.locator else None

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Logits as posterior samples × batch × classes, and the maps."""
        pooled, maps = self.pooled(features)
        logits = pooled @ (self.classifier.weight + self.posterior).transpose(1, 2) + self.classifier.bias
        if maps is not None:  # a second opinion, which speaks for every fault against the good class
            logits = logits + peak(maps)[:, None] * (torch.arange(self.classifier.out_features) > 0).to(maps)
        return logits, maps
