"""Files that hold several named things: TDMS, MATLAB, HDF5, NPZ, Parquet and Excel workbooks."""

import csv
import importlib
import io
import math
import re
import zipfile
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.errors import UnusableSample, some
from faultwise.formats import hdf5, matlab
from faultwise.formats.limits import MIN_SAMPLES, check_shape, check_values
from faultwise.formats.sheet import Sheet, from_array, from_series
from faultwise.formats.timebase import SECONDS, is_time_word, words

RATE_NAMES = re.compile(r"fs|sr|sampl(e|ing)(rate|freq|frequency)|ratehz|fshz|sampl(e|ing)ratehz")
STEP_NAMES = re.compile(r"(?:dt|deltat|timestep|sampl(?:e|ing)(?:interval|period|time))(s|ms|us)?")


def optional(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UnusableSample(
            f'reading it needs {module}. In the checkout, run: pip install ".[{extra}]"'
        ) from None


def read_tdms(path: Path, select: list[str], most_values: int) -> Sheet | np.ndarray:
    with optional("nptdms", "tdms").TdmsFile.open(path) as file:
        channels = {f"{group.name}/{one.name}": one for group in file.groups() for one in group.channels()}
        chosen = _choose({name: (len(one),) for name, one in channels.items()}, select)
        steps = {_tdms_step(channels[name].properties) for name in chosen}
        if len(steps) > 1:
            raise _which("channels at different rates", {name: (len(channels[name]),) for name in chosen})
        step = steps.pop()
        return _assemble({name: channels[name][:] for name in chosen}, {"dt": step} if step else {})


def _tdms_step(properties: Mapping[str, Any]) -> float:
    """In seconds, or 0 if the channel gives none."""
    unit = str(properties.get("wf_xunit_string", "")).strip().casefold()
    return properties.get("wf_increment", 0) * SECONDS.get(unit, 1)


def read_matlab(path: Path, select: list[str], most_values: int) -> Sheet | np.ndarray:
    shapes, objects = matlab.survey(path)
    _check_shapes(shapes, select, most_values)
    return from_variables(matlab.variables(path, shapes, objects), select)


def read_hdf5(path: Path, select: list[str], most_values: int) -> Sheet | np.ndarray:
    import h5py

    with h5py.File(path) as file:
        datasets = hdf5.datasets(file)
        holders = [file, *(dataset.parent for dataset in datasets.values())]
        found = {name: one for name, one in hdf5.variables(datasets).items() if one.shape}
        shapes = {
            name: one.shape for name, one in found.items() if _is_usable(name, one.dtype, len(one.shape))
        }
        chosen = _choose(shapes, select)
        _check_shapes({name: shapes[name] for name in chosen}, select, most_values)
        scalars = {name: d[()] for name, d in datasets.items() if d.size == 1}
        for holder in [*holders, *(found[name].dataset for name in chosen)]:
            scalars |= dict(holder.attrs)
        return _assemble({name: found[name].read() for name in chosen}, scalars)


def read_npz(path: Path, select: list[str], most_values: int) -> Sheet | np.ndarray:
    _check_unpacked_size(path)
    with np.load(path, allow_pickle=False) as file:
        shapes = {name: _declared_shape(file.zip, f"{name}.npy") for name in file}
        _check_shapes(shapes, select, most_values)
        return from_variables(dict(file), select)


def read_parquet(path: Path, select: list[str], most_values: int) -> Sheet:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        check_values(file.metadata.num_rows * file.metadata.num_columns)
        table = file.read()
    # pandas stores an index that has no name under this one.
    names = ["index" if name.startswith("__index_level") else name for name in table.column_names]
    return Sheet([from_series(column.to_pandas()) for column in table.columns], names)


def read_workbook(path: Path) -> dict[str, str]:
    """Each sheet that holds something, as tab-separated text for the readers of text files."""
    from python_calamine import CalamineWorkbook

    _check_unpacked_size(path)
    sheets = {}
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
        for name in workbook.sheet_names:
            text = io.StringIO()
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            whole = ([int(c) if isinstance(c, float) and c.is_integer() else c for c in row] for row in rows)
            csv.writer(text, delimiter="\t").writerows(whole)
            if text.getvalue().strip():
                sheets[name] = text.getvalue()
    return sheets


def matching(names: list[str], select: list[str]) -> list[str]:
    """The names that data.select asks for: whole, by their last part or by their group. * is anything."""

    def matches(name: str, pattern: str) -> bool:
        return any(fnmatchcase(part.casefold(), pattern.casefold()) for part in (name, *name.rsplit("/", 1)))

    return [name for name in names if not select or any(matches(name, pattern) for pattern in select)]


def is_time_name(name: str) -> bool:
    title = [word for word in words(name.rpartition("/")[2]) if word not in SECONDS and word != "values"]
    return len(title) == 1 and (title[0] in ("t", "ts") or is_time_word(title[0]))


def from_variables(variables: dict[str, np.ndarray], select: list[str]) -> Sheet | np.ndarray:
    usable = {name: one for name, one in variables.items() if _is_usable(name, one.dtype, one.ndim)}
    chosen = _choose({name: array.shape for name, array in usable.items()}, select)
    return _assemble({name: usable[name] for name in chosen}, usable)


def _is_usable(name: str, dtype: np.dtype, dimensions: int) -> bool:
    """Numbers, or a list of time stamps."""
    return dtype.kind in "iuf" or (dtype.kind in "OSU" and dimensions == 1 and is_time_name(name))


def _choose(shapes: dict[str, tuple[int, ...]], select: list[str]) -> list[str]:
    """One matrix, or vectors of one length. Scalars and short lists beside them are not channels."""
    shapes = {name: tuple(side for side in shape or () if side != 1) for name, shape in shapes.items()}
    shapes = {name: shape for name, shape in shapes.items() if max(shape, default=0) >= MIN_SAMPLES}
    chosen = matching(list(shapes), select)
    if not chosen:
        raise (
            _which(f"nothing that matches data.select={some(select)}", shapes)
            if shapes
            else UnusableSample("no array of numbers")
        )
    matrices = [name for name in chosen if len(shapes[name]) > 1]
    lengths = {max(shapes[name]) for name in chosen}
    if len(matrices) > 1 or len(lengths) > 1:
        raise _which("several candidates", {name: shapes[name] for name in chosen})
    length = lengths.pop()
    if all(math.prod(shapes[name]) <= length * max(1, length // 16) for name in chosen):  # no frame
        clocks = [name for name in shapes if shapes[name] == (length,) and is_time_name(name)]
        chosen += [] if {*clocks} & {*chosen} else _nearest(clocks, chosen[0])
    check_values(sum(math.prod(shapes[name]) for name in chosen))
    return chosen


def _nearest(names: list[str], to: str) -> list[str]:
    """The one, if any, that shares most groups with `to`."""
    return sorted(names, key=lambda name: -sum(map(str.__eq__, name.split("/"), to.split("/"))))[:1]


def _which(problem: str, shapes: Mapping[str, tuple[int, ...]]) -> UnusableSample:
    listed = some((f"{name} ({'×'.join(map(str, shape))})" for name, shape in shapes.items()), 12)
    return UnusableSample(f"{problem}. It holds {listed}. Choose with --set data.select=NAME,NAME")


def _assemble(arrays: dict[str, np.ndarray], scalars: Mapping[str, Any]) -> Sheet | np.ndarray:
    rate = _rate(scalars)
    if len(arrays) == 1 and not rate:  # a lone array needs no name, and may be an image
        return next(iter(arrays.values())).squeeze()
    short = [name.rpartition("/")[2] for name in arrays]
    columns, names = [], []
    for name, array in zip(short if len(set(short)) == len(short) else arrays, arrays.values(), strict=True):
        parts = [_column(array.ravel())] if array.size == max(array.shape) else from_array(array).columns
        columns += parts
        names += [name] if len(parts) == 1 else [f"{name} {number + 1}" for number in range(len(parts))]
    return Sheet(columns, names if len(arrays) > 1 else None, rate_hz=rate)


def _rate(scalars: Mapping[str, Any]) -> float | None:
    for name, value in scalars.items():
        key, number = re.sub(r"[\W_]", "", name.rpartition("/")[2].lower()), np.asarray(value)
        if number.size == 1 and number.dtype.kind in "iuf" and 0 < number.item() < math.inf:
            if RATE_NAMES.fullmatch(key):
                return float(number.item())
            if step := STEP_NAMES.fullmatch(key):
                return float(f"{1 / number.item() / SECONDS[step[1] or 's']:.7g}")
    return None


def _column(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OS":
        return np.array([cell.decode() if isinstance(cell, bytes) else cell for cell in values], object)
    return values.astype(float) if values.dtype.kind in "biuf" else values


def _check_shapes(shapes: Mapping[str, tuple[int, ...]], select: list[str], most_values: int) -> None:
    for name in matching(list(shapes), select):
        check_shape(shapes[name], most_values)


def _declared_shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    npy = np.lib.format
    with archive.open(member) as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        return header(file)[0]


def _check_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_values(sum(member.file_size for member in archive.infolist()) // 8)


READERS: dict[str, Callable[[Path, list[str], int], Sheet | np.ndarray]] = {
    ".tdms": read_tdms,
    ".mat": read_matlab,
    ".npz": read_npz,
    ".parquet": read_parquet,
}
READERS |= dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5)
