"""Channels that MATLAB structs and JSON objects store as a name beside its data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from faultwise.formats.timebase import SECONDS, is_time_word, words

NAME_KEYS = (
    "name",
    "names",
    "channelname",
    "channelnames",
    "signalname",
    "columns",
    "channels",
    "channel",
    "label",
    "labels",
    "title",
)
DATA_KEYS = ("data", "values", "value", "samples", "signal", "points", "rows", "y")


def field(struct: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    """The struct's own spelling of the first of `keys` that it has."""
    spelled = {"".join(words(key)): key for key in struct}
    return next((spelled[key] for key in keys if key in spelled), None)


def with_names(struct: Mapping[str, Any], alone: bool, otherwise: str = "") -> dict[str, Any]:
    """With its data under the name, or the columns of its data under the names, that it gives.

    A struct that is `alone` at its level may be the whole recording, and its one name that of the part.
    """
    key = field(struct, DATA_KEYS)
    if key is None or not isinstance(data := struct[key], np.ndarray):
        return dict(struct)
    given = struct.get(field(struct, NAME_KEYS) or "")
    names: list[Any] = given if isinstance(given, list) else [None if alone else given]
    if not (names and all(isinstance(name, str) and name.strip() for name in names)):
        names = [otherwise or key]
    rows = np.atleast_2d(data.T if data.shape[-1:] == (len(names),) else data)
    unit = struct.get(field(struct, ("unit", "units")) or "")
    # A slash would be taken for a level of the file.
    names = [_with_unit(name.strip().replace("/", "_"), unit) for name in names]
    others = {name: value for name, value in struct.items() if name != key}
    if rows.ndim != 2 or len(rows) != len({*names} - {*others}):
        return dict(struct)
    return others | dict(zip(names, rows, strict=True))


def _with_unit(name: str, unit: Any) -> str:
    timed = any(is_time_word(word) or word in ("t", "x") for word in words(name))
    return f"{name} ({unit})" if timed and isinstance(unit, str) and unit in SECONDS else name
