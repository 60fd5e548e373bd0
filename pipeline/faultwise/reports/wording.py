"""Figures and limits in words, for the terminal and the report alike."""

import math
from collections.abc import Mapping
from typing import Any

from faultwise.card import ModelCard
from faultwise.decision.policy import LIMITED, Policy, defects_needed, shortfall
from faultwise.model import Model
from faultwise.workflow.limits import Cost
from faultwise.workflow.location import NEAR

FIGURES = {
    "auroc": ("AUROC", ".3f"),
    "balanced_accuracy": ("Balanced accuracy", ".1%"),
    "escape_rate": ("Defects that pass (escapes)", ".1%"),
    "false_reject_rate": ("Good parts rejected", ".1%"),
    "good_pass_rate": ("Good parts that pass", ".1%"),
    "located_rate": (f"Stopped defects located within {NEAR} pixels", ".1%"),
    "calibration_error": ("Calibration error", ".3f"),
}
BY_MIX = {"review_rate": ("Sent to review", ".1%"), "average_precision": ("Average precision", ".3f")}
FATES = {"max_escape_rate": "pass", "max_false_reject_rate": "are rejected"}


def figure_rows(columns: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A header, then a row for each figure with a column for each set of figures."""

    def cell(figure: Mapping[str, float] | None, form: str) -> str:
        return (
            f"{figure['value']:{form}} ({figure['low']:{form}} to {figure['high']:{form}})" if figure else ""
        )

    # Of one class alone, balanced accuracy would only repeat its recall.
    sets: list[Any] = [
        one | {"balanced_accuracy": None} if len(one["recall"]) < 2 else one
        for one in map(dict, columns.values())
    ]
    rows = [[title, *(cell(one.get(key), form) for one in sets)] for key, (title, form) in FIGURES.items()]
    for name in dict.fromkeys(name for one in sets for name in one["recall"]):
        rows.append([f"Recall of {name}", *(cell(one["recall"].get(name), ".1%") for one in sets)])
    mixes = [f"{one['defect_rate']:.1%} defects:" if "defect_rate" in one else "" for one in sets]
    rows.append(["Among parts with", *mixes])
    rows += [[title, *(cell(one.get(key), form) for one in sets)] for key, (title, form) in BY_MIX.items()]
    header = ["With 95% intervals", *(f"{title} ({one['samples']})" for title, one in columns.items())]
    return [header, *(row for row in rows if any(row[1:]))]


def limit_sentences(policy: Policy, card: ModelCard) -> list[str]:
    """The limits that the model states. Those that its test set contradicted are not among them."""
    if not policy.limits:
        return ["Every class is a fault, so no part passes and no limit on escapes applies."]
    sentences, asked = [], card.config.decision.model_dump()
    for key, limit in policy.limits.items():
        if key not in card.contradicted:
            claim = f"at most {_rounded_up(limit.rate)} of {LIMITED[key]} {FATES[key]}."
            short = shortfall(limit, asked[key], policy.confidence, LIMITED[key]) * (limit.rate > asked[key])
            sentences.append(f"With {100 * policy.confidence:g}% confidence, {claim} {short}".strip())
    if not policy.escapes:
        return [
            f"No limit on escapes is stated. {defects_needed(card.config.decision)}",
            f"Parts pass if they score like the most usual {asked['good_pass_rate']:.0%} of the good parts.",
            *sentences,
            "p_fault ranks the parts, but is no probability yet.",
        ]
    source = (
        "the training set's share; set decision.defect_rate" if asked["defect_rate"] is None else "as set"
    )
    return [
        *sentences,
        *["The limits assume that new parts and defects are like those in training."] * bool(sentences),
        f"Probabilities are for a line with {1 - policy.prior[0]:.1%} defects ({source}).",
    ]


def withdrawals(policy: Policy, figures: Mapping[str, Any]) -> list[str]:
    return [
        f"The limit of {_rounded_up(policy.limits[key].rate)} does not hold, and is withdrawn: in the test, "
        f"{found['measured']:.1%} of {LIMITED[key]} {FATES[key]} (at least {found['least']:.1%}, with 95% "
        "confidence). Those parts are unlike training's. Train again with parts like them."
        for key, found in figures.get("contradicted", {}).items()
    ]


def promises(model: Model) -> dict[str, Any]:
    """What every page says of the model."""
    return {
        "simulated": model.card.simulated,
        "withdrawn": withdrawals(model.policy, model.card.test or {}),
        "limits": limit_sentences(model.policy, model.card),
    }


def _rounded_up(rate: float) -> str:
    return f"{math.ceil(round(rate * 1000, 6)) / 10:g}%"


def measured(card: ModelCard) -> dict[str, Any]:
    """A model's sets of figures, by title."""
    return {"Cross-validated": card.cross_validated} | ({"Test": card.test} if card.test else {})


def contribution_rows(card: ModelCard) -> list[list[str]]:
    kinds = [
        [one.members, f"{one.share:.0%}", f"{one.auroc:.3f}" if one.auroc else ""]
        for one in card.contributions
    ]
    return [["Members", "Share of the evidence", "AUROC alone" * any(kind[2] for kind in kinds)], *kinds]


def input_rows(card: ModelCard) -> list[list[str]]:
    rows = [[one.name, f"{one.alone:.3f}", f"{one.without:.3f}", f"{one.added:+.3f}"] for one in card.inputs]
    return [["Input", "AUROC alone", "AUROC without it", "It adds"], *rows]


def cost_rows(costs: list[Cost], model: Model) -> list[list[str]]:
    def cells(cost: Cost) -> list[str]:
        mark = " (this model)" * (cost.max_escape_rate == model.policy.limits["max_escape_rate"].rate)
        limit = _rounded_up(cost.max_escape_rate) + mark
        if cost.review_rate is None:
            return [limit, "", "", f"This limit takes {cost.defects_to_state} more."]
        halved = f"About {cost.defects_to_halve} more would halve the reviews."
        more = halved if cost.defects_to_halve else "Only a better model can halve the reviews."
        return [limit, f"{cost.good_pass_rate:.0%}", f"{1000 * cost.review_rate:.0f}", more]

    reviews = f"Reviews in 1,000 parts with {1 - model.policy.prior[0]:.1%} defects"
    return [["Limit on escapes", "Good parts that pass", reviews, "Labelled defects"], *map(cells, costs)]
