"""Warnings for columns that are matched by position, when their names suggest another order."""

from collections.abc import Mapping, Sequence
from typing import Any

from narwhals.dependencies import is_into_dataframe

from nearkin._exceptions import warn
from nearkin.metrics import InputKind, Metric
from nearkin.preprocessing import Table
from nearkin.preprocessing.places import longitude_score
from nearkin.preprocessing.table import name_text

Names = tuple[str, ...]


def column_names(table: Any) -> Names | None:
    """Return a data frame's column names as text, whatever their type. An array gives None."""
    if isinstance(table, Table):
        names = table.names
    elif is_into_dataframe(table):
        names = table.column_names if hasattr(type(table), "column_names") else table.columns
    else:
        names = None
    return None if names is None else tuple(map(name_text, names))


def is_longitude_first(names: Sequence[str]) -> bool:
    """Return whether the names of two coordinates put the longitude before the latitude."""
    first, second = map(longitude_score, names)
    return first > second


def warn_of_other_order(
    given: Names | None, name: str, expected: Names | None, source: str
) -> None:
    """Warn if `name` has the same names as `source`, but in another order."""
    if given and expected and given != expected and sorted(given) == sorted(expected):
        found, wanted = next((a, b) for a, b in zip(given, expected, strict=True) if a != b)
        warn(
            f"The names of {name} are in another order than those of {source}: {found!r} stands "
            f"in the place of {wanted!r}. Columns are matched by position, so put them in the same "
            "order."
        )


def warn_of_column_order(X: Any, metric: Metric, metric_params: Mapping[str, Any] | None) -> None:
    """Warn if the names of the training columns contradict how the distance will read them."""
    names = column_names(X)
    if names is None:
        return
    for key, value in (metric_params or {}).items():
        if key == "unlabeled":  # its columns are checked when it is read
            continue
        labels = column_names(value) or _index_names(value)
        warn_of_other_order(labels, f"{key} in metric_params", names, "the columns of X")
    if metric.input_kind is InputKind.DISTANCES:
        warn_of_other_order(names, "the columns of X", _index_names(X), "its rows")
    is_haversine = getattr(metric, "step", metric).name == "haversine"
    if is_haversine and len(names) == 2 and is_longitude_first(names):
        warn(
            f"metric='haversine' takes latitude first and then longitude, but the columns are "
            f"{names[0]!r} and {names[1]!r}. Put them in the other order."
        )


def _index_names(value: Any) -> Names | None:
    has_index = hasattr(type(value), "iloc")  # pandas and libraries like it
    return tuple(map(name_text, value.index)) if has_index else None
