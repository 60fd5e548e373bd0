"""Uncertainty from one member: posterior samples of its last layer, fixed so that predictions repeat."""

import torch
from torch import nn

SAMPLES = 16  # in mirrored pairs, which leave the mean logit as it was
PRIOR_PRECISIONS = torch.logspace(-1, 4, 21, dtype=torch.float64)


def dropout_samples(classifier: nn.Linear, rate: float) -> torch.Tensor:
    """Monte Carlo dropout, with the masks drawn once: samples × classes × width, to add to the weights."""
    kept = torch.rand(SAMPLES // 2, 1, classifier.in_features) >= rate
    change = classifier.weight.detach().cpu() * (kept / (1 - rate) - 1)
    return torch.cat([change, -change])


def laplace_samples(classifier: nn.Linear, pooled: torch.Tensor, count: int = SAMPLES) -> torch.Tensor:
    """Samples of a Gaussian about the trained weights, with the loss's curvature as its precision.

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
