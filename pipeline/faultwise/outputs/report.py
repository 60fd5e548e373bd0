"""The training report, for a quality engineer who knows no machine learning."""

from typing import Any

import numpy as np
from scipy.special import softmax

from faultwise.decision.metrics import Figure
from faultwise.decision.policy import fault_score
from faultwise.explanation import explain
from faultwise.outputs.heatmaps import heatmap
from faultwise.outputs.pages import render
from faultwise.outputs.wording import contribution_rows, figure_rows, measured
from faultwise.stages import Trained

GALLERY = 4
DOUBT_COLUMNS = ["path", "label", "likelier_label", "p_label"]


def doubtful_labels(trained: Trained) -> list[dict[str, Any]]:
    """Labels that the member that held them out finds less likely than another, the least likely first."""
    held_out, samples = trained.held_out, trained.samples
    # At the training set's own class shares, whatever the line's are.
    logits = held_out.verdicts.evidence + np.log(trained.model.calibration.prior)
    given = softmax(logits, axis=1)[np.arange(len(logits)), held_out.labels]
    return [
        {
            "path": samples.entries[trained.held[position][0]].name,
            "label": samples.classes.names[held_out.labels[position]],
            "likelier_label": samples.classes.names[logits[position].argmax()],
            "p_label": float(given[position]),
            "position": int(position),
        }
        for position in np.argsort(given)
        if logits[position].argmax() != held_out.labels[position]
    ]


def per_thousand(figures: dict[str, Any], defect_rate: float) -> dict[str, Figure]:
    def mixed(good: str | None, faulty: str) -> Figure:
        parts = [(1000 * defect_rate, figures[faulty])] + (
            [(1000 * (1 - defect_rate), figures[good])] if good else []
        )
        value = sum(count * rate["value"] for count, rate in parts)
        below, above = (
            sum((count * (rate[end] - rate["value"])) ** 2 for count, rate in parts) ** 0.5
            for end in ("low", "high")
        )
        return Figure(value=value, low=value - below, high=value + above)

    return {
        "pass": mixed("good_pass_rate", "escape_rate"),
        "review": mixed("good_review_rate", "defect_review_rate"),
        "reject": mixed("false_reject_rate", "defect_reject_rate"),
        "escape": mixed(None, "escape_rate"),
    }


def training_report(trained: Trained, plots: dict[str, bytes], doubtful: list[dict[str, Any]]) -> bytes:
    model, about, held_out = trained.model, trained.model.about, trained.held_out
    figures, has_good = about["cross_validated"], model.classes.has_good
    if has_good:
        outcome = per_thousand(figures, 1 - model.policy.prior[0])
        score = fault_score(held_out.verdicts.evidence, np.array(model.policy.prior))
        misses = [p for p in np.argsort(score) if held_out.labels[p] and not held_out.verdicts.label[p]]
    else:
        review = {end: 1000 * figures["review_rate"][end] for end in ("value", "low", "high")}
        reject = Figure(value=1000 - review["value"], low=1000 - review["high"], high=1000 - review["low"])
        outcome = {"review": Figure(**review), "reject": reject}  # type: ignore[typeddict-item]
        misses = [row["position"] for row in doubtful]
    misses = misses[:GALLERY]
    doubted = [row["position"] for row in doubtful if row["position"] not in misses][:GALLERY]
    listed = [
        [row["path"], row["label"], row["likelier_label"], f"{row['p_label']:.1%}"] for row in doubtful[:20]
    ]
    return render(
        "training.html",
        title=f"Model {model.model_id}",
        simulated=about["simulated"],
        about=about,
        origin=trained.samples.listing.origin,
        preparation=model.preparation.summary(),
        defect_rate=1 - model.policy.prior[0] if has_good else None,
        outcome=outcome,
        figures=figure_rows(measured(about)),
        contributions=contribution_rows(about),
        plots=plots,
        misses=[_drawn(trained, position) for position in misses],
        doubted=[_drawn(trained, position) for position in doubted],
        doubtful=[["File", "Label", "Likelier", "Chance of its label"], *listed],
        doubtful_count=len(doubtful),
    )


def _drawn(trained: Trained, position: int) -> bytes:
    samples, verdicts, (row, member) = trained.samples, trained.held_out.verdicts, trained.held[position]
    label, guess = samples.labels[row], int(verdicts.label[position])
    names = samples.classes.names
    title = f"{samples.entries[row].name}: labelled {names[label]}, taken for {names[guess]}"
    return heatmap(samples[row], explain(trained.model, samples[row], guess, member), title)
