"""One batch of predictions on its way out: counts, drift, heatmaps and a report."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from faultwise.dataset.part import Part
from faultwise.decision.drift import Drift
from faultwise.decision.monitor import Monitor, Row, held
from faultwise.errors import UnusableSample
from faultwise.input import Place, Scored
from faultwise.model import EVIDENCE_IN, Model
from faultwise.parallel import batched, in_parallel
from faultwise.reports.heatmaps import LARGE, SMALL, Picture, explained
from faultwise.reports.wording import promises

JOB_PARTS = 16  # that a thread draws at once


class Entry(NamedTuple):
    """What the page needs of a row, which is little enough to keep for every part."""

    part: Part
    label: str
    p_fault: float
    reason: str
    error: str
    spot_check: bool
    place: Place | None
    source: str | None  # the input with the strongest evidence


Shown = tuple[Entry, tuple[str, bytes] | None, list[str]]  # with its picture and caption


class Batch:
    def __init__(self, model: Model, keep_heatmap: Callable[[int, Row, bytes], None] | None = None) -> None:
        self.model, self.keep_heatmap, self.drift = model, keep_heatmap, Drift()
        self.counts = Counter[str]()
        self.entries: dict[str, list[Entry]] = {"review": [], "reject": [], "pass": []}

    def rows(self, batches: Iterable[list[Scored]]) -> Iterator[Row]:
        for number, (row, part) in enumerate(self._judged(batches), 1):
            self.counts.update([row["decision"], "all", *["error"] * bool(row["error"])])
            self.counts["spot_check"] += row["spot_check"] and row["decision"] == "pass"
            facts = row["label"], row["p_fault"], row["reason"], row["error"], row["spot_check"]
            self.entries[row["decision"]].append(Entry(part, *facts, _place(row), row.get(EVIDENCE_IN)))
            if self.keep_heatmap and not row["error"]:
                self.keep_heatmap(number, row, drawn(self.model, row, part))
            yield row

    def _judged(self, batches: Iterable[list[Scored]]) -> Iterator[tuple[Row, Part]]:
        """Drift is known only at the end, so the rows wait in a file."""
        monitor, parts = Monitor(self.model.indicators), list[Part]()
        with tempfile.TemporaryFile("w+") as waiting:
            for scored in batches:
                print(json.dumps(list(self.model.rows(scored, monitor))), file=waiting)
                parts += [one.part for one in scored]
            self.drift = monitor.drift()
            waiting.seek(0)
            rows = (held(row, self.drift) for line in waiting for row in json.loads(line))
            yield from zip(rows, parts, strict=True)

    def report(self, file: Path) -> None:
        """Pictures are drawn as the page is written, so that memory holds only a few."""
        from faultwise.reports.pages import write

        write(
            file,
            "batch.html",
            title=f"{self.counts['all']} parts, judged by model {self.model.model_id}",
            **promises(self.model),
            about=self.model.card,
            date=datetime.now().astimezone(),
            counts=self.counts,
            drift=str(self.drift),
            listed={decision: self._listed(decision) for decision in self.entries},
        )

    def _listed(self, decision: str) -> Iterator[Shown]:
        """Files that could not be judged come first, then the likeliest faults."""
        ranked = sorted(self.entries[decision], key=lambda entry: -2 if entry.error else -entry.p_fault)
        plain = len(ranked) if decision == "pass" else sum(bool(entry.error) for entry in ranked)
        yield from ((entry, None, []) for entry in ranked[:plain])
        jobs = batched(ranked[plain:], JOB_PARTS)
        for done in in_parallel(lambda job: list(map(self._shown, job)), jobs):
            yield from done

    def _shown(self, entry: Entry) -> Shown:
        model, label = self.model, self.model.classes.names.index(entry.label)
        try:
            source = model.input(entry.source)
            picture = explained(model, source, source.read(entry.part), label, entry.place, SMALL)
        except UnusableSample as error:
            return entry, None, [f"No picture, since the file has changed after it was judged: {error}."]
        return entry, picture.for_page(), picture.caption


def drawn(model: Model, row: Row, part: Part) -> bytes:
    """A judged input with its heatmap, as PNG."""
    return picture_of(model, row, part).as_file()


def picture_of(model: Model, row: Row, part: Part) -> Picture:
    label, source = model.classes.names.index(row["label"]), model.input(row.get(EVIDENCE_IN))
    return explained(model, source, source.read(part), label, _place(row), LARGE)


def _place(row: Row) -> Place | None:
    return (row["where_x"], row["where_y"]) if row["where_x"] is not None else None
