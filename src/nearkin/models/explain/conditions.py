"""Turns the arguments `same` and `before` of `comparables` into a filter of the training rows."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from nearkin._typing import Array, Floats
from nearkin.preprocessing import Kind, Table, read_table
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import NUMERIC_KINDS
from nearkin.preprocessing.table import name_text
from nearkin.preprocessing.text_dates import text_date_columns, with_text_dates
from nearkin.preprocessing.typed_table import TypedTable
from nearkin.search.filters.row_filter import ALL_ROWS, RowFilter


class _Column(NamedTuple):
    owner: TypedTable
    position: int


class Conditions:
    """The columns that the arguments name, among the features and the carried columns."""

    def __init__(
        self, features: TypedTable | None, carried: TypedTable | None, same: Any, before: Any
    ) -> None:
        self._features = features
        self._columns = {
            name: _Column(owner, position)
            for owner in (features, carried)
            if owner is not None
            for position, name in enumerate(owner.names)
        }
        if isinstance(same, str) or not isinstance(same, Iterable):
            same = () if same is None else [same]
        self._same = list(dict.fromkeys(self._find("same", name) for name in same))
        self._before = None if before is None else self._find("before", before)
        if self._before is not None:
            self._check_ordered(self._before)

    def row_filter(self, X: Any, queries: Any, mask: Array, n_queries: int) -> RowFilter:
        """Return which of the rows in `mask` each query may get. `queries` has X's features."""
        if not self._same and self._before is None and mask.all():
            return ALL_ROWS
        codes = None
        if self._features is not None and isinstance(queries, Table):
            codes = Codebook.of(self._features.table).codes(queries)

        def values(name: str) -> tuple[Floats, Floats]:
            owner, position = self._columns[name]
            if codes is not None and owner is self._features:
                return owner.table.values[:, position], codes[:, position]
            return owner.table.values[:, position], owner.codes(_frame_with(X, name), position)

        groups = _group_codes(list(map(values, self._same))) if self._same else None
        dates = None
        if self._before is not None:
            is_text = self._is_text_date(self._before)
            dates = self._text_dates(X, queries, self._before) if is_text else values(self._before)
        return RowFilter.of_conditions(len(mask), n_queries, mask, groups, dates)

    def _find(self, argument: str, name: Any) -> str:
        """Return a column's name as text. The columns of an array also go by their positions."""
        text = name_text(name)
        is_array = self._features is not None and self._features.table.names is None
        if is_array and isinstance(name, Integral):
            text = f"x{name}"
        if text in self._columns:
            return text
        if isinstance(name, list | set):
            raise TypeError(f"{argument} takes one column in this place, not {name!r}.")
        if not self._columns:
            advice = "A model of sparse rows or precomputed distances has none. Use where."
        elif similar := get_close_matches(text, self._columns, n=1):
            advice = f"Is {similar[0]!r} meant?"
        else:
            names = list(self._columns)
            advice = f"They are {', '.join(map(repr, names[:8]))}{', ...' * (len(names) > 8)}."
        raise ValueError(
            f"{argument} names {name!r}, which is not among the training rows' columns. {advice}"
        )

    def _is_text_date(self, name: str) -> bool:
        """Return whether a column holds ISO dates that the model reads as categories."""
        owner, position = self._columns[name]
        return bool(text_date_columns(owner.table.only(position)))

    def _text_dates(self, X: Any, queries: Any, name: str) -> tuple[Floats, Floats]:
        """Return such a column's dates, for the training rows and for the queries."""
        owner, position = self._columns[name]
        is_feature = owner is self._features and isinstance(queries, Table)
        given = queries.only(position) if is_feature else read_table(_frame_with(X, name), [name])
        rows = with_text_dates(owner.table.only(position), [0])
        return rows.values[:, 0], Codebook.of(rows).codes(with_text_dates(given, [0]))[:, 0]

    def _check_ordered(self, name: str) -> None:
        owner, position = self._columns[name]
        if (kind := owner.table.kinds[position]) not in NUMERIC_KINDS and not self._is_text_date(
            name
        ):
            held = {
                Kind.CATEGORY: "text or categories",
                Kind.BOOLEAN: "booleans",
                Kind.VECTOR: "vectors",
            }
            raise ValueError(
                f"before needs a column of dates or numbers, but {name!r} held "
                f"{held.get(kind, 'no values')} at fit. Convert it, and fit again."
            )


def _frame_with(X: Any, name: str) -> nw.DataFrame:
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or name not in map(name_text, frame.columns):
        raise ValueError(f"X needs the column {name!r}, since same or before names it.")
    return frame


def _group_codes(columns: list[tuple[Floats, Floats]]) -> tuple[Array, Array]:
    """Number the distinct combinations of values, for the rows and for the queries.

    One with a missing value gets -1, which matches nothing.
    """
    n_rows, n_queries = map(len, columns[0])
    codes, is_missing = np.zeros(n_rows + n_queries, np.int64), np.zeros(n_rows + n_queries, bool)
    for values in map(np.concatenate, columns):
        distinct, inverse = np.unique(values, return_inverse=True)
        codes = np.unique(codes * len(distinct) + inverse, return_inverse=True)[1]
        is_missing |= np.isnan(values)
    codes[is_missing] = -1
    return codes[:n_rows], codes[n_rows:]
