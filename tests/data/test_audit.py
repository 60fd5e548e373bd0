import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from faultwise.config import Data
from faultwise.data.audit import audit
from faultwise.data.listing import list_labelled
from faultwise.data.samples import load_samples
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
