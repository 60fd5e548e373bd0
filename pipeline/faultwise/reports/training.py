"""The training report, for a quality engineer who knows no machine learning."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from faultwise.dataset.part import Part
from faultwise.dataset.splits import held_rows, holders
from faultwise.decision.policy import fault_score
from faultwise.decision.selection import DIGITS
from faultwise.formats.logs import Span
from faultwise.model import Model
from faultwise.reports.heatmaps import LARGE, explained
from faultwise.reports.pages import render
from faultwise.reports.wording import contribution_rows, figure_rows, input_rows, measured, promises
from faultwise.workflow.train import Trained

GALLERY = 4
DOUBT_COLUMNS = ["path", "label", "likelier_label", "p_label", "digest", "folder"]


def doubtful_labels(trained: Trained) -> list[dict[str, Any]]:
    """Labels that the member that held them out finds less likely than another, the least likely first."""
    held_out, samples = trained.held_out, trained.prepared.samples
    logits, rows = _as_in_training(trained), held_rows(trained.folds)
    given = softmax(logits, axis=1)[np.arange(len(logits)), held_out.labels]
    if samples.classes.has_good and not trained.model.policy.escapes:  # then only the oddest parts stand out
        logits[:, 1:] -= trained.model.policy.review_band[1]
    return [
        {
            "path": samples.entries[rows[position]].name,
            "label": samples.classes.names[held_out.labels[position]],
            "likelier_label": samples.classes.names[logits[position].argmax()],
            "p_label": float(given[position]),
            "digest": samples.entries[rows[position]].digest[:DIGITS],
            "folder": _home(samples.entries[rows[position]].part),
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
    model, held_out = trained.model, trained.held_out
    if model.classes.has_good:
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
    parts = {
        "misses": [_drawn(trained, position) for position in misses],
        "doubted": [_drawn(trained, position) for position in doubted],
        "doubtful": [["File", "Label", "Likelier", "Chance of its label"], *listed],
        "doubtful_count": len(doubtful),
    }
    return model_report(model, plots, parts)


def model_report(model: Model, plots: dict[str, bytes], parts: dict[str, Any] | None = None) -> bytes:
    """Without `parts`, as for a model whose limits were changed, it shows none of the training set."""
    card = model.card
    return render(
        "training.html",
        title=f"Model {model.model_id}",
        **promises(model),
        about=card,
        classes=model.classes.names,
        preparation=" ".join(one.preparation.summary() for one in model.inputs),
        defect_rate=card.cross_validated.get("defect_rate"),
        outcome=per_thousand(card.cross_validated),
        figures=figure_rows(measured(card)),
        contributions=contribution_rows(card),
        inputs=input_rows(card),
        plots=plots,
        knows_escapes=bool(model.policy.escapes),
        parts=parts,
    )


def _home(part: Part) -> str:
    """The folder from which a part's name leads to its file."""
    file, name = part.source, Path(part.name)
    if isinstance(file, Span):
        file, name = file.path, Path(part.name.rpartition(" [")[0])
    depth = len(name.parts)
    return (
        str(file.parents[depth - 1].resolve())
        if isinstance(file, Path) and depth <= len(file.parents)
        else ""
    )


def _as_in_training(trained: Trained) -> np.ndarray:
    """Held-out logits at the training set's own class shares, whatever the line's are."""
    return trained.held_out.verdicts.evidence + np.log(trained.model.main.ensemble.calibration.prior)


def _drawn(trained: Trained, position: int) -> dict[str, Any]:
    samples = trained.prepared.samples
    row, fold = held_rows(trained.folds)[position], holders(trained.folds)[position]
    label, guess = samples.labels[row], int(_as_in_training(trained)[position].argmax())
    names = samples.classes.names
    picture = explained(trained.model, trained.model.main, samples[row], guess, None, LARGE, fold)
    return {
        "name": samples.entries[row].name,
        "label": names[label],
        "likelier": names[guess],
        "picture": picture.for_page(),
        "caption": picture.caption,
    }
