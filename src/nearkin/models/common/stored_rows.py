"""A model's training rows and the fitted statistics of its distance, as a model file holds them.

An index suits one CPU and is quick to build, so loading fits the model again. That also puts a
file's arrays through the same checks as a user's, before any kernel sees them.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearkin._state.errors import NewerFileError
from nearkin._state.estimators import require_unchanged
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.metrics import Metric, make_metric
from nearkin.metrics.gower import GowerMetric
from nearkin.metrics.points import Points, SparseRows
from nearkin.metrics.registry import REGISTRY
from nearkin.models.common.validation_x import are_same_distance
from nearkin.preprocessing import Table
from nearkin.preprocessing.state import store_codebook, table_from_codes
from nearkin.search.indexes.hnsw.state import restore_graph, store_graph
from nearkin.search.mapped import UnverifiedMmap, mapping_of


def store_rows(model: Any, rows: Points) -> State:
    """Return the rows, column names, fitted distance and any HNSW graph of a model as a state."""
    require_same_distance(model)
    metric = store_metric_state(model._searcher.metric)
    return {**store_points(rows), **store_names(model), **metric, **store_graph(model._searcher)}


def require_same_distance(model: Any) -> None:
    """Refuse to save a model whose distance arguments were changed after `fit`."""
    asked = make_metric(model.metric, model.p, model.metric_params)
    require_unchanged(
        "metric, p or metric_params", are_same_distance(asked, model._unfitted_metric)
    )


def unfitted_metric(model: Any) -> Metric:
    """Return the unfitted distance that a loaded model's arguments name."""
    if isinstance(model.metric, str) and model.metric not in REGISTRY:
        raise NewerFileError(f"the distance {model.metric!r}")
    return make_metric(model.metric, model.p, model.metric_params)


def fit_on_stored_rows(
    model: Any, state: Fields, *fit_args: Array | None, defers_checks: bool = False
) -> None:
    """Fit `model` on what `store_rows` returned, passing `fit_args` after X.

    With `defers_checks`, memory-mapped rows may go unread until the first query.
    """
    overridden = model.get_params().keys() & {"metric", "metric_params", "copy", "algorithm"}
    given = {name: getattr(model, name) for name in overridden}
    asked, rows = unfitted_metric(model), restore_points(state)
    table = table_of_codes(rows, state.part("codebook")) if isinstance(asked, GowerMetric) else rows
    # The rows need no copy, and the distance must keep its stored statistics.
    model.set_params(metric=restore_metric_state(asked, state), metric_params=None, copy=False)
    if state.has("graph"):
        model.algorithm = restore_graph(state.part("graph"), rows.shape[0])
    elif given.get("algorithm") == "hnsw":  # the table was too small for a graph, or too hard
        model.algorithm = "auto"
    if isinstance(mapping := mapping_of(rows), UnverifiedMmap):
        mapping.can_defer_check = defers_checks
    model.fit(table, *fit_args).set_params(**given)
    model._unfitted_metric = asked
    restore_names(model, state)


def store_points(rows: Points) -> State:
    """Return dense or sparse rows as a state."""
    if not isinstance(rows, SparseRows):
        return {"rows": rows}
    matrix = rows.matrix
    parts = {"values": matrix.data, "columns": matrix.indices, "offsets": matrix.indptr}
    return {"sparse_rows": {**parts, "width": int(rows.shape[1])}}


def restore_points(state: Fields) -> Any:
    """Return the stored array or sparse matrix, whose values are still to be checked."""
    if not state.has("sparse_rows"):
        return state.array("rows", "biuf", None, None, finite=False)
    stored = state.part("sparse_rows")
    offsets = stored.array("offsets", "i", None)
    require(offsets[0] == 0 and (np.diff(offsets) >= 0).all(), "the sparse rows overlap")
    values = stored.array("values", "f", int(offsets[-1]), finite=False)
    columns, width = stored.array("columns", "i", len(values)), stored.get("width", int)
    require(((columns >= 0) & (columns < width)).all(), "a sparse row has a column out of range")
    return sparse.csr_array((values, columns, offsets), shape=(len(offsets) - 1, width))


def store_names(model: Any) -> State:
    """Return a model's `feature_names_in_` as a state."""
    names = getattr(model, "feature_names_in_", None)
    return {"names": None if names is None else list(names)}


def restore_names(model: Any, state: Fields) -> None:
    """Set a model's `feature_names_in_` from a state, or remove it if none were stored."""
    if state.has("names"):
        names = state.items("names", str, model.n_features_in_)
        model.feature_names_in_ = np.array(names, dtype=object)
    else:
        model.__dict__.pop("feature_names_in_", None)


def store_metric_state(metric: Metric) -> State:
    """Return the statistics and the codebook of a fitted distance as a state."""
    state: State = {"learned": metric.fitted_arrays} if metric.fitted_arrays else {}
    if isinstance(metric, GowerMetric) and metric.codebook:
        state["codebook"] = store_codebook(metric.codebook)
    return state


def restore_metric_state(asked: Metric, state: Fields) -> Metric:
    """Return the unfitted distance with its stored statistics."""
    return asked.with_fitted_arrays(state.get("learned", dict | None) or {})


def table_of_codes(rows: Any, state: Fields) -> Table:
    """Return stored rows as a table, whose categories the codebook in `state` names."""
    require(isinstance(rows, np.ndarray), "the rows of a table are sparse")
    return table_from_codes(rows, state)
