"""Classification by support vector machines, one for each pair of classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import (
    Hidden,
    Interval,
    Options,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import ModelInfo
from nearkin._exceptions import NearkinWarning, warn
from nearkin._jit.blas import with_limited_blas
from nearkin._jit.threads import thread_count
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.common.calibration import Calibration
from nearkin.models.common.extreme_values import warn_of_far_values
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.explain import ExplainingEstimator, Queries, ReferenceSet, RowLabels
from nearkin.models.svm import inputs
from nearkin.models.svm.explain import support_cases, typical_rows
from nearkin.models.svm.kernels.functions import FORMULAS, UsersKernel, is_linear, make_kernel
from nearkin.models.svm.kernels.objects import ObjectRows, holds_objects
from nearkin.models.svm.model import SVMModel
from nearkin.models.svm.one_vs_one import Trained, Trainer
from nearkin.models.svm.probability import calibrate, probabilities
from nearkin.models.svm.solver import SMOSettings

_PATIENCE = 1e10  # rows visited by the steps of one fit: some seconds
_ANSWERING = ("probability", "decision_function_shape", "break_ties")


class NotConvergedWarning(NearkinWarning, ConvergenceWarning):
    """Filters for either base catch it."""


def _wants_probabilities(model: "SVC") -> bool:
    """False also for "deprecated", which is scikit-learn's default."""
    return bool(model.probability) and not isinstance(model.probability, str)


def _has_probabilities(model: "SVC") -> bool:
    if not _wants_probabilities(model):
        raise AttributeError("Probabilities need SVC(probability=True).")
    return True


