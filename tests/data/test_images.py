from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from faultwise.config import Data
from faultwise.data.reading import read
from faultwise.errors import UnusableSample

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
