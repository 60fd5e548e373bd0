"""What an HDF5 file holds itself, as against what it points at."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.errors import UnusableSample
from faultwise.formats.limits import MAX_CHANNELS
from faultwise.formats.structs import NAME_KEYS, field


@dataclass(frozen=True)
class Variable:
    """A dataset, or one column of it, which is not read until it is chosen."""

    dataset: Any
    shape: tuple[int, ...]
    dtype: np.dtype
    part: Any = ()

    def read(self) -> np.ndarray:
        return self.dataset[self.part]


def variables(found: dict[str, Any]) -> dict[str, Variable]:
    """With each table split into its named columns."""
    return dict(pair for name, dataset in found.items() for pair in _columns(name, dataset, found))


def _columns(name: str, dataset: Any, found: dict[str, Any]) -> Iterator[tuple[str, Variable]]:
    shape: tuple[int, ...] = dataset.shape or ()
    dtype = dataset.dtype
    titles = dataset.attrs.get(field(dataset.attrs, (*NAME_KEYS, "columnnames")) or "-", ())
    if "pandas_type" in dataset.parent.attrs:
        if name.endswith("/axis1"):
            yield name.removesuffix("axis1") + "index", Variable(dataset, shape, dtype)
        if "values_block_0" in (dtype.names or ()):  # its names are pickled
            raise UnusableSample("a pandas HDF5 table, which is not read. Save it with to_parquet or to_csv")
        items = found.get(name.removesuffix("_values") + "_items")
        if items is not None and items.size <= MAX_CHANNELS:
            name, titles = name.rpartition("/")[0], items[()]
        elif not dtype.names:
            return
    titles = [title.decode() if isinstance(title, bytes) else str(title) for title in np.ravel(titles)]
    titles = re.split(r"\s*[,;]\s*", titles[0]) if len(titles) == 1 else titles
    if dtype.names:
        for title in dtype.names:
            column = Variable(dataset, shape + dtype[title].shape, dtype[title].base, title)
            yield f"{name}/{title.replace('/', '_')}", column
    elif len(shape) == 2 and len(set(titles)) == len(titles) == min(shape):
        for at, title in enumerate(titles):
            part = np.s_[:, at] if shape[1] == len(titles) else np.s_[at, :]
            yield f"{name}/{title.replace('/', '_')}", Variable(dataset, (max(shape),), dtype, part)
    else:
        yield name, Variable(dataset, shape, dtype)


def datasets(file: Any) -> dict[str, Any]:
    """Those stored in the file itself: HDF5 can also point at any other file on the machine."""
    found: dict[str, Any] = {}
    file.visititems(lambda name, item: found.update({name: item} if _is_own_dataset(item) else {}))
    return found


def _is_own_dataset(item: Any) -> bool:
    return hasattr(item, "dtype") and not (item.external or item.is_virtual)


def points_elsewhere(file: Any) -> bool:
    import h5py

    def foreign(name: str, link: Any) -> bool | None:  # None goes on with the search
        if not isinstance(link, h5py.HardLink):
            return True
        return (isinstance(file[name], h5py.Dataset) and not _is_own_dataset(file[name])) or None

    return bool(file.visititems_links(foreign))
