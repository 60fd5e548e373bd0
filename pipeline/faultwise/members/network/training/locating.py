"""What a member's map learns from: the labels and, where there are any, the masks."""

import numpy as np
import torch
import torch.nn.functional as F

from faultwise.members.network.backbone import Backbone
from faultwise.members.network.head import peak

Marks = list[torch.Tensor | None]  # for each sample of a batch, which patches its mask touches
TOUCHED = 0.25  # of the most that a mask covers of any pixel, which is little for a hairline that was shrunk


def marked_patches(mark: np.ndarray, backbone: Backbone) -> torch.Tensor:
    """From a picture's pixels to the map's patches. A padded convolution centres each on its first pixel."""
    mark = np.pad(mark, [(0, more) for more in np.subtract(backbone.padded, mark.shape)])
    for axis, count in enumerate(backbone.grid):
        starts = (np.arange(count) - 0.5).clip(0) * mark.shape[axis] / count
        mark = np.maximum.reduceat(mark, starts.astype(int), axis)
    return torch.from_numpy(mark > TOUCHED * mark.max())


def peak_loss(maps: torch.Tensor, faulty: torch.Tensor, rho: float) -> torch.Tensor:
    """Multiple-instance learning: a label speaks only of a map's highest patches."""
    return F.binary_cross_entropy_with_logits(peak(maps), torch.where(faulty, 1 - rho, rho))


def mask_loss(maps: torch.Tensor, faulty: torch.Tensor, marks: Marks) -> torch.Tensor:
    """A good part is sound all over, and a defect without a mask says nothing.

    A picture's marked patches count as much as all its others, so a small defect teaches as a large one does.
    """
    blank = torch.zeros_like(maps[0], dtype=torch.bool)
    marked = torch.stack([blank if mark is None else mark for mark in marks])
    sound = ~marked & (marked.any(2).any(1) | ~faulty)[:, None, None]
    weights = marked / marked.sum((1, 2), True).clamp(min=1) + sound / sound.sum((1, 2), True).clamp(min=1)
    return F.binary_cross_entropy_with_logits(maps, marked.float(), weights, reduction="sum") / len(maps)
