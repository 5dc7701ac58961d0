"""Classification by an RBF network with an output for each class."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.models.common import validation_y
from nearkin.models.common.stored_targets import restore_coded_labels, restore_sample_weight
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.explain import ReferenceSet
from nearkin.models.rbf.base import RBFNetwork
from nearkin.models.rbf.centers import memory_size
from nearkin.models.rbf.probabilities import Link, fit_link

_MAX_CALIBRATION_ROWS = 10_000
_COPIES_OF_TARGETS = 8  # how many arrays of the one-hot targets' size a fit holds at once


class RBFNetworkClassifier(ClassifierMixin, RBFNetwork):
    """Classification by a radial basis function (RBF) network.

    A class's score is a constant plus a weighted sum of radial kernels, fitted to one-hot targets
    by kernel ridge regression. The class with the highest score is predicted, and probabilities are
    calibrated on the leave-one-out scores of the training rows. The columns are not scaled, so
    scale them first if their units differ.

    Parameters
    ----------
    centers : {"auto", "all", "random", "kmeans", "grid"} or array-like, default="auto"
        Where the kernels sit: at all rows, at random rows, at the means of k-means clusters, on an
        even grid, or at the rows of an array. "auto" takes all rows if there are up to 5,000, and
        otherwise 2,000 random ones.
    n_centers : int, default=None
        The number of centres for "random" and "kmeans", and the largest number for "grid" and
        "auto". For the first three, None is half the rows, and at most 1,000.
    kernel : str, default="gaussian"
        The radial function of ``u = distance / width``:

        - "gaussian" is ``exp(-u**2 / 2)``.
        - "laplace" is ``exp(-u)``.
        - "multiquadric" is ``-sqrt(1 + u**2)``.
        - "inverse_multiquadric" is ``1 / sqrt(1 + u**2)``.
        - "thin_plate" is ``u**2 * log(u)``, and adds a linear term for each column.

    width : float, array-like of shape (n_centers,), "auto" or "local", default="auto"
        One width for all kernels, or one for each. "auto" chooses one width by leave-one-out
        cross-validation. "local" makes each centre's width proportional to its distance from the
        nearest other centres, and chooses the factor in the same way.
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" chooses it by leave-one-out cross-validation. With a centre at
        each row, 0 interpolates the targets.
    metric : str or callable, default="minkowski"
        The distance: a name such as "euclidean", "mahalanobis", "manhattan", "cosine" or "gower",
        or a function of two rows. With "precomputed", X holds distances to the training rows. A
        distance that is not Euclidean needs ``kernel="laplace"``, and one that is not of negative
        type, such as "chebyshev", is refused.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    class_weight : dict, list of dicts or "balanced", default=None
        A factor for the weight of each class's rows. With several outputs there is a dict for each,
        and a row's factors multiply. "balanced" gives every class the same total weight.
    random_state : int, RandomState or None, default=0
        Seeds the choice of centres, and of the rows on which the search for the width and alpha
        begins.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The sorted labels. If each of several outputs is 0 or 1, it holds the outputs' positions.
    centers_ : ndarray or sparse matrix of shape (n_centers, n_features)
        The centres.
    width_ : float or ndarray of shape (n_centers,)
        The width in use, or that of each centre.
    alpha_ : float
        The ridge penalty in use. It is larger than ``alpha`` if the system was singular in float64.
    coef_ : ndarray of shape (n_classes, n_centers)
        The weight of each kernel.
    intercept_ : ndarray of shape (n_classes,)
        The constant term. For "thin_plate", it is the value of the linear part at the mean of the
        rows.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is set only if they all have names that are strings.
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    References
    ----------
    - D. S. Broomhead and D. Lowe, "Multivariable functional interpolation and adaptive networks",
      Complex Systems 2, 1988.
    - S. Rippa, "An algorithm for selecting a good value for the parameter c in radial basis
      function interpolation", Advances in Computational Mathematics 11, 1999.

    Examples
    --------
    >>> from nearkin import RBFNetworkClassifier
    >>> model = RBFNetworkClassifier().fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> model.predict([[1.5], [7.5]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RBFNetwork._parameter_constraints,
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }
    _outputs_have_common_scale = True
    _score_scale = "one-hot score"

    def __init__(
        self,
        centers: Any = "auto",
        n_centers: int | None = None,
        *,
        kernel: str = "gaussian",
        width: Any = "auto",
        alpha: float | str = "auto",
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        class_weight: ClassWeight = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.centers = centers
        self.n_centers = n_centers
        self.kernel = kernel
        self.width = width
        self.alpha = alpha
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.class_weight = class_weight

    @atomic_fit
    @with_limited_blas
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Place the centres, choose the settings that are "auto", solve, and calibrate.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's squared error, and its weight in the calibration.

        Returns
        -------
        self : RBFNetworkClassifier
            The fitted estimator.
        """
        rows = self._check_rows(X)
        labels = validation_y.flatten_single_output(validation_y.check_targets(y, len(rows)))
        weights = validation_y.check_sample_weight(sample_weight, len(rows))
        classes, outputs = validation_y.class_targets(labels, weights, self.class_weight)
        if self.class_weight is not None:
            for each in outputs:
                factors = validation_y.class_multipliers(each)[each.labels]
                weights = factors * (1.0 if weights is None else weights)
        self._sample_weight = validation_y.check_sample_weight(weights, len(rows))
        one_hot = self._encode(classes, [each.labels for each in outputs])
        fit = self._train(rows, one_hot)

        scored = fit.problem.subsample(_MAX_CALIBRATION_ROWS, check_random_state(self.random_state))
        all_scores = self._split(fit.predict_left_out(scored.positions, self.n_jobs))
        self._links: list[Link] = []
        for scores, codes in zip(all_scores, self._codes, strict=True):
            is_present = np.bincount(codes[fit.problem.positions], minlength=scores.shape[1]) > 0
            link = fit_link(scores, codes[scored.positions], scored.weights, is_present)
            self._links.append(link)
        self._set_fitted(fit)
        return self

    def _encode(self, all_classes: list[Array], all_codes: list[Any]) -> Floats:
        """Keep each output's classes and each row's position among them. Returns them one-hot."""
        n_rows, n_classes = len(all_codes[0]), sum(map(len, all_classes))
        if 8 * _COPIES_OF_TARGETS * n_rows * n_classes > memory_size():
            raise ValueError(
                f"A score for each of {n_classes:,} classes and {n_rows:,} rows does not fit in "
                "memory. Use KNeighborsClassifier, or a regressor if y holds amounts."
            )
        self._classes, self._codes = all_classes, all_codes
        self.classes_: Any = all_classes if len(all_classes) > 1 else all_classes[0]
        if self._is_multilabel():
            self.classes_ = np.arange(len(all_classes))
        pairs = zip(all_classes, all_codes, strict=True)
        one_hot = [codes[:, None] == np.arange(len(classes)) for classes, codes in pairs]
        return np.hstack(one_hot, dtype=np.float64)

    def _is_multilabel(self) -> bool:
        """Return whether y says with 0 and 1 which of several labels each row has."""
        return len(self._classes) > 1 and all(each.tolist() == [0, 1] for each in self._classes)

    def _all_classes(self) -> list[Array]:
        return self._classes

    def _reference_set(self) -> ReferenceSet:
        labels = np.column_stack(list(map(np.take, self._classes, self._codes)))
        return self._reference_set_with(labels)

    def _split(self, scores: Floats) -> list[Floats]:
        """Split the network's scores into those of each output's classes."""
        return np.hsplit(scores, np.cumsum([len(each) for each in self._classes[:-1]], dtype=int))

    @on_snapshot
    def decision_function(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """Return the network's score for each class. A query's scores sum to 1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries. With None, each training row is scored from the others (leave-one-out).

        Returns
        -------
        scores : ndarray of shape (n_queries, n_classes) or (n_queries,), or a list of them
            For two classes, the score of the second less that of the first. Several outputs give a
            list, or one array of shape (n_queries, n_outputs) if each has two classes.
        """
        outputs = [
            scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
            for scores in self._split(self._scores(X))
        ]
        if len(outputs) == 1:
            return outputs[0]
        return np.column_stack(outputs) if all(each.ndim == 1 for each in outputs) else outputs

    @on_snapshot
    def predict_proba(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """Return the calibrated probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the others (leave-one-out).

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes), or a list of them
            The columns are in the order of ``classes_``. Several outputs give a list. If each of
            them is 0 or 1, they give one array of shape (n_queries, n_outputs), with the
            probability of 1.
        """
        outputs = self._probabilities(X)
        if self._is_multilabel():
            return np.column_stack([probabilities[:, 1] for probabilities in outputs])
        return outputs if len(outputs) > 1 else outputs[0]

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Array:
        """Return the most probable class of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries. With None, each training row is predicted from the others (leave-one-out).

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            The predicted labels.
        """
        pairs = zip(self._probabilities(X), self._classes, strict=True)
        outputs = [classes[probabilities.argmax(axis=1)] for probabilities, classes in pairs]
        return np.column_stack(outputs) if len(outputs) > 1 else outputs[0]

    def _probabilities(self, X: ArrayLike | None) -> list[Floats]:
        all_scores = self._scores(X)
        pairs = zip(self._links, self._split(all_scores), strict=True)
        return [link.probabilities(scores) for link, scores in pairs]

    def _get_state(self) -> State:
        outputs = [
            {"classes": classes, "codes": codes, **link.store()}
            for classes, codes, link in zip(self._classes, self._codes, self._links, strict=True)
        ]
        return {**super()._get_state(), "outputs": outputs}

    def _set_state(self, state: Fields) -> None:
        rows, outputs = self._restore_rows(state), list(map(Fields, state.items("outputs", dict)))
        require(outputs, "there are no classes")
        coded = [restore_coded_labels(output, len(rows)) for output in outputs]
        classes, codes = [pair[0] for pair in coded], [pair[1] for pair in coded]
        self._links = list(map(Link.restore, outputs, map(len, classes)))
        weights = restore_sample_weight(state)
        self._sample_weight = validation_y.check_sample_weight(weights, len(rows))
        self._set_fitted(self._restore_fit(state, rows, self._encode(classes, codes)))
        self._set_row_labels_state(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
