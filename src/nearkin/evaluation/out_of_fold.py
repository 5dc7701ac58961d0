"""Predictions from fresh copies of any estimator, for rows that they were not fitted on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection._split import GroupsConsumerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from nearkin._typing import Array, Floats, Positions
from nearkin.model_selection.folds import Fold
from nearkin.model_selection.metric_inputs import errors_in_table_cells
from nearkin.preprocessing.extreme_warnings import already_checked, in_fold


class OutOfFold(NamedTuple):
    """The predictions of all folds, end to end. A row that several folds test is repeated."""

    rows: Positions
    folds: Positions  # the fold that gave each prediction
    responses: dict[str, Array]  # by method; probabilities have a column for each class in y

    @property
    def predictions(self) -> Array:
        return self.responses["predict"]


def predict_out_of_fold(
    estimator: Any,
    X: Any,
    y: Array,
    folds: Iterable[Fold],
    groups: Array | None = None,
    methods: Sequence[str] = ("predict",),
) -> OutOfFold:
    """Fit a clone on each fold's training rows, and call `methods` on its test rows.

    An estimator that tunes itself does so again in each fold, and is given the `groups` there.
    """
    tested, responses = [], []
    for fitted, queries, test in fit_folds(estimator, X, y, folds, groups):
        with held_out_queries(queries, test):
            responses.append([_response(fitted, method, queries, y) for method in methods])
        tested.append(test)
    return OutOfFold(
        np.concatenate(tested),
        np.repeat(np.arange(len(tested)), list(map(len, tested))),
        dict(zip(methods, map(np.concatenate, zip(*responses, strict=True)), strict=True)),
    )


def fit_folds(
    estimator: Any,
    X: Any,
    y: Array,
    folds: Iterable[Fold],
    groups: Array | None = None,
    weights: Floats | None = None,
) -> Iterator[tuple[Any, Any, Positions]]:
    """Yield a clone that was fitted on each fold's training rows, its queries, and their rows."""
    (X,) = indexable(X)
    is_pairwise = get_tags(estimator).input_tags.pairwise
    if is_pairwise and np.shape(X) != (len(y), len(y)):
        raise ValueError(
            f"This estimator takes precomputed values, so X must be square, not {np.shape(X)}."
        )
    reported: set[str] = set()
    for train, test in folds:
        columns = take_rows(X, train, axis=1) if is_pairwise else X
        extras = {} if groups is None else _group_arguments(estimator, groups[train])
        extras |= {} if weights is None else weight_arguments(estimator, weights[train])
        with errors_in_table_cells(_column_names(columns), train), in_fold(train, reported):
            fitted = clone(estimator).fit(take_rows(columns, train), y[train], **extras)
        yield fitted, take_rows(columns, test), test


@contextmanager
def held_out_queries(queries: Any, rows: Positions) -> Iterator[None]:
    """Within this context, an error in one of the queries names its row of the whole table."""
    with errors_in_table_cells(_column_names(queries), rows), already_checked():
        yield


def weight_arguments(estimator: Any, weights: Floats | None) -> dict[str, Floats]:
    """Return the keyword arguments that pass row weights to `fit`, or to a pipeline's last step."""
    step = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    return {} if weights is None else {f"{step}sample_weight": weights}


def take_rows(X: Any, rows: Positions, axis: int = 0) -> Any:
    """Index the rows, or with `axis=1` the columns, of a frame, array, sparse matrix or list."""
    return _safe_indexing(np.asarray(X) if axis and isinstance(X, list) else X, rows, axis=axis)


def _column_names(X: Any) -> Sequence[Any] | None:
    return nw.from_native(X).columns if nw.dependencies.is_into_dataframe(X) else None


def _group_arguments(estimator: Any, groups: Array) -> dict[str, Array]:
    """Return the keyword arguments that pass groups to an estimator's `fit`, if it takes them."""
    has_several = bool((groups != groups[0]).any())
    if get_config()["enable_metadata_routing"] and not has_fit_parameter(estimator, "groups"):
        with suppress(NotImplementedError):  # some of scikit-learn's ensembles cannot route
            names = _routed_group_names(get_routing_for_object(estimator), has_several)
            return dict.fromkeys(names, groups)
        return {}
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{key}": groups
            for name, step in estimator.steps
            if step not in (None, "passthrough")
            for key in _group_arguments(step, groups)
        }
    # scikit-learn's searches take groups among their keywords.
    splits_by_group = isinstance(getattr(estimator, "cv", None), GroupsConsumerMixin)
    takes_groups = has_several and has_fit_parameter(estimator, "groups")
    return {"groups": groups} if splits_by_group or takes_groups else {}


def _routed_group_names(routing: Any, includes_fits: bool) -> Iterator[str]:
    """Yield the keywords under which the splitters and fits within an estimator ask for groups."""
    if isinstance(routing, MetadataRouter):
        for _, route in routing:
            yield from _routed_group_names(route.router, includes_fits)
        return
    for method in [routing.split, routing.fit] if includes_fits else [routing.split]:
        request = method.requests.get("groups")
        if request is True:
            yield "groups"
        elif isinstance(request, str) and request.isidentifier():  # an alias
            yield request


def _response(fitted: Any, method: str, queries: Any, y: Array) -> Array:
    response = getattr(fitted, method)(queries)
    if method == "predict":
        return np.asarray(response).reshape(-1, *y.shape[1:])
    if isinstance(response, list):
        raise ValueError(
            "With several outputs, scoring can use labels but not probabilities. Choose a "
            "scoring such as 'accuracy', or estimate the error of each output by itself."
        )
    if not is_classifier(fitted) or y.ndim > 1:
        return np.asarray(response)
    return _for_all_classes(np.asarray(response), method, fitted.classes_, np.unique(y))


def _for_all_classes(response: Floats, method: str, seen: Array, classes: Array) -> Floats:
    """Add a column of zero probabilities for each class that the fold did not train on."""
    if len(seen) == len(classes):
        return response
    if method != "predict_proba":
        raise ValueError(
            f"One fold has no row of class {np.setdiff1d(classes, seen).tolist()[0]!r} to train "
            f"on, so {method} has no value for it. Use other folds, or another scoring."
        )
    return widen_probabilities(response, seen, classes)


def widen_probabilities(probabilities: Floats, seen: Array, classes: Array) -> Floats:
    """Return a column for each of `classes`, given one for each that was `seen`. The rest are 0."""
    widened = np.zeros((len(probabilities), len(classes)))
    widened[:, np.searchsorted(classes, seen)] = probabilities
    return widened
