"""Runs faultwise beside its peers and release 0.2.0, and writes tables of accuracy and of speed.

A task folder holds train.csv and test.csv, and its good parts are labelled `good`. faultwise's times are
those of its whole commands, from a new `mlruns/`. The peers' times leave out their imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score

from faultwise.decision.metrics import resampled
from timing import FAULTWISE, HERE, markdown, release, served, timed, write_frames

FEWEST_GROUPS = 4  # with fewer, intervals resample single samples
EARLIER, EARLIER_COMMIT = "Release 0.2.0", "2546657"
LARGE, LARGE_FRAMES, CLIENTS = (512, 640), 300, 16
FIRST_GOOD, FIRST_TESTED = 100, 400
Result = dict[str, Any]


def run_faultwise(
    faultwise: list[str], method: str, lists: tuple[Path, Path, Path], settings: list[str], serve: bool
) -> Result:
    (train, test, speed), options = lists, [word for pair in settings for word in ("--set", pair)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train_s, memory = timed([*faultwise, "train", train, "--out", "model", *options], folder)
        for table in dict.fromkeys([test, speed]):
            predict_s, _ = timed([*faultwise, "predict", "model", table, "--out", table.name], folder)
        rows = pd.read_csv(folder / test.name).fillna({"p_fault": 1, "label": "not judged"})
        result = {"method": method, "train_s": train_s, "predict_s": predict_s, "memory": memory}
        if serve:
            files = [test.parent / name for name in rows.path]
            result["serve_s"] = 1 / served(faultwise, folder, files, CLIENTS)["A second"]
    return result | {"scores": rows.p_fault, "labels": rows.label, "passed": rows.decision == "pass"}


def run_peers(train: Path, test: Path, speed: Path, images: bool, size: str | None) -> Iterator[Result]:
    command = [sys.executable, HERE / "hand_written.py", train, test, speed, *filter(None, [size])]
    if (alone := set(pd.read_csv(train).label) == {"good"}) and not images:
        return
    if alone or not images:
        # aeon and anomalib pin other libraries, so they have an environment of their own.
        subprocess.run(["make", "-s", "-C", HERE.parent, "peers"], check=True, stdout=sys.stderr)
        script = "patchcore.py" if images else "rockets.py"
        command = [HERE.parent / ".venv-peers/bin/python", HERE / script, train, test]
    yield from map(json.loads, subprocess.check_output(command, text=True).splitlines())


def _with_interval(metric: Callable[..., float], truth: pd.Series, answers: Any, groups: np.ndarray) -> str:
    def statistic(weights: np.ndarray) -> float:
        kept = weights > 0
        complete = truth[kept].nunique() == truth.nunique()
        return (
            metric(truth[kept], np.asarray(answers)[kept], sample_weight=weights[kept])
            if complete
            else np.nan
        )

    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**resampled(statistic, groups))


def figures(result: Result, listed: pd.DataFrame, predicted: int) -> dict[str, str]:
    truth, groups = listed.label, pd.factorize(listed.get("group", listed.path))[0]
    if groups.max() + 1 < FEWEST_GROUPS:
        groups = np.arange(len(groups))
    fault, row = truth != "good", {"Method": result["method"]}
    if "scores" in result and not fault.all():
        row["AUROC"] = _with_interval(roc_auc_score, fault, result["scores"], groups)
        row["AP"] = f"{average_precision_score(fault, result['scores']):.3f}"
    if "labels" in result and set(truth) <= {*result["labels"], "good"}:
        row["Balanced accuracy"] = _with_interval(balanced_accuracy_score, truth, result["labels"], groups)
    if "passed" in result and not fault.all():
        row["Escapes"], row["Good passed"] = (
            f"{result['passed'][rows].mean():.1%}" for rows in (fault, ~fault)
        )
    row |= {
        "Train, s": f"{result['train_s']:.0f}",
        "Predictions a second": f"{predicted / result['predict_s']:.0f}",
    }
    return row | ({"Train, GB": f"{result['memory']:.1f}"} if "memory" in result else {})


def speedups(ours: Result, baselines: list[Result]) -> Iterator[dict[str, str]]:
    for other in baselines:
        works = [work for work in ("train", "predict", "serve") if f"{work}_s" in ours.keys() & other.keys()]
        ratios = {f"{work}, times as fast": f"{other[f'{work}_s'] / ours[f'{work}_s']:.1f}" for work in works}
        yield {"Baseline": other["method"]} | ratios


def simulated_task(folder: Path, kind: str) -> Path:
    """Of images, signals, or large frames."""
    for seed, name in enumerate(("train", "test")):
        (folder / name).mkdir(parents=True)
        if kind == "640x512":
            table = write_frames(folder / name, LARGE_FRAMES, LARGE, seed)
        else:
            timed([*FAULTWISE, "simulate", "--out", name, "--seed", seed, "--kind", kind], folder)
            table = pd.read_csv(folder / name / "labels.csv")
        table.assign(path=name + "/" + table.path).to_csv(folder / f"{name}.csv", index=False)
    return folder


def first_parts(train: Path, defects: int, folder: Path) -> Path:
    """The task as a new line has it: its first good parts and defects, and the first rows of its test."""
    listed, test = (
        pd.read_csv(table, usecols=lambda name: name != "mask")
        for table in (train, train.with_name("test.csv"))
    )
    good, folder = listed.label == "good", folder / f"{train.parent.name}, {defects} defects"
    first = pd.concat([listed[good][:FIRST_GOOD], listed[~good][:defects]])
    folder.mkdir()
    for name, table in (("train", first), ("test", test[:FIRST_TESTED])):
        table.assign(path=[train.parent / path for path in table.path]).to_csv(
            folder / f"{name}.csv", index=False
        )
    return folder / "train.csv"


def compare(train: Path, arguments: argparse.Namespace, large: bool) -> tuple[list[dict], list[dict]]:
    test, name = train.with_name("test.csv"), f"{train.parent.name}{train.stem.removeprefix('train')}"
    listed = pd.read_csv(test)
    images = Path(listed.path[0]).suffix not in (".csv", ".wav")
    # The hand-written recipe flips both ways, so faultwise may too.
    settings = ["physics.symmetry=flips"] * images + ["data.good=none"] * ("good" not in set(listed.label))
    speed = train.with_name(arguments.time_on) if train.with_name(arguments.time_on).exists() else test
    run = partial(run_faultwise, lists=(train, test, speed), serve=large)
    ours = [
        run(FAULTWISE, f"faultwise, {preset}", settings=[*settings, f"preset={preset}", *arguments.set])
        for preset in arguments.presets.split(",")
    ]
    others = (
        [run(release(EARLIER_COMMIT), EARLIER, settings=settings)]
        if "release" in arguments.against and not arguments.defects
        else []
    )
    if "peers" in arguments.against and not large:
        others += run_peers(train, test, speed, images, arguments.peer_size)
    rows = [{"Data": name} | figures(result, listed, len(pd.read_csv(speed))) for result in ours + others]
    return rows, [{"Data": name} | row for row in speedups(ours[0], others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", type=Path, help="task folders, or a training list within one")
    parser.add_argument("--set", action="append", default=[], help="a faultwise setting, as KEY=VALUE")
    parser.add_argument("--presets", default="default", help="separated by commas")
    parser.add_argument("--peer-size", metavar="HEIGHTxWIDTH", help="the hand-written recipe's working size")
    parser.add_argument(
        "--time-on", default="test.csv", help="the list of an image task that predictions are timed on"
    )
    parser.add_argument("--against", default="peers,release", help="either, both or none")
    parser.add_argument("--defects", type=int, nargs="+", help="train on 100 good parts and so many defects")
    parser.add_argument("--no-large", action="store_true", help="leave out the simulated 640×512 frames")
    parser.add_argument("--out", type=Path, default=Path("build/benchmark.md"))
    arguments = parser.parse_args()
    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as scratch:
        kinds = ["image", "signal"] * (not arguments.tasks) + ["640x512"] * (not arguments.no_large)
        simulated = [simulated_task(Path(scratch, f"simulated-{kind}"), kind) for kind in kinds]
        for task in arguments.tasks + simulated:
            train = (task / "train.csv" if task.is_dir() else task).resolve()
            large = task in simulated and task.name.endswith("640x512")
            for one in [first_parts(train, count, Path(scratch)) for count in arguments.defects or ()] or [
                train
            ]:
                found = compare(one, arguments, large)
                rows, ratios = rows + found[0], ratios + found[1]
                arguments.out.parent.mkdir(parents=True, exist_ok=True)
                arguments.out.write_text(markdown(rows) + "\n" + markdown(ratios), encoding="utf-8")
    print(arguments.out.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
