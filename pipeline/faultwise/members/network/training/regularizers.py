"""Small pieces that the training step can add, each of which favours a smoother function."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn

from faultwise.config.schema import Training

HEAD_BOOST = 2.0  # the head starts from nothing, so it learns faster than the pretrained blocks
NEGLIGIBLE = 1e-3  # a weight below this counts as zero: gradient steps never land on zero exactly


def weights_of(module: nn.Module) -> dict[str, nn.Parameter]:
    """Biases, norms and other vectors are left out: shrinking them smooths nothing."""
    return {name: p for name, p in module.named_parameters() if p.ndim > 1 and name.endswith("weight")}


def make_optimizer(module: nn.Module, settings: Training) -> torch.optim.Optimizer:
    """Either kind shrinks the weights by learning rate × weight decay a step, apart from the gradient."""
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    weights = weights_of(module)
    for name, parameter in module.named_parameters():
        groups.setdefault(("blocks" in name.split("."), name in weights), []).append(parameter)
    rate, decay = settings.learning_rate, settings.weight_decay
    options = [
        {"params": group, "lr": rate * (1 if pretrained else HEAD_BOOST), "weight_decay": decay * decays}
        for (pretrained, decays), group in groups.items()
    ]
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(options, fused=True)
    return DecoupledSGD(options, settings.momentum)


class DecoupledSGD(torch.optim.SGD):
    """torch's SGD adds the decay to the gradient, where momentum would multiply it."""

    def __init__(self, groups: list[dict], momentum: float) -> None:
        super().__init__(
            [g | {"decay": g["weight_decay"], "weight_decay": 0} for g in groups], momentum=momentum
        )
        self.register_step_pre_hook(lambda *_: self._shrink())

    @torch.no_grad()
    def _shrink(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter *= 1 - group["lr"] * group["decay"]


def penalty(weights: Sequence[torch.Tensor], l1: float, l2: float) -> torch.Tensor | float:
    """l1 × Σ|w| + l2 × Σw²."""
    terms = ((l1, torch.abs), (l2, torch.square))
    return sum((strength * size(w).sum() for strength, size in terms if strength for w in weights), 0.0)


def sparsity(module: nn.Module) -> float:
    weights = torch.cat([weight.detach().flatten() for weight in weights_of(module).values()])
    return (weights.abs() < NEGLIGIBLE).float().mean().item()


def with_noise(
    inputs: torch.Tensor, sigma: float | torch.Tensor, noise: torch.Generator | None = None
) -> torch.Tensor:
    return inputs + sigma * torch.empty_like(inputs).normal_(generator=noise)


def with_dropout(inputs: torch.Tensor, rate: float, noise: torch.Generator) -> torch.Tensor:
    """torch's own dropout takes its numbers from one stream, which all threads share."""
    return inputs * torch.empty_like(inputs).bernoulli_(1 - rate, generator=noise) / (1 - rate)


def adversarial(
    inputs: torch.Tensor, loss_of: Callable[[torch.Tensor], torch.Tensor], step: float | torch.Tensor
) -> torch.Tensor:
    """The inputs, each value moved by `step` in the direction that raises the loss."""
    inputs = inputs.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(loss_of(inputs), inputs)
    return inputs.detach() + step * gradient.sign()


@contextmanager
def noisy_weights(
    weights: Sequence[torch.Tensor], share: float, noise: torch.Generator | None = None
) -> Iterator[None]:
    """Gradients taken inside are those at a nearby point, which steers towards wide minima."""
    clean = [(weight, weight.detach().clone()) for weight in weights] if share else []
    for weight, original in clean:
        weight.data.copy_(with_noise(original, share * original.std(), noise))
    yield
    for weight, original in clean:
        weight.data.copy_(original)