class SVC(ClassifierMixin, ExplainingEstimator):
    """A soft-margin support vector classifier. It does not scale the columns; do that first.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row on the wrong side of its margin. Larger fits the rows more closely.
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "laplace", "sigmoid", "precomputed", or a function from tables
        of m and n rows to their (m, n) kernel values. A function's rows may be any objects.
    degree : int, default=3
        The power of "poly".
    gamma : float, "scale" or "auto", default="scale"
        The factor on products or distances. "scale" is 1 / (n_features * X.var()), and "auto" is
        1 / n_features. Rows of weight 0 do not count in the variance.
    coef0 : float, default=0.0
        The constant in "poly" and "sigmoid".
    shrinking : bool, default=True
        Whether the solver sets settled rows aside for a while. It only affects the time taken.
    probability : bool, default=False
        Whether to calibrate probabilities, by five more fits. `predict` then follows them.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    cache_size : float, default=200
        Megabytes of kernel values to keep while fitting, for all threads together.
    class_weight : dict or "balanced", default=None
        A factor on `C` for each class. "balanced" gives every class the same total weight.
    verbose : bool, default=False
        Accepted as in scikit-learn. Nothing is printed; see `n_iter_`.
    max_iter : int, default=-1
        The most steps for a pair of classes. With -1, the solver gives up only on a problem that
        is far slower than a sound one. Either stop gives a warning.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class, or for each pair.
    break_ties : bool, default=False
        Whether a tied vote goes to the class with the larger decision values, or to the first.
    random_state : int, RandomState or None, default=None
        Deals the rows into the folds for `probability`. None is the same as 0.
    n_jobs : int, default=None
        The number of threads. None uses all that are free.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
        The sorted labels, and each one's factor on `C`.
    support_, support_vectors_, n_support_
        The support vectors' positions and rows, grouped by class, and the size of each group.
    dual_coef_ : ndarray of shape (n_classes - 1, n_support_vectors)
        Each vector's signed coefficient against each other class, as in scikit-learn.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
        Each pair's constant, and the steps that it took.
    coef_ : ndarray of shape (n_pairs, n_features)
        Each pair's weights, for the linear kernel only.
    fit_status_ : int
        0 if every pair converged, else 1.
    shape_fit_, n_features_in_
        The shape of the training rows, and their width.

    Examples
    --------
    >>> from nearkin import SVC
    >>> model = SVC(kernel="linear").fit([[0], [1], [3], [5]], list("aabb"))
    >>> model.support_vectors_.ravel(), model.decision_function([[2], [4]])
    (array([1., 3.]), array([0., 2.]))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions({*FORMULAS, "precomputed"}), callable],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "tol": [Interval(Real, 0, 2, closed="neither")],  # the violation starts at 2
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), Options(Integral, {-1})],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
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
        """Find the support vectors. A row's `sample_weight` multiplies its `C`."""
        self._validate_params()
        self._check_fitted_settings()
        threads = thread_count(self.n_jobs)
        self.__dict__.pop("_machine", None)  # a failed fit must not pair it with new columns
        rows = self._read_rows(X)
        classes, labels, factors, weights = inputs.read_classes(
            y, sample_weight, self.class_weight, len(rows)
        )
        bounds = inputs.row_bounds(float(self.C), weights, labels)
        kept, shape, gamma = np.flatnonzero(bounds), rows.shape, 0.0
        is_formula = self.kernel != "precomputed" and not callable(self.kernel)
        if is_formula:
            warn_of_far_values(self, rows, inputs.NUMBERS, bounds)
        if len(kept) < len(rows):
            rows = rows[np.ix_(kept, kept)] if self.kernel == "precomputed" else rows[kept]
            labels, weights, bounds = labels[kept], weights[kept], bounds[kept]
        if is_formula:
            inputs.check_magnitude(rows)
            gamma = inputs.choose_gamma(self.gamma, rows, str(self.kernel))

        kernel = make_kernel(self.kernel, gamma, self.coef0, self.degree)
        max_steps = None if self.max_iter == -1 else int(self.max_iter)
        settings = SMOSettings(float(self.tol), bool(self.shrinking), max_steps, _PATIENCE)
        trainer = Trainer(kernel, rows, labels, len(classes), self.cache_size * 2.0**20, threads)
        trained, calibration = trainer.train(bounds, settings), None
        if _wants_probabilities(self):
            random = check_random_state(0 if self.random_state is None else self.random_state)
            calibration = calibrate(trainer, trained.machine, bounds, weights, settings, random)
        machine = replace(trained.machine, support=kept[trained.machine.support])
        self._adopt(trained._replace(machine=machine), calibration, classes, factors, gamma, shape)
        self._row_labels, self._typical_rows = RowLabels.of(X), typical_rows(rows, machine)
        if not trained.has_converged:
            self._warn_unconverged()
        return self

    @on_snapshot
    def predict(self, X: ArrayLike) -> Array:
        """The class that wins most pairs; with `probability`, the most probable class."""
        queries, machine = self._read_queries(X), self._machine
        score: Callable[[Floats], Array] = machine.votes
        if self.break_ties and np.count_nonzero(machine.counts) > 2:
            score = machine.ranked_votes
        if _wants_probabilities(self):
            score = self._probabilities()
        return self.classes_[self._answer(queries, lambda values: score(values).argmax(axis=1))]

    @on_snapshot
    def decision_function(self, X: ArrayLike) -> Floats:
        """For two classes, (n_queries,), positive for the second.

        For more, "ovo" gives (n_queries, n_pairs), positive for a pair's first class, and "ovr"
        gives (n_queries, n_classes): the pairs won, plus a fraction that breaks ties.
        """
        queries = self._read_queries(X)
        if len(self.classes_) == 2:
            return self._answer(queries, lambda values: 0.0 - values[:, 0])
        is_by_pair = self.decision_function_shape == "ovo"
        return self._answer(queries, np.asarray if is_by_pair else self._machine.ranked_votes)

    @available_if(_has_probabilities)
    @on_snapshot
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's probability, (n_queries, n_classes)."""
        return self._answer(self._read_queries(X), self._probabilities())

    @available_if(_has_probabilities)
    @on_snapshot
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    @on_snapshot
    def coef_(self) -> Any:
        check_is_fitted(self)
        if not is_linear(self._machine.kernel):
            raise AttributeError("coef_ is only available with kernel='linear'.")
        weights = self._machine.weights
        return self._as_public(weights.matrix if isinstance(weights, SparseRows) else weights)

    def _read_rows(self, X: ArrayLike) -> Any:
        if callable(self.kernel) and holds_objects(X):
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            return ObjectRows(X)
        rows = inputs.read_points(self, X, is_training=True, is_raw=callable(self.kernel))
        if self.kernel == "precomputed":
            inputs.check_precomputed(rows)
        return rows

    def _check_fitted_settings(self, names: tuple[str, ...] = _ANSWERING) -> None:
        """Check the arguments that still count after `fit`."""
        given = {name: getattr(self, name) for name in names}
        validate_parameter_constraints(self._parameter_constraints, given, type(self).__name__)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")

    def _adopt(
        self,
        trained: Trained,
        calibration: Calibration | None,
        classes: Array,
        class_factors: Floats,
        gamma: float,
        shape: tuple[int, ...],
    ) -> None:
        """Take on the result of a fit, or of a model file."""
        machine = self._machine = trained.machine
        self._calibration, self._gamma = calibration, gamma
        self.classes_, self.class_weight_ = classes, class_factors
        self.shape_fit_ = shape
        if len(shape) == 2:
            self.n_features_in_ = shape[1]
        self.n_iter_, self.fit_status_ = trained.steps, int(not trained.has_converged)
        self.support_ = machine.support.astype(np.int32)
        self.n_support_ = machine.counts.astype(np.int32)
        self.support_vectors_: Any = machine.vectors
        if isinstance(machine.vectors, SparseRows):
            wants_array = get_config().get("sparse_interface") == "sparray"
            build = sparse.csr_array if wants_array else sparse.csr_matrix
            self.support_vectors_ = build(machine.vectors.matrix)
        elif isinstance(machine.vectors, ObjectRows):
            self.support_vectors_ = machine.vectors.items
        elif machine.vectors is None:
            self.support_vectors_ = np.empty((0, 0))
        self.dual_coef_ = self._as_public(machine.coefficients)
        self.intercept_ = machine.intercepts * (-1 if len(classes) == 2 else 1)

    def _as_public(self, table: Any) -> Any:
        """As in scikit-learn: sparse if the rows were, and for two classes with the sign turned."""
        table = table * (-1 if len(self.classes_) == 2 else 1)
        vectors = self.support_vectors_
        return type(vectors)(table) if sparse.issparse(vectors) else table

    def _warn_unconverged(self) -> None:
        remedy = "set" if self.max_iter == -1 else "raise"
        warn(
            f"SVC stopped after {self.n_iter_.max():,} steps without converging, so it may predict "
            "badly. The usual cause is unscaled data: scale the columns, as with TableEncoder or "
            f"StandardScaler. Otherwise lower C, raise tol, or {remedy} max_iter to go on longer.",
            NotConvergedWarning,
        )

    def _read_queries(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        self._check_fitted_settings()
        if X is None:
            raise ValueError(
                "SVC needs the queries in X, which is None. To answer for the training rows from "
                "the others, use sklearn.model_selection.cross_val_predict."
            )
        if isinstance(self._machine.vectors, ObjectRows):
            if isinstance(X, str) or len(queries := ObjectRows(X)) == 0:
                raise ValueError("X must be a list or array of at least one query, as in fit.")
            return queries
        is_raw = isinstance(self._machine.kernel, UsersKernel)
        return inputs.read_points(self, X, is_training=False, is_raw=is_raw)

    def _answer(self, queries: Points, finish: Callable[[Floats], Array]) -> Array:
        return self._machine.answer(queries, finish, thread_count(self.n_jobs))

    def _probabilities(self) -> Callable[[Floats], Floats]:
        if self._calibration is None:
            raise NotFittedError("This SVC was fitted with probability=False. Call fit again.")
        return partial(probabilities, self._machine, self._calibration)

    def _influence(self, X: ArrayLike, columns: Positions) -> tuple[Floats, Floats]:
        """Each training row's part in the decision value of a class against its strongest rival."""
        queries = self._read_queries(X)
        parts, base = self._machine.influence(queries, np.asarray(columns))
        contributions = np.zeros((len(queries), self.shape_fit_[0]))
        contributions[:, self.support_] = parts
        return contributions, base

    def _describe(self) -> ModelInfo:
        return super()._describe()._replace(n_rows=int(self.shape_fit_[0]))

    def _reference_set(self) -> ReferenceSet:
        return support_cases(self._machine, self.classes_, self._typical_rows)

    def _explained_queries(self, X: Any) -> Queries:
        points = self._read_queries(X)
        return Queries(points, points)

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_machine", None), SVMModel)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
