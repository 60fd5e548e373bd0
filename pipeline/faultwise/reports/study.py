"""An ablation study as a table, a forest plot and a page."""

from matplotlib.figure import Figure

from faultwise.reports.pages import render
from faultwise.reports.plots import FAULT, GOOD, GREY, png
from faultwise.workflow.studies.ablation import Row
from faultwise.workflow.studies.trials import Trials


def arm_rows(rows: list[Row]) -> list[list[str]]:
    def cells(row: Row) -> list[str]:
        if row["error"]:
            return [row["arm"], "", "", "failed"]
        change = f"{row['delta']:+.3f} ({row['delta_low']:+.3f} to {row['delta_high']:+.3f})"
        return [row["arm"], f"{row['auroc']:.3f}", change if row["verdict"] else "", row["verdict"]]

    return [["Arm", "AUROC", "Difference, 95% interval", "The change"], *map(cells, rows)]


@png
def forest_plot(rows: list[Row]) -> Figure:
    shown = sorted((row for row in rows if row["verdict"]), key=lambda row: row["delta"])
    figure = Figure((9, 1.2 + 0.3 * len(shown)))
    axes = figure.subplots()
    axes.axvline(0, color="black", linewidth=0.8)
    for height, row in enumerate(shown):
        colour = {"helps": GOOD, "hurts": FAULT}.get(row["verdict"], GREY)
        axes.plot([row["delta_low"], row["delta_high"]], [height, height], color=colour, linewidth=2)
        axes.plot(row["delta"], height, "o", color=colour)
    axes.set_yticks(range(len(shown)), [row["arm"][:50] for row in shown])
    axes.set_xlabel("← the change hurts      AUROC, less the full recipe's      the change helps →")
    return figure


def study_files(name: str, rows: list[Row], trials: Trials) -> dict[str, bytes]:
    forest = forest_plot(rows)
    settings = [
        [row["arm"], row["mechanism"], row["settings"], row["error"] or f"{row['sparsity']:.1%}"]
        for row in rows
    ]
    page = render(
        "study.html",
        title=f"Ablation study: {name}",
        simulated=trials.samples.listing.simulated,
        forest=forest,
        rows=arm_rows(rows),
        settings=[["Arm", "Mechanism", "Settings", "Weights near zero, or error"], *settings],
        folds=len(trials.folds),
        samples=len(trials.labels),
        repeats=trials.base.study.repeats,
    )
    return {"forest.png": forest, "report.html": page}
