"""The files that wait for a row, and the parts that they become once they are completely written."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from faultwise.dataset import tables
from faultwise.dataset.inputs import carrying, cut_logs
from faultwise.dataset.names import Finder
from faultwise.dataset.part import MAIN, MISSING, NUMBERS, Part
from faultwise.dataset.sifting import DOCUMENTS
from faultwise.decision.monitor import Row
from faultwise.errors import InputError, UnusableSample
from faultwise.files import digest_of
from faultwise.formats.logs import Span
from faultwise.line import completeness
from faultwise.line.completeness import Shape, Usual, is_cut, shape_of, tail_of
from faultwise.line.ledger import COLUMNS, Ledger, Stamp, columns_of
from faultwise.line.snapshots import Unusable, copy_of, file_of, is_part, moved
from faultwise.model import Model
from faultwise.tracker import Tracker

MOST_WAITING = 1000  # the others stay in the folder, where a sweep finds them
BATCH_SECONDS = 0.05  # of copying and reading, so that a new file never waits long behind a backlog
YIELD_SECONDS = 2.0  # for which new files may keep a backlog waiting
PARTNER_SECONDS = 60.0  # that a table waits for its files, and a file for the table that it needs
COARSE_SECONDS = 2.5  # some shares count time in steps of two seconds


@dataclass
class Arrival:
    path: str
    backlog: bool  # it is from before the start or an outage, or more have landed than can wait
    rows: list[Part] = field(default_factory=list)  # of the table that lists it
    table: str = ""
    least: float = 0  # seconds to wait, whatever it looks like
    stamps: tuple[Stamp | None, ...] = ()
    since: float = 0  # when they last changed, by our own clock
    wait: float = 0
    sha256: str = ""
    shapes: list[Shape] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)  # once it is ready

    @property
    def files(self) -> list[str]:
        further = (str(one) for row in self.rows for one in row.further.values())
        return list(dict.fromkeys([self.path, *further]))

    def has_changed(self) -> bool:
        if (stamps := tuple(map(Stamp.of, self.files))) == self.stamps:
            return False
        self.stamps, self.since, self.sha256 = stamps, time.monotonic(), ""
        self.wait = max(self.least, completeness.QUIET)
        return True

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.since >= self.wait


class Arrivals:
    def __init__(self, root: Path, ledger: Ledger, tracker: Tracker) -> None:
        self.root, self.ledger, self.tracker, self.usual = root, ledger, tracker, Usual()
        self.live, self.backlog = dict[str, Arrival](), dict[str, Arrival]()
        # Files that are asked at every poll, since writing one again leaves no trace on its folder.
        self.latest, self.reused = dict[str, None](), dict[str, None]()
        self.late_table, self.backlog_due = False, 0.0

    def __len__(self) -> int:
        return len(self.live) + len(self.backlog)

    def is_full(self, backlog: bool) -> bool:
        return len(self.backlog if backlog else self.live) >= MOST_WAITING

    def notice(self, path: str, model: Model, backlog: bool = False) -> None:
        queue = self.backlog if backlog else self.live
        if path in self.live or path in self.backlog or self.is_full(backlog):
            return
        stamp, entry = Stamp.of(path), self.ledger.get(path)
        if entry.reused:
            _keep(self.reused, path, 64)
        if not stamp or entry.further or self.ledger.is_settled(path, stamp, entry):
            return
        if Path(path).suffix.lower() in DOCUMENTS or self._is_table(path, model, backlog):
            self.ledger.update(path, stamp=hash(stamp))
        else:
            queue[path] = Arrival(path, backlog)
            queue[path].has_changed()

    def ready(self, model: Model, scratch: Path) -> Iterator[Arrival]:
        """A batch, whose parts are copies in `scratch`. It goes on waiting until it is `recorded`."""
        due, queues = [], [self.live]
        hurried = any(one.wait <= completeness.QUIET for one in islice(self.live.values(), MOST_WAITING))
        if not hurried or time.monotonic() > self.backlog_due:
            queues.append(self.backlog)
            self.backlog_due = time.monotonic() + YIELD_SECONDS
        for queue in queues:
            asked = [one for one in islice(queue.values(), MOST_WAITING) if one.has_changed() or one.is_due]
            for one in asked:
                if not (one.stamps[0] or one.rows):  # renamed, or the share has gone
                    self._drop(one)
                elif one.is_due:
                    due.append(one)
        began = time.monotonic()
        for one in due:
            waits = one is self.live.get(
                one.path, self.backlog.get(one.path)
            )  # unless a table has claimed it
            if waits and self._examined(one, model, scratch):
                yield one
            if time.monotonic() - began > BATCH_SECONDS:
                return

    def recorded(self, one: Arrival, rows: list[Row]) -> None:
        for row in rows:
            self.ledger.add(row)
        for shape in one.shapes:
            self.usual.add(shape)
        self._settle(one)
        if (stamp := one.stamps[0]) and not stamp.changed % 10**9:
            # On so coarse a clock, it could be written again without a new stamp. Its content will tell.
            self.live[one.path] = Arrival(one.path, False, [], "", 0, (stamp,), one.since, COARSE_SECONDS)

    def delay(self) -> None:
        """After an outage, those that wait are no longer new, and its time says nothing of their writers."""
        for one in (*self.live.values(), *self.backlog.values()):
            one.since, one.backlog = time.monotonic(), True

    def _is_table(self, path: str, model: Model, backlog: bool) -> bool:
        """If so, its files now wait under its rows. It is read again whenever it grows."""
        try:
            if not (table := _table(Path(path), model)):
                return False
            rows = [] if table.is_predictions else list(carrying(table))
            unfinished = not path.lower().endswith(".xlsx") and is_cut(tail_of(Path(path)))
        except (InputError, OSError):  # half written, or else it gets an error row
            return False
        _keep(self.reused, path, 64)
        for one in (*self.live.values(), *self.backlog.values()):
            if one.table == path and one.least:  # from a line that has grown since
                self._drop(one)
        by_file = defaultdict[str, list[Part]](list)
        for row in rows:
            file = os.path.normpath(file_of(row.source))
            by_file[file] = [*by_file[file], row] if isinstance(row.source, Span) else [row]
        for file, own in by_file.items():
            last = unfinished and own[-1] is rows[-1]
            self._list(Arrival(file, backlog, own, path, completeness.UNSURE * last))
        return True

    def _list(self, one: Arrival) -> None:
        masks = [getattr(row.mask, "path", one.path) for row in one.rows]
        for file in {os.path.normpath(file) for file in [*one.files, *masks]} - {one.path}:
            self.ledger.update(file, further=True)
            self._drop(Arrival(file, False))
        stamp, entry = Stamp.of(one.path), self.ledger.get(one.path)
        has_row = entry.recorded and (entry.listed or not entry.failed)
        if has_row and (not stamp or self.ledger.is_settled(one.path, stamp, entry)):
            if not (entry.listed or one.backlog or self.late_table):
                self.late_table = True
                self.tracker.note(
                    f"{one.table} came after {Path(one.path).name} had its row, so that row lacks the "
                    "table's columns. Write the table before its files."
                )
            return
        queue = self.backlog if one.backlog else self.live
        if one.path in queue and queue[one.path].rows == one.rows and not queue[one.path].least:
            return
        self._drop(one)
        queue[one.path] = one

    def _examined(self, one: Arrival, model: Model, scratch: Path) -> bool:
        """Whether it is ready. Otherwise it waits longer, or needs no row."""
        file, sha256, one.shapes = Path(one.path), "", []
        rows, copy = one.rows or [Part(one.path, file)], scratch / "absent"
        try:
            copy = copy_of(file, self.root, scratch)
            sha256 = digest_of(copy)
            if self._has_row(one, sha256) or not (one.rows or self._is_part(one, copy, model, scratch)):
                if not one.has_changed():
                    self._settle(one)
                return False
            parts = self._parts(one, rows, copy, model, scratch)
            wait = max(map(self.usual.wait_for, one.shapes))
        except InputError as cause:
            error, wait = str(cause) if one.stamps[0] else f"the file {MISSING}", completeness.PATIENCE
            parts = [Unusable(one.path, copy, columns=row.columns, error=error) for row in rows]
        if self._has_row(one, sha256):  # it is unreadable still
            self._settle(one)
            return False
        if None in one.stamps or (len(model.inputs) > 1 and not one.rows):
            wait = PARTNER_SECONDS
        if one.has_changed():  # while it was copied
            return False
        if one.sha256 not in ("", sha256):  # a writer through mapped memory leaves the stamp as it is
            one.since = time.monotonic()
        one.sha256, one.wait = sha256, max(wait, one.least)
        if not one.is_due:
            return False
        entry = self.ledger.get(one.path)
        if entry.rows_left and entry.holds(sha256):
            parts = parts[-entry.rows_left :]
        one.parts = [
            replace(part, columns=_carried(part) | columns_of(one.path, one.stamps[0], left, one.table))
            for left, part in zip(reversed(range(len(parts))), parts, strict=True)
        ]
        return True

    def _parts(self, one: Arrival, rows: list[Part], copy: Path, model: Model, scratch: Path) -> list[Part]:
        parts = []
        for row in rows:
            further = {
                name: copy_of(file, self.root, scratch)
                for name, source in row.further.items()
                if (file := file_of(source)).exists()
            }
            name = one.path + f" {row.source}" * isinstance(row.source, Span)
            parts.append(replace(row, name=name, source=moved(row.source, copy), further=further))
        parts = list(cut_logs(parts, model.main.reading))
        files = {MAIN: copy, **parts[-1].further}
        for source in model.inputs:
            if source.name != NUMBERS and source.name in files:
                one.shapes.append(shape_of(source, parts[-1], file_of(files[source.name])))
        return parts

    def _has_row(self, one: Arrival, sha256: str) -> bool:
        entry, stamp = self.ledger.get(one.path), one.stamps[0]
        if not entry.holds(sha256) or entry.rows_left or not stamp:
            return False
        if one.rows and entry.failed and not entry.listed:  # it has waited for this table in vain
            return False
        # A camera that has frozen writes the same bytes again, and the station must see that.
        return one.backlog or not entry.reused or entry.recorded == hash(stamp.texts)

    def _is_part(self, one: Arrival, copy: Path, model: Model, scratch: Path) -> bool:
        with suppress(UnusableSample):  # a faulty table raises InputError, which its row will tell
            if (table := _table(Path(one.path), model)) and (table.is_predictions or table.files()):
                self._is_table(one.path, model, one.backlog)
                return False
        return is_part(Path(one.path), copy, scratch, model.main.reading)

    def _settle(self, one: Arrival) -> None:
        self.ledger.update(one.path, stamp=hash(one.stamps[0]))
        _keep(self.latest, one.path, 16)
        self._drop(one)

    def _drop(self, one: Arrival) -> None:
        self.live.pop(one.path, None)
        self.backlog.pop(one.path, None)


class _InPlace(tables.Table):
    """Its files may not have landed yet, and a namesake in another folder must not stand in for one."""

    def files(self, column: str = MAIN) -> list[Path]:
        cells, finder = self.column(MAIN, "") if column == MAIN else self.columns.get(column, ()), Finder()
        paths = (self.path.parent / cell.replace("\\", "/") for cell in cells if cell)
        return [path if Stamp.of(str(path)) else finder.respelled(path) for path in paths]


def _table(file: Path, model: Model) -> tables.Table | None:
    is_text = file.suffix.lower() in tables.SUFFIXES and file.is_file()
    table = tables.find_table(file, model.main.reading.encoding) if is_text else None
    return table and _InPlace(**vars(table))


def _carried(part: Part) -> dict[str, str]:
    return {"input_" * (name in COLUMNS) + name: cell for name, cell in part.columns.items()}


def _keep(latest: dict[str, None], path: str, most: int) -> None:
    latest[path] = latest.pop(path, None)
    if len(latest) > most:
        del latest[next(iter(latest))]
