"""Checks the tables that `write_report` is given, and puts them in the report's form."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse

from nearkin._amounts import pluralize
from nearkin._typing import Array, Positions
from nearkin.evaluation.assess import Dataset
from nearkin.evaluation.leakage import MIN_TIMES
from nearkin.metric_learning.base import MetricLearner
from nearkin.metrics.points import dense
from nearkin.model_selection.folds import group_codes
from nearkin.models.common.validation_y import (
    check_sample_weight,
    check_targets,
    regression_targets,
)
from nearkin.models.explain import RowLabels
from nearkin.preprocessing import Kind, Table, read_table
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import NUMERIC_KINDS, Labels
from nearkin.preprocessing.text_dates import date_columns, with_text_dates
from nearkin.preprocessing.typed_table import TypedTable, column_types
from nearkin.report.findings import Rows


class UserTable(NamedTuple):
    """A data frame or array with its targets, both as the user gave it and as a `Table`."""

    X: Any
    y: Array
    table: Table

    @classmethod
    def read(cls, X: Any, y: Any, has_classes: bool, names: Any = None, dates: Any = ()) -> Self:
        """Read a table. `dates` has the columns in which ISO text is dates, or is None for any."""
        if sparse.issparse(X):
            raise TypeError("X is sparse, but the report shows its columns. Give X.toarray().")
        table = with_text_dates(read_table(X, names), dates)
        targets = check_targets(y, len(table))
        if targets.size != len(table):
            raise ValueError(f"y has {targets.shape[1]} columns, but a report shows one.")
        if not has_classes:
            targets = np.asarray(regression_targets(targets, None).targets)
        if names and table.names:
            frame = nw.from_native(X, eager_only=True)
            X = frame[:, list(map(frame.columns.index, table.names))].to_native()
        elif isinstance(X, list | tuple):
            X = np.array(X, dtype=object if table.non_numeric_columns else np.float64)
        return cls(X, targets.ravel(), table)

    def read_validation(self, X: Any, y: Any, has_classes: bool) -> "UserTable":
        """Read rows that must have this table's columns, and targets of the same type."""
        try:
            other = self.read(
                X, y, has_classes, self.table.text_names, date_columns(self.table.kinds)
            )
            if (width := other.table.shape[1]) != self.table.shape[1]:
                raise ValueError(f"it has {width} columns, but X has {self.table.shape[1]}.")
            Codebook.of(self.table).codes(other.table)
            if has_classes and set(self.y.tolist()).isdisjoint(other.y.tolist()):
                raise ValueError("none of its classes is in y.")
        except (TypeError, ValueError) as error:
            raise type(error)(f"validation: {error}") from None
        # The page and the model match the columns of the two tables by name.
        table = replace(other.table, names=self.table.names)
        y = other.y.astype(self.y.dtype) if _is_exact(other.y, self.y.dtype) else other.y
        return UserTable(other.X, y, table)

    def dataset(self, groups: Any = None, times: Any = None, sample_weight: Any = None) -> Dataset:
        if groups is not None and times is not None:
            raise ValueError("groups and times are two ways to hold rows out. Give only one.")
        n_rows = len(self.y)
        return Dataset(
            self.X,
            self.y,
            None if groups is None else group_codes(groups, n_rows),
            None if times is None else _time_ranks(times, n_rows),
            check_sample_weight(sample_weight, n_rows),
        )

    def rows(self, data: Dataset | None = None) -> Rows:
        """Return the table in Polars. Categories become text, so that none passes for a number."""
        labels = {at: Labels(each.texts, True) for at, each in self.table.labels.items()}
        table = replace(self.table, labels=labels)
        typed, positions = TypedTable(table, column_types(self.X)), np.arange(len(table))
        frame = pl.DataFrame(
            {name: typed.series(at, positions, "polars") for at, name in enumerate(typed.names)}
        )
        names = RowLabels.of(self.X).labels_of(positions)
        names = names.astype("M8[us]") if names.dtype.kind == "M" else names
        held_out_by = (data.groups, data.times) if data else ()
        return Rows(None, frame, self.y, names.tolist(), None, *held_out_by)

    def column_lines(self, text: list[int]) -> list[tuple[str, str, int | None]]:
        """Return each column's name, how it was read, and its count of missing values."""
        table = self.table
        lines: list[tuple[str, str, int | None]] = []
        for at, name in enumerate(TypedTable(table).names):
            reading = str(table.kinds[at])
            if at in text:
                reading = "text"
            elif table.kinds[at] is Kind.CATEGORY:
                count = len(table.labels[at].texts)
                reading += f", {pluralize(count, 'value')}"
            elif at in table.vectors:
                reading += f" of length {table.vectors[at].length:,}"
            lines.append((name, reading, int(np.isnan(table.values[:, at]).sum())))
        return lines

    def check_was_fitted_on(self, model: Any) -> None:
        """Refuse other rows than a fitted model's own, of which the page would say false things."""
        if difference := self._difference_from(model):
            raise ValueError(
                "X and y must be what the model was fitted on, in the same order, but "
                f"{difference}. To measure it on other rows, give those as validation=(X, y)."
            )

    def _difference_from(self, model: Any) -> str | None:
        reference, (n_rows, width) = model._comparable_set()[0], self.table.shape
        if n_rows != (n_fitted := model._count_given_rows(reference, n_rows)):
            return f"X has {n_rows:,} rows and not {n_fitted:,}"
        names = getattr(model, "feature_names_in_", None)
        is_renamed = names is not None and tuple(names) != self.table.text_names
        if width != model.n_features_in_ or is_renamed:
            return "the columns of X, or their order, differ"
        used = np.arange(n_rows) if reference.positions is None else reference.positions
        if isinstance(fitted := reference.shown, Table):
            own, given = fitted.values, Codebook.of(fitted).codes(self.table.take(used))
        else:
            own = dense(reference.searcher.all_rows())
            given = dense(model._explained_queries(self.X).points)[used]
        # The model may have read a fill value, such as -999, as missing.
        for name, is_other in {
            "X": ((own != given) & ~np.isnan(own)).any(axis=1),
            "y": reference.targets.ravel()[: len(used)] != self.y[used],
        }.items():
            if is_other.any():
                return f"{name} differs in row {used[is_other.argmax()]} (counting from 0)"
        return None


