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
from faultwise.simulate import bearings, cooling, welds
from faultwise.tracker import Tracker

DEFECT_SHARE = 80 / 600
BATCHES = 30


Files = dict[str, tuple[str, bytes]]  # by column: the file's name, with a place for its number, and content
Example = tuple[Files, dict[str, float]]


def _as_csv(title: str, time: np.ndarray, values: np.ndarray) -> bytes:
    rows = (f"{moment:.6f},{value:.4f}\n" for moment, value in zip(time, values, strict=True))
    return (f"time_s,{title}\n" + "".join(rows)).encode()


def _image(batch: Any, fault: str | None, severity: float, rng: np.random.Generator) -> Example:
    frame, place, mask = welds.simulate(batch, fault, severity, rng)
    files = {"path": ("samples/weld-{:04}.tiff", cv2.imencode(".tiff", frame)[1].tobytes())}
    if mask is not None:
        files["mask"] = "masks/weld-{:04}.png", cv2.imencode(".png", np.uint8(255) * mask)[1].tobytes()
    return files, {"severity": round(severity, 3)} | {key: round(value, 1) for key, value in place.items()}


def _signal(batch: Any, fault: str | None, severity: float, rng: np.random.Generator) -> Example:
    content = _as_csv("acceleration_g", bearings.TIME, bearings.simulate(batch, fault, severity, rng)[0])
    return {"path": ("samples/bearing-{:04}.csv", content)}, {"severity": round(severity, 3)}


def _weld(batch: Any, fault: str | None, severity: float, rng: np.random.Generator) -> Example:
    """Its table has no severity, which `review` would show among the settings."""
    weld = cooling.simulate(batch, fault, severity, rng)
    files = {
        "path": ("cooling/weld-{:04}.tiff", cv2.imencodemulti(".tiff", list(weld.frames))[1].tobytes()),
        "path_current": ("current/weld-{:04}.csv", _as_csv("current_a", cooling.TIME, weld.current)),
    }
    return files, {key: round(value, 2) for key, value in weld.settings.items()}


# By kind: the simulator, and what makes a part's files and numbers.
EXAMPLES: dict[str, tuple[Any, Callable[..., Example]]] = {
    "image": (welds, _image),
    "signal": (bearings, _signal),
    "weld": (cooling, _weld),
}


def write_example(out: Path, kind: str, count: int, seed: int, tracker: Tracker) -> int:
    """Returns the number of defects."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not empty. Choose another --out, or delete it.")
    if kind.casefold() not in EXAMPLES:
        raise InputError(f"--kind cannot be `{kind}`. Choose one of {', '.join(EXAMPLES)}.")
    simulator, make = EXAMPLES[kind.casefold()]
    rng = np.random.default_rng(seed)
    defects = round(count * DEFECT_SHARE)
    plan = [(simulator.FAULTS[i % len(simulator.FAULTS)], (i + 0.5) / defects) for i in range(defects)]
    faults = dict(zip(rng.permutation(count).tolist(), plan, strict=False))
    batches = [simulator.Batch.draw(rng) for _ in range(BATCHES)]
    rows: list[dict[str, Any]] = []
    with building(out) as draft:
        for index in tracker.steps(range(count), "Simulating"):
            fault, severity = faults.get(index, (None, 0.0))
            batch = index * BATCHES // count
            files, numbers = make(batches[batch], fault, severity, rng)
            names = {column: pattern.format(index) for column, (pattern, _) in files.items()}
            for column, name in names.items():
                (draft / name).parent.mkdir(exist_ok=True)
                (draft / name).write_bytes(files[column][1])
            row = {"path": "", "label": "defect" if fault else "good", "group": f"batch-{seed}-{batch:02}"}
            known = {"fault_type": fault or "good"} | {key: 0 for key in numbers if key == "severity"}
            rows.append(row | known | {SIMULATED: "yes"} | numbers | names)
        with (draft / LABEL_TABLE).open("w", newline="", encoding="utf-8") as table:
            writer = csv.DictWriter(table, list({key: None for row in rows for key in row}))
            writer.writeheader()
            writer.writerows(rows)
    return defects
