"""One batch of predictions on its way out: counts, drift, heatmaps and a report."""

import heapq
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from faultwise.dataset.part import Part
from faultwise.decision.drift import Drift
from faultwise.decision.monitor import Monitor, Row, held
from faultwise.model import Model, Scored
from faultwise.reports.wording import promises

QUEUE, GALLERY = 500, 8


class Batch:
    def __init__(self, model: Model, keep_heatmap: Callable[[int, Row, bytes], None] | None = None) -> None:
        self.model, self.keep_heatmap, self.drift = model, keep_heatmap, Drift()
        self.counts = Counter[str]()
        self.worst: dict[str, list[tuple[float, int, Row, Part]]] = {"review": [], "reject": []}

    def rows(self, batches: Iterable[list[Scored]]) -> Iterator[Row]:
        for number, (row, part) in enumerate(self._judged(batches), 1):
            self.counts.update([row["decision"], "all", *["error"] * bool(row["error"])])
            self.counts["spot_check"] += row["spot_check"] and row["decision"] == "pass"
            if (worst := self.worst.get(row["decision"])) is not None:
                # Files that could not be judged come first, then the likeliest faults.
                push = heapq.heappush if len(worst) < QUEUE else heapq.heappushpop
                push(worst, (2 if row["error"] else row["p_fault"], -number, row, part))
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

    def report(self) -> bytes:
        from faultwise.reports.pages import render

        ranked = {
            name: [entry[2:] for entry in sorted(heap, reverse=True)] for name, heap in self.worst.items()
        }
        judged = {name: [pair for pair in pairs if not pair[0]["error"]] for name, pairs in ranked.items()}
        return render(
            "batch.html",
            title=f"{self.counts['all']} parts, judged by model {self.model.model_id}",
            **promises(self.model),
            counts=self.counts,
            drift=str(self.drift),
            listed={name: [row for row, _ in pairs] for name, pairs in ranked.items()},
            drawn={
                name: [drawn(self.model, *pair) for pair in pairs[:GALLERY]] for name, pairs in judged.items()
            },
        )


def drawn(model: Model, row: Row, part: Part) -> bytes:
    """A judged input with its heatmap, as PNG."""
    model.in_torch()  # which names what is missing on a machine without torch
    # matplotlib is slow to import, and most batches draw nothing.
    from faultwise.reports.heatmaps import heatmap
    from faultwise.workflow.explain import explain

    sample = model.read(part)
    explanation = explain(model, sample, model.classes.names.index(row["label"]))
    return heatmap(sample, explanation, f"{row['path']}: {row['decision']}, looks most like {row['label']}")
