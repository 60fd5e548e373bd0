"""The parts in one request. A name that a client sends is matched to the uploads, and never to the disk."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastapi import UploadFile

from faultwise.dataset import tables
from faultwise.dataset.inputs import carrying, cut_logs
from faultwise.dataset.layouts.table import files_of
from faultwise.dataset.part import MAIN, MISSING, Part
from faultwise.decision.monitor import Row
from faultwise.errors import InputError, UnusableSample
from faultwise.line.station import Station
from faultwise.model import unjudged

ABSENT = f"no upload has this name, so the file {MISSING}"
AMBIGUOUS = "several files have this name. Send each under the name that the table gives it"


@contextmanager
def judged(station: Station, uploads: list[UploadFile]) -> Iterator[list[tuple[Row, Part]]]:
    """Each part's row, with the part, whose files last as long as the block."""
    model = station.model
    reading, inputs = model.main.reading, [one.name for one in model.inputs]
    with tempfile.TemporaryDirectory() as folder:
        sent = Uploads(uploads, Path(folder), reading.encoding)
        parts = list(cut_logs(sent.parts, reading))
        rows = station.judge(parts, [sent.explained(part, inputs) for part in parts])
        yield list(zip(rows, parts, strict=True))


class Uploads:
    """Kept in `folder` under names of our own, with only the suffix that says how to read them."""

    def __init__(self, uploads: list[UploadFile], folder: Path, encoding: str | None) -> None:
        self.folder, self.errors = folder, dict[Path, str]()  # of paths that stand in for no file
        self.sent = {
            self._path(str(number), one.filename or ""): one.filename or ""
            for number, one in enumerate(uploads)
        }
        for path, upload in zip(self.sent, uploads, strict=True):
            with path.open("wb") as file:
                shutil.copyfileobj(upload.file, file)
        listed = {path: self._listed(path, encoding) for path in self.sent}
        named = files_of(part for parts in listed.values() for part in parts)
        self.parts = [
            part
            for path, parts in listed.items()
            for part in parts or [Part(self.sent[path], path)] * (path.resolve() not in named)
        ]

    def explained(self, part: Part, inputs: list[str]) -> dict[str, str]:
        """The `reason` and `error` of a part that needs a file which did not arrive."""
        sources = {MAIN: part.source, **part.further}
        for name in inputs:
            source: Any = sources.get(name)
            if error := self.errors.get(getattr(source, "path", source)):
                error = f"{name}: " * (len(inputs) > 1) + error
                return {"reason": unjudged(error), "error": error}
        return {}

    def _listed(self, path: Path, encoding: str | None) -> list[Part]:
        """The rows of an upload that is a table of parts."""
        title = Path(_last(self.sent[path]))
        try:
            with suppress(UnusableSample):  # then it is a sample, and gets an error row
                if path.suffix.lower() in tables.SUFFIXES and (
                    table := tables.find_table(_Sealed(path), encoding)
                ):
                    return list(
                        carrying(_Matched(title, table.places, table.columns, found=self._match(table)))
                    )
        except InputError as error:
            return [Part(self.sent[path], self._absent("", str(error).replace(str(path), str(title))))]
        return []

    def _match(self, table: tables.Table) -> dict[str, Path]:
        columns = [MAIN, "mask", *(name for name in table.columns if name.startswith("path_"))]
        names = {cell for name in columns for cell in table.columns.get(name, ()) if cell}
        whole = _grouped((_plain(name), path) for path, name in self.sent.items())
        # An upload that the table names in full cannot stand in for a namesake.
        unnamed = whole.keys() - (plain := set(map(_plain, names)))
        by_last = _grouped((_last(name).casefold(), path) for name in unnamed for path in whole[name])
        asking = _grouped((_last(name).casefold(), name) for name in plain - whole.keys())

        def found(name: str) -> Path:
            exact, last = whole.get(_plain(name)), _last(_plain(name)).casefold()
            paths = exact or by_last[last]
            if len(paths) == 1 and (exact or len(asking[last]) == 1):
                return paths[0]
            return self._absent(name, AMBIGUOUS if paths else ABSENT)

        return {name: found(name) for name in names}

    def _absent(self, name: str, error: str) -> Path:
        self.errors[path := self._path(f"absent-{len(self.errors)}", name)] = error
        return path

    def _path(self, stem: str, name: str) -> Path:
        suffix = re.search(r"\.[A-Za-z0-9]{1,10}\Z", name)
        return self.folder / f"{stem}{suffix[0] if suffix else ''}"


@dataclass(frozen=True)
class _Matched(tables.Table):
    found: dict[str, Path] = field(default_factory=dict)  # for each name in it

    def files(self, column: str = MAIN) -> list[Path]:
        return [self.found[cell] for cell in self.columns.get(column, ()) if cell]


class _Sealed(type(Path())):  # type: ignore[misc]
    """Reading a table asks whether a cell names a file beside it. A client must not learn the answer."""

    def __truediv__(self, name: str) -> "_Sealed":
        return self


def _plain(name: str) -> str:
    return tables.PROTECTED.sub("", name).replace("\\", "/").removeprefix("./")


def _last(name: str) -> str:
    return re.split(r"[\\/]", name)[-1]


def _grouped(pairs: Iterable[tuple[str, Any]]) -> defaultdict[str, list[Any]]:
    groups = defaultdict[str, list[Any]](list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
