"""Classification by support vector machines, one for each pair of classes."""

from __future__ import annotations  # keeps the signatures in help() short

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.fields import LABEL_KINDS, Fields, State
from nearkin._typing import Array, Floats
from nearkin.models.common.stored_targets import store_calibration
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.svm import inputs
from nearkin.models.svm.explain import ExplainingSVM
from nearkin.models.svm.one_vs_one import Trainer
from nearkin.models.svm.one_vs_one_model import OneVsOneModel
from nearkin.models.svm.probability import calibrate, probabilities, restore_calibration


def _wants_probabilities(model: SVC) -> bool:
    """Return whether `probability` is on. scikit-learn's default, "deprecated", is off."""
    return bool(model.probability) and not isinstance(model.probability, str)


def _check_probability(model: SVC) -> bool:
    """Raise AttributeError, which hides `predict_proba`, unless `probability` is on."""
    if not _wants_probabilities(model):
        raise AttributeError("Probabilities need SVC(probability=True).")
    return True


class SVC(ClassifierMixin, ExplainingSVM):
    """A soft-margin support vector classifier, with the arguments of scikit-learn's.

    Each pair of classes gets its own two-class model, and these vote (one-vs-one). The columns are
    not scaled, so scale them first.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row on the wrong side of its margin. A larger value fits the rows more
        closely.
    kernel : str or callable, default="rbf"
        The kernel function of two rows x and z:

        - "linear" is ``x @ z``.
        - "poly" is ``(gamma * x @ z + coef0) ** degree``.
        - "rbf" is ``exp(-gamma * sum((x - z) ** 2))``.
        - "laplace" is ``exp(-gamma * sum(abs(x - z)))``.
        - "sigmoid" is ``tanh(gamma * x @ z + coef0)``.
        - With "precomputed", X holds the kernel values with the training rows.
        - A function takes m rows and n rows, which may be any objects, and returns their kernel
          values in an array of shape (m, n).

    degree : int, default=3
        The power of the "poly" kernel.
    gamma : float, "scale" or "auto", default="scale"
        The factor on the kernel's dot product or distance. "scale" is ``1 / (n_features *
        X.var())``, and "auto" is ``1 / n_features``. Rows of weight 0 do not count in the variance.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        Whether the solver temporarily sets aside rows whose coefficients have settled at a bound.
        It affects only the time taken.
    probability : bool, default=False
        Whether to calibrate probabilities, by five-fold cross-validation. ``predict`` then returns
        the most probable class.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    cache_size : float, default=200
        The megabytes of kernel values to keep while fitting, for all threads together.
    class_weight : dict or "balanced", default=None
        A factor on ``C`` for each class. "balanced" gives every class the same total weight.
    verbose : bool, default=False
        Accepted for compatibility with scikit-learn. Nothing is printed; see ``n_iter_``.
    max_iter : int, default=-1
        The largest number of solver steps for a pair of classes. With -1, the solver gives up only
        on a problem that is far slower than a well-scaled one. Either stop gives a warning.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether ``decision_function`` has a column for each class, or for each pair of classes.
    break_ties : bool, default=False
        Whether a tied vote goes to the class with the larger decision values. Otherwise it goes to
        the first class.
    random_state : int, RandomState or None, default=None
        Seeds the folds for ``probability``. None is the same as 0.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_weight_ : ndarray of shape (n_classes,)
        Each class's factor on ``C``.
    support_ : ndarray of shape (n_support_vectors,)
        The positions of the support vectors among the training rows, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_support_vectors, n_features)
        The support vectors. It is empty for a precomputed kernel.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_support_vectors)
        Each support vector's signed coefficient against each other class, in scikit-learn's layout.
    intercept_ : ndarray of shape (n_pairs,)
        The constant in the decision function of each pair of classes.
    n_iter_ : ndarray of shape (n_pairs,)
        The number of solver steps that each pair took.
    fit_status_ : int
        0 if every pair converged, and otherwise 1.
    shape_fit_ : tuple of int
        The shape of the training rows.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is set only if they all have names that are strings.
    coef_ : ndarray of shape (n_pairs, n_features)
        The weights of the columns, for each pair of classes. Only for the linear kernel.
    score_scale_ : str
        The scale of the scores and contributions that ``explain`` gives.

    References
    ----------
    - C. Cortes and V. Vapnik, "Support-vector networks", Machine Learning 20, 1995.
    - R.-E. Fan, P.-H. Chen and C.-J. Lin, "Working set selection using second order information for
      training support vector machines", Journal of Machine Learning Research 6, 2005.

    Examples
    --------
    >>> from nearkin import SVC
    >>> model = SVC(kernel="linear").fit([[0], [1], [3], [5]], list("aabb"))
    >>> model.support_vectors_.ravel(), model.decision_function([[2], [4]])
    (array([1., 3.]), array([0., 2.]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExplainingSVM._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "tol": [Interval(Real, 0, 2, closed="neither")],  # the violation starts at 2
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    _model: OneVsOneModel
    _score_scale = "decision function"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    @with_limited_blas
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the support vectors and their coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. With ``kernel="precomputed"``, their square kernel matrix.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's ``C``. A row of weight 0 is left out.

        Returns
        -------
        self : SVC
            The fitted estimator.
        """
        rows = self._start_fit(X)
        self._check_prediction_parameters()
        classes, labels, factors, weights = inputs.read_classes(
            y, sample_weight, self.class_weight, len(rows)
        )
        C_per_sample = inputs.per_sample_C(float(self.C), weights)
        inputs.check_two_classes(labels[C_per_sample > 0])
        training, kept = self._training_set(rows, C_per_sample)
        C_per_sample, weights = C_per_sample[kept], weights[kept]

        trainer, settings = Trainer(training, labels[kept], len(classes)), self._settings()
        model, self._calibration = trainer.train(C_per_sample, settings), None
        if _wants_probabilities(self):
            random = check_random_state(0 if self.random_state is None else self.random_state)
            self._calibration = calibrate(trainer, model, C_per_sample, weights, settings, random)
        self.classes_, self.class_weight_ = classes, factors
        self._keep_for_explain(X, training)
        self._finish_fit(model, kept)
        return self

    @on_snapshot
    def predict(self, X: ArrayLike) -> Array:
        """Return the class that wins most pairs or, with ``probability``, is most probable.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        y : ndarray of shape (n_queries,)
            The predicted labels.
        """
        queries, model = self._read_queries(X), self._model
        score: Callable[[Floats], Array] = model.votes
        if self.break_ties and np.count_nonzero(model.counts) > 2:
            score = model.ovr_scores
        if _wants_probabilities(self):
            score = self._probabilities()
        return self.classes_[self._decide(queries, lambda values: score(values).argmax(axis=1))]

    @on_snapshot
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the decision values of the queries.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        values : ndarray of shape (n_queries,), (n_queries, n_classes) or (n_queries, n_pairs)
            For two classes, one value, which is positive for the second class. For more, "ovr"
            gives each class the number of pairs that it wins, plus a fraction that breaks ties.
            "ovo" gives each pair a value, which is positive for its first class.
        """
        queries = self._read_queries(X)
        if len(self.classes_) == 2:
            return self._decide(queries, lambda values: 0.0 - values[:, 0])
        is_by_pair = self.decision_function_shape == "ovo"
        return self._decide(queries, np.asarray if is_by_pair else self._model.ovr_scores)

    @available_if(_check_probability)
    @on_snapshot
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probability of each class. It needs ``probability=True``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            The columns are in the order of ``classes_``.
        """
        return self._decide(self._read_queries(X), self._probabilities())

    @available_if(_check_probability)
    @on_snapshot
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the logarithm of each class's probability. It needs ``probability=True``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries. With ``kernel="precomputed"``, their kernel values with the training rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_queries, n_classes)
            The columns are in the order of ``classes_``.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _check_prediction_parameters(self) -> None:
        """Check the arguments that still take effect after `fit`."""
        self._check_parameters("probability", "decision_function_shape", "break_ties")
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")

    def _read_queries(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        self._check_prediction_parameters()
        return super()._read_queries(X)

    def _set_fitted(self, model: OneVsOneModel) -> None:
        super()._set_fitted(model)
        self.n_iter_, self.n_support_ = model.n_iter, model.counts.astype(np.int32)

    def _public_sign(self) -> int:
        return -1 if len(self.classes_) == 2 else 1

    def _probabilities(self) -> Callable[[Floats], Floats]:
        """Return the function from decision values to probabilities."""
        if self._calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Call fit again."
            )
        return partial(probabilities, self._model, self._calibration)

    def _support_targets(self) -> Array:
        return np.repeat(self.classes_, self._model.counts)

    def _get_state(self) -> State:
        calibration = self._calibration
        return {
            **super()._get_state(),
            "classes": self.classes_,
            "class_factors": self.class_weight_,
            "calibration": None if calibration is None else store_calibration(calibration),
        }

    def _restore_model(self, state: Fields, n_rows: int) -> OneVsOneModel:
        self.classes_ = state.array("classes", LABEL_KINDS, None)
        n_classes = len(self.classes_)
        self.class_weight_ = state.array("class_factors", "f", n_classes)
        self._calibration = restore_calibration(state, n_classes)
        return OneVsOneModel.restore(state, self._make_kernel(), n_rows, n_classes)
