"""Prepared samples, as every kind of member takes them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

EXAMPLES = "examples.npz"  # a few training samples, kept with the model to check its exports on


@dataclass(frozen=True)
class Prepared:
    pictures: np.ndarray  # windows × channels × height × width
    descriptors: dict[str, np.ndarray]
    vitals: np.ndarray
    doubt: str = ""  # why it goes to review whatever its scores
    digest: str = ""


def stack_descriptors(descriptors: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.stack([row[name] for row in descriptors]) for name in descriptors[0]}


def pack_examples(examples: Sequence[Prepared]) -> bytes:
    arrays: dict[str, Any] = {
        f"{number}/{name}": array
        for number, one in enumerate(examples)
        for name, array in {"pictures": one.pictures, "vitals": one.vitals, **one.descriptors}.items()
    }
    np.savez(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def unpack_examples(packed: bytes) -> list[Prepared]:
    examples: dict[str, dict[str, np.ndarray]] = {}
    for key, array in np.load(io.BytesIO(packed), allow_pickle=False).items():
        number, name = key.split("/")
        examples.setdefault(number, {})[name] = array
    return [Prepared(one.pop("pictures"), one, one.pop("vitals")) for one in examples.values()]


def pool_windows(logits: np.ndarray, counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """From … × windows × classes to … × samples × classes.

    Averaging in the exponent lets one clearly faulty window count for more than many quiet ones.
    """
    centred = logits.astype(np.float64) - logits.mean(-1, keepdims=True)
    starts = np.cumsum(counts) - counts
    return np.logaddexp.reduceat(centred, starts, axis=-2) - np.log(counts)[:, None]
