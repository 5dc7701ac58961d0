"""Reads any data frame or array as one matrix of floats, with a kind for each column."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from nearkin._amounts import MAX_EXACT_INTEGER
from nearkin._exceptions import warn
from nearkin._typing import Array, Floats
from nearkin.preprocessing.columns import (
    NUMERIC_KINDS,
    Clock,
    Column,
    Kind,
    Labels,
    read_series,
    read_values,
)
from nearkin.preprocessing.precision import warn_of_rounded_integers
from nearkin.preprocessing.vectors import Vectors


@dataclass(frozen=True, eq=False)
class Table:
    """A table as floats, with nothing scaled or imputed.

    `values` has one column for each of the source's, with NaN for missing values. It may be the
    caller's own array, so nothing writes to it. A category column holds codes, which are positions
    in ``labels[column].texts``. A vector column holds keys into ``vectors[column]``.
    """

    values: Floats
    kinds: tuple[Kind, ...]
    labels: dict[int, Labels]
    names: tuple[Any, ...] | None  # a frame's own, of any type; None for an array
    vectors: dict[int, Vectors] = field(default_factory=dict)
    clocks: dict[int, Clock] = field(default_factory=dict)  # of the dates that have a zone

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def text_names(self) -> tuple[str, ...] | None:
        """The column names as text, or None for an array."""
        return None if self.names is None else tuple(map(name_text, self.names))

    @property
    def non_numeric_columns(self) -> list[int]:
        """The columns that hold no numbers, dates or durations, and so no extreme values."""
        return [column for column, kind in enumerate(self.kinds) if kind not in NUMERIC_KINDS]

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> "Table":
        """Return some of the rows, with the kinds of the whole table."""
        clocks = {at: each._replace(offsets=each.offsets[rows]) for at, each in self.clocks.items()}
        return replace(self, values=self.values[rows], clocks=clocks)

    def only(self, column: int) -> "Table":
        """Return a table of just one of the columns."""

        def own(by_column: dict[int, Any]) -> dict[int, Any]:
            return {0: by_column[column]} if column in by_column else {}

        values, names = self.values[:, [column]], self.names and (self.names[column],)
        kinds = (self.kinds[column],)
        return Table(values, kinds, own(self.labels), names, own(self.vectors), own(self.clocks))

    def with_missing(self, mask: Array) -> "Table":
        """Return the table with the cells in `mask` missing; the same object if there are none."""
        return replace(self, values=np.where(mask, np.nan, self.values)) if mask.any() else self

    def describe_column(self, column: int) -> str:
        """Return the words by which a message names a column."""
        return _title(self.names[column] if self.names else column)

    def cell(self, row: int, column: int) -> str:
        """Return the words by which a message names a cell."""
        return describe_cell(self.names, row, column)

    def first_non_numeral_row(self, column: int) -> int:
        """Return the first row of a category column that is no numeral, or else its first row."""
        rows = np.flatnonzero(~np.isnan(self.values[:, column]))
        is_numeral = np.array([_is_numeral(text) for text in self.labels[column].texts])
        return rows[np.argmin(is_numeral[self.values[rows, column].astype(np.intp)])]

    def text(self, row: int, column: int) -> str:
        """Return the text of a cell in a category column."""
        return self.labels[column].texts[int(self.values[row, column])]


def read_table(X: Any, names: Sequence[str] | None = None, coded: Iterable[int] = ()) -> Table:
    """Read a data frame, an array or a list of rows.

    With `names`, only those columns of a frame are read, in that order. A `Table` passes through.
    Integers that float64 would round give a warning, except in the columns `coded`, which hold
    categories and are checked by the caller.
    """
    if isinstance(X, Table):
        return X
    if nw.dependencies.is_into_series(X):
        raise ValueError("X is a single column; give a table, such as X.to_frame()")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect its rows first")
    table = _read_frame(frame, names) if isinstance(frame, nw.DataFrame) else _read_array(X)

    is_large = (table.values >= MAX_EXACT_INTEGER) | (table.values <= -MAX_EXACT_INTEGER)
    if is_large.any():
        if len(infinite := np.argwhere(np.isinf(table.values))):
            raise ValueError(
                f"X holds infinity in {table.cell(*infinite[0])}; "
                "replace it with a finite number or a missing value (NaN)"
            )
        columns = set(np.flatnonzero(is_large.any(axis=0)).tolist()).difference(coded)
        _warn_of_rounding(frame, table, sorted(columns))
    return table


def check_no_vectors(table: Table) -> None:
    """Raise TypeError for a column of vectors, on behalf of an estimator that cannot take one."""
    for column in table.vectors:
        raise TypeError(
            f"{table.describe_column(column)} holds a list in each row. AutoClassifier, "
            "AutoRegressor and FeatureWeighter compare such vectors; for this estimator, give "
            "each part a column of its own."
        )


def _warn_of_rounding(source: Any, table: Table, columns: list[int]) -> None:
    """Warn of integers in these columns of `source` that are not the same in `table`."""
    if isinstance(source, list | tuple):  # NumPy would round integers that stand beside floats
        source = np.array(source, dtype=object)
    for column in columns:
        cells: Any
        if table.names is None:
            cells = np.ma.compressed(np.asanyarray(source)[:, column])
        elif (cells := source.get_column(table.names[column])).dtype == nw.Decimal:
            cells = [int(cell) for cell in cells.drop_nulls().to_list()]
        warn_of_rounded_integers(cells, f"{table.describe_column(column)} of X")


def describe_cell(names: Sequence[Any] | None, row: int, column: int | None) -> str:
    """Return the words by which a message names a cell, or a whole row if `column` is None."""
    title = "" if column is None else f"{_title(names[column] if names else int(column))}, "
    return f"{title}row {row} (counting from 0)"


def name_text(name: Any) -> str:
    """Return a column's name as text, the form in which names are compared and stored."""
    return f"({', '.join(map(str, name))})" if isinstance(name, tuple) else str(name)


