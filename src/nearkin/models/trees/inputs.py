"""A tree's distance and tables, from the forms that scikit-learn's trees accept."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_array

from nearkin._typing import Floats
from nearkin.metrics import Metric, make_metric
from nearkin.preprocessing.precision import warn_of_rounded_integers


def plain_metric(metric: Any, params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the name and the parameters of a `DistanceMetric`, which an index can then search."""
    kind = type(metric)
    if not kind.__module__.startswith(DistanceMetric.__module__):
        # A saved or pickled tree reads its parameters again, after the caller may have edited them.
        return metric, params if callable(metric) or metric == "pyfunc" else deepcopy(params)
    name = kind.__name__.rstrip("0123456789").removesuffix("Distance").lower()
    # Only its pickled state shows an object's parameters.
    p, vector, matrix, *rest = metric.__getstate__()
    if name == "pyfunc":
        return rest[0], dict(rest[1])
    own: dict[str, dict[str, Any]] = {
        "minkowski": {"p": p, "w": np.array(vector) if np.size(vector) else None},
        "seuclidean": {"V": np.array(vector)},
        "mahalanobis": {"VI": np.array(matrix)},
    }
    return name, own.get(name, {})


def tree_metric(metric: Any, params: dict[str, Any], valid: list[str], owner: str) -> Metric:
    """Make the distance, if it is one of those that the class `owner` takes."""
    if ("pyfunc" if callable(metric) else metric) not in valid:
        raise ValueError(
            f"invalid metric for {owner}: metric={metric!r} is not valid. Choose one of: "
            f"{', '.join(valid)}. NearestNeighbors takes any distance."
        )
    return make_metric(metric, 2, params)


def float_table(X: Any, name: str, copy: bool = False) -> Floats:
    """Return a dense table as float64. The searcher checks its values, and names a bad one."""
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    table = X
    # scikit-learn's checks take longer than a small search.
    if type(X) is not np.ndarray or X.dtype.kind not in "fiu" or X.ndim != 2 or not X.size:
        table = check_array(X, dtype=np.float64, ensure_all_finite=False, input_name=name)
    warn_of_rounded_integers(X, name)
    return np.array(table, np.float64, order="C", copy=copy or None)
