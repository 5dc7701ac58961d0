"""Classification by support vector machines, one for each pair of classes."""

from __future__ import annotations  # keeps the signatures in help() short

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
from nearkin._state.errors import NewerFileError
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import LABEL_KINDS, Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.common import stored_rows
from nearkin.models.common.extreme_values import warn_of_extreme_values
from nearkin.models.common.stored_targets import store_calibration
from nearkin.models.common.validation_y import ClassWeight
from nearkin.models.explain import ExplainingEstimator, Queries, ReferenceSet, RowLabels
from nearkin.models.svm import inputs
from nearkin.models.svm.explain import support_reference_set, typical_rows
from nearkin.models.svm.kernels.functions import BUILTIN_KERNELS, CallableKernel, make_kernel
from nearkin.models.svm.kernels.objects import ObjectRows, holds_objects
from nearkin.models.svm.model import SVMModel
from nearkin.models.svm.one_vs_one import Trainer
from nearkin.models.svm.probability import calibrate, probabilities, restore_calibration
from nearkin.models.svm.solver import SMOSettings

_MAX_WORK = 1e10  # rows that the SMO steps of one fit may visit, which takes some seconds
_KERNEL_NAMES = {*BUILTIN_KERNELS, "precomputed"}
_PREDICTION_PARAMETERS = ("probability", "decision_function_shape", "break_ties")


class NotConvergedWarning(NearkinWarning, ConvergenceWarning):
    """The solver stopped before it converged. A filter for either base class catches it."""


def _wants_probabilities(model: SVC) -> bool:
    """Return whether `probability` is on. scikit-learn's default, "deprecated", is off."""
    return bool(model.probability) and not isinstance(model.probability, str)


def _check_probability(model: SVC) -> bool:
    """Raise AttributeError, which hides `predict_proba`, unless `probability` is on."""
    if not _wants_probabilities(model):
        raise AttributeError("Probabilities need SVC(probability=True).")
    return True


