from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from faultwise import InputError
from faultwise.config.sources import configure
from faultwise.formats.frame import Frame
from faultwise.sensors.image import textures
from faultwise.sensors.image.augmentation import ImageAugmentation
from faultwise.sensors.image.descriptors import Measured
from faultwise.sensors.image.preparation import ImagePreparation, working_size

RNG = np.random.default_rng(0)


def frame(values, unit="°C"):
    return Frame(np.atleast_3d(values).astype(np.float32), unit, "float")


def fitted(frames, **physics):
    height, width = frames[0].values.shape[:2]
    config = configure({"physics": physics, "network.pixels": height * width})
    preparation = ImagePreparation.fit(frames, config)
    return preparation, ImageAugmentation(preparation, config.physics, 0)


def plain(preparation, sample):
    return preparation.prepare(sample, {"pictures"}).arrays["pictures"]


def textures_of(values, stride=1):
    return Measured(values).descriptors([], stride)[-len(textures.names()) :]


def test_one_scale_serves_all_frames_and_keeps_small_differences():
    frames = [frame(RNG.normal(level, 300, (32, 48))) for level in (800, 900, 1000)]
    preparation, _ = fitted(frames)
    pixels = np.stack([one.values for one in frames])
    np.testing.assert_allclose(
        [*preparation.mean, preparation.spread], [pixels.mean(), pixels.std()], rtol=1e-5
    )
    warmer = plain(preparation, frame(frames[0].values + 0.05)) - plain(preparation, frames[0])
    np.testing.assert_allclose(warmer * preparation.spread, 0.05, atol=1e-3)


def test_another_shape_is_fitted_whole_with_its_aspect_ratio():
    preparation, _ = fitted([frame(RNG.normal(0, 1, (64, 64)))])
    wide = np.zeros((64, 256))
    wide[24:40, :16] = wide[24:40, -16:] = 100
    hot = plain(preparation, frame(wide))[0, 0] > 50
    assert hot[:, :4].sum() == hot[:, -4:].sum() == 16 == hot.sum() / 2


def test_the_working_size_follows_the_data():
    sizes = [working_size(np.array([shape]), None) for shape in ((40, 24), (60, 80), (120, 160), (500, 1250))]
    assert sizes == [[80, 48], [80, 112], [120, 160], [240, 592]]


def test_nothing_declared_changes_nothing():
    sample = frame(RNG.normal(0, 1, (32, 48)))
    preparation, augmentation = fitted([sample])
    assert (augmentation.assumptions, augmentation.variants) == ({}, 1)
    np.testing.assert_array_equal(augmentation.pictures(sample, 3, [2])[0], plain(preparation, sample))


@pytest.mark.parametrize(
    ("symmetry", "axes"),
    [("mirror-x", [(), (1,)]), ("mirror-y", [(), (0,)]), ("flips", [(), (0,), (1,), (0, 1)])],
)
def test_views_are_exactly_the_declared_mirrors(symmetry, axes):
    sample = frame(RNG.normal(0, 1, (32, 48)))
    preparation, augmentation = fitted([sample], symmetry=symmetry)
    expected = {np.flip(plain(preparation, sample)[0, 0], axis).tobytes() for axis in axes}
    for index in range(3):
        assert {view.tobytes() for view in augmentation.pictures(sample, index, range(len(axes)))} == expected


def test_dihedral_has_eight_views_even_of_a_wide_frame():
    sample = frame(RNG.normal(0, 1, (32, 48)))
    _, augmentation = fitted([sample], symmetry="dihedral")
    views = np.stack(augmentation.pictures(sample, 0, range(8)))
    assert len(np.unique(views, axis=0)) == 8


@pytest.mark.parametrize(
    "physics", [{"placement": 0.2}, {"symmetry": "rotation"}, {"tilt_deg": 20, "placement": 0.1}]
)
def test_no_shift_or_turn_loses_a_defect_in_the_corner(physics):
    values = np.zeros((40, 60))
    values[2:5, 2:5] = values[-5:-2, -5:-2] = 1
    preparation, augmentation = fitted([frame(values)], **physics)
    for view in augmentation.pictures(frame(values), 0, range(40)):
        restored = view * preparation.spread + preparation.mean[0]
        assert restored.sum() == pytest.approx(18, rel=0.05)


