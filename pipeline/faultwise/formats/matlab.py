"""The numbers in a MATLAB file, without its objects and the bookkeeping that comes with them."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.errors import UnusableSample, some
from faultwise.formats import hdf5
from faultwise.formats.limits import MIN_SAMPLES, check_values
from faultwise.formats.structs import DATA_KEYS, NAME_KEYS, field, with_names

OBJECT_WARNING = "Complex objects|pymatreader"
HIDDEN = ("#", "__")
OBJECT = 0xDD000000  # an object is stored as a list of references that starts with this
Shapes = dict[str, tuple[int, ...]]


def survey(path: Path) -> tuple[Shapes, list[str]]:
    """From the headers alone: the shapes of the variables, and the classes of those that cannot be read."""
    import h5py

    shapes, objects = _survey_hdf5(path) if h5py.is_hdf5(path) else _survey_older(path)
    check_values(sum(map(math.prod, shapes.values())))
    return {name: shape for name, shape in shapes.items() if not name.startswith(HIDDEN)}, objects


def variables(path: Path, shapes: Shapes, objects: list[str]) -> dict[str, np.ndarray]:
    import pymatreader

    wanted = list({name.partition("/")[0] for name in shapes})
    # About objects inside a struct. The filter stays, since catch_warnings is not safe on threads.
    warnings.filterwarnings("ignore", OBJECT_WARNING)
    content = pymatreader.read_mat(path, wanted) if wanted else {}
    # Sorted, since for version 7.3 the reader's order differs from one process to the next.
    found = dict(sorted(_leaves(_with_headers(content)), key=lambda leaf: leaf[0]))
    if objects and all(array.size < MIN_SAMPLES for array in found.values()):
        raise UnusableSample(
            f"it holds a MATLAB {some(sorted(set(objects)))}, which only MATLAB can read. "
            "Save the values as plain arrays, or as CSV with writetable"
        )
    # Exports often number their variables after the file, as in X097_DE_time.
    numbers = {match[0] for name in found if (match := re.match(r"[A-Za-z]*\d+_(?=.)", name))}
    prefix = numbers.pop() if len(numbers) == 1 else ""
    return {name.removeprefix(prefix): value for name, value in found.items()}


def _survey_hdf5(path: Path) -> tuple[Shapes, list[str]]:
    import h5py

    with h5py.File(path) as file:
        if hdf5.points_elsewhere(file):  # MATLAB never writes such a file, and its reader would follow
            raise UnusableSample("it refers to other files")
        shapes, objects = {}, []
        for name, dataset in hdf5.datasets(file).items():
            kind = _text(dataset.attrs.get("MATLAB_class", "double"))
            if re.fullmatch(r"double|single|u?int\d*|logical|char|cell|struct", kind) or name[0] == "#":
                shapes[name] = dataset.shape[::-1]
            else:
                objects.append(kind)
        return shapes, objects


def _survey_older(path: Path) -> tuple[Shapes, list[str]]:
    from scipy.io import matlab

    shapes: Shapes = {}
    objects = []
    with path.open("rb") as file:
        version_5 = matlab.matfile_version(file)[0] == 1
        # One at a time, since listing the variables fails at the first object.
        for part in [part for _, part in matlab.varmats_from_mat(file)] if version_5 else [file]:
            try:
                shapes |= {name: shape for name, shape, _ in matlab.whosmat(part)}
            except TypeError:
                loaded = matlab.loadmat(part).values()
                objects += [_text(one[0][-2]) for one in loaded if isinstance(one, matlab.MatlabOpaque)]
    return shapes, objects


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def _leaves(
    content: Mapping[str, Any], prefix: str = "", alone: bool = True
) -> Iterator[tuple[str, np.ndarray]]:
    structs = sum(isinstance(value, Mapping) for value in content.values())
    # dSPACE keeps the time in a struct X, beside the channels in Y.
    unnamed = "time" if re.search(r"(^|/)X/(\d+/)?$", prefix) and "Data" in content else ""
    for name, value in with_names(content, alone, unnamed).items():
        if name.startswith(HIDDEN):
            continue
        value = _entries(value) if isinstance(value, Mapping) else value
        if isinstance(value, list):  # a cell or struct array
            value = {str(number + 1): one for number, one in enumerate(value)}
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}/", structs < 2)
        elif isinstance(value, np.ndarray | np.number | int | float):
            array = np.asarray(value)
            if not (array.dtype == np.uint32 and array.size and array.flat[0] == OBJECT):
                yield prefix + name, array


def _entries(struct: Mapping[str, Any]) -> Mapping[str, Any] | list[dict[str, Any]]:
    """The reader gives an array of structs as one struct of lists, which parts each name from its data."""
    lengths = {len(value) if isinstance(value, list) else -1 for value in struct.values()}
    if field(struct, NAME_KEYS) and field(struct, DATA_KEYS) and len(lengths) == 1 and -1 not in lengths:
        return [dict(zip(struct, entry, strict=True)) for entry in zip(*struct.values(), strict=True)]
    return struct


def _with_headers(content: dict[str, Any]) -> dict[str, Any]:
    """catman keeps the name of Channel_1_Data in a struct Channel_1_Header."""
    for name, header in list(content.items()):
        data = name.removesuffix("_Header") + "_Data"
        if isinstance(header, Mapping) and field(header, NAME_KEYS) and data in content:
            content[name] = {**header, "data": content.pop(data)}
    return content
