"""The network's members on their shared trunk. Without defects to learn from, there is only the trunk."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from faultwise.members.network.backbone import Backbone, Cut, blank_backbone
from faultwise.members.network.devices import laid_out, pick_device, place, repeatable, works
from faultwise.members.network.head import Head

CHUNK_VALUES = 2**18  # pictures go through in chunks that stay in the processor's cache


def chunk_size(values: int, device: torch.device) -> int:
    """How many pictures of so many values make a chunk."""
    return max(2, CHUNK_VALUES * (1 if device.type == "cpu" else 16) // values)


def chunks(tensor: torch.Tensor, device: torch.device) -> Iterator[torch.Tensor]:
    for chunk in tensor.split(chunk_size(tensor[0].numel(), device)):
        yield laid_out(chunk.to(device).float())


class Layers(nn.Module):
    def __init__(self, backbone: Backbone, members: Sequence[Head], head: str, classes: int) -> None:
        super().__init__()
        self.cut, self.head, self.classes = backbone.cut, head, classes
        self.backbone, self.trunk, self.members = backbone, backbone.trunk, nn.ModuleList(members)
        self.eval()

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Logits as outputs × pictures × classes, the trunk's patches, and any maps, as the members' mean.

        There is an output for every posterior sample of every snapshot of every member.
        """
        features = self.trunk(pictures)
        patches = self.backbone.patches(features)
        if not self.members:
            return features.new_zeros(0, features.shape[0], self.classes), patches
        logits, maps = zip(*(member(features) for member in self.members), strict=True)
        return torch.cat(logits), patches, *([torch.stack(maps).mean(0)] if self.locates else [])

    @property
    def locates(self) -> bool:
        return any(member.locator for member in self.members)

    def on(self, device: str) -> "Layers":
        """Moves it to the device that training.device names or, where there is none, to the best one."""
        place(self, pick_device(device if device != "auto" and works(device) else "auto"))
        return self

    @torch.inference_mode()
    def run(self, pictures: np.ndarray) -> tuple[np.ndarray, ...]:
        parts = chunks(torch.from_numpy(pictures), next(self.parameters()).device)
        with repeatable():
            logits, *others = zip(*map(self, parts), strict=True)
        return torch.cat(logits, 1).cpu().numpy(), *(torch.cat(one).cpu().numpy() for one in others)

    @repeatable()
    def evidence_maps(
        self, pictures: np.ndarray, target: np.ndarray, chosen: slice
    ) -> tuple[np.ndarray, float]:
        """Each pixel's evidence for the mix of logits `target`, and the mix itself.

        Evidence is the gradient times a patch's departure from the picture's mean, at the trunk's output.
        Later layers respond beside a defect as much as on it.
        """
        maps, margins, arrange = [], [], self.backbone.blocks[-1]
        for chunk in chunks(torch.from_numpy(pictures), next(self.parameters()).device):
            features = self.trunk(chunk).detach().requires_grad_()
            logits = torch.cat([member(features)[0] for member in list(self.members)[chosen]]).mean(0)
            margins.append(logits @ features.new_tensor(target))
            (gradient,) = torch.autograd.grad(margins[-1].sum(), features)
            pair = (features.detach(), gradient)
            patches, slopes = (
                one.permute(0, 2, 3, 1) if self.backbone.whole else arrange(one)[0] for one in pair
            )
            grid = ((patches - patches.mean((1, 2), keepdim=True)) * slopes).sum(-1)
            maps.append(self._enlarged(64 * F.avg_pool2d(grid, 8) if self.backbone.whole else grid))
        return torch.cat(maps).cpu().numpy(), torch.cat(margins).mean().item()

    def _enlarged(self, grid: torch.Tensor) -> torch.Tensor:
        """A map of patches at the pictures' size."""
        height, width = self.cut.shape[1:]
        padded = cast(Any, self.trunk)[0].size
        large = F.interpolate(grid[:, None], padded, mode="bilinear")[:, 0]
        # A padded convolution centres each cell on its first pixel, and one that cuts tiles does not.
        stem = next((layer for layer in self.modules() if isinstance(layer, nn.Conv2d)), None)
        shifted = stem and stem.padding != (0, 0) and not self.backbone.whole
        offset = padded[1] // grid.shape[2] // 2 if shifted else 0
        return F.pad(large, (0, offset, 0, offset), "replicate")[
            :, offset : offset + height, offset : offset + width
        ]

    def state(self) -> dict[str, Any]:
        weights = {name: tensor.cpu().contiguous().numpy() for name, tensor in self.state_dict().items()}
        shape = {"head": self.head, "members": len(self.members), "classes": self.classes}
        shape["posterior"] = len(self.get_buffer("members.0.posterior")) if self.members else 0
        return {"cut": asdict(self.cut), **shape, **weights}

    @classmethod
    def restore(
        cls, cut: dict[str, Any], head: str, members: int, classes: int, posterior: int, **weights: Any
    ) -> "Layers":
        with torch.random.fork_rng([]):  # building draws weights, and the caller's stream is not ours
            backbone = blank_backbone(Cut(**cut))
            locates = "members.0.locator.weight" in weights
            heads = [Head(backbone, head, classes, posterior, locates) for _ in range(members)]
            network = cls(backbone, heads, head, classes)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network.on("cpu")
