import numpy as np
import pandas as pd

import faultwise
from faultwise.formats.reading import read
from faultwise.members.network.quantizing import quantized


def same_rows(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_eight_bits_keep_the_decisions_and_the_novelty_also_of_worse_defects(folders, tiny, plates):
    config = tiny | {"network.int8": True, "ensemble.descriptors": False}
    faultwise.train(folders, config=config, out="m", track=False, verbose=False)
    model, frames = faultwise.load("m"), plates(60, seed=7)[0] + plates(30, seed=8, contrast=45)[0]
    assert model.about["int8"]
    rounded, exact = model.predict(frames), model.in_torch().predict(frames)
    assert 0 < abs(rounded.p_fault - exact.p_fault).max() < 0.05
    same_rows(*(table[["decision", "label", "novelty"]] for table in (rounded, exact)))
    same_rows(model.predict(frames[:1]), rounded[:1])
    same_rows(faultwise.export(model, "onnx", verbose=False).predict(frames), rounded)


def test_eight_bits_are_not_used_where_answers_would_move(model, folders, tiny, plates):
    rounded, model = (
        model,
        faultwise.train(folders, config=tiny | {"network.int8": False}, track=False, verbose=False),
    )
    assert rounded.model_id != model.model_id == model.in_torch().model_id
    pictures = np.concatenate(
        [model.prepare(read(frame, model.reading)).arrays["pictures"] for frame in plates(12)[0]]
    )
    assert quantized(model.network, pictures, [pictures]).int8
    assert quantized(model.network, 100 * pictures, [pictures]) is None
