"""faultwise as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from faultwise import api
from faultwise.config.sources import ConfigSource
from faultwise.dataset.tables import fold, lists_parts
from faultwise.errors import InputError


class Classifier(ClassifierMixin, BaseEstimator):
    """`X` is a list or stack of images or recordings, a list of paths, or a DataFrame with a `path` column.

    `good` and `config` are those of `faultwise.train`. The fitted model is `model_`, whose `predict` gives
    pass, review or reject. A part that cannot be judged counts as a fault here.
    """

    def __init__(
        self, good: Any = None, config: ConfigSource = None, track: bool = False, verbose: bool = False
    ) -> None:
        self.good, self.config, self.track, self.verbose = good, config, track, verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.classes_ = np.unique(y := np.asarray(y))
        if len(self.classes_) < 2:
            raise InputError("A classifier needs two classes. For good parts alone, use faultwise.train.")
        good = next((label for label in self.classes_.tolist() if label == self.good), self.good)
        self.model_ = api.train(
            _parts(X),
            y.tolist(),
            groups=groups,
            good=good,
            config=self.config,
            track=self.track,
            verbose=self.verbose,
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answers(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """The best guess with every class counted as equally important, as in the column `label`."""
        labels = self._answers(X)[1]
        return self.classes_[labels]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def _answers(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        table, classes = self.model_.predict(_parts(X)), self.model_.classes
        given = np.array([fold(str(label)) for label in self.classes_.tolist()])
        shares = (np.c_[list(map(fold, classes.names))] == given).astype(float)  # the model's classes × ours
        shares[~shares.any(1)] = ~shares.any(0)  # its class for faults that are too scarce for their own
        shares /= shares.sum(1, keepdims=True)
        probabilities = table[[f"p_class_{name}" for name in classes.names]].to_numpy(float, copy=True)
        unjudged, faults = np.isnan(probabilities[:, 0]), np.arange(len(classes)) >= classes.has_good
        probabilities[unjudged] = faults / faults.sum()
        guesses = classes.encode(
            [
                classes.names[-1] if lost else str(label)
                for label, lost in zip(table.label, unjudged, strict=True)
            ]
        )
        return probabilities @ shares, shares.argmax(1)[guesses]


def _parts(X: Any) -> Any:
    """One for each row, also where the whole could be taken for a single sample."""
    return X if lists_parts(X) else list(X.to_numpy() if hasattr(X, "iloc") else X)
