from types import SimpleNamespace

import numpy as np
import pytest

from faultwise.config.schema import Config
from faultwise.formats.frame import Frame
from faultwise.formats.recording import Recording
from faultwise.reports.heatmaps import MARGIN, RING, SMALL, draw
from faultwise.sensors.signal.preparation import SignalPreparation


@pytest.mark.parametrize("shape", [(40, 24), (480, 640), (200, 1500)])
def test_the_ring_and_the_red_are_where_the_evidence_is(shape):
    frame, heat = Frame(np.zeros((*shape, 1), np.float32), "counts", "8-bit"), np.zeros(shape)
    pixels = draw(None, frame, None, (0.7 * shape[1], 0.4 * shape[0]), SMALL).pixels
    centre = np.argwhere((pixels == RING).all(2)).mean(0) / pixels.shape[:2]
    assert centre == pytest.approx([0.4, 0.7], abs=0.04)
    heat[:, : shape[1] // 2] = 1
    red = [draw(None, frame, share * heat, None, SMALL).pixels[..., 2] > 100 for share in (1, 0.2)]
    assert red[0].mean() == pytest.approx(0.25, abs=0.02) and not red[1].any()


def test_a_recording_shows_the_models_channels_and_a_single_spike():
    rng, names = np.random.default_rng(0), ["扭矩", "force"]
    examples = [Recording(rng.normal(size=(2, 256)).astype("f4"), names, 100.0) for _ in range(8)]
    model = SimpleNamespace(preparation=SignalPreparation.fit(examples, Config()))
    values = np.zeros((9, 20_000), np.float32)
    values[8, 15_000], values[7] = 5, 2
    picture = draw(model, Recording(values, [*"abcdefg", "force", "扭矩"], 100.0), None, None, SMALL)
    assert picture.caption == ["200 seconds.", "(1) 扭矩: 0 to 5.", "(2) force: 2 to 2."]
    ink = picture.pixels[:, MARGIN:] == 0
    assert ink[ink.any(1).argmax()].argmax() / ink.shape[1] == pytest.approx(0.75, abs=0.01)
