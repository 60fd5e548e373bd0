"""Where the network runs, and in which precision."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn

from faultwise.errors import InputError


def pick_device(name: str = "auto") -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(device for device, there in present.items() if there)
    if not present[name]:
        raise InputError(f"training.device is {name}, but torch finds no such device here. Use auto or cpu.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def repeatable() -> AbstractContextManager[Any]:
    """cuDNN's defaults vary between runs, and round temperatures to 10 bits."""
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)


def place(module: nn.Module, device: torch.device) -> nn.Module:
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = channels_last(layer.weight.data)
    return module.to(device)


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    """The layout in which convolutions run fastest, also for a single channel, where it is ambiguous."""
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
