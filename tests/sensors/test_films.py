import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from sklearn.metrics import roc_auc_score

import faultwise
from faultwise.config.schema import Data
from faultwise.dataset.samples import digest_of
from faultwise.formats.reading import read
from faultwise.reports.heatmaps import explained
from faultwise.sensors.sequence import course
from faultwise.workflow.export import export

Y, X = np.mgrid[:32, :48]


def film(rng, length, spot=None, cooling=6.0):
    """A simulated plate that cools. One frame may have a hot spot."""
    levels = 10 * np.exp(-np.arange(length) / cooling) + rng.normal(300, 1)
    frames = levels[:, None, None] + X / 2 + rng.normal(0, 1, (length, *X.shape))
    if spot is not None:
        frames[spot] += 25 * np.exp(-((Y - rng.uniform(6, 26)) ** 2 + (X - rng.uniform(6, 42)) ** 2) / 8)
    return frames.astype(np.float32)


def films(count, seed):
    rng = np.random.default_rng(seed)
    lengths = [1, *rng.integers(3, 9, count - 1)]
    spots = [int(rng.integers(length)) if row % 3 == 1 else None for row, length in enumerate(lengths)]
    arrays = [film(rng, *pair) for pair in zip(lengths, spots, strict=True)]
    return arrays, ["good" if spot is None else "spot" for spot in spots], spots


@pytest.fixture(scope="module")
def filmed(tiny):
    return faultwise.train(*films(60, 0)[:2], config=tiny, track=False, verbose=False)


def test_one_faulty_frame_counts_and_is_named(filmed):
    arrays, labels, spots = films(30, 1)
    table, faulty = filmed.predict(arrays), np.array(labels) == "spot"
    assert not table.error.any() and (table.decision[faulty] != "pass").all()
    assert roc_auc_score(faulty, table.p_fault) > 0.95
    assert table.frame[faulty].tolist() == [spot + 1 for spot in spots if spot is not None]
    true = [divmod((arrays[row][spots[row]] - X / 2).argmax(), 48) for row in np.flatnonzero(faulty)]
    assert np.median(np.hypot(*(table[["where_y", "where_x"]][faulty].to_numpy() - true).T)) < 8
    sample = read(arrays[1], filmed.main.reading)
    assert (
        explained(filmed, filmed.main, sample, 1, None, 100).caption[0].startswith(f"Frame {spots[1] + 1} of")
    )


def test_a_file_an_array_and_a_saved_model_agree(filmed):
    frames = film(np.random.default_rng(2), 7, spot=5)
    tifffile.imwrite("a.tif", frames, photometric="minisblack")
    np.save("a.npy", frames)
    np.save("one.npy", frames[0])
    filmed.save("m")
    table = faultwise.load("m").predict(pd.DataFrame({"path": ["a.tif", "a.npy", "one.npy"], "frame": "x"}))
    alone = filmed.predict(frames)
    assert len(alone) == 1 and table.p_fault[:2].tolist() == pytest.approx([alone.p_fault[0]] * 2)
    assert table.frame.tolist() == [6, 6, 1] and set(table.input_frame) == {"x"}
    assert all(digest_of(read(Path(row.path), Data())).startswith(row.digest) for row in table.itertuples())


def test_any_frame_that_is_clipped_blank_or_unreadable_stops_the_part(filmed):
    clipped, blank, holed = (film(np.random.default_rng(seed), 8) for seed in range(3))
    clipped[6], blank[6], holed[6] = clipped[6].clip(None, clipped[6].mean()), 315, np.nan
    table = filmed.predict([clipped, blank, holed])
    assert (table.decision != "pass").all()
    assert "frame 7" in table.reason[0] and table.error[2].startswith("frame 7")


def test_a_model_of_single_frames_refuses_a_sequence(model):
    row = model.predict([film(np.random.default_rng(0), 5)]).iloc[0]
    assert row.decision == "review" and "single frames" in row.error and "frame" not in row


def test_a_long_sequence_is_never_in_memory_and_one_frame_still_counts(filmed):
    frames = film(np.random.default_rng(3), 400, spot=2)
    frames[8:] = frames[7] + np.random.default_rng(0).normal(0, 0.1, frames[8:].shape)
    frames[[2, 300]] = frames[[300, 2]]
    np.save("a.npy", frames)
    assert filmed.predict("a.npy").frame[0] == 301
    np.save("b.npy", large := frames[:60].repeat(8, 1).repeat(8, 2))
    tracemalloc.start()
    assert not filmed.predict("b.npy").error[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 2


def test_every_member_exports(tiny):
    arrays, labels, _ = films(36, 4)
    for others in ("network,neighbours,linear,trees", "network,frames,linear,trees"):
        config = tiny | {"ensemble.without": f"{others},gaussian"}
        trained = faultwise.train(arrays, labels, config=config, track=False, verbose=False)
        assert export(trained, None).difference < 1e-3


def test_slow_cooling_in_a_further_input_is_found(tiny, plates):
    def table(count, seed):
        rng, rows = np.random.default_rng(seed), []
        for row, plate in enumerate(plates(count, seed, contrast=0)[0]):
            np.save(f"{seed}-{row}.npy", plate)
            # The same frames, so that only time tells the two apart.
            stated = {"axes": "TYX", "finterval": 0.2 if row % 3 == 0 else 0.1}
            tifffile.imwrite(f"{seed}-{row}.tif", film(rng, 6), imagej=True, metadata=stated)
            rows.append((f"{seed}-{row}.npy", f"{seed}-{row}.tif", "slow" if row % 3 == 0 else "good"))
        return pd.DataFrame(rows, columns=["path", "path_film", "label"])

    config = tiny | {"ensemble.without": "network,neighbours", "physics.symmetry": "mirror-y"}
    trained, new = faultwise.train(table(45, 0), config=config, track=False, verbose=False), table(15, 1)
    found, slow = trained.predict(new), new.label == "slow"
    assert roc_auc_score(slow, found.p_fault) == 1
    assert set(found.evidence_in[slow]) == {"path_film"} and found.frame[slow].notna().all()
    assert export(trained, new).checked == 15


def test_the_course_of_a_known_curve():
    peaks = np.array([0.0, 8, 6, 4, 2, 0])
    named = zip(course.names(["5"]), course.describe(peaks, peaks / 2, [5], rate=10), strict=True)
    found = {name.removesuffix(" of the hottest point"): value for name, value in named}
    expected = {"peak": 8, "time to the peak": 0.1, "cooling rate": 20, "time to cool halfway": 0.2}
    expected |= {"time above 5": 0.2, "fastest heating": 80, "cooling rate of the typical level": 10}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
