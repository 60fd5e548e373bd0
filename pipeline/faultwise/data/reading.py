"""One way in for every sample, in training and in prediction."""

from pathlib import Path
from typing import Any

import numpy as np

from faultwise.config import Data
from faultwise.data import images
from faultwise.errors import InputError, UnusableSample

Source = Path | np.ndarray
Sample = images.Frame
SUFFIXES = {"image": images.SUFFIXES}


def read(source: Source, settings: Data) -> Sample:
    if not isinstance(source, Path):
        return images.to_frame(_numbers(source), settings)
    try:
        if not source.stat().st_size:
            raise UnusableSample("the file is empty")
        return images.read_image(source, settings)
    except OSError as error:
        raise UnusableSample((error.strerror or str(error)).lower()) from None


def _numbers(source: Any) -> np.ndarray:
    try:
        array = np.asarray(source)
    except ValueError:
        raise UnusableSample("rows of different lengths") from None
    if array.dtype.kind not in "iuf":
        raise UnusableSample(f"holds {array.dtype}, not numbers")
    return array


def inspect_file(path: Path, settings: Data) -> dict[str, Any]:
    try:
        return read(path, settings).facts()
    except UnusableSample as error:
        raise InputError(f"{path}: {error}.") from None