class SVC(ClassifierMixin, ExplainingEstimator):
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
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions(_KERNEL_NAMES), callable],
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
        self._validate_params()
        self._check_parameters()
        threads = thread_count(self.n_jobs)
        self.__dict__.pop("_model", None)  # a fit that fails leaves no model
        rows = self._read_rows(X)
        classes, labels, factors, weights = inputs.read_classes(
            y, sample_weight, self.class_weight, len(rows)
        )
        C_per_sample = inputs.per_sample_C(float(self.C), weights, labels)
        kept, shape, gamma = np.flatnonzero(C_per_sample), rows.shape, 0.0
        is_builtin = self.kernel != "precomputed" and not callable(self.kernel)
        if is_builtin:
            warn_of_extreme_values(self, rows, inputs.NUMBERS, C_per_sample)
        if len(kept) < len(rows):
            rows = rows[np.ix_(kept, kept)] if self.kernel == "precomputed" else rows[kept]
            labels, weights, C_per_sample = labels[kept], weights[kept], C_per_sample[kept]
        if is_builtin:
            inputs.check_magnitude(rows)
            gamma = inputs.choose_gamma(self.gamma, rows, str(self.kernel))

        kernel = make_kernel(self.kernel, gamma, self.coef0, self.degree)
        max_steps = None if self.max_iter == -1 else int(self.max_iter)
        settings = SMOSettings(float(self.tol), bool(self.shrinking), max_steps, _MAX_WORK)
        trainer = Trainer(kernel, rows, labels, len(classes), self.cache_size * 2.0**20, threads)
        model, calibration = trainer.train(C_per_sample, settings), None
        if _wants_probabilities(self):
            random = check_random_state(0 if self.random_state is None else self.random_state)
            calibration = calibrate(trainer, model, C_per_sample, weights, settings, random)
        self._calibration, self._gamma = calibration, gamma
        self._row_labels, self._typical_rows = RowLabels.of(X), typical_rows(rows, model)
        self._set_fitted(replace(model, support=kept[model.support]), classes, factors, shape)
        if not model.has_converged:
            self._warn_unconverged()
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

    @property
    @on_snapshot
    def coef_(self) -> Any:
        """The weights of the columns, of shape (n_pairs, n_features), for the linear kernel."""
        check_is_fitted(self)
        if not self._model.kernel.is_linear:
            raise AttributeError("coef_ is only available with kernel='linear'.")
        weights = self._model.weights
        return self._as_public(weights.matrix if isinstance(weights, SparseRows) else weights)

    def _read_rows(self, X: ArrayLike) -> Any:
        """Return the checked training rows, which may be any objects under a kernel function."""
        if callable(self.kernel) and holds_objects(X):
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            return ObjectRows(X)
        rows = inputs.read_points(self, X, is_training=True, is_raw=callable(self.kernel))
        if self.kernel == "precomputed":
            inputs.check_precomputed(rows)
        return rows

    def _check_parameters(self, names: tuple[str, ...] = _PREDICTION_PARAMETERS) -> None:
        """Check some of the arguments, by default those that still take effect after `fit`."""
        given = {name: getattr(self, name) for name in names}
        validate_parameter_constraints(self._parameter_constraints, given, type(self).__name__)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")

    def _set_fitted(
        self, model: SVMModel, classes: Array, class_factors: Floats, shape: tuple[int, ...]
    ) -> None:
        """Set the fitted attributes, after a fit or from a model file."""
        self._model, self.shape_fit_ = model, shape
        self.classes_, self.class_weight_ = classes, class_factors
        if len(shape) == 2:
            self.n_features_in_ = shape[1]
        self.n_iter_, self.fit_status_ = model.n_iter, int(not model.has_converged)
        self.support_ = model.support.astype(np.int32)
        self.n_support_ = model.counts.astype(np.int32)
        self.support_vectors_: Any = model.vectors
        if isinstance(model.vectors, SparseRows):
            wants_array = get_config().get("sparse_interface") == "sparray"
            build = sparse.csr_array if wants_array else sparse.csr_matrix
            self.support_vectors_ = build(model.vectors.matrix)
        elif isinstance(model.vectors, ObjectRows):
            self.support_vectors_ = model.vectors.items
        elif model.vectors is None:
            self.support_vectors_ = np.empty((0, 0))
        self.dual_coef_ = self._as_public(model.coefficients)
        self.intercept_ = model.intercepts * (-1 if len(classes) == 2 else 1)

    def _as_public(self, table: Any) -> Any:
        """Return a table as scikit-learn does: sparse if X was, and negated for two classes."""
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
        self._check_parameters()
        if X is None:
            raise ValueError(
                "SVC needs the queries in X, which is None. To predict each training row from "
                "the others, use sklearn.model_selection.cross_val_predict."
            )
        if isinstance(self._model.vectors, ObjectRows):
            if isinstance(X, str) or len(queries := ObjectRows(X)) == 0:
                raise ValueError("X must be a list or array of at least one query, as in fit.")
            return queries
        is_raw = isinstance(self._model.kernel, CallableKernel)
        return inputs.read_points(self, X, is_training=False, is_raw=is_raw)

    def _decide(self, queries: Points, finish: Callable[[Floats], Array]) -> Array:
        return self._model.decide(queries, finish, thread_count(self.n_jobs))

    def _probabilities(self) -> Callable[[Floats], Floats]:
        """Return the function from decision values to probabilities."""
        if self._calibration is None:
            raise NotFittedError("This SVC was fitted with probability=False. Call fit again.")
        return partial(probabilities, self._model, self._calibration)

    def _influence(self, X: ArrayLike, columns: Positions) -> tuple[Floats, Floats]:
        """Return each training row's contribution to a class's margin, and the intercept."""
        queries = self._read_queries(X)
        parts, base = self._model.influence(queries, np.asarray(columns))
        contributions = np.zeros((len(queries), self.shape_fit_[0]))
        contributions[:, self.support_] = parts
        return contributions, base

    def _describe(self) -> ModelInfo:
        return super()._describe()._replace(n_rows=int(self.shape_fit_[0]))

    def _reference_set(self) -> ReferenceSet:
        return support_reference_set(self._model, self.classes_, self._typical_rows)

    def _explained_queries(self, X: Any) -> Queries:
        points = self._read_queries(X)
        return Queries(points, points)

    def _get_state(self) -> State:
        calibration, typical = self._calibration, self._typical_rows
        asked = make_kernel(self.kernel, self._gamma, self.coef0, self.degree)
        require_unchanged("kernel, degree or coef0", asked == self._model.kernel)
        return {
            **self._model.store(),
            **stored_rows.store_names(self),
            "typical": None if typical is None else stored_rows.store_points(typical),
            "n_rows": self.shape_fit_[0],
            "gamma": self._gamma,
            "classes": self.classes_,
            "class_factors": self.class_weight_,
            "calibration": None if calibration is None else store_calibration(calibration),
            **self._get_row_labels_state(),
        }

    def _set_state(self, state: Fields) -> None:
        if isinstance(self.kernel, str) and self.kernel not in _KERNEL_NAMES:
            raise NewerFileError(f"the kernel {self.kernel!r}")
        require(isinstance(self.kernel, str), "the kernel has no name")
        self._check_parameters(("degree", "coef0"))
        self._gamma = state.get("gamma", float)
        require(0 <= self._gamma < np.inf, "'gamma' is out of range")
        kernel = make_kernel(self.kernel, self._gamma, self.coef0, self.degree)
        classes, n_rows = state.array("classes", LABEL_KINDS, None), state.get("n_rows", int)
        model = SVMModel.restore(state, kernel, len(classes), n_rows)
        n_columns = n_rows if model.vectors is None else model.vectors.shape[1]
        self._calibration = restore_calibration(state, len(classes))
        self._typical_rows = None
        if state.has("typical") and model.vectors is not None:
            stored = stored_rows.restore_points(state.part("typical"))
            typical = inputs.as_points(stored, "typical rows")
            require(typical.shape[1] == n_columns, "the typical rows have other columns")
            self._typical_rows = typical
        factors = state.array("class_factors", "f", len(classes))
        self._set_fitted(model, classes, factors, (n_rows, n_columns))
        stored_rows.restore_names(self, state)
        self._set_row_labels_state(state)

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_model", None), SVMModel)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
