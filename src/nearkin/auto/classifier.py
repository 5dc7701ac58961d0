"""Classification of a raw table, with everything chosen from the data."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from nearkin._snapshot import on_snapshot
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.base import AutoModel, Judge
from nearkin.auto.conformal import cross_fitted, threshold
from nearkin.metric_learning.training_set import Reading
from nearkin.model_selection.folds import Fold
from nearkin.models.common.calibration import Calibration, fit_calibration
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.rbf.probabilities import fit_link


class ProbabilityCalibrator(NamedTuple):
    """An RBF network's link, with a bias for each class: smoothing favours the common classes."""

    softness: float
    softmax: Calibration

    def probabilities(self, scores: Floats) -> Floats:
        return self.softmax.probabilities(np.arcsinh(scores / self.softness))


class AutoClassifier(ClassifierMixin, AutoModel):
    """Learns which columns matter, and blends this library's models under that distance.

    Parameters
    ----------
    models : "auto" or list of {"rbf", "knn", "local", "svm"}, default="auto"
        The kinds to try. "auto" is all that are quick enough on the table. ``["knn"]`` gives
        answers that rest on a few rows alone.
    cv : int, splitter or iterable of (train, test), default=None
        The folds whose held-out rows decide the blend, the probabilities and the sets. None is five
        shuffled folds, stratified or of whole groups, of which a large table needs only the first.
    scoring : str or callable, default=None
        A scikit-learn scorer, which then picks among the blend and each model alone.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class's rows.
    time_budget : float, default=None
        Seconds. Fitting drops folds, and then models, to end near this time.
    n_jobs : int, default=None
        The number of threads. None uses all cores that are free.
    random_state : int, RandomState or None, default=0
        With a seed and no `time_budget`, fitting is repeatable.

    Attributes
    ----------
    weights_ : dict
        How much each column counts in the learned distance, as in `FeatureWeighter`.
    blend_ : dict
        Each model's share of the score, the largest first.
    score_scale_ : str
        The scale of what `explain` gives.
    n_splits_ : int
        The number of folds that were run.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import polars as pl
    >>> from nearkin import AutoClassifier
    >>> table = pl.DataFrame({"grams": [8, 9, None, 150, 170, 160], "skin": list("sssrrr")})
    >>> model = AutoClassifier().fit(table, ["grape"] * 3 + ["orange"] * 3)
    >>> model.predict(pl.DataFrame({"grams": [140], "skin": ["r"]})).tolist()
    ['orange']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AutoModel._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _score_scale = "class score"

    def __init__(
        self,
        models: Any = "auto",
        *,
        cv: Any = None,
        scoring: Any = None,
        class_weight: ClassWeight = None,
        time_budget: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.models = models
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight
        self.time_budget = time_budget
        self.n_jobs = n_jobs
        self.random_state = random_state

    @on_snapshot
    def predict_proba(self, X: Any) -> Floats:
        """Each class's calibrated probability, (n_queries, n_classes)."""
        queries = self._queries(X)
        return self._calibration.probabilities(self._blend.scores(queries))

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """The most probable class."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    @on_snapshot
    def predict_set(self, X: Any, level: float = 0.9) -> Array:
        """Which classes cannot be ruled out, as booleans of shape (n_queries, n_classes).

        A set holds the true class for at least about `level` of rows like the training rows. It
        always holds the predicted class.
        """
        probabilities = self.predict_proba(X)
        is_likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return is_likeliest | (-probabilities <= threshold(self._surprises, level))

    def _validation_score(self, scores: Floats, scale: int, held: Reading, judge: Judge) -> float:
        assert judge is not None  # without one there is a single candidate
        # Without biases, which would be fitted on the very rows that are judged.
        truth = held.examples.targets.argmax(axis=1), held.examples.weights
        shares = fit_link(scores, *truth).probabilities(scores)
        return judge([shares.argmax(axis=1)], [shares])

    def _calibrate(
        self, scores: Floats, scale: int, held: Reading, folds: list[Fold], groups: Positions | None
    ) -> None:
        assert held.classes is not None
        self.classes_, self._calibration = held.classes, _calibration(scores, held)
        bent = np.arcsinh(scores / self._calibration.softness)
        labels, weights = held.examples.targets.argmax(axis=1), held.examples.weights

        def surprises(fitted: Array, scored: Array) -> Floats:
            softmax = self._calibration.softmax
            if not fitted.all():
                softmax = fit_calibration(bent[fitted], labels[fitted], weights[fitted])
            return -softmax.probabilities(bent[scored])[held.examples.targets[scored] > 0]

        rows = np.concatenate([fold.test for fold in folds])
        self._surprises = cross_fitted(surprises, len(self.classes_), rows, groups)

    def _influence(self, X: Any, columns: Positions) -> tuple[Floats, Floats]:
        return self._contributions(X, columns)


def _calibration(scores: Floats, held: Reading) -> ProbabilityCalibrator:
    truth = held.examples.targets.argmax(axis=1), held.examples.weights
    softness = fit_link(scores, *truth).softness
    return ProbabilityCalibrator(softness, fit_calibration(np.arcsinh(scores / softness), *truth))
