"""Where the network runs, and in which precision."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from faultwise.errors import InputError
from faultwise.parallel import R, T, in_parallel

# torch's switches are global, and several threads score.
_switching = threading.RLock()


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


def precision(device: torch.device, mixed: bool) -> torch.autocast:
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, enabled=mixed)


def side_by_side(work: Callable[[T], R], items: Iterable[T], device: torch.device) -> Iterator[R]:
    """As `map`, with each job on one core. Its sums then have one order, however many cores there are.

    A GPU takes the jobs in turn, and a lone job has all cores. No job may enter `repeatable` again.
    """
    with repeatable(), ExitStack() as restore:
        if device.type != "cpu" or (isinstance(items, Sized) and len(items) == 1):
            yield from map(work, items)
        else:
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            yield from in_parallel(work, items)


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
