import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from faultwise.config.schema import Data
from faultwise.config.sources import configure
from faultwise.dataset.audit.findings import audit, overlap
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.samples import load_samples
from faultwise.dataset.splits import split
from faultwise.errors import InputError
from faultwise.formats.recording import Recording
from faultwise.sensors.signal.preparation import SignalPreparation
from faultwise.tracker import Tracker


def audited(arrays, labels, groups=None):
    return audit(load_samples(list_labelled(arrays, Data(), labels, groups), Data(), Tracker()))


def kinds(samples):
    return [finding.kind for finding in samples.findings]


def test_parts_that_look_alike_on_one_camera_give_no_finding(plates):
    frames, labels = plates(120)
    pattern = np.random.default_rng(9).normal(0, 2, frames[0].shape)
    samples = audited([frame + pattern for frame in frames], labels)
    assert kinds(samples) == [] and len(set(samples.groups)) == 120


@pytest.mark.parametrize("shape", [(64, 64), (2000,)])
def test_retakes_of_a_scene_share_a_group(shape):
    rng = np.random.default_rng(0)
    scenes = rng.normal(size=(20, *shape))
    samples = audited(
        [scene + rng.normal(1, 0.1, shape) for scene in scenes.repeat(3, 0)], ["good", "bad"] * 30
    )
    assert kinds(samples) == ["near-duplicates"]
    assert samples.groups.tolist() == np.arange(20).repeat(3).tolist()


def test_copies_join_their_groups_and_conflicts_are_left_out(plates):
    frames, labels = plates(30)
    samples = audited([*frames, frames[1], frames[2]], [*labels, "good", "spot"], [*range(30), "x", "y"])
    assert {finding.kind: finding.paths for finding in samples.findings} == {
        "duplicates": ["array 1", "array 30"],
        "conflicting-labels": ["array 2", "array 31"],
    }
    assert len(samples) == 30 and samples.groups[1] == samples.groups[-1]


def test_kelvin_among_celsius_is_named(plates):
    frames, labels = plates(30)
    frames[4] = frames[4] + 273.15
    assert [(one.kind, one.paths) for one in audited(frames, labels).findings] == [
        ("mixed-units", ["array 4"])
    ]


def test_a_class_in_one_group_is_found(plates):
    frames, labels = plates(30)
    groups = ["monday" if label == "spot" else index for index, label in enumerate(labels)]
    assert kinds(audited(frames, labels, groups)) == ["confined-class"]


