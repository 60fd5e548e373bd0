"""The training report, for a quality engineer who knows no machine learning."""

from typing import Any

import numpy as np
from scipy.special import softmax

from faultwise.dataset.splits import held_rows, holders
from faultwise.decision.policy import fault_score
from faultwise.reports.heatmaps import heatmap
from faultwise.reports.pages import render
from faultwise.reports.wording import contribution_rows, figure_rows, measured, promises
from faultwise.workflow.explain import explain
from faultwise.workflow.train import Trained

GALLERY = 4
DOUBT_COLUMNS = ["path", "label", "likelier_label", "p_label"]


def doubtful_labels(trained: Trained) -> list[dict[str, Any]]:
    """Labels that the member that held them out finds less likely than another, the least likely first."""
    held_out, samples = trained.held_out, trained.prepared.samples
    logits, rows = _as_in_training(trained), held_rows(trained.folds)
    given = softmax(logits, axis=1)[np.arange(len(logits)), held_out.labels]
    return [
        {
            "path": samples.entries[rows[position]].name,
            "label": samples.classes.names[held_out.labels[position]],
            "likelier_label": samples.classes.names[logits[position].argmax()],
            "p_label": float(given[position]),
            "position": int(position),
        }
        for position in np.argsort(given)
        if logits[position].argmax() != held_out.labels[position]
    ]


def per_thousand(figures: dict[str, Any]) -> dict[str, dict[str, float]]:
    """The table's own figures as counts. Rounded, those of the decisions still add up."""
    rates = {
        name: figures[f"{name}_rate"] for name in ("pass", "review", "reject") if f"{name}_rate" in figures
    }
    counts = {name: {end: round(1000 * one[end]) for end in one} for name, one in rates.items()}
    rest = max(counts.keys() - {"review"}, key=lambda name: counts[name]["value"])
    counts[rest]["value"] += 1000 - sum(one["value"] for one in counts.values())
    escapes = {
        end: 1000 * figures["defect_rate"] * rate for end, rate in figures.get("escape_rate", {}).items()
    }
    return counts | ({"escape": escapes} if escapes else {})


def training_report(trained: Trained, plots: dict[str, bytes], doubtful: list[dict[str, Any]]) -> bytes:
    model, card, held_out = trained.model, trained.model.card, trained.held_out
    figures, has_good = card.cross_validated, model.classes.has_good
    if has_good:
        likeliest = _as_in_training(trained).argmax(1)
        score = fault_score(held_out.verdicts.evidence, np.array(model.policy.prior))
        misses = [p for p in np.argsort(score) if held_out.labels[p] and not likeliest[p]]
    else:
        misses = [row["position"] for row in doubtful]
    misses = misses[:GALLERY]
    doubted = [row["position"] for row in doubtful if row["position"] not in misses][:GALLERY]
    listed = [
        [row["path"], row["label"], row["likelier_label"], f"{row['p_label']:.1%}"] for row in doubtful[:20]
    ]
    return render(
        "training.html",
        title=f"Model {model.model_id}",
        **promises(model),
        about=card,
        origin=trained.prepared.samples.listing.origin,
        preparation=model.preparation.summary(),
        defect_rate=1 - model.policy.prior[0] if has_good else None,
        outcome=per_thousand(figures),
        figures=figure_rows(measured(card)),
        contributions=contribution_rows(card),
        plots=plots,
        misses=[_drawn(trained, position) for position in misses],
        doubted=[_drawn(trained, position) for position in doubted],
        doubtful=[["File", "Label", "Likelier", "Chance of its label"], *listed],
        doubtful_count=len(doubtful),
    )


def _as_in_training(trained: Trained) -> np.ndarray:
    """Held-out logits at the training set's own class shares, whatever the line's are."""
    return trained.held_out.verdicts.evidence + np.log(trained.model.ensemble.calibration.prior)


def _drawn(trained: Trained, position: int) -> bytes:
    samples = trained.prepared.samples
    row, fold = held_rows(trained.folds)[position], holders(trained.folds)[position]
    label, guess = samples.labels[row], int(_as_in_training(trained)[position].argmax())
    names = samples.classes.names
    title = f"{samples.entries[row].name}: labelled {names[label]}, likelier {names[guess]}"
    return heatmap(samples[row], explain(trained.model, samples[row], guess, fold), title)
