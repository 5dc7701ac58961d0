"""`AutoClassifier`: classification of a raw table, with everything chosen from the data."""

from __future__ import annotations  # keeps the signatures in help() short

from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from nearkin._snapshot import on_snapshot
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.base import AutoModel, Validation
from nearkin.auto.blending import Candidate
from nearkin.auto.conformal import (
    conformal_quantile,
    cross_fit_conformity_scores,
    quantiles_by_class,
)
from nearkin.models.common.calibration import Calibration, fit_calibration
from nearkin.models.common.stored_targets import restore_labels, store_calibration
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.rbf.probabilities import fit_link
from nearkin.preprocessing.state import finite_float


class AutoClassifier(ClassifierMixin, AutoModel):
    """Classify the rows of a raw table, with the distance and the models chosen from the data.

    The table may hold numbers, text, booleans, dates and missing values. In each cross-validation
    fold, ``fit`` learns a weight for each column and fits several models under the weighted
    distance. Their out-of-fold scores decide each model's weight in a blend, calibrate the
    probabilities, and give the conformity scores for ``predict_set``. The blend is then refitted on
    all rows. ``explain`` lists the training rows behind any prediction.

    Parameters
    ----------
    models : str or list of str, default="auto"
        The kinds of model to try: one of the following, or a list of them. "auto" takes "rbf".

        - "rbf": two radial basis function networks with a centre at every row. Each learns a scale
          that varies along each column.
        - "knn": k-nearest neighbours with a tuned k. Used alone, it gives predictions that rest on
          only a few rows.
        - "local": local linear regression.
        - "svm": one-vs-rest support vector machines.
    cv : int, cross-validation splitter or iterable of (train, test), default=None
        The folds whose held-out rows decide the blend, the probabilities and the sets. An integer
        is a number of shuffled folds, which are stratified, or keep groups whole if ``groups`` is
        given. None means five such folds, of which a large table needs only the first few. For
        rows in time order, pass a ``TimeSeriesSplit``.
    scoring : str or callable, default=None
        A scikit-learn scorer, which picks the best of the blend and each model by itself. None
        always takes the blend.
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class, as ``{label: factor}``. "balanced" gives all
        classes the same total weight. The probabilities are those of the reweighted classes.
    text : "auto" or list of str or int, default="auto"
        The columns of free text, which count by their words and spelling. "auto" takes those whose
        values have several words and seldom repeat, but not codes or people's names. A list gives
        exactly the columns to take, by name or position. All other strings are categories.
    time_budget : float, default=None
        The time that ``fit`` may take, in seconds. To end near it, the model learns for a shorter
        time, skips folds, and warns if it must fit on a sample of the rows. None sets no limit.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.
    random_state : int, RandomState instance or None, default=0
        Controls the folds, and the sample of rows from which the column weights are learned. With
        an integer and no ``time_budget``, the fit is repeatable.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in sorted order.
    score_scale_ : str
        The scale of the scores that ``explain`` gives: "class score", which is about 1 for a
        certain class and 0 for the others.
    weights_ : dict
        Each column's weight in the learned distance, under its name, or under its position if X was
        an array. The largest is 1, and a constant column has 0.
    blend_ : dict
        Each model's weight in the blend, the largest first. The weights sum to 1. A key names a
        model and its distance, such as ``"rbf_scaled_manhattan"``.
    n_splits_ : int
        The number of folds that were run.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen at fit. Defined only if they are all strings.

    See Also
    --------
    AutoRegressor : The same for a numeric target.
    FeatureWeighter : The learned distance by itself, as a transformer.
    estimate_error : An estimate of the error from rows that did not choose the model.

    References
    ----------
    L. Breiman, "Stacked regressions", Machine Learning 24, 49-64, 1996.

    M. Sadinle, J. Lei and L. Wasserman, "Least ambiguous set-valued classifiers with bounded error
    levels", Journal of the American Statistical Association 114(525), 223-234, 2019.

    Examples
    --------
    >>> import polars as pl
    >>> from nearkin import AutoClassifier
    >>> table = pl.DataFrame(
    ...     {"grams": [8, 9, None, 150, 170, 160], "skin": ["smooth"] * 3 + ["rough"] * 3}
    ... )
    >>> model = AutoClassifier().fit(table, ["grape"] * 3 + ["orange"] * 3)
    >>> query = pl.DataFrame({"grams": [140], "skin": ["rough"]})
    >>> model.predict(query).tolist()
    ['orange']
    >>> model.classes_[model.predict_set(query, level=0.8)[0]].tolist()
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
        text: Any = "auto",
        time_budget: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.models = models
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight
        self.text = text
        self.time_budget = time_budget
        self.n_jobs = n_jobs
        self.random_state = random_state

    @on_snapshot
    def predict_proba(self, X: Any) -> Floats:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The queries, with the columns seen at fit. Those of a data frame are matched by name.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            The probabilities, in the order of ``classes_``. Each row sums to 1.
        """
        scores = self._scores(X)
        return self._calibrator.probabilities(scores)

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each query.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The queries, with the columns seen at fit. Those of a data frame are matched by name.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The predicted class labels.
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    @on_snapshot
    def predict_set(self, X: Any, level: float = 0.9, *, per_class: bool = False) -> Array:
        """Return each query's conformal prediction set: the classes that cannot be ruled out.

        The sets hold the true class for at least about ``level`` of the rows that are drawn like
        the training rows. That is an average over all rows, so a rare class may hardly ever be in a
        set. With ``per_class`` it holds for the rows of each class, and the sets are larger.

        Parameters
        ----------
        X : data frame or array-like of shape (n_queries, n_features)
            The queries, with the columns seen at fit. Those of a data frame are matched by name.
        level : float, default=0.9
            The coverage to reach, between 0 and 1. With n held-out rows, a level above n / (n + 1)
            puts every class in every set, with a warning.
        per_class : bool, default=False
            Whether each class is covered at ``level``. A class with too few held-out rows is then
            in every set, with a warning. If False, a set always holds the predicted class. If True,
            that class is only added to a set that would be empty.

        Returns
        -------
        in_set : ndarray of bool of shape (n_queries, n_classes)
            Whether each class is in the query's set, in the order of ``classes_``.
        """
        probabilities = self.predict_proba(X)
        is_predicted = probabilities == probabilities.max(axis=1, keepdims=True)
        scores, codes = self._conformity_scores, self._held_out_classes
        if not per_class:
            return is_predicted | (-probabilities <= conformal_quantile(scores, level))
        if codes is None:
            raise ValueError(
                "This model was saved by nearkin 0.1.0, which did not keep its held-out rows by "
                "class. Fit it again to get sets that cover each class."
            )
        in_set = -probabilities <= quantiles_by_class(scores, codes, self.classes_, level)
        return in_set | (is_predicted & ~in_set.any(axis=1, keepdims=True))

    def _validation_score(self, candidate: Candidate, validation: Validation) -> float:
        assert validation.scorer is not None  # without one there is a single candidate
        labels, weights = validation.held_out.class_indices, validation.held_out.weights
        # Class biases are left out, since they would be fitted on the very rows that are scored.
        probabilities = fit_link(candidate.scores, labels, weights).probabilities(candidate.scores)
        return validation.scorer([probabilities.argmax(axis=1)], [probabilities])

    def _calibrate(self, candidate: Candidate, validation: Validation) -> None:
        assert validation.fit_input.classes is not None
        labels, weights = validation.held_out.class_indices, validation.held_out.weights
        softness = fit_link(candidate.scores, labels, weights).softness
        logits = np.arcsinh(candidate.scores / softness)
        softmax = fit_calibration(logits, labels, weights)

        def fit_and_score(train: Array, test: Array) -> Floats:
            fitted = softmax
            if not train.all():
                fitted = fit_calibration(logits[train], labels[train], weights[train])
            return -fitted.probabilities(logits[test])[candidate.targets[test] > 0]

        self.classes_ = validation.fit_input.classes
        self._calibrator = ProbabilityCalibrator(softness, softmax)
        self._held_out_classes: Positions | None = labels
        self._conformity_scores = cross_fit_conformity_scores(
            fit_and_score, len(self.classes_), validation.groups
        )

    def _get_state(self) -> State:
        return {
            **self._get_blend_state(),
            "classes": self.classes_,
            "codes": np.searchsorted(self.classes_, self._y).astype(np.int32),
            "softness": self._calibrator.softness,
            "calibration": store_calibration(self._calibrator.softmax),
            "surprises": self._conformity_scores,
            "held_out_codes": self._held_out_classes,
        }

    def _set_state(self, state: Fields) -> None:
        y, calibration = restore_labels(state), state.part("calibration")
        self.classes_ = state.get("classes", np.ndarray)
        biases = calibration.array("biases", "f", len(self.classes_))
        softmax = Calibration(finite_float(calibration, "slope"), biases)
        softness = finite_float(state, "softness", above=1e-9)
        self._calibrator = ProbabilityCalibrator(softness, softmax)
        self._conformity_scores = state.array("surprises", "f", None)
        self._held_out_classes = None
        if state.has("held_out_codes"):
            codes = state.array("held_out_codes", "i", len(self._conformity_scores))
            require(np.isin(codes, range(len(self.classes_))).all(), "a held-out class is unknown")
            self._held_out_classes = codes
        self._set_blend_state(state, y, n_outputs=len(self.classes_))


class ProbabilityCalibrator(NamedTuple):
    """The map from class scores to probabilities: a softmax of ``asinh(score / softness)``.

    This is the link function of an RBF classifier. A bias is added for each class, since averaging
    over neighbours favours the common classes.
    """

    softness: float  # the size of score at which asinh turns from linear to logarithmic
    softmax: Calibration

    def probabilities(self, scores: Floats) -> Floats:
        return self.softmax.probabilities(np.arcsinh(scores / self.softness))