@pytest.mark.parametrize("seed", range(5))
def test_length_is_a_shortcut_only_where_it_tells_the_label(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(100, 300, 60)
    arrays = [rng.normal(size=length) for length in lengths]
    assert kinds(audited(arrays, rng.choice(["good", "bad"], 60))) == []
    for faulty in (lengths > 250, abs(lengths - 200) < 40):
        assert kinds(audited(arrays, np.where(faulty, "bad", "good"))) == ["shortcut"]


def test_the_command_finds_formats_bad_files_and_overlap(cli, folders):
    shutil.copytree(folders, "d")
    for file in Path("d/spot").iterdir():
        cv2.imwrite(str(file.with_suffix(".png")), cv2.imread(str(file), -1).astype(np.uint16))
        file.unlink()
    Path("d/good/bad.png").write_text("?")
    result = cli("audit", "d", "--json", "--test", folders)
    findings = json.loads(result.stdout)["findings"]
    assert [one["kind"] for one in findings] == [
        "unreadable",
        "mixed-formats",
        "shortcut",
        "shortcut",
        "overlap",
    ]
    assert result.exit_code == 3 and len(findings[-1]["paths"]) >= 60


def walks(rng, count, shape):
    """Distinct smooth parts with a little sensor noise."""
    scenes = gaussian_filter(rng.normal(size=(count, *shape)), (0, *[3] * len(shape)))
    return list(scenes / scenes.std() + rng.normal(0, 0.02, scenes.shape))


@pytest.mark.parametrize("shape", [(40, 48), (150, 200), (300,)])
@pytest.mark.parametrize(("noise", "shift"), [(0.005, 0), (0.1, 0), (0.05, 2)])
@pytest.mark.parametrize("groups", [None, range(80)])
def test_fifty_retakes_of_one_defect_are_one_group(shape, noise, shift, groups):
    rng = np.random.default_rng(0)
    *good, defect = walks(rng, 31, shape)
    axes = tuple(range(len(shape)))
    shifted = [np.roll(defect, rng.integers(-shift, shift + 1, len(shape)), axes) for _ in range(50)]
    retakes = [one * rng.uniform(0.9, 1.1) + rng.normal(0, noise, shape) for one in shifted]
    samples = audited([*good, *retakes], ["good"] * 30 + ["bad"] * 50, groups)
    assert samples.groups.tolist() == [*range(30), *[30] * 50]
    with pytest.raises(InputError, match="All 50 samples of bad are in one group"):
        split(samples.labels, samples.groups, samples.classes.names, 5, 0)


def test_shifted_copies_of_a_frame_are_found_among_very_even_parts(plates):
    rng = np.random.default_rng(0)
    frames, labels = plates(30)
    crops = [frames[0][y : y + 28, x : x + 44] for y, x in rng.integers(4, size=(50, 2))]
    arrays = [frame[:28, :44] for frame in frames] + [one + rng.normal(0, 0.3, one.shape) for one in crops]
    assert audited(arrays, labels + ["spot"] * 50).groups.tolist() == [*range(30), *[0] * 50]


@pytest.mark.parametrize("shape", ["tone", "steps"])
def test_cycles_of_an_even_machine_are_not_retakes(shape):
    rng, time = np.random.default_rng(0), np.arange(300)
    faulty = np.arange(120) % 3 == 0
    if shape == "tone":
        cycles = [np.sin(time / 5) + fault * np.sin(2 * time) for fault in faulty]
    else:
        cycles = [1.0 * (time > 50 + rng.integers(3)) + (time > 200) * (1 + fault) for fault in faulty]
    arrays = [cycle + rng.normal(0, 0.01, 300) for cycle in cycles]
    assert kinds(audited(arrays, np.where(faulty, "bad", "good"))) == []


def windows(recordings, hop):
    return [one[start : start + 128] for one in recordings for start in range(0, len(one) - 127, hop)]


@pytest.mark.parametrize("hop", [1, 16, 96])
def test_overlapping_windows_share_a_group(hop):
    arrays = windows(np.random.default_rng(0).normal(size=(8, 128 + 4 * hop)), hop)
    samples = audited(arrays, ["good"] * 20 + ["bad"] * 20)
    assert samples.groups.tolist() == np.arange(8).repeat(5).tolist()
    assert kinds(samples) == ["overlapping-windows"] and "overlap" in samples.findings[0].message


def test_a_class_from_one_recording_is_cut_into_blocks_that_share_no_reading():
    arrays = windows(np.random.default_rng(0).normal(size=(2, 128 + 59 * 32)), 32)
    samples = audited(arrays, ["good"] * 60 + ["bad"] * 60)
    assert len(set(samples.groups)) == 10 and len(samples) + len(samples.left_out) == 120
    readings = np.array([sample.values[0] for sample in samples])
    blocks = [np.unique(readings[samples.groups == group]) for group in set(samples.groups)]
    assert sum(map(len, blocks)) == len(np.unique(readings))


TIME = np.arange(64)
THIRD_CHANNELS = {
    "flag": ("answer-channel", lambda index, bad, rng: bad * (rng.integers(10, 50) < TIME)),
    "code": ("answer-channel", lambda index, bad, rng: 0 * TIME + bad * rng.integers(1, 30)),
    "ok": ("answer-channel", lambda index, bad, rng: 0 * TIME + (not bad)),
    "hours": ("clock-channel", lambda index, bad, rng: 500 + (100 * index + TIME) / 3600),
    "cycle": ("clock-channel", lambda index, bad, rng: 0 * TIME + 1000 + index),
    "shift": ("clock-channel", lambda index, bad, rng: 0 * TIME + index // 4),
    "force": (None, lambda index, bad, rng: 50 * bad + rng.normal(size=64)),
    "leak": (None, lambda index, bad, rng: bad * rng.random(64)),
    "weight": (None, lambda index, bad, rng: 0 * TIME + bad + rng.normal(0, 0.1)),
    "valve": (None, lambda index, bad, rng: 1 * (20 + 10 * bad < TIME)),
    "travel": (None, lambda index, bad, rng: TIME * (1 + bad + rng.random())),
}


def with_third_channel(name):
    rng = np.random.default_rng(0)
    third = [THIRD_CHANNELS[name][1](index, index >= 20, rng) for index in range(40)]
    return [np.c_[rng.normal(size=(64, 2)), values] for values in third], ["good"] * 20 + ["bad"] * 20


@pytest.mark.parametrize("name", THIRD_CHANNELS)
def test_the_answer_and_the_clock_are_left_out_and_sensors_stay(name):
    samples, kind = audited(*with_third_channel(name)), THIRD_CHANNELS[name][0]
    assert [one for one in kinds(samples) if one.endswith("channel")] == ([kind] if kind else [])
    assert samples.unused_channels == (["channel 3"] if kind else [])


def test_a_model_ignores_the_answer_unless_it_is_selected(tmp_path):
    for index, (array, label) in enumerate(zip(*with_third_channel("flag"), strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        np.savetxt(tmp_path / label / f"{index}.csv", array[:, ::-1], "%f", ",", header="q7,a,b", comments="")

    def prepared(settings):
        samples = audit(load_samples(list_labelled(tmp_path, settings), settings, Tracker()))
        return samples, SignalPreparation.fit(samples, configure({}))

    samples, preparation = prepared(Data())
    assert "q7" in samples.findings[0].message and preparation.names == ["a", "b"]
    values = samples[0].values
    for first, names in ((0, ["q7", "a", "b"]), (1, ["a", "b"]), (0, None), (1, None)):
        preparation.prepare(recording := Recording(values[first:], names, None), [])
        restored = preparation.scaled(recording) * np.c_[preparation.spread] + np.c_[preparation.mean]
        np.testing.assert_allclose(restored, values[1:], atol=1e-5)
    assert prepared(Data(select=["q7", "a", "b"]))[1].names == ["q7", "a", "b"]


def test_groups_on_both_sides_are_reported(plates):
    samples = audited(*plates(12), ["Monday", "Tuesday"] * 6)
    frames, labels = plates(3, seed=1)
    (finding,) = overlap(samples, list_labelled(frames, Data(), labels, ["x", "monday", "y"]), Tracker())
    assert (finding.kind, finding.paths) == ("shared-groups", ["array 1"])


@pytest.mark.parametrize(
    ("gappy", "missing", "limit", "left_out"),
    [(1, 45, 0.05, 1), (3, 20, 0.05, 3), (20, 10, 0.15, 0), (20, 45, 0.05, 20)],
)
def test_a_few_files_do_not_set_the_limit_on_gaps(gappy, missing, limit, left_out):
    arrays = np.random.default_rng(0).normal(size=(40, 100))
    arrays[:gappy, 10 : 10 + missing] = np.nan
    samples = audited(list(arrays), ["good", "bad"] * 20)
    assert [name for name, _ in samples.left_out] == [f"array {row}" for row in range(left_out)]
    assert SignalPreparation.fit(samples, configure({})).gaps == pytest.approx(limit)
