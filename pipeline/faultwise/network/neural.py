"""The network's members on their shared trunk."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import nn

from faultwise.network.backbone import Backbone, Cut, blank_backbone
from faultwise.network.devices import channels_last, pick_device, place, repeatable
from faultwise.network.member import Member

CHUNK_VALUES = 2**18  # pictures go through in chunks that stay in the processor's cache


def chunks(tensor: torch.Tensor, device: torch.device) -> Iterator[torch.Tensor]:
    values = CHUNK_VALUES * (1 if device.type == "cpu" else 16)
    for chunk in tensor.split(max(2, values // tensor[0].numel())):
        yield channels_last(chunk.to(device).float())


class Network(nn.Module):
    def __init__(self, backbone: Backbone, members: Sequence[Member], head: str) -> None:
        super().__init__()
        self.cut, self.head, self.classes = backbone.cut, head, members[0].classifier.out_features
        self.trunk, self.members = backbone.trunk, nn.ModuleList(members)
        self.eval()

    @torch.inference_mode()
    def logits(self, pictures: np.ndarray) -> np.ndarray:
        """Answers × pictures × classes: every draw of every snapshot of every member."""
        device = next(self.parameters()).device
        with repeatable():
            shared = map(self.trunk, chunks(torch.from_numpy(pictures), device))
            logits = [torch.cat([member(features) for member in self.members]) for features in shared]
        return torch.cat(logits, 1).cpu().numpy()

    def state(self) -> dict[str, Any]:
        weights = {name: tensor.cpu().contiguous().numpy() for name, tensor in self.state_dict().items()}
        shape = {"head": self.head, "members": len(self.members), "classes": self.classes}
        shape["draws"] = len(self.get_buffer("members.0.draws"))
        return {"cut": asdict(self.cut), **shape, **weights}

    @classmethod
    def restore(
        cls, cut: dict[str, Any], head: str, members: int, classes: int, draws: int, **weights: Any
    ) -> "Network":
        with torch.random.fork_rng([]):  # building draws weights, and the caller's stream is not ours
            backbone = blank_backbone(Cut(**cut))
            network = cls(
                backbone, [Member(backbone, head, 0.0, classes, draws) for _ in range(members)], head
            )
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        place(network, pick_device())
        return network
