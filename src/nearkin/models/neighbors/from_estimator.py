"""Training rows from a fitted estimator or a tree, which scikit-learn's `fit` takes in place of X.

In scikit-learn, that object's distance silently replaces the estimator's. Here the two must be the
same.
"""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearkin._snapshot import snapshot
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.models.common.validation_x import are_same_distance, note_nontext_names, read_rows
from nearkin.search import Searcher


def _read_estimator(estimator: Any, fitted_source: Any, metric: Metric) -> tuple[Points, Metric]:
    """Return the rows and the fitted distance of one of nearkin's estimators."""
    if not hasattr(fitted_source, "_unfitted_metric") and hasattr(fitted_source, "n_samples_fit_"):
        raise TypeError(
            f"X is a {type(fitted_source).__name__} of another library, whose training rows "
            "cannot be read. Pass the rows."
        )
    fitted_source = snapshot(fitted_source)
    check_is_fitted(fitted_source)
    theirs = fitted_source._unfitted_metric
    if not are_same_distance(theirs, metric):
        raise ValueError(
            f"X is an estimator with another distance ({theirs.name!r}) than this one's "
            f"({metric.name!r}). Give both the same metric, p and metric_params, or pass the rows."
        )
    estimator.n_features_in_ = fitted_source.n_features_in_
    vars(estimator).pop("feature_names_in_", None)
    if hasattr(fitted_source, "feature_names_in_"):
        estimator.feature_names_in_ = fitted_source.feature_names_in_.copy()
    note_nontext_names(estimator, getattr(fitted_source, "_column_names", None))
    return fitted_source._searcher.all_rows(), fitted_source._metric


def _read_tree(estimator: Any, tree: Any, metric: Metric) -> tuple[Points, Metric]:
    """Return the rows of scikit-learn's `KDTree` or `BallTree`, and the distance for them."""
    values = np.asarray(tree.data)
    rows, metric = read_rows(estimator, values, metric)
    # A tree does not expose its metric, so compare what both measure from one row to all.
    theirs = tree.query(values[:1], k=len(values))[0]
    ours = Searcher(rows, metric, "brute", n_jobs=1, copy=False).distances(rows[:1], n_jobs=1)
    if not np.allclose(np.sort(ours), theirs, rtol=1e-5, atol=1e-6 * theirs.max()):
        raise ValueError(
            f"X is a tree with another distance than this estimator's ({metric.name!r}). "
            "Give both the same metric, or pass the rows."
        )
    return rows, metric


def read_training_rows(estimator: Any, X: Any, metric: Metric) -> tuple[Points, Metric]:
    """Return the training rows and their distance, from a table, a fitted estimator or a tree."""
    # Look at the type, since a data frame has an attribute for each of its columns.
    if hasattr(type(X), "kneighbors") or hasattr(type(X), "radius_neighbors"):
        return _read_estimator(estimator, X, metric)
    read = _read_tree if hasattr(type(X), "query_radius") else read_rows
    return read(estimator, X, metric)
