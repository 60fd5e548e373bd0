"""Measures the audit, novelty, drift and heatmaps. Each check prints its figures.

usage: safeguards.py welds MODEL WELDS      heatmaps and drift, with a second simulated draw
       safeguards.py strange MODEL TASK OTHER_TASK
       safeguards.py flipped TASK           5% of the training labels are flipped
       safeguards.py unseen TASK [TYPE]     one `fault_type` at a time is left out of training
       safeguards.py ungrouped TASK         cross-validation with groups, with the audit's, and with none
"""

import io
import sys
import warnings
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pandas as pd

import faultwise
from faultwise.formats.reading import read
from faultwise.workflow.explain import explain

NEAR = 10  # pixels: 3 mm on the simulated welds
PASSING = 0.42  # of the good parts: one threshold at which models can be compared


def table_of(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    return table.assign(path=[path.parent / name for name in table.path])


def trained(table: pd.DataFrame, preset: str = "default", groups: pd.Series | None = None) -> faultwise.Model:
    options = {"config": {"physics.symmetry": "flips"}, "track": False, "verbose": False}
    return faultwise.train(table.path, table.label, groups=groups, preset=preset, **options)


def welds(folder: Path, data: Path) -> None:
    model, table = faultwise.load(folder), table_of(data / "labels.csv")
    frames = [read(path, model.main.reading) for path in table.path]
    places = model.predict(table.path)
    for fault, rows in table[table.label != "good"].groupby("fault_type"):
        x, y = places.where_x[rows.index], places.where_y[rows.index]
        near = np.hypot(x - rows.defect_x, y - rows.defect_y) <= NEAR
        print(f"{fault}: the peak is within {NEAR} pixels for {near.sum()} of {x.count()} that are stopped")
    for decision, rows in places.groupby("decision"):
        peaks = np.array([np.max(explain(model, model.main, frames[row], 1).heat) for row in rows.index])
        print(f"{decision}: of {len(rows)}, {sum(peaks > 0.5)} show red and {sum(peaks >= 1)} full red")
    for shift, count in ((0, 600), (3, 600), (0, 100), (3, 100)):
        batches = [frames[start : start + count] for start in range(0, len(frames), count)]
        moved = [model.predict([frame.values + shift for frame in batch]).attrs["drift"] for batch in batches]
        print(
            f"{shift} K warmer, batches of {count}: {sum(map(bool, moved))} of {len(moved)} flagged", moved[0]
        )


def strange(folder: Path, task: Path, other: Path) -> None:
    model, rng, test = faultwise.load(folder), np.random.default_rng(0), table_of(task / "test.csv")
    shape = cv2.imread(str(test.path[0]), cv2.IMREAD_GRAYSCALE).shape
    photographs = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in table_of(other / "train.csv").path]
    spreads = np.geomspace(1, 80, 300)
    inputs = {
        "blank": [np.full(shape, level) for level in range(256)],
        "noise": [rng.normal(rng.uniform(40, 220), spread, shape).clip(0, 255).round() for spread in spreads],
        "another part": [
            cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA) for image in photographs
        ],
    }
    for name, images in inputs.items():
        print(
            name,
            model.predict([image.astype(np.uint8) for image in images]).decision.value_counts().to_dict(),
        )
    good = test.path[test.label == "good"]
    rows = model.predict(good)
    print(f"good parts sent to review as novel: {rows.reason.str.startswith('novel').mean():.1%}")
    print("drift on the good test parts:", rows.attrs["drift"])


def flipped(task: Path) -> None:
    table = table_of(task / "train.csv")
    wrong = table.sample(frac=0.05, random_state=0)
    table.loc[wrong.index, "label"] = np.where(wrong.label == "good", "defect", "good")
    doubtful = pd.read_csv(io.BytesIO(trained(table).attachments["doubtful-labels.csv"]))
    found = doubtful.path[: len(wrong)].isin(wrong.path.astype(str))
    print(f"{found.sum()} of the first {len(found)} doubtful labels are flipped ones, where chance gives 5%")


def unseen(task: Path, only: Path | None = None) -> None:
    train, test = table_of(task / "train.csv"), table_of(task / "test.csv")
    for fault, rows in test[test.label != "good"].groupby("fault_type"):
        if only and fault != only.name:
            continue
        model = trained(train[train.fault_type != fault], "fast")
        good, new = model.predict(test.path[test.label == "good"]), model.predict(rows.path)
        passed, alike = (new.decision == "pass").sum(), (new.p_fault < good.p_fault.quantile(PASSING)).sum()
        print(
            f"| {fault} | {len(rows)} | {passed} | {(good.decision == 'pass').mean():.0%} | {alike} |",
            flush=True,
        )


def ungrouped(task: Path) -> None:
    def report(title: str, model: faultwise.Model) -> None:
        print(
            title,
            model.about["cross_validated"]["auroc"],
            [one["message"] for one in model.about["findings"]],
        )

    table = table_of(task / "train.csv")
    report("given groups", trained(table, "fast", table.group))
    report("the audit's groups", trained(table, "fast"))
    with mock.patch("faultwise.dataset.audit.findings.regroup", lambda samples: (samples.groups, [])):
        report("no groups", trained(table, "fast"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", faultwise.DriftWarning)
    checks = {check.__name__: check for check in (welds, strange, flipped, unseen, ungrouped)}
    checks[sys.argv[1]](*map(Path, sys.argv[2:]))
