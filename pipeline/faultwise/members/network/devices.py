"""Where the network runs, and in which precision."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from faultwise.errors import InputError

_switching = (
    threading.RLock()
)  # torch's switches are global, and heatmaps are drawn beside the scoring thread


def pick_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device(next(filter(works, ("cuda", "mps", "cpu"))))
    if not works(name):
        raise InputError(f"training.device is {name}, but torch cannot use one here. Use auto or cpu.")
    return torch.device(name)


def works(name: str) -> bool:
    if name != "cuda":
        return name == "cpu" or torch.backends.mps.is_available()
    try:
        # A card that is older than torch's kernels counts as available, and fails at its first operation.
        return torch.cuda.is_available() and bool(torch.ones(1, device=name).item())
    except RuntimeError:
        return False


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def repeatable() -> Iterator[None]:
    """cuDNN's defaults vary between runs, and TF32 rounds temperatures to 10 bits."""
    # Not cudnn.flags, which raises once the caller has set a precision for one kind of operation.
    cudnn = torch.backends.cudnn
    switches = (
        (cudnn, "benchmark", False),
        (cudnn, "deterministic", True),
        (cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    )
    with _switching, ExitStack() as restore:
        for owner, name, value in switches:
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def place(module: nn.Module, device: torch.device) -> nn.Module:
    for layer in module.to(device).modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = laid_out(layer.weight.data)
    return module


def laid_out(tensor: torch.Tensor) -> torch.Tensor:
    """Channels last, where convolutions run fastest, also for a single channel, where it is ambiguous."""
    if tensor.device.type == "mps":  # there, BatchNorm's gradient is wrong in that layout (pytorch 175189)
        return tensor.contiguous()
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
