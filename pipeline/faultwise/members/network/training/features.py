"""What members train on: the trunk's output for each view of each sample."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from faultwise.config.schema import Config
from faultwise.dataset.samples import Samples
from faultwise.members.network.backbone import Backbone, pretrained_backbone
from faultwise.members.network.devices import laid_out, pick_device, place, repeatable
from faultwise.members.network.layers import chunks
from faultwise.parallel import batched
from faultwise.sensors.interface import Augmentation
from faultwise.tracker import Tracker

MEMORY_BYTES = 2**30  # a larger store goes to a temporary file
SAMPLES_AT_ONCE = 32


class Features:
    """A frozen trunk is run once for a few views. Without one, the views are drawn afresh each epoch."""

    def __init__(
        self,
        samples: Samples,
        augmentation: Augmentation,
        backbone: Backbone,
        views: int,
        device: torch.device,
        tracker: Tracker,
    ) -> None:
        self.samples, self.augmentation, self.backbone, self.device = samples, augmentation, backbone, device
        place(backbone.trunk, device)
        self.counts = np.array([len(augmentation.pictures(sample, 0, [0])[0]) for sample in samples])
        self.starts = np.cumsum(self.counts) - self.counts
        self.fresh = backbone.whole and augmentation.variants > views > 1
        self.views = 2 if self.fresh else int(min(views, augmentation.variants))
        example = next(self._encoded(0, [0]))[0]
        # Half precision is ample for features, but not for temperatures.
        kind = torch.float32 if backbone.whole else torch.float16
        self.store = _allocate((self.views, int(self.counts.sum()), *example.shape), kind, device)
        for view in range(self.views):
            indices = tracker.steps(range(len(samples)), f"Frozen layers, view {view + 1} of {self.views}")
            self._fill(view, view, indices)

    @classmethod
    def of(cls, samples: Samples, augmentation: Augmentation, config: Config, tracker: Tracker) -> "Features":
        device = pick_device(config.training.device)
        torch.manual_seed(config.seed)  # for a backbone that is not pretrained
        backbone = pretrained_backbone(config.network, augmentation.preparation.picture_shape)
        return cls(samples, augmentation, backbone, config.training.views_used, device, tracker)

    def start_epoch(self, epoch: int) -> None:
        if self.fresh:
            self._fill(1, epoch, range(len(self.samples)))

    def draw(
        self, indices: np.ndarray, rng: np.random.Generator, kind: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """One window of each sample, in a random view."""
        views = rng.integers(self.fresh, self.views, len(indices))
        rows = self.starts[indices] + rng.integers(self.counts[indices])
        return laid_out(self.store[views, rows].to(self.device, kind))

    def plain(self, indices: np.ndarray) -> Iterator[torch.Tensor]:
        """Every window of the samples, unaugmented, in chunks."""
        for part in np.array_split(indices, 1 + len(indices) // (8 * SAMPLES_AT_ONCE)):
            rows = np.concatenate([self.starts[index] + np.arange(self.counts[index]) for index in part])
            yield from chunks(self.store[0, rows], self.device)

    def patches(self, index: int) -> np.ndarray:
        """Those of all of a sample's windows, as patches × channels."""
        windows = self.store[0, self.starts[index] : self.starts[index] + self.counts[index]]
        return self.backbone.patches(windows.float()).flatten(0, 1).cpu().numpy()

    def _fill(self, slot: int, view: int, indices: Iterable[int]) -> None:
        row, largest = 0, torch.finfo(self.store.dtype).max
        for features in self._encoded(view, indices):
            self.store[slot, row : row + len(features)] = features.clamp(-largest, largest)
            row += len(features)

    @torch.no_grad()
    def _encoded(self, view: int, indices: Iterable[int]) -> Iterator[torch.Tensor]:
        pictures = (self.augmentation.pictures(self.samples[index], index, [view])[0] for index in indices)
        for some in batched(pictures, SAMPLES_AT_ONCE):
            for chunk in chunks(torch.from_numpy(np.concatenate(some)), self.device):
                with repeatable():
                    features = self.backbone.trunk(chunk)
                yield features


def _allocate(shape: tuple[int, ...], kind: torch.dtype, device: torch.device) -> torch.Tensor:
    """Views × rows × the features' shape, laid out channels last so that a batch needs no reordering."""
    order = (0, 1, 3, 4, 2) if len(shape) == 5 else tuple(range(len(shape)))
    stored, size = [shape[axis] for axis in order], int(np.prod(shape)) * kind.itemsize
    on_card = device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 2
    if on_card or size <= MEMORY_BYTES:
        store = torch.empty(stored, dtype=kind, device=device)
    else:
        with tempfile.TemporaryFile() as file:
            for _ in range(0, size, 2**24):  # a full disk is an error here, but a crash once mapped
                file.write(bytes(2**24))
            store = torch.from_numpy(np.memmap(file, np.uint8, shape=size)).view(kind).view(stored)
    return store.permute(np.argsort(order).tolist())
