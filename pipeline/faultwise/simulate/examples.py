"""Writes a simulated data set as files and a label table."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from faultwise.dataset.folders import LABEL_TABLE
from faultwise.dataset.listing import SIMULATED
from faultwise.errors import InputError
from faultwise.files import building
from faultwise.simulate import bearings, welds
from faultwise.tracker import Tracker

DEFECT_SHARE = 80 / 600
BATCHES = 30


def _as_tiff(frame: np.ndarray) -> bytes:
    return cv2.imencode(".tiff", frame)[1].tobytes()


def _as_csv(acceleration: np.ndarray) -> bytes:
    rows = (f"{time:.6f},{value:.4f}\n" for time, value in zip(bearings.TIME, acceleration, strict=True))
    return ("time_s,acceleration_g\n" + "".join(rows)).encode()


# By kind: the simulator, the files' names, and their content.
EXAMPLES: dict[str, tuple[Any, str, Callable[[np.ndarray], bytes]]] = {
    "image": (welds, "weld-{:04}.tiff", _as_tiff),
    "signal": (bearings, "bearing-{:04}.csv", _as_csv),
}


def write_example(out: Path, kind: str, count: int, seed: int, tracker: Tracker) -> int:
    """Returns the number of defects."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not empty. Choose another --out, or delete it.")
    simulator, pattern, encode = EXAMPLES[kind]
    rng = np.random.default_rng(seed)
    defects = round(count * DEFECT_SHARE)
    plan = [(simulator.FAULTS[i % len(simulator.FAULTS)], (i + 0.5) / defects) for i in range(defects)]
    faults = dict(zip(rng.permutation(count).tolist(), plan, strict=False))
    batches = [simulator.Batch.draw(rng) for _ in range(BATCHES)]
    rows: list[dict[str, Any]] = []
    with building(out) as draft:
        (draft / "samples").mkdir()
        for index in tracker.steps(range(count), "Simulating"):
            fault, severity = faults.get(index, (None, 0.0))
            batch = index * BATCHES // count
            values, place, mask = simulator.simulate(batches[batch], fault, severity, rng)
            name = "samples/" + pattern.format(index)
            (draft / name).write_bytes(encode(values))
            rows.append(
                {"path": name, "label": "defect" if fault else "good", "group": f"batch-{seed}-{batch:02}"}
                | {"fault_type": fault or "good", "severity": round(severity, 3), SIMULATED: "yes"}
                | {key: round(value, 1) for key, value in place.items()}
            )
            if mask is not None:
                rows[-1]["mask"] = f"masks/{Path(name).stem}.png"
                (draft / "masks").mkdir(exist_ok=True)
                (draft / rows[-1]["mask"]).write_bytes(
                    cv2.imencode(".png", np.uint8(255) * mask)[1].tobytes()
                )
        with (draft / LABEL_TABLE).open("w", newline="", encoding="utf-8") as table:
            writer = csv.DictWriter(table, list({key: None for row in rows for key in row}))
            writer.writeheader()
            writer.writerows(rows)
    return defects
