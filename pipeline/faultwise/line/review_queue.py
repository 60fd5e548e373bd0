"""Which parts of a table an inspector sees, in what order, and what has been said of them."""

import hashlib
import random
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from faultwise.dataset.classes import GOOD_NAMES
from faultwise.dataset.tables import VERDICT, fold
from faultwise.dataset.verdicts import (
    UNDECIDED,
    Judged,
    Key,
    read_judged,
    store_verdict,
    stored_verdicts,
    tables_of,
    verdicts_of,
)
from faultwise.errors import InputError

CLASS_COLUMN = "p_class_"


class Queue:
    """Of a table, or of all the tables in a folder, such as a line's record."""

    def __init__(self, table: Path) -> None:
        self.table, self.stamps = table, _stamps(table)
        homes, rows = dict[Key, Path](), list[Judged]()
        for file, stamp in self.stamps.items():
            for one in _to_see(file.absolute(), stamp):
                if one.key not in homes:  # the same part may have been sent twice
                    homes[one.key] = file
                    rows.append(one)
        # Named by content, so that a page left open cannot judge another table's part in the same place.
        self.parts = {hashlib.sha256(repr(one.key).encode()).hexdigest()[:16]: one for one in _ordered(rows)}
        self.homes = homes
        self.verdicts = {name: one.part.label for name, one in self.parts.items() if one.part.label}
        self.classes = _classes(rows, (one for file in self.stamps for one in stored_verdicts(file).values()))

    @property
    def is_stale(self) -> bool:
        """Whether another program has written to the table or to its verdicts."""
        return _stamps(self.table) != self.stamps

    def give(self, part: str, verdict: str, replaces: str) -> str:
        """Stores it, and returns it as its class is spelled. An empty verdict takes one back."""
        one, verdict, present = self.parts[part], " ".join(verdict.split()), self.verdicts.get(part, "")
        verdict, table = self.classes.get(fold(verdict), verdict), self.homes[one.key]
        if verdict and fold(verdict) in UNDECIDED:
            raise InputError(f"“{verdict}” cannot be a class. Skip a part that you are unsure of.")
        if fold(one[VERDICT]) not in UNDECIDED and fold(one[VERDICT]) != fold(verdict):
            raise InputError(f"The verdict “{one[VERDICT]}” is typed in {table.name}. Change it there.")
        if present not in ("", replaces, verdict):
            raise InputError(
                f"Another window gave this part the verdict “{present}”. Repeat yours to replace it."
            )
        store_verdict(table, one.key, verdict)
        self.stamps[table] = (self.stamps[table][0], _stamp(table)[1])
        if verdict:
            self.verdicts[part] = self.classes.setdefault(fold(verdict), verdict)
        else:
            self.verdicts.pop(part, None)
        return verdict


def opinion(one: Judged) -> str:
    """What the model made of a part, for when the verdict has been given."""
    if one["likelier_label"]:
        return f"Its label was {one['label']}, and the model found {one['likelier_label']} likelier."
    if one["error"]:
        return "The model could not judge it."
    if _passed(one):
        return "The model passed it: this was a spot check."
    did = "rejected it" if fold(one["decision"]) == "reject" else "sent it to review"
    return f"The model {did}{f' ({why})' if (why := one['reason']) else ''}."


@lru_cache(4096)
def _to_see(table: Path, stamp: tuple[object, ...]) -> list[Judged]:
    """A running line adds to one table, and the others need not be read again. One row tells the classes."""
    rows = read_judged(table)
    return [one for one in rows if not _passed(one) or one.spot_check or one.part.label] or rows[:1]


def _ordered(rows: list[Judged]) -> list[Judged]:
    """Rejects, then the likeliest faults. A passed spot check is as likely to stand anywhere."""

    def urgency(one: Judged) -> tuple[bool, float]:
        chance = one.number("p_fault")
        return fold(one["decision"]) != "reject", -1 if chance is None else -chance

    held = sorted((one for one in rows if not _passed(one)), key=urgency)
    checks = [one for one in rows if _passed(one) and one.spot_check]
    draw = random.Random(" ".join(one.digest for one in checks))  # the same order at every start
    draw.shuffle(checks)
    turns = [iter(held)] * len(held) + [iter(checks)] * len(checks)
    draw.shuffle(turns)
    return [next(turn) for turn in turns]


def _passed(one: Judged) -> bool:
    return fold(one["decision"]) == "pass"


def _classes(rows: list[Judged], stored: Iterable[str]) -> dict[str, str]:
    """By folded name: the model's, with the good one first, and then those that inspectors added."""
    labels = {fold(name): name for name in {one[key] for one in rows for key in ("label", "likelier_label")}}
    titles = [
        title.removeprefix(CLASS_COLUMN) for title in rows[0].part.columns if title.startswith(CLASS_COLUMN)
    ]
    known = titles or sorted(labels.keys() - {""}, key=lambda name: (name not in GOOD_NAMES, name))
    classes = {name: labels.get(name, name) for name in known}
    if classes.keys() <= GOOD_NAMES:  # a model that has seen only good parts
        classes = (classes or {"good": "good"}) | {"defect": "defect"}
    # In the order in which they were given, so that a class keeps its key after a restart.
    for verdict in dict.fromkeys([*stored, *(one.part.label for one in rows)]):
        if fold(verdict) not in UNDECIDED:
            classes.setdefault(fold(verdict), verdict)
    return classes


def _stamps(table: Path) -> dict[Path, tuple[object, ...]]:
    return {file: _stamp(file) for file in tables_of(table)}


def _stamp(table: Path) -> tuple[object, ...]:
    found = [path.stat() if path.exists() else None for path in (table, verdicts_of(table))]
    return tuple(one and (one.st_mtime_ns, one.st_size) for one in found)
