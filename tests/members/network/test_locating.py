from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import center_of_mass

import faultwise
from faultwise.config.sources import configure
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.masks import MaskFile
from faultwise.dataset.samples import load_samples, with_masks
from faultwise.errors import InputError
from faultwise.formats.frame import Frame
from faultwise.members.network.outputs import MAPS, encoded
from faultwise.members.network.training.locating import mask_loss
from faultwise.sensors.image.augmentation import SYMMETRIES, ImageAugmentation
from faultwise.sensors.image.preparation import ImagePreparation
from faultwise.tracker import Tracker
from faultwise.workflow.studies import arms

MARK = np.zeros((32, 48), bool)
MARK[5:9, 30:41] = True


def write_table(frames, labels, masks):
    for row, (frame, mask) in enumerate(zip(frames, masks, strict=True)):
        np.save(f"{row}.npy", frame)
        if mask is not None:
            cv2.imwrite(f"{row}.png", mask.astype(np.uint8))
    rows = [
        (f"{row}.npy", labels[row], "" if mask is None else f"{row}.png") for row, mask in enumerate(masks)
    ]
    pd.DataFrame(rows, columns=["path", "label", "Mask"]).to_csv("labels.csv", index=False)


def loaded(**data):
    settings = configure({"data": {"kind": "image", **data}}).data
    return with_masks(load_samples(list_labelled("labels.csv", settings), settings, Tracker()), Tracker())


@pytest.mark.parametrize("symmetry", SYMMETRIES)
@pytest.mark.parametrize("shape", [(40, 60), (30, 20), (130, 170)])
def test_a_mask_follows_its_frame_through_every_view(symmetry, shape):
    rng = np.random.default_rng(shape)
    mask = np.pad(cv2.resize(rng.random((5, 6)), (shape[1] - 8, shape[0] - 8)) > 0.6, 4)
    frame = Frame(np.float32(300 + 100 * mask[..., None]), "°C", "float")
    physics = {"symmetry": symmetry, "tilt_deg": rng.uniform(0, 20), "placement": 0.1, "noise_k": 0.01}
    config = configure({"physics": physics, "network.pixels": 40 * 60})
    preparation = ImagePreparation.fit([frame], config)
    augmentation, index = ImageAugmentation(preparation, config.physics, 3), int(rng.integers(99))
    views = augmentation.pictures(frame, index, range(9)), augmentation.marks(frame, mask, index, range(9))
    for picture, mark in zip(*views, strict=True):
        shown = (picture[0, 0] * preparation.spread + preparation.mean[0] - 300) / 100
        assert (mark[shown > 0.9] > 0.25).all() and (mark[shown < 0.1] < 0.75).all()  # edges are sharpened
        np.testing.assert_allclose(center_of_mass(mark), center_of_mass(shown.clip(0, 1)), atol=0.2)


def test_masks_are_read_as_they_are_saved():
    drawn = Image.fromarray(np.uint8(255) * MARK)
    layer, red = np.zeros((2, *MARK.shape, 4), np.uint8)
    layer[MARK, 3], red[MARK, 0], red[..., 3] = 255, 1, 255
    images = {"bits.png": drawn.convert("1"), "palette.png": drawn.convert("P"), "lossy.jpg": drawn}
    arrays = {
        "deep.png": np.uint16(1) * MARK,
        "float.tif": np.float32(0.2) * MARK,
        "a.png": layer,
        "r.png": red,
    }
    for name, image in (images | {name: Image.fromarray(one) for name, one in arrays.items()}).items():
        image.save(name)
        np.testing.assert_array_equal(MaskFile(Path(name)).pixels(MARK.shape), MARK, name)


def test_only_defects_keep_a_mask_which_is_cropped_and_enters_the_digest(plates):
    write_table(*plates(9), [MARK, MARK, None, ~MARK & MARK, None, None, None, None, None])
    first = loaded()
    assert np.flatnonzero(first.masked).tolist() == [0]
    np.testing.assert_array_equal(loaded(region=[20, 2, 19, 24]).mask(0), MARK[2:26, 20:39])
    cv2.imwrite("0.png", np.uint8(200) * MARK)
    assert loaded().digest == first.digest
    cv2.imwrite("0.png", np.uint8(200) * MARK[::-1])
    assert loaded().digest != first.digest


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (Path.unlink, "no such file"),
        (lambda path: path.write_text("text"), "not an image"),
        (
            lambda path: cv2.imwrite(str(path), np.ones((9, 7), np.uint8)),
            "7×9 pixels, but its image is 48×32",
        ),
    ],
)
def test_a_bad_mask_is_named(plates, spoil, cause):
    write_table(*plates(9), [MARK] + [None] * 8)
    spoil(Path("0.png"))
    with pytest.raises(InputError, match=rf"0\.png of 0\.npy.*{cause}.*training\.masks=false"):
        loaded()


def test_a_defect_without_a_mask_teaches_no_patch():
    maps, mark = torch.zeros(3, 2, 2, requires_grad=True), torch.tensor([[True, False], [False, False]])
    mask_loss(maps, torch.tensor([True, True, False]), [mark, None, None]).backward()
    assert maps.grad.sign().flatten(1).tolist() == [[-1, 1, 1, 1], [0, 0, 0, 0], [1, 1, 1, 1]]


def test_the_map_peaks_where_the_masks_say_unless_they_are_ignored(plates, tiny):
    def made(count, seed):
        frames, labels = plates(count, seed, contrast=40)
        return frames, labels, [one - np.median(one, 0) > 20 for one in frames]

    frames, labels, masks = made(90, 0)
    write_table(frames, labels, [mask if row % 2 else None for row, mask in enumerate(masks)])
    config = tiny | {"data.kind": "image", "ensemble.descriptors": False, "training.epochs": 6}
    model = faultwise.train("labels.csv", config=config, track=False, verbose=False)
    frames, _, masks = made(45, 1)
    prepared = [
        model.main.preparation.prepare(Frame(one[..., None], "°C", "float"), ["pictures"]) for one in frames
    ]
    maps = np.concatenate([one.arrays[MAPS] for one in encoded(model.main.network, prepared)])
    peaks = [np.multiply(np.unravel_index(one.argmax(), one.shape), 48 / maps.shape[2]) for one in maps]
    misses = [np.hypot(*(np.argwhere(masks[row]) - peaks[row]).T).min() for row in range(0, 45, 3)]
    assert np.mean(np.less(misses, 6)) >= 0.8
    Path("3.png").unlink()
    config |= {"training.masks": False, "training.epochs": 1}
    without = faultwise.train("labels.csv", config=config, track=False, verbose=False)
    assert without.about["data_digest"] != model.about["data_digest"]


def test_the_ablation_measures_what_masks_add(plates, tiny, monkeypatch):
    monkeypatch.setattr(arms, "REMOVALS", [arms.NO_MASKS])
    write_table(*plates(30), [MARK] * 30)
    quick = {"data.kind": "image", "study.repeats": 2, "training.epochs": 1, "ensemble.members": 2}
    faultwise.ablate("labels.csv", "study", config=tiny | quick, verbose=False)
    found = pd.read_csv(next(Path("study").glob("*.csv")))
    assert found.arm[:2].tolist() == ["full recipe", "no masks"] and found.verdict[1] != "not tested"
