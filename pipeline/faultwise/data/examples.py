"""Writes a simulated data set as files and a label table."""

import csv
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from faultwise.data import welds
from faultwise.data.listing import LABEL_TABLE, Listing
from faultwise.errors import InputError
from faultwise.files import building
from faultwise.tracker import Tracker

DEFECT_SHARE = 80 / 600
BATCHES = 30
MARK = "simulated"  # a column of the table, so that every report on this data can say so


def write_example(out: Path, count: int, seed: int, tracker: Tracker) -> int:
    """Returns the number of defects."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not empty. Choose another --out, or delete it.")
    rng = np.random.default_rng(seed)
    defects = round(count * DEFECT_SHARE)
    plan = [(welds.FAULTS[i % len(welds.FAULTS)], (i + 0.5) / defects) for i in range(defects)]
    faults = dict(zip(rng.permutation(count).tolist(), plan, strict=False))
    batches = [welds.Batch.draw(rng) for _ in range(BATCHES)]
    rows: list[dict[str, Any]] = []
    with building(out) as draft:
        (draft / "samples").mkdir()
        for index in tracker.steps(range(count), "Simulating"):
            fault, severity = faults.get(index, (None, 0.0))
            batch = index * BATCHES // count
            frame, place = welds.simulate(batches[batch], fault, severity, rng)
            name = f"samples/weld-{index:04}.tiff"
            (draft / name).write_bytes(cv2.imencode(".tiff", frame)[1].tobytes())
            rows.append(
                {"path": name, "label": "defect" if fault else "good", "group": f"batch-{seed}-{batch:02}"}
                | {"fault_type": fault or "good", "severity": round(severity, 3), MARK: "yes"}
                | {key: round(value, 1) for key, value in place.items()}
            )
        with (draft / LABEL_TABLE).open("w", newline="", encoding="utf-8") as table:
            writer = csv.DictWriter(table, list({key: None for row in rows for key in row}))
            writer.writeheader()
            writer.writerows(rows)
    return defects


def is_simulated(listing: Listing) -> bool:
    return "yes" in listing.columns.get(MARK, ())
