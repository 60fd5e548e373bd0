"""Label smoothing that stays right under class imbalance.

Classes are balanced by sampling, or by weighting each sample's loss. torch's own `weight=` would also
weight the smoothed share, until the best answer for a certainly good part is 50/50.
"""

import torch
import torch.nn.functional as F


def smoothed_loss(logits: torch.Tensor, labels: torch.Tensor, rho: float) -> torch.Tensor:
    """Each sample's cross-entropy against 1 − ρ on its class and ρ shared among the others."""
    classes = logits.shape[1]
    # torch spreads its smoothing over all K classes; rho is the share that goes to the other K - 1.
    smoothing = rho * classes / (classes - 1)
    return F.cross_entropy(logits, labels, label_smoothing=smoothing, reduction="none")
