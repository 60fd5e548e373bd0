"""The network's members on their shared trunk. Without defects to learn from, there is only the trunk."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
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
        self.frozen = backbone.blocks if backbone.cut.deep_patches else None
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
