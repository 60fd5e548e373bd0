"""The network's members on their shared trunk."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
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
        self.backbone, self.trunk, self.members = backbone, backbone.trunk, nn.ModuleList(members)
        self.eval()

    @torch.inference_mode()
    def run(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Logits as answers × pictures × classes, and the trunk's patches.

        There is an answer for every draw of every snapshot of every member.
        """
        logits, patches = [], []
        with repeatable():
            for features in self._shared(pictures):
                logits.append(torch.cat([member(features) for member in self.members]))
                patches.append(self.backbone.patches(features))
        return torch.cat(logits, 1).cpu().numpy(), np.concatenate(patches)

    @torch.inference_mode()
    def evidence_maps(
        self, pictures: np.ndarray, target: np.ndarray, chosen: slice
    ) -> tuple[np.ndarray, float]:
        """Each pixel's evidence for the mix of logits `target`, and the mix itself."""
        members = list(self.members)[chosen]
        maps, margins = [], []
        for features in self._shared(pictures):
            mix, total = features.new_tensor(target), features.new_zeros(())
            for one in cast(list[Member], members):
                grids = one.blocks(features)
                margins.append((one.classifier(one.pool(grids)) @ mix).mean().item())
                spread = one.pool.spread_out(grids, mix @ one.classifier.weight)
                total = sum((self._enlarged(grid) for grid in spread), start=total)
            maps.append(total / len(members))
        return torch.cat(maps).cpu().numpy(), float(np.mean(margins))

    def _shared(self, pictures: np.ndarray) -> Iterator[torch.Tensor]:
        return map(self.trunk, chunks(torch.from_numpy(pictures), next(self.parameters()).device))

    def _enlarged(self, grid: torch.Tensor) -> torch.Tensor:
        """A map of patches at the pictures' size."""
        height, width = self.cut.shape[1:]
        padded = cast(Any, self.trunk)[0].size
        large = F.interpolate(grid[:, None], padded, mode="bilinear")[:, 0]
        # A padded convolution centres each cell on its first pixel, and one that cuts tiles does not.
        stem = next((layer for layer in self.modules() if isinstance(layer, nn.Conv2d)), None)
        offset = padded[1] // grid.shape[2] // 2 if stem and stem.padding != (0, 0) else 0
        return F.pad(large, (0, offset, 0, offset), "replicate")[
            :, offset : offset + height, offset : offset + width
        ]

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
