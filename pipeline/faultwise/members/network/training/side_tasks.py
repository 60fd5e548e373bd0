"""Multi-task learning: further label columns, predicted in training only."""

from contextlib import suppress

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from faultwise.dataset.classes import MAX_CLASSES
from faultwise.dataset.samples import Samples
from faultwise.dataset.tables import fold
from faultwise.errors import InputError, some

FEWEST_LEVELS = 10  # numbers with more distinct values than this are a quantity, and not classes


def side_targets(samples: Samples, columns: list[str]) -> list[torch.Tensor]:
    """Per column, class numbers with -1 for an empty cell, or standardised quantities with NaN."""
    targets = []
    for name in columns:
        if fold(name) not in (present := samples.entries[0].part.columns):
            known = some(present, 10) or "none"
            raise InputError(
                f"training.tasks: {samples.listing.origin} has no column {name}. It has {known}."
            )
        targets.append(
            _encode([fold(entry.part.columns.get(fold(name), "")) for entry in samples.entries], name)
        )
    return targets


def _encode(cells: list[str], name: str) -> torch.Tensor:
    levels = {level: number for number, level in enumerate(sorted(set(cells) - {""}))}
    if len(levels) > FEWEST_LEVELS:
        with suppress(ValueError):
            values = np.array([float(cell.replace(",", ".") or "nan") for cell in cells])
            return torch.tensor((values - np.nanmean(values)) / np.nanstd(values), dtype=torch.float32)
    if not 2 <= len(levels) <= MAX_CLASSES:
        raise InputError(f"training.tasks: {name} must hold numbers, or 2 to {MAX_CLASSES} classes.")
    return torch.tensor([levels.get(cell, -1) for cell in cells])


class SideTasks(nn.Module):
    def __init__(self, width: int, targets: list[torch.Tensor]) -> None:
        super().__init__()
        self.targets = targets
        sizes = [1 if target.is_floating_point() else int(target.max()) + 1 for target in targets]
        self.heads = nn.ModuleList(nn.Linear(width, size) for size in sizes)

    def loss(self, pooled: torch.Tensor, indices: np.ndarray) -> torch.Tensor:
        total = pooled.new_zeros(())
        for head, column in zip(self.heads, self.targets, strict=True):
            guess, target = head(pooled), column[indices].to(pooled.device)
            if target.is_floating_point():
                total += F.smooth_l1_loss(guess[~target.isnan(), 0], target[~target.isnan()], reduction="sum")
            else:
                total += F.cross_entropy(guess, target, ignore_index=-1, reduction="sum")
        return total / len(indices)
