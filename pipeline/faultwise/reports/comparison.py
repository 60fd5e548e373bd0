"""Two models side by side, in the terminal and on a page for the person who signs off."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from faultwise.errors import InputError, some
from faultwise.files import check_unlocked
from faultwise.model import Model
from faultwise.reports.pages import render
from faultwise.reports.terminal import Terminal
from faultwise.reports.wording import BY_MIX, FIGURES, promises, withdrawals
from faultwise.store.receipts import Receipt
from faultwise.tracker import Tracker
from faultwise.workflow.compare import severity

TITLE = "Comparison of two models"
# The figures shown, and whether more of each is better.
SHOWN = {
    "escape_rate": False,
    "good_pass_rate": True,
    "false_reject_rate": False,
    "review_rate": False,
    "auroc": True,
    "balanced_accuracy": True,
}
SUBJECTS = {
    "escape_rate": ("defects", "pass"),
    "good_pass_rate": ("good parts", "pass"),
    "false_reject_rate": ("good parts", "are rejected"),
    "review_rate": ("parts", "go to review"),
}
FATES = {"pass": "pass", "review": "go to review", "reject": "are rejected"}
IN_TERMINAL = 10  # changed parts


@dataclass(frozen=True)
class Comparison:
    old: Model
    new: Model
    origin: str
    by: str | None
    result: Mapping[str, Any]

    def findings(self) -> list[tuple[str, str]]:
        """Plain sentences, each with its verdict on the new model."""
        rates = {key: self.result[key] for key in SUBJECTS if key in self.result}
        found = [(verdict(key, change), _sentence(key, change)) for key, change in rates.items()]
        found += [("worse", sentence) for sentence in self._weaker_limits()]
        if change := self.result.get("auroc"):
            what = "defects from good parts" if self.new.classes.has_good else "the classes apart"
            how = verdict("auroc", change) or "neither clearly better nor clearly worse"
            figures = f"AUROC {change['new']:.3f}, against {change['old']:.3f}"
            found.append((verdict("auroc", change), f"The new model tells {what} {how} ({figures})."))
        for key in ("escape_rate", "good_pass_rate", "false_reject_rate"):
            parts, fate = SUBJECTS[key]
            way = "fewer" if SHOWN[key] else "more"
            if worse := [value for value, one in self._slices(key).items() if verdict(key, one) == "worse"]:
                found.append(
                    (
                        "worse",
                        f"By {self.by}, {way} {parts} {fate} for {some(worse)}.",
                    )
                )
        return found

    def broken_limits(self) -> list[str]:
        return [
            f"{which.capitalize()} model: {sentence}"
            for which, model in (("new", self.new), ("old", self.old))
            for sentence in withdrawals(model.policy, self.result["models"][which])
            or promises(model)["withdrawn"]
        ]

    def cautions(self) -> list[str]:
        learned, shared = self.result["training_parts"], self.result["shared_groups"]
        notes = [
            f"Left out {len(learned)} parts that one model or both were trained on: {some(learned, 3)}."
        ] * bool(learned)
        if shared:
            notes.append(
                f"Training had parts of the groups {some(shared)} too, which may flatter that model."
            )
        for which, model in (("old", self.old), ("new", self.new)):
            if failed := [one for one in self.result["not_judged"] if one["model"] == which]:
                names = some((f"{one['path']} ({one['error']})" for one in failed), 3)
                notes.append(
                    f"The {which} model cannot judge {len(failed)} parts, which count as review: {names}."
                )
            if not len(model.learned.digests):
                notes.append(
                    f"The {which} model is from before release 0.3.0, and does not know which parts it "
                    "learned. Make sure that none of them is in this data."
                )
        if self.old.classes.names != self.new.classes.names:
            notes.append(
                "The models name their classes differently. Balanced accuracy takes the faults that only "
                "one can name as one class."
            )
        if self.old.model_id == self.new.model_id:
            notes.append("Both are the same model.")
        return notes

    def scope(self) -> str:
        result = self.result
        groups = f" in {result['groups']} groups" * (result["groups"] < result["samples"])
        defects = f", of which {result['defects']} are defects" * self.new.classes.has_good
        return f"Both models were given {result['samples']} parts{groups} from {self.origin}{defects}."

    def figure_rows(self) -> list[list[str]]:
        rows = [
            [(FIGURES | BY_MIX)[key][0], *_cells(key, self.result[key])]
            for key in SHOWN
            if key in self.result
        ]
        return [["Figure", *_HEADER], *rows]

    def tables_by(self) -> list[list[list[str]]]:
        """One for each figure that differs between the column's values."""
        tables = []
        for key in (
            ("escape_rate", "good_pass_rate", "false_reject_rate", "auroc")
            if self.new.classes.has_good
            else SHOWN
        ):
            rows = [
                [f"{value} ({self._count(value, key)})", *_cells(key, one)]
                for value, one in self._slices(key).items()
            ]
            if rows:
                tables.append([[f"{(FIGURES | BY_MIX)[key][0]}, by {self.by}", *_HEADER], *rows])
        return tables

    def changes(self) -> list[dict[str, Any]]:
        """The changed parts under a heading for each kind of change, worst first."""
        kinds = []
        for (better, *_), run in groupby(self.result["changed"], severity):
            first, *_ = parts = list(run)
            what = "Defects" if first["defect"] else "Good parts"
            before = {"pass": "passed", "review": "went to review", "reject": "were rejected"}[first["old"]]
            heading = f"{what} that {before} and now {FATES[first['new']]}: {len(parts)}"
            rows = [
                ["Part", "Label", "Why review"],
                *([one["path"], one["label"], one["reason"]] for one in parts),
            ]
            kinds.append({"heading": heading, "verdict": "better" if better else "worse", "rows": rows})
        return kinds

    def print(self, terminal: Terminal) -> None:
        for rows in (self.figure_rows(), *self.tables_by()):
            terminal.table(rows)
        for sentence in (self.scope(), *(sentence for _, sentence in self.findings()), ""):
            terminal.out.print(sentence, soft_wrap=True)
        for kind in self.changes():
            terminal.out.print(kind["heading"])
        if worst := self.result["changed"][:IN_TERMINAL]:
            header = [
                f"The first {len(worst)} of {len(self.result['changed'])} changes",
                "Label",
                "Old",
                "New",
            ]
            terminal.table(
                [header, *([one[key] for key in ("path", "label", "old", "new")] for one in worst)]
            )

    def write_page(self, page: Path, tracker: Tracker) -> None:
        check_page(page)
        content = render(
            "comparison.html",
            title=TITLE,
            comparison=self,
            date=f"{datetime.now():%Y-%m-%d %H:%M}",
            models=[_described("Old", self.old), _described("New", self.new)],
            withdrawn=self.broken_limits(),
            simulated=self.old.card.simulated or self.new.card.simulated,
        )
        receipt = Receipt(page.with_name(f".{page.name}.receipt"), tracker)
        receipt.write(page, content)
        receipt.save()

    def _weaker_limits(self) -> Iterator[str]:
        """Few defects can hide a change that the models' own limits announce."""
        before, after = (
            {key: one.rate for key, one in model.policy.limits.items() if key not in model.card.contradicted}
            for model in (self.old, self.new)
        )
        for key, rate in before.items():
            parts, fate = SUBJECTS[key.removeprefix("max_")]
            if round(after.get(key, 1), 3) > round(rate, 3):
                limit = f"a limit of {after[key]:.1%}" if key in after else "no limit"
                yield f"The new model states {limit} on {parts} that {fate}, where the old states {rate:.1%}."

    def _slices(self, key: str) -> dict[str, Any]:
        """Kinds of fault share all the good parts, so those parts' figures would only repeat."""
        by, good = self.result["by"], self.result["samples"] - self.result["defects"]
        repeated = key in ("good_pass_rate", "false_reject_rate") and all(
            one["samples"] - one["defects"] == good for one in by.values()
        )
        return {value: one[key] for value, one in by.items() if key in one and not repeated}

    def _count(self, value: str, key: str) -> str:
        one = self.result["by"][value]
        return (
            f"{one['samples'] - one['defects']} good"
            if key in ("good_pass_rate", "false_reject_rate")
            else f"{one['defects']} defects"
        )


