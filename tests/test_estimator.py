"""The Python interface beyond `train` and `predict`."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import faultwise

QUICK = {"ensemble.without": "network, neighbours", "ensemble.members": 3}


def test_it_works_in_cross_validation_and_pipelines(plates, tiny):
    frames, labels = plates(72)
    classifier = faultwise.Classifier(good=0, config=tiny)
    pipeline = make_pipeline(FunctionTransformer(lambda kelvin: kelvin - 273), classifier)
    scores = cross_val_score(
        pipeline, np.array(frames) + 273, 1 * (np.array(labels) == "spot"), scoring="roc_auc", cv=2
    )
    assert scores.min() > 0.95
    with pytest.raises(NotFittedError):
        clone(classifier).predict(frames)


@pytest.mark.parametrize(("good", "spot"), [(0, 1), (7, 3), (0.0, 1.0), (True, False), ("ok", "Crack")])
def test_labels_keep_their_type_and_their_columns(plates, good, spot):
    (frames, labels), (new, truth) = plates(45), plates(9, seed=1)
    labels, truth = ([good if label == "good" else spot for label in some] for some in (labels, truth))
    fitted = faultwise.Classifier(good=good, config=QUICK).fit(frames, labels)
    fitted.model_.save("m")
    for found in (fitted.predict(new).tolist(), faultwise.load("m").predict(new).label.tolist()):
        assert found == truth and type(found[0]) is type(spot)
    assert fitted.classes_[fitted.predict_proba(new).argmax(1)].tolist() == truth
    assert fitted.predict([np.full((32, 48), np.nan)]).tolist() == [spot]


def test_scarce_faults_share_their_probability(plates):
    frames, labels = plates(45)
    labels = [0 if label == "good" else 1 + row // 6 for row, label in enumerate(labels)]
    fitted = faultwise.Classifier(good=0, config=QUICK).fit(frames, labels)
    np.testing.assert_allclose(fitted.predict_proba(frames[:6]).sum(1), 1)
    assert (fitted.predict(frames[:6]) > 0).tolist() == [True, False, False] * 2


def test_a_dataframe_is_data(folders):
    files = sorted(folders.glob("*/*.tiff"))
    table = pd.DataFrame({"Path": files, "Label": [int(file.parent.name == "spot") for file in files]})
    model = faultwise.train(table[::2], good=0, config=QUICK, test=table[1::2], track=False, verbose=False)
    assert model.card.test["auroc"]["value"] > 0.95 and model.predict(table).label.dtype == int


def test_explain_gives_a_figure_for_every_input(model, plates):
    figures = model.explain([*plates(2, seed=1)[0], "$gone^$.png"])
    assert [figure.get_suptitle() for figure in figures] == [
        "array 0: reject",
        "array 1: pass",
        "$gone^$.png: review",
    ]
    assert [len(figure.axes[0].images) for figure in figures] == [1, 1, 0]
    figures[2].savefig(io.BytesIO())


def test_dir_lists_the_interface():
    assert {"Classifier", "train", "compare"} <= set(dir(faultwise)) and "os" not in dir(faultwise)
    assert all(getattr(faultwise, name) for name in dir(faultwise))
