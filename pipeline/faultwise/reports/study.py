"""An ablation study as a table, a forest plot, a few sentences, a page and a recipe."""

from matplotlib.figure import Figure

from faultwise.config.sources import configure, stated, to_yaml
from faultwise.reports.pages import render
from faultwise.reports.plots import FAULT, GOOD, GREY, png
from faultwise.workflow.studies.ablation import Row, as_measured, earned
from faultwise.workflow.studies.arms import plan
from faultwise.workflow.studies.comparison import HELPS, HURTS, NOT_TESTED, TOO_SMALL, UNDECIDED
from faultwise.workflow.studies.trials import Trials

FINDINGS = {
    HURTS: "These changes make the model worse: {}.",
    HELPS: "These changes seem to make it better: {}.",
    TOO_SMALL: "These make too small a difference to matter: {}.",
    UNDECIDED: "There is not enough data to say for: {}.",
    NOT_TESTED: "These changed nothing here, so they were not tested: {}.",
}


def arm_rows(rows: list[Row]) -> list[list[str]]:
    def cells(row: Row) -> list[str]:
        passed = "" if row["good_passed"] == "" else f"{row['good_passed']:.0%}"
        if row["error"] or row["verdict"] == row["shipped_verdict"] == NOT_TESTED:
            return [row["arm"], "", row["verdict"] or "failed", "", ""]
        if not row["verdict"]:
            return [row["arm"], f"{row['auroc']:.3f}", "", f"{row['shipped_auroc']:.3f}", passed]
        if passed:
            passed = f"{round(100 * row['good_passed_delta']):+d} points"
        return [row["arm"], _change(row, "delta"), row["verdict"], _change(row, "shipped_delta"), passed]

    return [["Change", "AUROC ± 95%", "Verdict", "Whole model", "Good passed"], *map(cells, rows)]


def conclusions(rows: list[Row], trials: Trials) -> list[str]:
    """About the model as shipped, which is what the user gets."""
    recipes, full = plan(trials.base), rows[0]
    halves = {one.arm.name: one.arm.half for one in recipes if one.arm.half and not one.arm.set}
    parts = "validation parts" if trials.validation else "held-out parts"
    sentences = [
        f"On {len(trials.scoring.labels)} {parts}, the model has an AUROC of {full['shipped_auroc']:.3f}."
    ]
    if trials.scoring.has_good:
        sentences[0] += (
            f" With escapes limited to {full['escape_limit']:.0%}, it passes {full['good_passed']:.0%} of "
            f"the good parts and {full['defects_passed']:.1%} of the defects."
        )
    for verdict, sentence in FINDINGS.items():
        if names := [
            row["arm"] for row in rows if row["shipped_verdict"] == verdict and row["arm"] not in halves
        ]:
            sentences.append(sentence.format(", ".join(names)))
    for row in rows:
        if (half := halves.get(row["arm"])) and row["shipped_verdict"] == HURTS:
            sentences.append(
                f"Collect more {half}: with half of them, AUROC falls by {-row['shipped_delta']:.3f}."
            )
        elif half and row["shipped_verdict"] in (HELPS, TOO_SMALL):
            sentences.append(f"More {half} would add little to the AUROC: half of them do about as well.")
        elif half and row["shipped_verdict"] == UNDECIDED:
            sentences.append(f"There is not enough data to say whether more {half} would help.")
    if not trials.validation and any(row["shipped_verdict"] == UNDECIDED for row in rows):
        sentences.append("Further labelled parts, given with --validation, would settle more.")
    if best := earned(rows, recipes):
        return [
            *sentences,
            f"Recommended: {best.arm.name}. Its gain is more than luck would give among so many.",
        ]
    return [
        *sentences,
        "Recommended: keep the recipe. No change gained more than luck would give among so many.",
    ]


@png
def forest_plot(rows: list[Row]) -> Figure:
    shown = sorted(
        (row for row in rows if row["verdict"] not in ("", NOT_TESTED)), key=lambda row: row["delta"]
    )
    figure = Figure((10, 1.5 + 0.3 * len(shown)))
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    titles = {"": "The network, or the model without a member", "shipped_": "The whole model"}
    for axes, (prefix, title) in zip(panels, titles.items(), strict=True):
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(title, fontsize="medium")
        for height, row in enumerate(shown):
            colour = {HELPS: GOOD, HURTS: FAULT}.get(row[f"{prefix}verdict"], GREY)
            ends = [row[f"{prefix}delta_low"], row[f"{prefix}delta_high"]]
            axes.plot(ends, [height, height], color=colour, linewidth=2)
            axes.plot(row[f"{prefix}delta"], height, "o", color=colour, markersize=4)
        axes.set_xlabel("← hurts      change in AUROC      helps →")
    panels[0].set_yticks(range(len(shown)), [row["arm"][:50] for row in shown])
    return figure


def study_files(name: str, rows: list[Row], trials: Trials) -> dict[str, bytes]:
    forest, sentences = forest_plot(rows), conclusions(rows, trials)
    settings = [
        [
            row["arm"],
            row["mechanism"],
            row["settings"],
            str(row["seeds"]),
            row["error"] or f"{row['sparsity']:.1%}",
        ]
        for row in rows
    ]
    page = render(
        "study.html",
        title=f"Ablation study: {name}",
        simulated=trials.samples.listing.simulated,
        sentences=sentences,
        forest=forest,
        rows=arm_rows(rows),
        settings=[["Change", "Mechanism", "Settings", "Seeds", "Weights near zero, or error"], *settings],
        folds=len(trials.folds),
        validated=bool(trials.validation),
        repeats=trials.base.study.repeats,
    )
    return {"forest.png": forest, "report.html": page, "config.yaml": _recommended(rows, trials)}


def _recommended(rows: list[Row], trials: Trials) -> bytes:
    best = earned(rows, plan(trials.base))
    given = {key: value for key, value in stated(trials.base).items() if not key.startswith("study.")}
    remark = "with the one change that earned its place" if best else "since no change earned its place"
    config = configure(given, as_measured(best.arm.set if best else {}, trials))
    return f"# The recipe as given, {remark}.\n{to_yaml(config)}".encode()


def _change(row: Row, column: str) -> str:
    return f"{round(row[column], 3) + 0.0:+.3f} ± {row[f'{column}_high'] - row[column]:.3f}"
