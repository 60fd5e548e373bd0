"""Parts put together from real inputs that were recorded apart. No such part was ever made.

The exposures of `magnetic-tile` are of real parts.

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


def three_inputs(
    images: Path, curves: Path, good: int = 370, defects: int = 120, seed: int = 0
) -> pd.DataFrame:
    """An image, a curve and a simulated number. A defect shows in one of them, the number by 4 spreads."""
    rng, pools = np.random.default_rng(seed), {}
    for column, table in (("path", images), ("path_curve", curves)):
        listed = pd.read_csv(table).sample(frac=1, random_state=seed)
        pools[column] = [
            iter([table.parent / name for name in listed.path[(listed.label == "good") == sound]])
            for sound in (True, False)
        ]
    rng.shuffle(shown := [""] * good + [[*pools, "power"][number % 3] for number in range(defects)])
    return pd.DataFrame(
        {column: next(pool[one == column]) for column, pool in pools.items()}
        | {"power": rng.normal(100 + 20 * (one == "power"), 5), "label": "defect" if one else "good"}
        for one in shown
    )


def main(sets: str, out: str, *pairs: str) -> None:
    solar = Path(sets, "solar-thermal")
    training = four_frames(solar / "train-all.csv", Path(out, "four-frames/train"))
    # The test list's 1,000 good images are enough for only so many parts.
    test = four_frames(solar / "test.csv", Path(out, "four-frames/test"), good=175)
    screws, tiles = Path(sets, "screw-driving"), Path(sets, "magnetic-tile")
    views = [pd.read_csv(tiles / f"views-{name}.csv").drop(columns="mask") for name in ("train", "test")]
    for table in views:
        for column in table.filter(like="path"):
            table[column] = [tiles / name for name in table[column]]
    three = (
        three_inputs(solar / "train.csv", screws / "train.csv"),
        three_inputs(solar / "test.csv", screws / "test.csv", 600, 450, 1),
    )
    tasks = {
        "four frames": (training, test, {}),
        "three inputs": (*three, {"data.numbers": "power"}),
        "one exposure": (*(table[["path", "label", "group"]] for table in views), {}),
        "six exposures": (*views, {}),
    }
    for name, (data, test, settings) in tasks.items():
        config = settings | parse_pairs(pairs)
        card = faultwise.train(data, test=test, config=config, track=False, verbose=False).card
        for title, found in (("cross-validated", card.cross_validated), ("test", card.test)):
            print(
                "{}, {}: AUROC {value:.3f} ({low:.3f} to {high:.3f})".format(name, title, **found["auroc"]),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
