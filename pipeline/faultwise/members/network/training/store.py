"""Holds features in memory while they fit, and in a temporary file beyond that."""

import tempfile
import threading
import weakref
from functools import cached_property
from typing import IO

import torch

MEMORY_BYTES = 2**30
Key = tuple[int, int]  # a view and a sample


class Store:
    """Tensors of windows × one shape. The file is read and not mapped, so its pages never count as ours."""

    def __init__(self, device: torch.device) -> None:
        self.room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else MEMORY_BYTES
        self.held: dict[Key, torch.Tensor] = {}
        self.offsets: dict[Key, int] = {}
        self.lock = threading.Lock()

    def put(self, key: Key, windows: torch.Tensor) -> None:
        """A key that is given again must bring as many windows as before."""
        self.shape, self.kind, self.window_bytes = windows.shape[1:], windows.dtype, windows[0].nbytes
        if key in self.held or (key not in self.offsets and windows.nbytes <= self.room):
            self.room -= 0 if key in self.held else windows.nbytes
            self.held[key] = windows.clone(memory_format=torch.contiguous_format)
        else:
            self._file.seek(self.offsets.setdefault(key, self._file.seek(0, 2)))
            self._file.write(windows.cpu().contiguous().numpy().data)

    def __contains__(self, key: Key) -> bool:
        return key in self.held or key in self.offsets

    def get(self, key: Key, first: int, count: int) -> torch.Tensor:
        if key in self.held:
            return self.held[key][first : first + count]
        windows = torch.empty(count, *self.shape, dtype=self.kind)
        with self.lock:
            self._file.seek(self.offsets[key] + first * self.window_bytes)
            self._file.readinto(windows.numpy().data)  # type: ignore[attr-defined]
        return windows

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the store)
        weakref.finalize(self, file.close)
        return file
