"""Two models on the same labelled parts, of which neither learned any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faultwise.dataset.listing import Listing
from faultwise.dataset.part import Part
from faultwise.dataset.samples import encode_groups
from faultwise.dataset.tables import fold
from faultwise.decision.metrics import FATES, measure
from faultwise.decision.paired import Change, Pair, changes
from faultwise.decision.policy import fault_score
from faultwise.decision.selection import as_numbers
from faultwise.errors import InputError, some
from faultwise.model import Model, Scored
from faultwise.ranking import Statistic, auroc, average_precision, macro_auroc
from faultwise.tracker import Tracker
from faultwise.workflow.evaluate import match_labels, shared_groups

MOST_VALUES = 100  # of the column to compare by
RANK_STEP = 0.25  # a part that changes its rank passes about this share of the other class
# Whether the part is a fault, and its new decision: from the worst change to the best.
SEVERITY = [
    (True, "pass"),
    (False, "reject"),
    (True, "review"),
    (False, "review"),
    (False, "pass"),
    (True, "reject"),
]


@dataclass(frozen=True)
class Answers:
    """One model's. A part that it cannot judge goes to review, and has no evidence either way."""

    decision: np.ndarray
    reason: np.ndarray
    right: np.ndarray  # whether it named the part's class
    scores: np.ndarray  # of a fault or, where every class is one, parts × the classes that both models know

    def __getitem__(self, rows: np.ndarray) -> "Answers":
        return Answers(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Trial:
    old: Answers
    new: Answers
    fault: np.ndarray
    classes: np.ndarray  # in terms that both models share
    groups: np.ndarray
    same_model: bool

    def among(self, rows: np.ndarray) -> "Trial":
        return replace(self, **{key: one[rows] for key, one in vars(self).items() if key != "same_model"})

    def figures(self) -> dict[str, Any]:
        counts = {"samples": len(self.fault), "defects": int(self.fault.sum())}
        return {**counts, **self._changes()}

    def _changes(self) -> dict[str, Change]:
        fault, has_good = self.fault, self.old.scores.ndim == 1
        kinds = [self.classes == one for one in np.unique(self.classes)]
        pairs = {"balanced_accuracy": self._share(lambda one: one.right, kinds)}
        for decision, names in FATES.items():
            pairs[f"{decision}_rate"] = self._decided(decision, np.ones_like(fault))
            for name, chosen in zip(names, (~fault, fault), strict=True):
                if has_good and chosen.any():
                    pairs[name] = self._decided(decision, chosen)
        if has_good and fault.any() and not fault.all():
            pairs["auroc"] = self._ranking(auroc, fault, [fault, ~fault])
            pairs["average_precision"] = self._ranking(average_precision, fault, [fault, ~fault])
        elif (
            not has_good
            and len(known := [k for k in kinds if self.classes[k][0] < self.old.scores.shape[1]]) > 1
        ):
            pairs["auroc"] = self._ranking(macro_auroc, self.classes, known)
        return changes(pairs, self.groups)

    def _decided(self, decision: str, chosen: np.ndarray) -> Pair:
        return self._share(lambda one: one.decision == decision, [chosen])

    def _share(self, happened: Callable[[Answers], np.ndarray], kinds: list[np.ndarray]) -> Pair:
        """The mean of its share among each kind of part."""
        among = np.array(kinds, float)

        def statistic(one: Answers) -> Statistic:
            hits = among * happened(one)
            return lambda weights: (hits @ weights / (among @ weights)).mean()

        # Parts of a group tend to change together, so a step lies between one part and one group.
        groups = self._fewest_groups(kinds)
        step = 0.0 if self.same_model else 1 / (len(kinds) * np.sqrt(among.sum(1).min() * groups))
        return Pair(statistic(self.old), statistic(self.new), groups, step)

    def _ranking(self, figure: Callable[..., Statistic], truth: np.ndarray, kinds: list[np.ndarray]) -> Pair:
        old, new = self.old.scores, self.new.scores
        step = 0.0 if np.array_equal(old, new) else RANK_STEP / min(kind.sum() for kind in kinds)
        return Pair(figure(old, truth), figure(new, truth), self._fewest_groups(kinds), step)

    def _fewest_groups(self, kinds: list[np.ndarray]) -> int:
        return min(len(np.unique(self.groups[kind])) for kind in kinds)


def compare(
    old: Model, new: Model, listing: Listing, good: str | None, by: str | None, tracker: Tracker
) -> dict[str, Any]:
    """The figures with their changes, and the parts behind them, as `compare --json` prints them."""
    models = {"old": old, "new": new}
    labels = _labels(old, new, listing, good)
    values = _column(listing, by) if by else None
    for note in listing.notes:
        tracker.note(note)
    scored = {which: _scored(model, which, listing, tracker) for which, model in models.items()}
    learned = _learned(list(models.values()), list(scored.values()))
    if learned.all():
        raise InputError(
            f"One model or both were trained on each of the {len(learned)} parts in {listing.origin}, "
            "so the comparison would not be fair. Give parts that neither has learned."
        )
    rows = np.flatnonzero(~learned)
    parts, groups = [listing.parts[row] for row in rows], encode_groups(listing)[rows]
    shared = _shared_classes(old, new)
    answers, about, not_judged = {}, {}, []
    for which, model in models.items():
        own = [scored[which][row] for row in rows]
        answers[which], contradicted = _answers(model, which, own, labels[which][rows], groups, shared)
        about[which] = {"name": model.card.name, "model_id": model.model_id, "contradicted": contradicted}
        not_judged += [
            {"path": one.part.name, "model": which, "error": one.error} for one in own if one.error
        ]
    fault = labels["old"][rows] > 0 if old.classes.has_good else np.ones(len(rows), bool)
    classes = _in_shared_terms(old, shared, labels["old"][rows])
    trial = Trial(answers["old"], answers["new"], fault, classes, groups, old.model_id == new.model_id)
    return trial.figures() | {
        "models": about,
        "groups": len(np.unique(groups)),
        "by": {} if values is None else _by(trial, values[rows]),
        "changed": _changed(trial, parts),
        "training_parts": [listing.parts[row].name for row in np.flatnonzero(learned)],
        "shared_groups": sorted({*shared_groups(old, listing, rows), *shared_groups(new, listing, rows)}),
        "not_judged": not_judged,
    }


def _labels(old: Model, new: Model, listing: Listing, good: str | None) -> dict[str, np.ndarray]:
    """As each model numbers them. The data may call good parts by either model's name for them."""
    classes = f"The old model knows {some(old.classes.names)}, and the new one {some(new.classes.names)}."
    if old.classes.has_good != new.classes.has_good:
        raise InputError(
            f"{classes} Only one of them has a class of good parts, so they answer different questions. "
            "Measure each with `faultwise evaluate`."
        )
    if not _shared_classes(old, new):
        raise InputError(f"{classes} They have no class in common. Measure each with `faultwise evaluate`.")
    present = set(map(fold, listing.labels))
    good = good or next((m.classes.names[0] for m in (old, new) if fold(m.classes.names[0]) in present), None)
    before, after = (match_labels(listing, model.classes, good) for model in (old, new))
    if old.classes.has_good and (split := (before > 0) != (after > 0)).any():
        raise InputError(
            f"{classes} One takes {some(np.unique(np.array(listing.labels)[split]))} for good parts, and the "
            "other for a fault. Give all good parts one label that is a fault to neither."
        )
    return {"old": before, "new": after}


def _shared_classes(old: Model, new: Model) -> dict[str, tuple[int, int]]:
    """Each one's number in the old model and in the new. Good parts are one class under any name."""
    before, after = (
        ["" if m.classes.has_good else fold(m.classes.names[0]), *map(fold, m.classes.names[1:])]
        for m in (old, new)
    )
    return {name: (number, after.index(name)) for number, name in enumerate(before) if name in after}


def _in_shared_terms(
    model: Model, shared: dict[str, tuple[int, int]], labels: np.ndarray, side: int = 0
) -> np.ndarray:
    """Faults that only one model can name are one further class."""
    numbers = np.full(len(model.classes) + 1, len(shared))
    numbers[[pair[side] for pair in shared.values()]] = np.arange(len(shared))
    return numbers[labels]


def _column(listing: Listing, by: str) -> np.ndarray:
    """Each part's value, in the spelling that came first."""
    rows = [
        {"label": part.label, **({"group": part.group} if part.group else {}), **part.columns}
        for part in listing.parts
    ]
    if fold(by) not in rows[0]:
        raise InputError(f"--by {by}: {listing.origin} has no such column. It has {some(rows[0], 20)}.")
    spellings: dict[str, str] = {}
    values = [spellings.setdefault(fold(cell), cell) for cell in (row.get(fold(by), "") for row in rows)]
    if len(spellings) > MOST_VALUES:
        raise InputError(
            f"--by {by}: this column has {len(spellings)} different values, and the limit is {MOST_VALUES}. "
            "Choose one such as the fault type or the product variant."
        )
    return np.array([value or "(empty)" for value in values])


def _scored(model: Model, which: str, listing: Listing, tracker: Tracker) -> list[Scored]:
    steps = tracker.steps(listing.parts, f"Scoring with the {which} model")
    return [one for batch in model.score(steps) for one in batch]


def _learned(models: Sequence[Model], scored: Sequence[list[Scored]]) -> np.ndarray:
    """The models may read a file differently, so each reading is looked up in both."""
    digests = np.array([as_numbers([one.digest or "0" for one in own]) for own in scored])
    return np.isin(digests, np.concatenate([model.learned.digests for model in models])).sum(0) > 0


def _answers(
    model: Model,
    which: str,
    scored: list[Scored],
    labels: np.ndarray,
    groups: np.ndarray,
    shared: dict[str, tuple[int, int]],
) -> tuple[Answers, dict[str, Any]]:
    """And the limits of the model that these parts contradict."""
    judged, side = np.array([one.scores is not None for one in scored]), int(which == "new")
    if not judged.any():
        first = scored[0]
        raise InputError(f"The {which} model can judge none of the parts. {first.part.name}: {first.error}.")
    verdicts = model.decide([one.scores for one in scored if one.scores])
    named, truth = (_in_shared_terms(model, shared, one, side) for one in (verdicts.label, labels[judged]))
    if model.classes.has_good:
        # As in `evaluate`, a fault of a kind that a model does not know is recognised if it names any fault.
        right = np.where(truth == len(shared), named > 0, named == truth)
        scores = fault_score(verdicts.evidence, np.array(model.policy.prior))
    else:
        right, scores = (
            verdicts.label == labels[judged],
            verdicts.evidence[:, [pair[side] for pair in shared.values()]],
        )
    answers = Answers(
        np.full(len(scored), "review"),
        np.array([one.error for one in scored], object),
        np.zeros(len(scored), bool),
        np.zeros((len(scored), *scores.shape[1:])),
    )
    for column, known in zip(
        vars(answers).values(), (verdicts.decision, verdicts.reason, right, scores), strict=True
    ):
        column[judged] = known
    figures = measure(verdicts, labels[judged], groups[judged], model.classes, model.policy)
    return answers, figures.get("contradicted", {})


def _by(trial: Trial, values: np.ndarray) -> dict[str, Any]:
    """A kind of fault has no good parts of its own, so each is set against all of them."""
    of_good, of_faults = (set(values[chosen].tolist()) for chosen in (~trial.fault, trial.fault))
    names_faults = bool(of_faults) and (len(of_good) == 1 or not of_good & of_faults)
    shown = sorted(of_faults if names_faults else of_good | of_faults)
    return {
        value: trial.among((values == value) | (~trial.fault & names_faults)).figures() for value in shown
    }


def _changed(trial: Trial, parts: list[Part]) -> list[dict[str, Any]]:
    """Worst first: defects that now pass, and of those the ones that were rejected."""
    old, new = trial.old.decision.tolist(), trial.new.decision.tolist()
    listed = [
        {
            "path": part.name,
            "label": part.label,
            "defect": bool(trial.fault[row]),
            "old": old[row],
            "new": new[row],
            "reason": str(trial.new.reason[row] or trial.old.reason[row]),
        }
        for row, part in enumerate(parts)
        if old[row] != new[row]
    ]
    return sorted(listed, key=severity)


def severity(change: dict[str, Any]) -> tuple[bool, int, bool]:
    """Sorts changes for the worse before those for the better, which its first entry tells apart."""
    order = ["pass", "review", "reject"]
    better = (order.index(change["new"]) > order.index(change["old"])) == change["defect"]
    return better, SEVERITY.index((change["defect"], change["new"])), change["old"] == "review"