def _read_frame(frame: nw.DataFrame, wanted: Sequence[str] | None) -> Table:
    if 0 in frame.shape:
        raise ValueError(f"X is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns")
    named = dict(zip(map(name_text, frame.columns), frame.iter_columns(), strict=True))
    if len(named) < frame.shape[1]:
        repeated = Counter(map(name_text, frame.columns)).most_common(1)[0][0]
        raise ValueError(f"X has two columns named {repeated!r}; rename one")
    if wanted is not None:
        _check_has_columns(wanted, named)
        named = {name: named[name] for name in wanted}
    names = tuple(series.name for series in named.values())
    columns = (read_series(series, _title(series.name)) for series in named.values())
    return _join(columns, (len(frame), len(names)), names)


def _check_has_columns(wanted: Sequence[str], given: dict[str, Any]) -> None:
    absent = [name for name in wanted if name not in given]
    if not absent:
        return
    listed = ", ".join(map(repr, absent[:5])) + (", ..." if len(absent) > 5 else "")
    similar = get_close_matches(absent[0], sorted(given.keys() - set(wanted)), n=1)
    advice = f"is {similar[0]!r} meant to be {absent[0]!r}?" if similar else "add what is missing"
    raise ValueError(f"X lacks {len(absent)} of the columns seen at fit: {listed}; {advice}")


def _read_array(X: Any) -> Table:
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.array(X, dtype=object)  # NumPy has turned the numbers of mixed rows into text
    if np.ma.is_masked(X):
        missing = np.array(None, array.dtype if array.dtype.kind in "fmM" else object)
        array = np.where(X.mask, missing, array)
    if array.dtype.kind in "fiu":
        kinds = (Kind.NUMBER,) * array.shape[1]
        return Table(array.astype(np.float64, copy=False), kinds, {}, None)
    columns = (read_values(values, _title(position)) for position, values in enumerate(array.T))
    return _join(columns, array.shape, None)


def _join(
    columns: Iterable[Column], shape: tuple[int, ...], names: tuple[Any, ...] | None
) -> Table:
    """Put columns together as a table, and warn of those that mix kinds of values."""
    values = np.empty(shape, order="F")
    kinds, labels, vectors, clocks, mixed = [], {}, {}, {}, []
    for position, column in enumerate(columns):
        values[:, position] = column.values
        kinds.append(column.kind)
        if column.labels:
            labels[position] = column.labels
        if column.vectors:
            vectors[position] = column.vectors
        if column.clock:
            clocks[position] = column.clock
        if column.mixed:
            mixed.append(position)
    table = Table(values, tuple(kinds), labels, names, vectors, clocks)
    for position in mixed:
        row = table.first_non_numeral_row(position)
        warn(
            f"{table.describe_column(position)} mixes kinds of values "
            f"({table.text(row, position)!r} is in "
            f"row {row}, counting from 0), so each value is read as a category; "
            "convert the column to a single type"
        )
    return table


def _title(name: Any) -> str:
    return f"column {str(name)!r}" if isinstance(name, str) else f"column {name_text(name)}"


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