_HEADER = ["Old", "New", "Change (95% interval)", "New is"]


def verdict(key: str, change: Mapping[str, float]) -> str:
    """`better` or `worse`, or nothing where the interval holds both."""
    if change["low"] <= 0 <= change["high"]:
        return ""
    return "better" if (change["delta"] > 0) == SHOWN[key] else "worse"


def check_page(page: Path) -> None:
    """Refuses to take the place of anything but an earlier comparison."""
    check_unlocked(page)
    if page.is_dir():
        raise InputError(f"{page} is a folder. Give --out a file name, such as compare.html.")
    if page.exists() and page.stat().st_size:
        with page.open("rb") as file:
            if f"<title>{TITLE}</title>".encode() not in file.read(4096):
                raise InputError(f"{page} exists, and `compare` did not write it. Choose another --out.")


def _sentence(key: str, change: Mapping[str, float]) -> str:
    parts, fate = SUBJECTS[key]
    rates = f"{change['new']:.1%} with the new model, and {change['old']:.1%} with the old."
    if verdict(key, change):
        return f"{'More' if change['delta'] > 0 else 'Fewer'} {parts} {fate}: {rates}"
    risk = f" It could have risen by up to {100 * change['high']:.1f} points."
    risk *= key == "escape_rate" and change["high"] > 0
    return f"The share of {parts} that {fate} is not clearly different: {rates}{risk}"


def _cells(key: str, change: Mapping[str, float]) -> list[str]:
    form = (FIGURES | BY_MIX)[key][1]
    delta, low, high = (f"{change[end]:+z{form}}".removesuffix("%") for end in ("delta", "low", "high"))
    points = " points" * form.endswith("%")
    return [
        f"{change['old']:{form}}",
        f"{change['new']:{form}}",
        f"{delta}{points} ({low} to {high})",
        verdict(key, change),
    ]


def _described(role: str, model: Model) -> dict[str, Any]:
    card = model.card
    return {
        "role": role,
        "name": card.name or "(no name)",
        "id": model.model_id,
        "date": f"{card.date:%Y-%m-%d %H:%M}" if card.date else "an unknown date",
        "origin": card.origin,
        "classes": ", ".join(model.classes.names),
        "limits": promises(model)["limits"],
    }