def test_noise_and_drift_are_in_kelvin_and_clip_nothing():
    sample = frame(RNG.normal(1200, 200, (64, 64)))
    preparation, augmentation = fitted([sample], noise_k=2, drift_k=5)
    views = np.stack(augmentation.pictures(sample, 0, range(1, 100)))
    change = (views - plain(preparation, sample)).reshape(99, -1) * preparation.spread
    np.testing.assert_allclose(change.std(1), 2, rtol=0.05)
    assert 4.5 < abs(change.mean(1)).max() < 5.1


def test_a_view_depends_only_on_seed_sample_and_number_on_any_thread():
    sample = frame(RNG.normal(0, 1, (32, 48)))
    preparation, augmentation = fitted([sample], symmetry="flips", noise_k=1, placement=0.1, tilt_deg=9)
    alone = [[augmentation.pictures(sample, index, [view])[0] for view in range(4)] for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda index: augmentation.pictures(sample, index, range(4)), range(40)))
    np.testing.assert_array_equal(together, alone)
    np.testing.assert_array_equal(alone[7][0], plain(preparation, sample))
    assert not np.array_equal(alone[0][1], alone[1][1])


def test_kelvin_needs_a_scale_for_counts():
    with pytest.raises(InputError, match=r"data\.scale"):
        fitted([frame(np.eye(32), "counts")], noise_k=1)


@pytest.mark.parametrize("shape", [(1, 30, 1), (4, 4, 1), (40, 24, 1), (33, 150, 3)])
def test_textures_have_a_name_each_and_ignore_the_overall_level(shape):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    described = textures_of(values)
    assert len(described) == len(textures.names())
    np.testing.assert_allclose(textures_of(values + 5), described, atol=1e-4)


def test_the_spot_descriptors_are_the_top_hats_that_they_are_named_for():
    values = np.zeros((64, 64, 1), np.float32)
    values[20:27, 30:37], values[40:42, 25:27] = 1, -1
    largest = dict(zip(textures.names(), textures_of(values), strict=True))
    smooth = ndimage.gaussian_filter(values[..., 0], 0.8)
    for size in (3, 5, 9, 15):
        for kind, hat in (("bright", ndimage.white_tophat), ("dark", ndimage.black_tophat)):
            expected = hat(smooth, size).max()
            assert largest[f"{kind} spots under {size} pixels wide"] == pytest.approx(expected, abs=1e-3)


def test_a_hairline_on_a_megapixel_frame_keeps_its_depth_at_the_working_size():
    noise = np.random.default_rng(0).normal(size=(1024, 1024))
    line = np.zeros_like(noise)
    line[400:600, 501] = 6
    preparation = ImagePreparation.fit([frame(noise)], configure())
    clean, marked = (plain(preparation, frame(values))[0, 0] for values in (noise, noise + line))
    assert clean.shape == (432, 432) and clean.std() < 0.5  # so plain averaging would leave 2.5 of the 6
    assert (marked - clean)[175:245].max(1).mean() > 4.5


@pytest.mark.parametrize("stride", [1, 3])
def test_tails_are_the_quantiles_and_miss_no_extreme_pixel(stride):
    maps, shares = RNG.normal(size=(2, 290, 350)).astype(np.float32), textures.BOTH_TAILS
    maps[0, 100, 101], maps[1, 200, 202] = 50, -50
    expected = np.quantile(maps, shares, axis=(1, 2), method="lower").T
    found = textures.tails(maps, shares, stride)
    np.testing.assert_array_equal(found[:, [0, -1]], expected[:, [0, -1]])
    np.testing.assert_allclose(found, expected, atol=0.12 * (stride > 1))


@pytest.mark.parametrize(
    ("shape", "pixels", "stride"), [((128, 256), None, 1), ((40, 24), 2**17, 1), ((512, 640), None, 3)]
)
def test_only_large_frames_are_thinned_and_each_descriptor_has_a_name(shape, pixels, stride):
    sample = frame(RNG.normal(size=shape))
    preparation = ImagePreparation.fit([sample], configure({"network.pixels": pixels}))
    levels = preparation.prepare(sample, ["levels"]).arrays["levels"]
    assert preparation.stride == stride
    assert len(levels) == len(preparation.descriptor_names("levels", len(levels)))
