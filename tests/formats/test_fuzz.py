"""Damaged text either reads or gets a message written for users, and never a library's own error."""

import random
from pathlib import Path

import numpy as np
import pytest

from faultwise import InputError
from faultwise.config.schema import Data
from faultwise.config.sources import configure
from faultwise.dataset.listing import list_labelled
from faultwise.formats.reading import read

NUMBERS = np.random.default_rng(0).normal(20, 5, (14, 5)).round(2)
ROWS = [",".join(map(str, row)) for row in NUMBERS]
SEEDS = {
    "labels": "Welds\npath,label,group\na.png,good,1\nb.png,crack,2\n",
    "matrix": "\n".join(ROWS),
    "signal": "Rate: 10 Hz\ntime,a,b,c,d,e\ns,V,V,V,V,V\n"
    + "\n".join(f"{i / 10},{r}" for i, r in enumerate(ROWS)),
    "dated": "when,a,b,c,d,e\n" + "\n".join(f"2024-01-02 10:00:{i:02},{row}" for i, row in enumerate(ROWS)),
    "config": "physics:\n  symmetry: flips\nstudy:\n  arms:\n    - {name: a, set: {seed: 1}}\n",
}
READERS = {
    "labels": lambda path: list_labelled(path, Data()).labels,
    "matrix": lambda path: np.isfinite(read(path, Data(kind="image")).values).all(),
    "config": configure,
}
PIECES = [*',;\t|"\n\r .:-e0[]{}#&*\0', "", "nan", "1e999", "path", "\ufeff", "é", "\n\n", "9" * 40]


@pytest.mark.parametrize("kind", SEEDS)
def test_damaged_text_reads_or_gets_a_clear_error(kind):
    rng, path = random.Random(0), Path("a.csv")
    reader = READERS.get(kind, lambda path: np.isfinite(read(path, Data(kind="signal")).values).all())
    for _ in range(300):
        text = SEEDS[kind]
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 3, 40, 999]) :]
        path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), "replace"))
        try:
            assert reader(path), text
        except InputError as error:
            assert "cannot be read as a" not in str(error), text
