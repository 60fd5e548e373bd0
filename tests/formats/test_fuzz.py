"""Damaged text either reads or gets a message written for users, and never a library's own error."""

import faulthandler
import json
import random
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile

from faultwise import InputError
from faultwise.config.schema import Data
from faultwise.config.sources import configure
from faultwise.dataset.listing import list_labelled
from faultwise.formats.limits import MAX_TEXT_BYTES
from faultwise.formats.reading import read

ROUNDS = 150
NUMBERS = np.random.default_rng(0).normal(20, 5, (14, 5)).round(2)
ROWS = [",".join(map(str, row)) for row in NUMBERS]
SEEDS = {
    "labels": "Welds\npath,label,group\na.png,good,1\nb.png,crack,2\n",
    "matrix": "\n".join(ROWS),
    "signal": "Rate: 10 Hz\ntime,a,b,c,d,e\ns,V,V,V,V,V\n"
    + "\n".join(f"{i / 10},{r}" for i, r in enumerate(ROWS)),
    "dated": "when,a,b,c,d,e\n" + "\n".join(f"2024-01-02 10:00:{i:02},{row}" for i, row in enumerate(ROWS)),
    "segments": "LabVIEW Measurement\n"
    + 2
    * (
        "Channels,5\nDelta_X,0.1\nX_Value,a,b,c,d,e\n"
        + "".join(f"{i / 10},{r}\n" for i, r in enumerate(ROWS))
    ),
    "scope": "Sample Interval,0.1,s,-0.1,4\nSource,CH1,,0,3\n"
    + "".join(f",,,{i / 10},{value}\n" for i, value in enumerate(NUMBERS[:, 0], 1)),
    "names far above": "a,b,c,d,e\nV,V,V,V,V\n" + "dt=5 ms," * 5 + "\n" + "\n".join(ROWS),
    "rows": "a," + ",".join(ROWS[:4]) + "\nb," + ",".join(ROWS[4:8]),
    "steps": json.dumps({"steps": [{"time": list(range(14)), "a": a.tolist()} for a in NUMBERS.T[:2]]}),
    "records": json.dumps([{"time": f"10:00:{i:02}", "a": a} for i, a in enumerate(NUMBERS[:, 0])]),
    "table": json.dumps({"fs": 5, "columns": list("abcde"), "data": NUMBERS.tolist()}),
    "config": "physics:\n  symmetry: flips\nstudy:\n  arms:\n    - {name: a, set: {seed: 1}}\n",
}


def frames_of(path):
    sample = read(path, Data(kind="image"))
    return sample.frames() if hasattr(sample, "frames") else [sample]


READERS = {
    "labels": lambda path: list_labelled(path, Data()).labels,
    "matrix": lambda path: all(np.isfinite(frame.values).all() for frame in frames_of(path)),
    "config": configure,
}
PIECES = [*',;\t|"\n\r .:-e0[]{}#&*\0', "", "nan", "1e999", "path", "\ufeff", "é", "\n\n", "9" * 40]
PIECES += ["null", "true", "[],", '"a",']


@pytest.fixture
def capped():
    """A parser that hangs ends the run. The label reader reserves room for the largest text."""
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    faulthandler.cancel_dump_traceback_later()
    assert peak < MAX_TEXT_BYTES + 2**27


@pytest.mark.usefixtures("capped")
@pytest.mark.parametrize("kind", SEEDS)
def test_damaged_text_reads_or_gets_a_clear_error(kind):
    rng, path = random.Random(0), Path("a.csv")
    reader = READERS.get(kind, lambda path: np.isfinite(read(path, Data(kind="signal")).values).all())
    for _ in range(ROUNDS):
        text = SEEDS[kind]
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 3, 40, 999]) :]
        path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), "replace"))
        try:
            assert reader(path), text
        except InputError as error:
            assert "cannot be read as a" not in str(error), text


def damaged(node, rng):
    """With a few of its values swapped for others of any type, so that it stays valid JSON."""
    if rng.random() < 0.03:
        return rng.choice([None, True, "x", "", 1e300, -1, [], {}, [[]], [node], {"values": node}, [1, 2]])
    if isinstance(node, dict):
        return {key: damaged(value, rng) for key, value in node.items()}
    if isinstance(node, list) and (isinstance(node[0], dict) or rng.random() < 0.3):
        return [damaged(value, rng) for value in node]
    return node


@pytest.mark.usefixtures("capped")
@pytest.mark.parametrize("kind", ["steps", "records", "table"])
def test_json_of_any_shape_reads_or_gets_a_clear_error(kind):
    rng, path = random.Random(0), Path("a.json")
    for _ in range(ROUNDS // 2):
        path.write_text(text := json.dumps(damaged(json.loads(SEEDS[kind]), rng)))
        try:
            assert np.isfinite(read(path, Data(kind="signal")).values).all(), text
        except InputError as error:
            assert "cannot be read as a" not in str(error), text


@pytest.mark.usefixtures("capped")
def test_a_damaged_wav_header_reads_or_gets_one_error():
    rng, path = random.Random(0), Path("a.wav")
    soundfile.write(path, NUMBERS / 100, 100)
    whole = path.read_bytes()
    for _ in range(ROUNDS):
        at = rng.randrange(48)
        path.write_bytes(
            whole[:at] + rng.choice([b"\xff" * 4, bytes(4), b"ds64", rng.randbytes(4)]) + whole[at + 4 :]
        )
        with suppress(InputError):
            assert np.isfinite(read(path, Data(kind="signal")).values).all()
