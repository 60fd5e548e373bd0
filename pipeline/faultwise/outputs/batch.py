"""One batch of predictions on its way out: counts, drift, heatmaps and a report."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from faultwise.data.reading import Source, read
from faultwise.decision.drift import Watch
from faultwise.model import Model, Scored

QUEUE, GALLERY = 500, 8
Row = dict[str, Any]


class Batch:
    def __init__(self, model: Model, keep_heatmap: Callable[[int, Row, bytes], None] | None = None) -> None:
        self.model, self.keep_heatmap, self.watch = model, keep_heatmap, Watch(model.vitals)
        self.counts = Counter[str]()
        self.worst: dict[str, list[tuple[float, int, Row, Source]]] = {"review": [], "reject": []}

    def rows(self, batches: Iterable[Scored]) -> Iterator[Row]:
        for scored in batches:
            for row, source in zip(self.model.rows(scored, self.watch), scored.sources, strict=True):
                self.counts.update([row["decision"], "all", *["error"] * bool(row["error"])])
                number = self.counts["all"]
                if (worst := self.worst.get(row["decision"])) is not None:
                    # Files that could not be judged come first, then the likeliest faults.
                    push = heapq.heappush if len(worst) < QUEUE else heapq.heappushpop
                    push(worst, (2 if row["error"] else row["p_fault"], -number, row, source))
                if self.keep_heatmap and not row["error"]:
                    self.keep_heatmap(number, row, drawn(self.model, row, source))
                yield row

    def report(self) -> bytes:
        from faultwise.outputs.pages import render

        ranked = {
            name: [entry[2:] for entry in sorted(heap, reverse=True)] for name, heap in self.worst.items()
        }
        judged = {name: [pair for pair in pairs if not pair[0]["error"]] for name, pairs in ranked.items()}
        return render(
            "batch.html",
            title=f"{self.counts['all']} parts, judged by model {self.model.model_id}",
            simulated=self.model.about["simulated"],
            limits=self.model.about["limits"],
            counts=self.counts,
            drift=self.watch.warning(),
            listed={name: [row for row, _ in pairs] for name, pairs in ranked.items()},
            drawn={
                name: [drawn(self.model, *pair) for pair in pairs[:GALLERY]] for name, pairs in judged.items()
            },
        )


def drawn(model: Model, row: Row, source: Source) -> bytes:
    """A judged input with its heatmap, as PNG."""
    model.in_torch()  # which names what is missing on a machine without it
    # matplotlib is slow to import, and most batches draw nothing.
    from faultwise.explanation import explain
    from faultwise.outputs.heatmaps import heatmap

    sample = read(source, model.reading_of(source))
    explanation = explain(model, sample, model.classes.names.index(row["label"]))
    return heatmap(sample, explanation, f"{row['path']}: {row['decision']}, best guess {row['label']}")
