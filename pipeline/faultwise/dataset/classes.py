"""The classes of a data set, and which of them is the good one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from faultwise.dataset.tables import fold
from faultwise.errors import InputError, some

GOOD_NAMES = {"good", "ok", "normal", "healthy", "pass"}
FAULT_NAMES = {"reject", "rejected", "fail", "bad", "ng", "nok", "defect", "defective", "fault", "faulty"}
ANY_FAULT = "defect"  # the class of faults whose kind is not known
MAX_CLASSES = 200


def good_names(good: str | None) -> set[str]:
    """The folded names that may mean good parts."""
    return GOOD_NAMES if good is None else {fold(good)} | (set() if fold(good) == "none" else GOOD_NAMES)


@dataclass(frozen=True)
class Classes:
    names: list[str]  # the good class, if there is one, comes first
    has_good: bool
    values: list[Any] = field(
        default_factory=list
    )  # each name as it was given, if as a number or truth value

    @classmethod
    def of(cls, labels: Sequence[str], good: str | None, origin: str) -> "Classes":
        spellings: dict[str, str] = {}
        for label, _ in Counter(labels).most_common():
            spellings.setdefault(fold(label), label)
        if len(spellings) > MAX_CLASSES:
            raise InputError(
                f"{origin} has {len(spellings)} different labels, and the limit is {MAX_CLASSES}. "
                "Check that the label column holds classes."
            )
        if len(spellings) < 2 and not ({fold(good)} if good else GOOD_NAMES) & spellings.keys():
            found = f"only the class {labels[0]}" if labels else "nothing"
            raise InputError(
                f"{origin} holds {found}. Training needs good parts, or at least two kinds of fault."
                + f" If these parts are good, say so: --good {some(spellings.values())}" * bool(labels)
            )
        key = _good_key(spellings, good, origin)
        names = [spellings[label] for label in sorted(spellings, key=lambda label: (label != key, label))]
        return cls(names if len(names) > 1 else [*names, ANY_FAULT], key is not None)

    def typed(self, given: Mapping[str, Any]) -> "Classes":
        return replace(self, values=[given.get(name, name) for name in self.names] if given else [])

    def encode(self, labels: Sequence[str]) -> np.ndarray:
        index = {fold(name): position for position, name in enumerate(self.names)}
        return np.array([index[fold(label)] for label in labels], dtype=np.int64)

    def __len__(self) -> int:
        return len(self.names)


def _good_key(spellings: dict[str, str], good: str | None, origin: str) -> str | None:
    listed = some(spellings.values(), 15)
    if good is not None:
        if fold(good) in spellings:
            return fold(good)
        if fold(good) == "none":
            return None
        raise InputError(f"{origin}: --good {good} is not one of the labels ({listed}).")
    known = sorted(GOOD_NAMES & spellings.keys())
    if len(known) > 1:
        raise InputError(
            f"{origin}: the labels {' and '.join(known)} are each a name for good parts. Use one of them "
            f"for all good parts or, if the others are faults, say so: --good {known[0]}"
        )
    if not known:
        raise InputError(
            f"{origin}: none of the labels ({listed}) is a known name for good parts. Say which one is "
            "with --good LABEL, or use --good none if every class is a fault."
        )
    return known[0]
