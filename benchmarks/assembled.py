"""Parts put together from real inputs that were recorded apart. No such part was ever made.

usage: assembled.py SETS OUT [KEY=VALUE ...]
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile

import faultwise
from faultwise.config.sources import parse_pairs

FRAMES = 4


def four_frames(table: Path, out: Path, good: int = 300, defects: int = 100, seed: int = 0) -> Path:
    """Stacks of a table's images, each used once, and their table. A defect has one faulty frame."""
    rng, images = np.random.default_rng(seed), pd.read_csv(table)
    sound, faulty = (
        iter(rng.permutation(images.path[(images.label == "good") == is_good])) for is_good in (True, False)
    )
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, label in enumerate(rng.permutation(["good"] * good + ["defect"] * defects)):
        at = int(rng.integers(1, FRAMES + 1)) if label == "defect" else None
        files = [table.parent / next(faulty if frame == at else sound) for frame in range(1, FRAMES + 1)]
        stack = np.array([cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files])
        tifffile.imwrite(out / f"{number:04}.tiff", stack, photometric="minisblack")
        rows.append({"path": f"{number:04}.tiff", "label": label, "faulty_frame": at})
    pd.DataFrame(rows).astype({"faulty_frame": "Int64"}).to_csv(out / "parts.csv", index=False)
    return out / "parts.csv"


def main(sets: str, out: str, *pairs: str) -> None:
    solar = Path(sets, "solar-thermal")
    training = four_frames(solar / "train-all.csv", Path(out, "four-frames/train"))
    # The test list's 1,000 good images are enough for only so many parts.
    test = four_frames(solar / "test.csv", Path(out, "four-frames/test"), good=175)
    model = faultwise.train(training, config=parse_pairs(list(pairs)), track=False)
    figures = {"Cross-validated": model.about["cross_validated"], "Test": faultwise.evaluate(model, test)}
    for title, found in figures.items():
        print("{} AUROC: {value:.3f} ({low:.3f} to {high:.3f})".format(title, **found["auroc"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
