"""What the SVM estimators share: their kernel, their input, their attributes and their file."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import (
    Interval,
    Options,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._exceptions import NearkinWarning, warn
from nearkin._jit.threads import thread_count
from nearkin._snapshot import on_snapshot
from nearkin._state.errors import NewerFileError
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics.points import Points, SparseRows
from nearkin.models.common import stored_rows
from nearkin.models.common.extreme_values import warn_of_extreme_values
from nearkin.models.svm import inputs
from nearkin.models.svm.kernels.functions import (
    BUILTIN_KERNELS,
    CallableKernel,
    SVMKernel,
    make_kernel,
)
from nearkin.models.svm.kernels.objects import ObjectRows, holds_objects
from nearkin.models.svm.model import SVMModel
from nearkin.models.svm.solver import SMOSettings
from nearkin.models.svm.training import TrainingSet

_MAX_WORK = 1e10  # rows that the SMO steps of one fit may visit, which takes some seconds
_KERNEL_NAMES = {*BUILTIN_KERNELS, "precomputed"}


class NotConvergedWarning(NearkinWarning, ConvergenceWarning):
    """The solver stopped before it converged. A filter for either base class catches it."""


class BaseSVM(Estimator):
    """An estimator around an `SVMModel`.

    A subclass's `fit` calls `_start_fit` and `_training_set`, trains a model on that set, and hands
    it to `_finish_fit`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [StrOptions(_KERNEL_NAMES), callable],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), Options(Integral, {-1})],
        "n_jobs": [Integral, None],
    }

    kernel: str | Callable[[Any, Any], Any]
    degree: int
    gamma: str | float
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float
    max_iter: int
    n_jobs: int | None

    @property
    @on_snapshot
    def coef_(self) -> Any:
        """The weights of the columns in each decision function, for the linear kernel."""
        check_is_fitted(self)
        if not self._model.kernel.is_linear:
            raise AttributeError("coef_ is only available with kernel='linear'.")
        weights = self._model.weights
        return self._as_public(weights.matrix if isinstance(weights, SparseRows) else weights)

    def _start_fit(self, X: ArrayLike) -> Any:
        """Return the checked training rows, which may be any objects under a kernel function."""
        self._validate_params()
        thread_count(self.n_jobs)
        self.__dict__.pop("_model", None)  # a fit that fails leaves no model
        if callable(self.kernel) and holds_objects(X):
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            return ObjectRows(X)
        rows = inputs.read_points(self, X, is_training=True, is_raw=callable(self.kernel))
        if self.kernel == "precomputed":
            inputs.check_precomputed(rows)
        return rows

    def _training_set(self, rows: Any, C_per_sample: Floats) -> tuple[TrainingSet, Positions]:
        """Return the rows whose C is above 0, and their positions. It also chooses gamma."""
        kept, self.shape_fit_, self._gamma = np.flatnonzero(C_per_sample), rows.shape, 0.0
        is_builtin = self.kernel != "precomputed" and not callable(self.kernel)
        if is_builtin:
            warn_of_extreme_values(self, rows, inputs.NUMBERS, C_per_sample)
        if len(kept) < len(rows):
            rows = rows[np.ix_(kept, kept)] if self.kernel == "precomputed" else rows[kept]
        if is_builtin:
            inputs.check_magnitude(rows)
            self._gamma = inputs.choose_gamma(self.gamma, rows, str(self.kernel))
        cache_bytes, threads = self.cache_size * 2.0**20, thread_count(self.n_jobs)
        return TrainingSet(self._make_kernel(), rows, cache_bytes, threads), kept

    def _make_kernel(self) -> SVMKernel:
        return make_kernel(self.kernel, self._gamma, self.coef0, self.degree)

    def _settings(self) -> SMOSettings:
        max_steps = None if self.max_iter == -1 else int(self.max_iter)
        return SMOSettings(float(self.tol), bool(self.shrinking), max_steps, _MAX_WORK)

    def _finish_fit(self, model: SVMModel, kept: Positions) -> None:
        """Take the model of the rows at the positions `kept`, and warn unless it converged."""
        self._set_fitted(replace(model, support=kept[model.support]))
        if not model.has_converged:
            looser = "lower C, raise tol," if hasattr(self, "C") else "raise tol,"
            remedy = "set" if self.max_iter == -1 else "raise"
            warn(
                f"{type(self).__name__} stopped after {model.n_iter.max():,} steps without "
                "converging, so it may predict badly. The usual cause is unscaled data: scale the "
                f"columns, as with TableEncoder or StandardScaler. Otherwise {looser} or {remedy} "
                "max_iter to go on longer.",
                NotConvergedWarning,
            )

    def _set_fitted(self, model: Any) -> None:
        """Set the fitted attributes, after a fit or from a model file."""
        self._model = model
        if len(self.shape_fit_) == 2:
            self.n_features_in_ = self.shape_fit_[1]
        self.n_iter_: Any = int(model.n_iter[0])
        self.fit_status_ = int(not model.has_converged)
        shown = slice(None if model.coefficients.any() else 0)  # a stand-in is no support vector
        self.support_ = model.support[shown].astype(np.int32)
        self.n_support_ = np.array([len(self.support_)], np.int32)
        vectors: Any = np.empty((0, 0)) if model.vectors is None else model.vectors[shown]
        if isinstance(vectors, SparseRows):
            wants_array = get_config().get("sparse_interface") == "sparray"
            vectors = (sparse.csr_array if wants_array else sparse.csr_matrix)(vectors.matrix)
        self.support_vectors_ = vectors.items if isinstance(vectors, ObjectRows) else vectors
        self.dual_coef_ = self._as_public(model.coefficients[:, shown])
        self.intercept_ = model.intercepts * self._public_sign()

    def _public_sign(self) -> int:
        """Return the factor from the model's decision values to scikit-learn's."""
        return 1

    def _as_public(self, table: Any) -> Any:
        """Return a table as scikit-learn does: with its sign, and sparse if X was."""
        table, vectors = table * self._public_sign(), self.support_vectors_
        return type(vectors)(table) if sparse.issparse(vectors) else table

    def _check_parameters(self, *names: str) -> None:
        """Check some of the arguments, which may have changed since `fit` did."""
        given = {name: getattr(self, name) for name in names}
        validate_parameter_constraints(self._parameter_constraints, given, type(self).__name__)

    def _read_queries(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        if X is None:
            raise ValueError(
                f"{type(self).__name__} needs the queries in X, which is None. To predict each "
                "training row from the others, use sklearn.model_selection.cross_val_predict."
            )
        if isinstance(self._model.vectors, ObjectRows):
            if isinstance(X, str) or len(queries := ObjectRows(X)) == 0:
                raise ValueError("X must be a list or array of at least one query, as in fit.")
            return queries
        is_raw = isinstance(self._model.kernel, CallableKernel)
        return inputs.read_points(self, X, is_training=False, is_raw=is_raw)

    def _decide(self, queries: Points, finish: Callable[[Floats], Array]) -> Array:
        return self._model.decide(queries, finish, thread_count(self.n_jobs))

    def _decision_values(self, X: ArrayLike) -> Floats:
        """Return the values of a model that has one decision function."""
        return self._decide(self._read_queries(X), np.ravel)

    def _describe(self) -> ModelInfo:
        return super()._describe()._replace(n_rows=int(self.shape_fit_[0]), holds_rows=True)

    def _get_state(self) -> State:
        require_unchanged("kernel, degree or coef0", self._make_kernel() == self._model.kernel)
        return {
            **self._model.store(),
            **stored_rows.store_names(self),
            "n_rows": self.shape_fit_[0],
            "gamma": self._gamma,
        }

    def _set_state(self, state: Fields) -> None:
        if isinstance(self.kernel, str) and self.kernel not in _KERNEL_NAMES:
            raise NewerFileError(f"the kernel {self.kernel!r}")
        require(isinstance(self.kernel, str), "the kernel has no name")
        self._check_parameters("degree", "coef0")
        self._gamma = state.get("gamma", float)
        require(0 <= self._gamma < np.inf, "'gamma' is out of range")
        n_rows = state.get("n_rows", int)
        model = self._restore_model(state, n_rows)
        self.shape_fit_ = n_rows, n_rows if model.vectors is None else model.vectors.shape[1]
        self._set_fitted(model)
        stored_rows.restore_names(self, state)

    def _restore_model(self, state: Fields, n_rows: int) -> SVMModel:
        """Return the stored model. A subclass restores its own fields here too."""
        return SVMModel.restore(state, self._make_kernel(), n_rows)

    def __sklearn_is_fitted__(self) -> bool:
        return isinstance(getattr(self, "_model", None), SVMModel)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
