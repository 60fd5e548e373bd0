"""What members train on: the trunk's output for each view of each sample."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import cast

import numpy as np
import torch
from torch import nn

from faultwise.config.schema import Config
from faultwise.dataset.samples import Samples
from faultwise.formats.frame import Frame
from faultwise.members.network.backbone import Backbone, pretrained_backbone
from faultwise.members.network.devices import (
    has_bfloat16,
    laid_out,
    pick_device,
    place,
    precision,
    side_by_side,
)
from faultwise.members.network.layers import chunk_size, chunks
from faultwise.members.network.outputs import Encoder
from faultwise.members.network.training.locating import Marks, marked_patches
from faultwise.members.network.training.store import Key, Store
from faultwise.parallel import batched, in_parallel
from faultwise.sensors.image.augmentation import ImageAugmentation
from faultwise.sensors.interface import Augmentation
from faultwise.tracker import Tracker

FEW_DEFECTS = 20  # below which the members that model good parts matter most, and get richer patches


class Features:
    """A frozen trunk is run once for a few views. Without one, the views are drawn afresh each epoch."""

    def __init__(
        self,
        samples: Samples,
        augmentation: Augmentation,
        backbone: Backbone,
        config: Config,
        tracker: Tracker,
    ) -> None:
        self.samples, self.augmentation, self.backbone = samples, augmentation, backbone
        self.device, views = pick_device(config.training.device), config.training.views_used
        # bfloat16 keeps 8 bits, so it never touches the pixels themselves.
        self.mixed = config.training.mixed_precision and has_bfloat16(self.device) and not backbone.whole
        self.fresh = backbone.whole and augmentation.variants > views > 1
        self.views = 2 if self.fresh else int(min(views, augmentation.variants))
        self.store, self.counts = Store(self.device), np.zeros(len(samples), int)
        self.marks: dict[Key, torch.Tensor] = {}  # of the samples that have a mask
        self.rounded = Store(torch.device("cpu"))
        self._trunk = _with_exact_first_layer(place(backbone.trunk, self.device))
        place(backbone.blocks, self.device)
        views_now = range(self.views - self.fresh)
        self._fill(views_now, views_now, tracker.steps(range(len(samples)), "Frozen layers"))

    @classmethod
    def of(cls, samples: Samples, augmentation: Augmentation, config: Config, tracker: Tracker) -> "Features":
        torch.manual_seed(config.seed)  # for a backbone that is not pretrained
        few = samples.settings.kind == "image" and np.count_nonzero(~samples.reference) < FEW_DEFECTS
        deep = bool(few) and samples.classes.has_good and config.training.pretraining == "none"
        backbone = pretrained_backbone(config.network, augmentation.preparation.picture_shape, deep)
        return cls(samples, augmentation, backbone, config, tracker)

    def start_epoch(self, epoch: int) -> None:
        if self.fresh:
            self._fill([1], [epoch], range(len(self.samples)))

    def batch(
        self, indices: np.ndarray, rng: np.random.Generator, faulty: dict[int, np.ndarray] | None = None
    ) -> tuple[torch.Tensor, Marks]:
        """One window of each sample, in a random view, and their masks in that view.

        `faulty` gives the chance of each window, for samples whose windows are not alike.
        """
        views, windows = (
            rng.integers(self.fresh, self.views, len(indices)),
            rng.integers(self.counts[indices]),
        )
        for position, index in enumerate(indices.tolist()):
            if faulty and index in faulty:
                windows[position] = rng.choice(len(faulty[index]), p=faulty[index])
        chosen = zip(views, indices, windows, strict=True)
        stored = (self.store.get((view, index), window, 1) for view, index, window in chosen)
        marks = [self.marks.get(key) for key in zip(views, indices, strict=True)]
        return laid_out(self._joined(stored, torch.bfloat16 if self.mixed else torch.float32)), marks

    def plain(self, indices: Iterable[int]) -> Iterator[torch.Tensor]:
        """Every window of the samples, unaugmented, in chunks."""
        for some in batched(indices, chunk_size(prod(self.store.shape), self.device)):
            stored = (self.store.get((0, index), 0, self.counts[index]) for index in some)
            yield from chunks(self._joined(stored, torch.float32), self.device)

    def patches(self, index: int) -> np.ndarray:
        """Those of all of a sample's windows, as patches × channels."""
        if (0, index) in self.rounded:
            return self.rounded.get((0, index), 0, self.counts[index]).flatten(0, 1).float().numpy()
        return (
            self.backbone.patches(torch.cat(list(self.plain([index])))).flatten(0, 1).detach().cpu().numpy()
        )

    def add_rounded(self, graph: Encoder) -> None:
        """Half of the samples then give their patches as this graph does, so that both forms are usual."""

        def patches(index: int) -> np.ndarray:
            return graph.run(self.augmentation.pictures(self.samples[index], index, [0])[0])[1]

        # In no rhythm that a list of labels could share.
        half = [index for index in range(len(self.samples)) if index.bit_count() % 2]
        for index, found in zip(half, in_parallel(patches, half), strict=True):
            self.rounded.put((0, index), torch.from_numpy(found).half())

    def _joined(self, stored: Iterable[torch.Tensor], kind: torch.dtype) -> torch.Tensor:
        return torch.cat([windows.to(self.device, kind) for windows in stored]).movedim(-1, 1)

    def _fill(self, slots: Sequence[int], views: Sequence[int], indices: Iterable[int]) -> None:
        def encode(some: list[int]) -> list[tuple[tuple[int, int], torch.Tensor]]:
            pictures = [self.augmentation.pictures(self.samples[index], index, views) for index in some]
            return [
                ((slot, index), windows)
                for slot, view in zip(slots, zip(*pictures, strict=True), strict=True)
                # The plain view stays exact, since thresholds are set on it.
                for index, windows in zip(some, self._encoded(view, self.mixed and slot > 0), strict=True)
            ]

        for index in np.flatnonzero(self.samples.masked).tolist():
            frame, mask = cast(Frame, self.samples[index]), self.samples.mask(index)
            marks = cast(ImageAugmentation, self.augmentation).marks(frame, mask, index, views)
            for slot, mark in zip(slots, marks, strict=True):
                self.marks[slot, index] = marked_patches(mark, self.backbone).to(self.device)
        jobs = batched(indices, chunk_size(prod(self.backbone.cut.shape), self.device))
        for job in side_by_side(encode, jobs, self.device):
            for key, windows in job:
                self.store.put(key, windows)
                self.counts[key[1]] = len(windows)

    @torch.no_grad()
    def _encoded(self, pictures: Sequence[np.ndarray], mixed: bool) -> Sequence[torch.Tensor]:
        """Each sample's features with their channels last, so that a batch needs no reordering."""
        with precision(self.device, mixed):
            parts = [
                self._trunk(chunk)
                for chunk in chunks(torch.from_numpy(np.concatenate(pictures)), self.device)
            ]
        features = torch.cat(parts).movedim(1, -1)
        if not self.backbone.whole:  # half precision is ample for features, but not for temperatures
            features = features.half().nan_to_num()
        return features.split([len(windows) for windows in pictures])


def _with_exact_first_layer(trunk: nn.Module) -> nn.Module:
    trunk = copy.deepcopy(trunk)
    if first := next((layer for layer in trunk.modules() if isinstance(layer, nn.Conv2d)), None):
        convolve = first.forward

        def exactly(input: torch.Tensor) -> torch.Tensor:
            with precision(input.device, False):
                return convolve(input)

        first.forward = exactly  # type: ignore[method-assign]
    return trunk
