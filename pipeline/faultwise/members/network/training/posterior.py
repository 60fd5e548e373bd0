"""Uncertainty from one member: fixed draws of its last layer, so that predictions stay repeatable."""

import torch
from torch import nn

DRAWS = 16  # in mirrored pairs, which leave the mean logit as it was
PRIOR_PRECISIONS = torch.logspace(-1, 4, 21, dtype=torch.float64)


def dropout_draws(classifier: nn.Linear, rate: float) -> torch.Tensor:
    """Monte Carlo dropout, with the masks drawn once: draws × classes × width, to add to the weights."""
    kept = torch.rand(DRAWS // 2, 1, classifier.in_features) >= rate
    change = classifier.weight.detach().cpu() * (kept / (1 - rate) - 1)
    return torch.cat([change, -change])


def laplace_draws(classifier: nn.Linear, pooled: torch.Tensor, count: int = DRAWS) -> torch.Tensor:
    """Draws from a Gaussian about the trained weights, with the loss's curvature as its precision.

    The curvature is factored into the inputs' and the classes' parts (Kronecker), and the prior's
    precision is the one with the highest evidence.
    """
    probabilities = classifier(pooled).softmax(1).detach().cpu().double()
    inputs, weights = pooled.cpu().double(), classifier.weight.detach().cpu().double()
    classes = (torch.diag(probabilities.sum(0)) - probabilities.T @ probabilities) / len(inputs)
    (class_sizes, class_axes), (input_sizes, input_axes) = map(
        torch.linalg.eigh, (classes, inputs.T @ inputs)
    )
    curvature = torch.outer(class_sizes, input_sizes).clamp(min=0)
    prior = min(PRIOR_PRECISIONS, key=lambda p: p * weights.square().sum() + (curvature / p).log1p().sum())
    noise = torch.randn(count // 2, *curvature.shape, dtype=torch.float64) / (curvature + prior).sqrt()
    change = (class_axes @ noise @ input_axes.T).float()
    return torch.cat([change, -change])
