from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from faultwise.config.schema import Data
from faultwise.errors import UnusableSample
from faultwise.formats.reading import read

IMAGE = Data(kind="image")
RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "form"),
    [
        ("a.png", RNG.integers(256, size=(9, 7), dtype=np.uint8), "8-bit counts"),
        ("a.bmp", RNG.integers(256, size=(9, 7, 3), dtype=np.uint8), "8-bit counts"),
        ("ä.png", RNG.integers(2**16, size=(9, 7), dtype=np.uint16), "16-bit counts"),
        ("a.tif", RNG.integers(2**16, size=(9, 7), dtype=np.uint16), "16-bit counts"),
        ("a.tiff", RNG.normal(20, 500, (9, 7)).astype(np.float32), "float °C"),
    ],
)
def test_values_are_kept(name, values, form):
    Image.fromarray(values).save(name)
    frame = read(Path(name), IMAGE)
    np.testing.assert_array_equal(frame.values, np.atleast_3d(values))
    assert frame.form == form


def test_grey_saved_as_colour_is_grey():
    grey = RNG.integers(256, size=(9, 7), dtype=np.uint8)
    Image.fromarray(grey).convert("RGBA").save("a.png")
    np.testing.assert_array_equal(read(Path("a.png"), IMAGE).values, grey[..., None])


def test_counts_become_temperatures():
    frame = read(np.full((4, 4), 29315, np.uint16), Data(kind="image", scale=0.01, offset=-273.15))
    assert frame.unit == "°C"
    np.testing.assert_allclose(frame.values, 20, atol=1e-4)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", ".bmp"])
def test_a_cut_off_file_is_unusable(suffix):
    whole = cv2.imencode(suffix, RNG.integers(256, size=(64, 64), dtype=np.uint8))[1].tobytes()
    Path(f"a{suffix}").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UnusableSample):
        read(Path(f"a{suffix}"), IMAGE)


def hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["frame"] = values


SAVERS = dict.fromkeys(["a.png", "a.jpg", "a.bmp", "a.tif", "a.webp"], cv2.imwrite)
SAVERS |= {"a.npy": np.save, "a.npz": np.savez_compressed, "a.h5": hdf5, "a.csv": np.savetxt}
SAVERS |= {"a.mat": lambda path, values: savemat(path, {"frame": values})}


@pytest.mark.parametrize("name", SAVERS)
def test_a_frame_far_larger_than_the_models_is_refused(name):
    SAVERS[name](name, RNG.integers(256, size=(30, 40), dtype=np.uint8))
    assert read(Path(name), IMAGE, most_values=1200).values.shape[:2] == (30, 40)
    with pytest.raises(UnusableSample, match=r"30 × 40 pixels.*far larger"):
        read(Path(name), IMAGE, most_values=1199)


def scene(seed, spot=0.0, width=1.0):
    """Simulated: a plate that warms towards one side, with a spot on its cool side."""
    rows, columns = np.mgrid[:96, :128]
    bump = spot * np.exp(-((rows - 40) ** 2 + (columns - 30) ** 2) / (2 * width**2))
    return 20 + columns / 4 + bump + np.random.default_rng(seed).normal(0, 0.1, rows.shape)


@pytest.mark.parametrize("marker", [np.nan, -9999, np.inf, 9.9e37])
@pytest.mark.parametrize("width", [0.4, 0.7, 1, 3])
def test_a_hot_spot_past_the_cameras_range_is_noticed(marker, width):
    values = scene(0, spot=100, width=width)
    frame = read(np.where(values > 60, marker, values), IMAGE)
    assert frame.over_range
    assert 19 < frame.values.min() < frame.values.max() <= 60


def test_infinity_anywhere_and_full_scale_at_the_hottest_pixel_are_over_range():
    values = scene(0, spot=100)
    counts = (100 * values).astype(np.uint16)
    values[5, 5], counts[40, 30] = np.inf, 65535
    assert read(values, IMAGE).over_range
    assert read(counts, IMAGE).over_range


def test_scattered_dead_pixels_are_not_over_range():
    flagged = 0
    for seed in range(100):
        values = scene(seed, spot=100 * (seed % 2), width=2)
        values.flat[np.random.default_rng(seed).choice(values.size, 5)] = np.nan, np.nan, -9999, 65535, 0
        flagged += read(values, IMAGE).over_range
    assert flagged <= 3
    flat = np.full((20, 20), 21.3)
    flat[4, 4] = np.nan
    assert not read(flat, IMAGE).over_range


@pytest.mark.parametrize(("extra", "turns"), [({"transparency": 7}, 0), ({"exif": 6}, -1), ({"exif": 3}, 2)])
def test_a_16_bit_png_is_upright_and_whole_or_unusable(extra, turns):
    values, exif = RNG.integers(1, 2**16 - 1, size=(40, 30), dtype=np.uint16), Image.Exif()
    exif[0x0112] = extra.get("exif", 1)
    Image.fromarray(values).save(path := Path("a.png"), **({"exif": exif} if turns else extra))
    np.testing.assert_array_equal(read(path, IMAGE).values[..., 0], np.rot90(values, turns))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UnusableSample, match="not a complete"):
        read(path, IMAGE)
