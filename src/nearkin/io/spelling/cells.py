"""Puts new values into a column's cells, with the text, the type and the stored value of each.

A value that the column has already is copied from the cell with its commonest spelling. So are all
categories, and all numbers of a column that has only a few different ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin._typing import Array, Floats, Positions
from nearkin.io.formats import typed_cells
from nearkin.io.parsing.cells import normalize
from nearkin.io.raw_table import RawTable
from nearkin.io.spelling.dates import DateSpelling, as_instants
from nearkin.io.spelling.numbers import NumberSpelling

# A column with so few numbers, each so common on average, is a list of choices such as 4, 6 and 8.
_MAX_CHOICES, _MIN_CELLS_PER_CHOICE = 12, 5


class SpelledCells(NamedTuple):
    """New cells, each with the row of the cell that it was modelled on."""

    values: Floats  # as they are written
    texts: pl.Series
    templates: Positions
    is_copy: Array


class ColumnSpeller:
    """Writes values as one column of a table does."""

    def __init__(
        self, table: RawTable, position: int, kind: str, values: Floats, format_name: str | None
    ) -> None:
        """`values` holds the column's numbers, seconds or category codes, with NaN where a cell is
        no model for others. `format_name` is its decimal mark or date order, if that is known.
        """
        self._table, self._position, self._values = table, position, values
        self._cells = table.column(position).alias("")
        known = np.flatnonzero(~np.isnan(values))
        ranked = pl.DataFrame({"value": values[known], "cell": self._cells[known], "row": known})
        ranked = ranked.sort("value", -pl.len().over("cell").cast(pl.Int64), "row")
        self._rows = ranked.filter(pl.col("value").is_first_distinct())["row"].to_numpy()

        self._spelling: NumberSpelling | DateSpelling | None = None
        has_choices = len(self._rows) <= min(_MAX_CHOICES, len(known) / _MIN_CELLS_PER_CHOICE)
        stored = table.stored.get(position)
        is_closed = stored is not None and stored.dtype in (pl.Enum, pl.Binary)
        if kind not in ("number", "date") or has_choices or is_closed or len(self._rows) == 1:
            return
        # Zero is no template, since it may be a dash.
        self._models = known if kind == "date" else known[values[known] != 0]
        cells = normalize(self._cells[self._models])
        if kind == "date":
            self._spelling = DateSpelling(cells, values[known], format_name)
            usable = np.flatnonzero(self._spelling.is_template)
        else:
            is_stored = table.has_type([position], typed_cells.NUMBER + typed_cells.PERCENT)[0]
            has_comma = ~is_stored[self._models] & (format_name == "comma")
            self._spelling = NumberSpelling(cells, pl.Series(np.where(has_comma, ",", ".")))
            usable = np.arange(len(cells))
        self._by_value = usable[np.argsort(values[self._models[usable]], kind="stable")]

    def spell(self, wanted: Floats) -> SpelledCells:
        """Return the cells for these values, which lie within the range of the column's own."""
        distinct, inverse = np.unique(wanted, return_inverse=True)
        templates = self._rows[_nearest(self._values[self._rows], distinct)]
        values, texts = self._values[templates], self._cells[templates].to_list()
        is_copy = np.ones(len(distinct), bool) if self._spelling is None else values == distinct
        if self._spelling:
            new = np.flatnonzero(~is_copy)
            for at, model in zip(new, self._models_for(distinct[new]).tolist(), strict=True):
                values[at], texts[at] = self._spelling.spell(distinct[at], model)
                templates[at] = self._models[model]
        spelled = pl.Series(texts, dtype=pl.String)[inverse]
        return SpelledCells(values[inverse], spelled, templates[inverse], is_copy[inverse])

    def _models_for(self, values: Floats) -> Positions:
        """Return the nearest template for each value. That of a number has its sign."""
        ordered = self._values[self._models[self._by_value]]
        nearest = _nearest(ordered, values)
        if isinstance(self._spelling, NumberSpelling):
            has_other_sign = np.sign(ordered[nearest]) == -np.sign(values)
            nearest[has_other_sign] += np.sign(values[has_other_sign]).astype(np.intp)
        return self._by_value[nearest]

    def put(self, table: RawTable, rows: Positions, new: SpelledCells) -> RawTable:
        """Return `table`, in which this column is still as it was, with new cells in these rows."""
        position, cells = self._position, table.cells.clone()
        texts = self._cells.clone().scatter(rows, new.texts)
        cells.replace_column(position, texts.alias(cells.columns[position]))
        types, stored = table.types, dict(table.stored)
        if types is not None:
            old, code = types[rows], self._table.type_codes(position)[new.templates]
            codes = old.str.head(position) + code + old.str.slice(position + 1)
            types = types.clone().scatter(rows, codes)
        if position in stored:
            stored[position] = _with_stored(stored[position], rows, new)
        is_new = pl.repeat(False, len(texts), eager=True).scatter(rows, True)
        highlighted = {**table.highlighted, position: is_new}
        return replace(table, cells=cells, types=types, stored=stored, highlighted=highlighted)


def _nearest(ordered: Floats, values: Floats) -> Positions:
    """Return the position of the nearest in an ascending array, for each value."""
    return (ordered[:-1] / 2 + ordered[1:] / 2).searchsorted(values)


def _with_stored(stored: pl.Series, rows: Positions, new: SpelledCells) -> pl.Series:
    """Return a Parquet file's column with the new cells, in its own type."""
    picks, dtype, is_new = np.arange(len(stored)), stored.dtype, ~new.is_copy
    picks[rows] = new.templates
    if not is_new.any():
        return stored[picks]
    picks[rows[is_new]] = len(stored) + np.arange(is_new.sum())
    values = new.texts.filter(is_new)
    if dtype.is_temporal():
        values = pl.Series(as_instants(new.values[is_new]))
        if dtype == pl.Duration:
            values = values.cast(pl.Int64).cast(pl.Duration("us"))
    elif dtype.is_float():
        values = pl.Series(new.values[is_new])
    return pl.concat([stored, values.cast(dtype)])[picks]
