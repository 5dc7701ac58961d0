"""What the samplers share: reading a labelled table, and returning some of its rows."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, get_tags

from nearkin._estimator import Estimator
from nearkin._jit.blas import with_limited_blas
from nearkin._jit.threads import thread_count
from nearkin._snapshot import atomic_fit
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Positions
from nearkin.metrics import Metric, make_metric
from nearkin.metrics.points import Points
from nearkin.models.common.stored_rows import restore_names, store_names
from nearkin.models.common.validation_x import METRIC_CONSTRAINTS, read_rows, tag_inputs
from nearkin.models.common.validation_y import check_targets, encode_labels
from nearkin.search.validation import checked_points


class Sampler(Estimator):
    """The base of the samplers. A fitted one records which rows it kept, but holds no rows.

    imbalanced-learn's pipeline takes any step that has `fit_resample`, so its base classes are not
    needed.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **METRIC_CONSTRAINTS,
        "n_jobs": [Integral, None],
    }

    n_features_in_: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    @atomic_fit
    @with_limited_blas
    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows to keep, and list their positions in ``sample_indices_``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        self : object
            The fitted sampler.
        """
        self._validate_params()
        self.__dict__.pop("sample_indices_", None)
        rows, metric = read_rows(self, X, make_metric(self.metric, self.p, self.metric_params))
        classes, labels = _read_classes(y, len(rows))
        rows = checked_points(rows, "training rows", metric, thread_count(self.n_jobs))
        is_kept = self._choose(rows, metric.fitted(rows), labels, classes)
        self.n_samples_fit_, self.sample_indices_ = len(rows), np.flatnonzero(is_kept)
        return self

    @atomic_fit
    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Choose the rows to keep, and return them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        X_resampled : array-like, sparse matrix or data frame of shape (n_kept, n_features)
            The kept rows, in their original order and in the same kind of container as X. With
            ``metric="precomputed"``, only their columns are kept too.
        y_resampled : array-like of shape (n_kept,)
            Their labels, in the same kind of container as y.
        """
        kept = self.fit(X, y).sample_indices_
        return _take(X, kept, get_tags(self).input_tags.pairwise), _take(y, kept)

    def _choose(self, rows: Points, metric: Metric, labels: Array, classes: Array) -> Array:
        """Return whether each row is kept. `labels` are positions in `classes`."""
        raise NotImplementedError

    def _get_state(self) -> State:
        is_kept = np.zeros(self.n_samples_fit_, bool)
        is_kept[self.sample_indices_] = True
        shape = {"n_rows": self.n_samples_fit_, "n_columns": self.n_features_in_}
        return {**shape, **store_names(self), "is_kept": is_kept}

    def _set_state(self, state: Fields) -> None:
        n_rows, n_columns = state.get("n_rows", int), state.get("n_columns", int)
        is_kept = state.array("is_kept", "b", n_rows)
        require(n_columns > 0 and is_kept.any(), "a sampler has no columns or no rows")
        self.n_samples_fit_, self.n_features_in_ = n_rows, n_columns
        self.sample_indices_ = np.flatnonzero(is_kept)
        restore_names(self, state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "sample_indices_")

    def __sklearn_tags__(self) -> Any:
        tags = tag_inputs(super().__sklearn_tags__(), self.metric)
        tags.target_tags.required = True
        return tags


def _read_classes(y: Any, n_rows: int) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    targets = check_targets(y, n_rows)
    if targets.size != n_rows:
        raise ValueError(
            f"y has {targets.shape[1]} columns, but a sampler needs one class for each row. "
            "Pass one column."
        )
    try:
        return encode_labels(targets.ravel())
    except ValueError as error:
        if "Unknown label type" not in str(error):
            raise
        raise ValueError(
            "Unknown label type: y is continuous, but a sampler needs classes. Cut the target into "
            "bins to choose the rows, then take them by sample_indices_."
        ) from None


def _take(table: Any, kept: Positions, is_square: bool = False) -> Any:
    """Return the kept rows of any container, and only the kept columns if it `is_square`."""
    if sparse.issparse(table):  # not every format can be indexed
        rows = table.tocsr()[kept]
        return (rows[:, kept] if is_square else rows).asformat(table.format)
    if isinstance(table, list | tuple):
        picked = [_take(table[at], kept) if is_square else table[at] for at in kept]
        return tuple(picked) if isinstance(table, tuple) else picked
    if not hasattr(table, "__getitem__"):
        table = np.asarray(table)
    if getattr(table, "ndim", None) == 1 and not hasattr(table, "iloc"):
        return table[kept]  # scikit-learn's indexing fails on pandas' arrays of text
    rows = _safe_indexing(table, kept)
    return _safe_indexing(rows, kept, axis=1) if is_square else rows
