"""Figures and limits in words, for the terminal and the report alike."""

import math
from collections.abc import Mapping
from typing import Any

from faultwise.config import Decision
from faultwise.decision.policy import Policy
from faultwise.decision.thresholds import count_needed

FIGURES = {
    "auroc": ("AUROC", ".3f"),
    "average_precision": ("Average precision", ".3f"),
    "balanced_accuracy": ("Balanced accuracy", ".1%"),
    "escape_rate": ("Defects that pass (escapes)", ".1%"),
    "false_reject_rate": ("Good parts rejected", ".1%"),
    "good_pass_rate": ("Good parts that pass", ".1%"),
    "review_rate": ("Sent to review", ".1%"),
    "calibration_error": ("Calibration error", ".3f"),
}


def figure_rows(columns: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A header, then a row for each figure with a column for each set of figures."""

    def cell(figure: Mapping[str, float] | None, form: str) -> str:
        return (
            f"{figure['value']:{form}} ({figure['low']:{form}} to {figure['high']:{form}})" if figure else ""
        )

    sets = list(columns.values())
    rows = [[title, *(cell(one.get(key), form) for one in sets)] for key, (title, form) in FIGURES.items()]
    for name in sets[0]["recall"]:
        rows.append([f"Recall of {name}", *(cell(one["recall"].get(name), ".1%") for one in sets)])
    header = ["With 95% intervals", *(f"{title} ({one['samples']})" for title, one in columns.items())]
    return [header, *(row for row in rows if any(row[1:]))]


def limit_sentences(policy: Policy, asked: Decision) -> list[str]:
    if not (policy.escapes and policy.false_rejects):
        return ["Every class is a fault, so no part passes and no limit on escapes applies."]
    sentences = []
    for limit, wanted, what, fate in (
        (policy.escapes, asked.max_escape_rate, "defects", "pass"),
        (policy.false_rejects, asked.max_false_reject_rate, "good parts", "are rejected"),
    ):
        rate = math.ceil(round(limit.rate * 1000, 6)) / 10  # a limit is never rounded down
        sentence = f"With {100 * policy.confidence:g}% confidence, at most {rate:g}% of {what} {fate}."
        if limit.rate > wanted:
            grouped = f", worth {limit.effective:.0f} since those of one group are alike"
            grouped *= limit.effective < limit.count - 0.5
            sentence += (
                f" A limit of {100 * wanted:g}% needs {count_needed(wanted, policy.confidence)} independent "
                f"{what}, and there are {limit.count}{grouped}."
            )
        sentences.append(sentence)
    source = "the training set's share; set decision.defect_rate" if asked.defect_rate is None else "as set"
    return [
        *sentences,
        "The limits assume that new parts and defects are like those in training.",
        f"Probabilities are for a line with {1 - policy.prior[0]:.1%} defects ({source}).",
    ]


def measured(about: Mapping[str, Any]) -> dict[str, Any]:
    """A model's sets of figures, by title."""
    return {
        title: about[key]
        for key, title in (("cross_validated", "Cross-validated"), ("test", "Test"))
        if key in about
    }


def contribution_rows(about: Mapping[str, Any]) -> list[list[str]]:
    kinds = [[one["members"], f"{one['share']:.0%}", f"{one['auroc']:.3f}"] for one in about["contributions"]]
    return [["Members", "Share of the evidence", "AUROC alone"], *kinds]
