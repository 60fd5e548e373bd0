import numpy as np
import pandas as pd
import pytest
import torch

import faultwise
from faultwise.config.schema import Network
from faultwise.members import finishing
from faultwise.members.network.backbone import pretrained_backbone
from faultwise.members.network.compiling import compile_network
from faultwise.members.network.head import Head
from faultwise.members.network.layers import Layers
from faultwise.members.network.quantizing import in_eight_bits
from faultwise.members.network.runtime import CompiledNetwork

PICTURES = np.random.default_rng(0).normal(size=(12, 1, 40, 50)).astype(np.float32)


def same_rows(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def untrained(name, depth=1):
    torch.manual_seed(0)
    backbone = pretrained_backbone(Network(backbone=name, pretrained=False, depth=depth), [1, 40, 50])
    members = [Head(backbone, "spots", 2, locates=True) for _ in range(2)]
    for member in members:
        torch.nn.init.normal_(member.classifier.weight)
        torch.nn.init.normal_(member.locator.weight)
    return compile_network(Layers(backbone, members, "spots", 2), PICTURES[:1])


def test_eight_bits_keep_the_decisions_and_the_novelty_also_of_worse_defects(folders, tiny, plates):
    config = tiny | {"network.int8": True, "ensemble.descriptors": False}
    faultwise.train(folders, config=config, out="m", track=False, verbose=False)
    model, frames = faultwise.load("m"), plates(60, seed=7)[0] + plates(30, seed=8, contrast=45)[0]
    assert model.about["int8"]
    rounded, exact = model.predict(frames), model.in_torch().predict(frames)
    moves = abs(rounded.p_fault - exact.p_fault)
    assert 0 < moves.mean() < 0.02 and moves.max() < 0.15
    swapped = rounded.decision != exact.decision  # only parts that lie on a threshold
    assert rounded.label.equals(exact.label) and swapped.mean() < 0.1 and (moves[swapped] < 0.01).all()
    assert abs(rounded.novelty - exact.novelty).mean() < 0.05
    same_rows(model.predict(frames[:1]), rounded[:1])
    same_rows(faultwise.export(model, "onnx", verbose=False).predict(frames), rounded)


def test_eight_bits_are_not_used_where_scores_would_move(model, folders, tiny):
    plain = faultwise.train(folders, config=tiny | {"network.int8": False}, track=False, verbose=False)
    assert model.model_id != plain.model_id == plain.in_torch().model_id
    exact = untrained("test_resnet")
    fine, coarse = (in_eight_bits(exact.graph, [gain * PICTURES]) for gain in (1, 100))
    checks = [gain * PICTURES for gain in (0.2, 1)]
    assert finishing.agree(exact.graph, fine, checks) and not finishing.agree(exact.graph, coarse, checks)
    logits, labels = np.array([[9e3, 0], [9e3, 0], [0, 9e3], [9e3, 0]]), np.array([0, 0, 1, 1])
    apart, mixed = (finishing.gap_between(logits[:count], labels[:count]) for count in (3, 4))
    assert (apart, mixed) == (9e3, 0) and finishing.agree(exact.graph, coarse, checks, apart)


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_convnext", "test_vit"])
def test_eight_bits_clip_nothing_and_no_window_affects_another(name, depth):
    exact = untrained(name, depth)
    rounded = CompiledNetwork(in_eight_bits(exact.graph, [PICTURES]))
    pictures = PICTURES[:5] * np.float32([1, 50, 1, -4, 1000])[:, None, None, None]
    together = rounded.run(pictures)
    for row, picture in enumerate(pictures[:, None]):
        own = together[0][:, [row]], together[1][[row]], together[2][[row]]
        for found, alone, expected in zip(own, rounded.run(picture), exact.run(picture), strict=True):
            np.testing.assert_allclose(found, alone, atol=1e-5 * abs(alone).max())
            np.testing.assert_allclose(found, expected, atol=0.15 * abs(expected).max())
