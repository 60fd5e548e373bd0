from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import k0

from faultwise.simulate import cooling, welds


def test_far_from_the_source_the_field_is_rosenthals():
    speed, torch_x, alpha = 7.0, 39.0, welds.DIFFUSIVITY
    rise = welds.steady_rise(1, speed, torch_x, 0)
    behind = torch_x - welds.X
    decay = np.sqrt((speed / (2 * alpha)) ** 2 + welds.LOSS / alpha)
    line_source = np.exp(speed * behind / (2 * alpha)) * k0(decay * np.hypot(behind, welds.Y))
    ratio = (rise / line_source)[(behind > 20) & (abs(welds.Y) < 6)]
    assert ratio.std() / ratio.mean() < 0.02


@pytest.mark.parametrize("fault", welds.FAULTS)
def test_severity_runs_from_the_noise_to_the_obvious(fault):
    def frame(severity):
        rng = np.random.default_rng(3)
        return welds.simulate(welds.Batch.draw(rng), fault, severity, rng)

    (mildest, _, _), (worst, place, mask) = frame(0), frame(1)
    rng = np.random.default_rng(3)
    contrast = abs(welds.disturbance(fault, 0, welds.X - 15, welds.Y, rng)).max()
    assert contrast * mildest[38, 50] < 10 * welds.NOISE_K
    row, column = np.unravel_index(abs(worst - mildest).argmax(), worst.shape)
    assert abs(worst - mildest).max() > 40 * welds.NOISE_K
    assert np.hypot(row - place["defect_y"], column - place["defect_x"]) < 20
    assert mask[row, column] and mask.mean() < 0.05


@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        ("porosity", {"late"}),
        ("crack", {"late"}),
        ("arc-interruption", {"current"}),
        ("burn-through", {"first", "late", "current"}),
        ("poor-shielding", {"gas"}),
    ],
)
def test_a_whole_weld_cools_and_shows_its_defect_only_where_it_would(fault, shown):
    def weld(severity):
        rng = np.random.default_rng(3)
        return cooling.simulate(welds.Batch.draw(rng), fault, severity, rng)

    mildest, worst = weld(0), weld(1)
    change = abs(worst.frames - mildest.frames)
    changes = {"first": change[0], "late": change[4:], "current": abs(worst.current - mildest.current)}
    changes["gas"] = abs(worst.settings["gas_l_min"] - mildest.settings["gas_l_min"])
    assert {name for name, one in changes.items() if np.max(one) > 1} == shown
    assert (np.diff(mildest.frames.max((1, 2))) < 0).all()


def test_the_example_is_repeatable_and_overwrites_nothing(cli):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert cli("simulate", "--out", out, "--count", 30, "--seed", seed).exit_code == 0
    table = pd.read_csv("a/labels.csv")
    assert table.label.value_counts().to_dict() == {"good": 26, "defect": 4}
    assert set(table.fault_type) == {"good", *welds.FAULTS}
    assert table["mask"].notna().equals(table.label == "defect")
    first = [Path(out, table.path[0]).read_bytes() for out in "abc"]
    assert first[0] == first[1] != first[2]
    assert cli("simulate", "--out", "a").exit_code == 2
