"""Classification by an RBF network with an output for each class."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats
from nearkin.models.common import validation_y
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.explain import ReferenceSet
from nearkin.models.rbf.base import RBFNetwork
from nearkin.models.rbf.centers import memory_size
from nearkin.models.rbf.probabilities import fit_link

_ROWS_TO_CALIBRATE = 10_000
_COPIES_OF_TARGETS = 8  # at the peak


class RBFNetworkClassifier(ClassifierMixin, RBFNetwork):
    """Fits an RBF network to one-hot targets, and predicts the class with the highest score.

    Probabilities are calibrated on the leave-one-out scores of the training rows.

    Parameters
    ----------
    centers, n_centers, kernel, width, alpha, metric, p, metric_params, random_state, n_jobs
        As in `RBFNetworkRegressor`.
    class_weight : dict, list of dicts or "balanced", default=None
        A factor for the weight of each class's rows. With several outputs there is a dict for
        each, and a row's factors multiply. "balanced" gives every class the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The labels, sorted. If each of several outputs is 0 or 1, the outputs' positions.
    coef_ : ndarray of shape (n_classes, n_centers)
    intercept_ : ndarray of shape (n_classes,)
    centers_, width_, alpha_, n_samples_fit_, n_features_in_
        As in `RBFNetworkRegressor`.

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
    _outputs_are_alike = True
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
        """Place the centres, choose what is "auto", solve for the weights, and calibrate.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's squared error, and its say in the calibration.
        """
        rows = self._check_rows(X)
        labels = validation_y.flatten_single_output(validation_y.check_targets(y, len(rows)))
        weights = validation_y.check_sample_weight(sample_weight, len(rows))
        classes, voters = validation_y.class_targets(labels, weights, self.class_weight)
        for each in voters:
            if self.class_weight is not None:
                factors = validation_y.class_multipliers(each)[each.labels]
                weights = factors * (1.0 if weights is None else weights)
        self._sample_weight = validation_y.check_sample_weight(weights, len(rows))
        one_hot = self._encode(classes, [each.labels for each in voters])
        fit = self._train(rows, one_hot, self._sample_weight)

        judges = fit.sample.part(_ROWS_TO_CALIBRATE, check_random_state(self.random_state))
        all_scores = self._split(fit.from_others(judges.positions, self.n_jobs))
        self._links = []
        for scores, codes in zip(all_scores, self._codes, strict=True):
            is_present = np.bincount(codes[fit.sample.positions], minlength=scores.shape[1]) > 0
            link = fit_link(scores, codes[judges.positions], judges.weights, is_present)
            self._links.append(link)
        self._keep(fit)
        return self

    def _encode(self, all_classes: list[Array], all_codes: list[Any]) -> Floats:
        """Note each output's classes and each row's position among them; return them one-hot."""
        n_rows, n_classes = len(all_codes[0]), sum(map(len, all_classes))
        if 8 * _COPIES_OF_TARGETS * n_rows * n_classes > memory_size():
            raise ValueError(
                f"A score for each of {n_classes:,} classes and {n_rows:,} rows does not fit in "
                "memory. Use KNeighborsClassifier, or a regressor if y holds amounts."
            )
        self._classes, self._codes = all_classes, all_codes
        self.classes_: Any = all_classes if len(all_classes) > 1 else all_classes[0]
        if self._has_label_sets():
            self.classes_ = np.arange(len(all_classes))
        pairs = zip(all_classes, all_codes, strict=True)
        marks = [codes[:, None] == np.arange(len(classes)) for classes, codes in pairs]
        return np.hstack(marks, dtype=np.float64)

    def _has_label_sets(self) -> bool:
        """Whether y marks with 0 and 1 which of several labels each row has."""
        return len(self._classes) > 1 and all(each.tolist() == [0, 1] for each in self._classes)

    def _all_classes(self) -> list[Array]:
        return self._classes

    def _reference_set(self) -> ReferenceSet:
        return self._cases_with(np.column_stack(list(map(np.take, self._classes, self._codes))))

    def _split(self, scores: Floats) -> list[Floats]:
        return np.hsplit(scores, np.cumsum([len(each) for each in self._classes[:-1]], dtype=int))

    @on_snapshot
    def decision_function(self, X: ArrayLike | None) -> Floats | list[Floats]:
        """The network's score for each class, (n_queries, n_classes). A query's scores sum to 1.

        For two classes it is the second's score less the first's, (n_queries,). Several outputs
        give a list, or (n_queries, n_outputs) if each has two classes. With ``X=None``, each
        training row is scored from the others.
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
        """Each class's probability, (n_queries, n_classes); a list for several outputs.

        If each of several outputs is 0 or 1, it is the probability of 1, (n_queries, n_outputs).
        With ``X=None``, each training row is predicted from the others.
        """
        outputs = self._probabilities(X)
        if self._has_label_sets():
            return np.column_stack([shares[:, 1] for shares in outputs])
        return outputs if len(outputs) > 1 else outputs[0]

    @on_snapshot
    def predict(self, X: ArrayLike | None) -> Array:
        """The most probable class, of shape (n_queries,) or (n_queries, n_outputs).

        With ``X=None``, each training row is predicted from the others.
        """
        pairs = zip(self._probabilities(X), self._classes, strict=True)
        outputs = [classes[shares.argmax(axis=1)] for shares, classes in pairs]
        return np.column_stack(outputs) if len(outputs) > 1 else outputs[0]

    def _probabilities(self, X: ArrayLike | None) -> list[Floats]:
        all_scores = self._scores(X)
        pairs = zip(self._links, self._split(all_scores), strict=True)
        return [link.probabilities(scores) for link, scores in pairs]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
