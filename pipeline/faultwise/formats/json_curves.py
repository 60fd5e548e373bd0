"""Curves in JSON, as screwdrivers, presses and loggers write them."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.errors import UnusableSample
from faultwise.formats.containers import from_variables, is_time_name
from faultwise.formats.delimited import MISSING
from faultwise.formats.limits import MIN_SAMPLES
from faultwise.formats.sheet import Sheet
from faultwise.formats.structs import DATA_KEYS, with_names
from faultwise.formats.timebase import SECONDS, words

START = re.compile(r'\s*(\{\s*"|\[\s*(\{|\[|-?[\d.eE+-]+\s*,))')
HEAD_BYTES = 2**18
# Keys of COCO, LabelMe, Label Studio, VIA and Supervisely, whose outlines are lists of numbers too.
ANNOTATION = re.compile(
    rb'"(annotations|segmentation|bbox|shapes|imagePath|file_name|regions|classTitle|from_name)"\s*:'
)
NUMBER = rb'[\[,:]\s*"?-?\d'


def is_curve(path: Path) -> bool:
    """From its start alone: whether a JSON file holds a run of samples, and no annotations."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).replace(b"\0", b"")
    if ANNOTATION.search(head):
        return False
    listed = re.search(rb'\[(\s*("?-?\d[\d.eE+-]*"?|null|NaN)\s*,){%d}' % (MIN_SAMPLES - 1), head)
    rows = re.findall(rb"[\]}]\s*[,\n]\s*[\[{]", head)
    return bool(listed) or (len(rows) >= MIN_SAMPLES - 1 and len(re.findall(NUMBER, head)) >= MIN_SAMPLES)


def read_json(text: str, select: list[str]) -> Sheet | np.ndarray:
    try:
        variables = _variables(json.loads(text, parse_int=float), "")
    except json.JSONDecodeError as error:
        raise UnusableSample(f"not valid JSON at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise UnusableSample("JSON that is nested too deeply to be a curve") from None
    return from_variables(variables, select)


def _variables(node: Any, key: str, alone: bool = True) -> dict[str, np.ndarray]:
    """Every number and list of numbers by its path from `node`, which is itself stored under `key`."""
    node = _array(node, key)
    if isinstance(node, np.ndarray):
        return {"": node}
    if isinstance(node, list):
        entries = [_variables(entry, key, len(node) < 2) for entry in node if isinstance(entry, dict)]
        return _steps(entries) if any(one.ndim for e in entries for one in e.values()) else _records(entries)
    if not isinstance(node, dict):
        return {}
    fields = with_names({name: _array(value, name) for name, value in node.items()}, alone, key)
    unit = next((node[name] for name in node if words(name)[:2] in (["time", "unit"], ["time", "units"])), "")
    found: dict[str, np.ndarray] = {}
    objects = sum(isinstance(value, dict) for value in node.values())
    for name, value in fields.items():
        title = f"{name} ({unit})" if is_time_name(name) and str(unit) in SECONDS else name
        inner = _variables(value, "" if name.lower() in DATA_KEYS else name, objects < 2)
        found |= {f"{title}/{path}".rstrip("/"): array for path, array in inner.items()}
    return found


def _array(node: Any, key: str) -> Any:
    """Numbers, in quotes or not, and time stamps as an array. Anything else is returned as it is."""
    first = node[0] if isinstance(node, list) and node else node
    if node is None or isinstance(first, dict | np.ndarray) or isinstance(node, bool):
        return node
    with suppress(TypeError, ValueError):
        return np.array(node, float)
    with suppress(TypeError, ValueError):
        if isinstance(node, list) and any(isinstance(cell, float) for cell in node):
            return np.array([None if str(cell).lower() in MISSING else cell for cell in node], float)
    if isinstance(node, list) and len(node) >= MIN_SAMPLES and {float, list} & set(map(type, node)):
        raise UnusableSample(f"`{key[:40]}` has rows of different lengths, or text among its numbers")
    if is_time_name(key) and isinstance(first, str):
        return np.array(node, object)
    return node


def _records(rows: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """One object a sample. A key that one of them lacks is a gap."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row[name].item() if name in row else np.nan for row in rows]
        columns[name] = np.array(cells, object if any(isinstance(cell, str) for cell in cells) else float)
    return columns


def _steps(entries: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Curves of one name are the steps of one process, and are joined end to end."""
    pieces: dict[str, list[np.ndarray]] = defaultdict(list)
    scalars: dict[str, np.ndarray] = {}
    curves = [{name: one for name, one in entry.items() if one.ndim and one.size} for entry in entries]
    # Entries that share no curve but the time are channels, each with its own copy of that.
    signals = [name for entry in curves for name in entry if not is_time_name(name)]
    parallel = len(signals) == len(set(signals))
    for entry, own in zip(entries, curves, strict=True):
        scalars |= {name: one for name, one in entry.items() if not one.ndim}
        for name, curve in own.items():
            if name not in pieces or not parallel:
                pieces[name].append(curve)
            elif not np.array_equal(curve, pieces[name][0]):
                raise UnusableSample("its curves have different times. Export them on one time base")
    if any(len({piece.shape[1:] for piece in parts}) > 1 for parts in pieces.values()):
        raise UnusableSample("its steps differ in their number of channels")
    if any(name.lower() in DATA_KEYS and len(parts) > 1 for name, parts in pieces.items()) and not any(
        map(is_time_name, pieces)
    ):
        raise UnusableSample('its curves could be channels or steps. Give each channel a "name"')
    joined = {name: _run_on(parts) if is_time_name(name) else parts for name, parts in pieces.items()}
    return scalars | {name: np.concatenate(parts) for name, parts in joined.items()}


def _run_on(times: list[np.ndarray]) -> list[np.ndarray]:
    """A step whose clock starts again follows the one before it."""
    if any(one.dtype.kind != "f" or one.ndim > 1 for one in times):
        return times
    shifted = times[:1]
    for one in times[1:]:
        last = shifted[-1]
        ticks = np.diff(one if len(one) > 1 else last)
        again = len(ticks) and one[0] < last[-1]
        shifted.append(one - one[0] + last[-1] + np.median(ticks) if again else one)
    return shifted