def text_dates_of(model: Any) -> list[int] | None:
    """Return the columns in which a model reads ISO text as dates, or None if it will find them."""
    if not isinstance(model, MetricLearner):
        return []
    is_fitted = hasattr(model, "n_features_in_")
    return date_columns(model._feature_transform.codebook.kinds) if is_fitted else None


def _is_exact(labels: Array, dtype: np.dtype) -> bool:
    """Return whether numbers keep their values in another type of number, as 1.0 does as 1."""
    are_numbers = labels.dtype.kind in "biuf" and dtype.kind in "biuf"
    return are_numbers and bool((labels.astype(dtype) == labels).all())


def _time_ranks(times: Any, n_rows: int) -> Positions:
    """Check `times`, and return each row's rank among the distinct ones."""
    cells = times.to_numpy() if hasattr(times, "to_numpy") else np.asarray(times)
    if cells.shape != (n_rows,):
        raise ValueError(
            f"times has shape {cells.shape}, but X has {n_rows} rows. Give one for each row."
        )
    table = read_table(cells[:, None])
    if table.kinds[0] not in NUMERIC_KINDS:
        raise ValueError("times must hold dates or numbers. Convert text to dates first.")
    if (is_missing := np.isnan(table.values[:, 0])).any():
        raise ValueError(f"times is missing in row {is_missing.argmax()} (counting from 0).")
    distinct, ranks = np.unique(table.values[:, 0], return_inverse=True)
    if len(distinct) < MIN_TIMES:
        raise ValueError(f"times needs {MIN_TIMES} different values or more, not {len(distinct)}.")
    return ranks
