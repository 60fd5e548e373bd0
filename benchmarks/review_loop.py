"""Simulates inspectors on real parts: rounds of predicting, labelling and training again.

usage: review_loop.py TASK [--draws train.csv train-b.csv] [--inspectors all top] [--set KEY=VALUE]

TASK holds the draws, test.csv, and train-all.csv, from which each round's parts are taken. The inspectors
are simulated: they give the data set's own labels. `all` label what does not pass and the spot checks, and
`top` only the 400 highest scores.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import faultwise
from faultwise.reports.plots import FAULT, GOOD, png
from timing import markdown

ROUNDS, PARTS, DEFECT_RATE, TOP = 3, 2000, 0.13, 400
INSPECTORS = {
    "all": ("all that does not pass, and the spot checks", GOOD),
    "top": ("the 400 highest scores", FAULT),
}


def loop(task: Path, draw: str, inspectors: str, config: dict, seed: int) -> Iterator[dict]:
    first, pool = pd.read_csv(task / draw), pd.read_csv(task / "train-all.csv")
    pool = pool[~pool.path.isin(first.path)].sample(frac=1, random_state=seed)
    sizes = {True: round(PARTS * (1 - DEFECT_RATE)), False: round(PARTS * DEFECT_RATE)}
    with tempfile.TemporaryDirectory() as folder:
        tables: list[Path] = []
        for number in range(ROUNDS + 1):
            options = {"reviewed": tables, "out": Path(folder, "model"), "track": False, "verbose": False}
            model = faultwise.train(task / draw, config=config, **options)
            figures = faultwise.evaluate(model, task / "test.csv", verbose=False)
            measured = {
                key: one["value"]
                for key, one in figures.items()
                if key.endswith(("_rate", "auroc")) and key != "defect_rate"
            }
            reviews = (1 - DEFECT_RATE) * measured["good_review_rate"] + DEFECT_RATE * measured[
                "defect_review_rate"
            ]
            yield measured | {"round": number, "limit": model.policy.escapes.rate, "reviews": 1000 * reviews}
            if number == ROUNDS:
                return
            parts = pd.concat(
                pool[(pool.label == "good") == good][number * size :][:size] for good, size in sizes.items()
            ).sample(frac=1, random_state=seed)
            table = model.predict([task / name for name in parts.path])
            looked = (table.decision != "pass") | table.spot_check
            if inspectors == "top":
                looked = table.p_fault.rank(ascending=False, method="first") <= TOP
            tables.append(Path(folder, f"round-{number + 1}.csv"))
            table.assign(verdict=np.where(looked, parts.label, "")).to_csv(tables[-1], index=False)


@png
def review_load(results: pd.DataFrame) -> Figure:
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, rows in results.groupby("inspectors"):
        title, colour = INSPECTORS[name]
        loads = rows.pivot_table("reviews", "round", "draw")
        axes.plot(loads, color=colour, alpha=0.25, linewidth=1)
        axes.plot(loads.mean(axis=1), "o-", color=colour, label=f"Inspectors label {title}")
    axes.set(
        xlabel=f"rounds of {PARTS:,} parts",
        ylabel="reviews in 1,000 parts",
        xticks=range(ROUNDS + 1),
        ylim=(0, 1000),
    )
    axes.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--draws", nargs="+", default=["train.csv", "train-b.csv", "train-c.csv"])
    parser.add_argument("--inspectors", nargs="+", default=list(INSPECTORS), choices=INSPECTORS)
    parser.add_argument("--set", action="append", default=[], help="a faultwise setting, as KEY=VALUE")
    parser.add_argument("--plot", type=Path, default=Path("build/review-load.png"))
    arguments, rows = parser.parse_args(), []
    config = {"preset": "fast", "physics.symmetry": "flips", "decision.spot_check_rate": 0.25}
    config |= dict(pair.split("=") for pair in arguments.set)
    for inspectors in arguments.inspectors:
        for seed, draw in enumerate(arguments.draws):
            for result in loop(arguments.task.resolve(), draw, inspectors, config, seed):
                rows.append({"inspectors": inspectors, "draw": f"{seed}: {draw}"} | result)
                print(rows[-1], flush=True)
    results, shown = pd.DataFrame(rows), ["limit", "escape_rate", "good_pass_rate", "auroc", "reviews"]
    for keys, chosen in (
        (["inspectors", "round"], results),
        (["inspectors", "draw"], results[results["round"] == ROUNDS]),
    ):
        print(
            markdown(chosen.groupby(keys)[shown].mean().round(3).reset_index().astype(str).to_dict("records"))
        )
    arguments.plot.parent.mkdir(parents=True, exist_ok=True)
    arguments.plot.write_bytes(review_load(results))


if __name__ == "__main__":
    warnings.simplefilter("ignore", faultwise.DriftWarning)
    main()
