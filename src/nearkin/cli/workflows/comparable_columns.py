"""Lays out the comparables for each output format, which keeps one row for each query.

CSV puts them side by side, with each grid as a sentence. Parquet and JSON Lines nest them in a
list, and a workbook gives them a sheet of their own. Those three have room for every column.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from nearkin._amounts import AmountStyle, cell_text
from nearkin._typing import Array
from nearkin.cli.workflows.comparables import ComparableFinder, Found
from nearkin.io.raw_table import RawTable, Sheet, free_names

_MAX_NARROW = 10  # features
_ADJUSTMENTS_NAMED = 3


def adjusted_mean(found: Found) -> Iterator[pl.Series]:
    """Yield the column of each query's mean adjusted value, unless the targets are classes."""
    if found.adjustments is not None:
        sums = np.bincount(found.queries, found.lines["adjusted"].to_numpy(), found.n_queries)
        counts = np.bincount(found.queries, minlength=found.n_queries)
        means = sums / np.where(counts, counts, np.nan)
        yield pl.Series("comparables_adjusted_mean", means, nan_to_null=True)


def side_by_side(finder: ComparableFinder, found: Found, X: pl.DataFrame) -> Iterator[pl.Series]:
    """Yield the columns of the first comparable, then those of the second, and so on."""
    is_narrow = len(finder.features) <= _MAX_NARROW
    shown = list(dict.fromkeys(finder.pinned + finder.features * is_narrow))
    ours = [*found.lines.drop("query", "rank").get_columns(), *_sentences(finder, found, X)]
    names = [each.name for each in ours]
    names += free_names(shown, names)
    columns = [*ours, *(_flat(found.columns[name]) for name in shown)]
    spans = found.spans()
    for rank in range(finder.n):
        lines = pl.Series(
            [span[rank] if rank < len(span) else None for span in spans], dtype=pl.Int64
        )
        for name, values in zip(names, columns, strict=True):
            yield values.gather(lines).alias(f"comparable_{rank + 1}_{name}")


def nested(finder: ComparableFinder, found: Found) -> pl.Series:
    """Return one column, which holds a list of comparables for each query."""
    fields = found.lines.drop("query").to_dict()
    if found.columns:
        fields["columns"] = pl.DataFrame(found.columns).to_struct()
    if found.adjustments is not None:
        grid = dict(zip(finder.features, found.adjustments.T, strict=True))
        fields["adjustments"] = pl.DataFrame(grid).to_struct()
    lines = pl.DataFrame({"query": found.queries, "comparables": pl.DataFrame(fields).to_struct()})
    lists = lines.group_by("query").agg("comparables")
    queries = pl.DataFrame({"query": np.arange(found.n_queries)})
    joined = queries.join(lists, "query", how="left", maintain_order="left")
    return joined["comparables"].fill_null([])


def own_sheet(
    finder: ComparableFinder, found: Found, X: pl.DataFrame, query_names: Array
) -> RawTable:
    """Return a line for each comparable. What a reader wants first is on the left."""
    lines, amounts = found.lines, finder.amounts
    queries = pl.Series("query", query_names).gather(found.queries)
    results = lines.drop("query", "rank", "row", "distance").get_columns()
    grid = [] if found.adjustments is None else [f"adjustment_{name}" for name in finder.features]
    taken = [*lines.columns, "adjustments", *grid]
    heading = dict(zip(found.columns, free_names(list(found.columns), taken), strict=True))

    def own(name: str) -> tuple[pl.Series, AmountStyle | None]:
        values, unit = _flat(found.columns[name]).alias(heading[name]), finder.units.get(name)
        if not unit or not values.dtype.is_numeric():
            return values, None
        return values, AmountStyle(unit, 0 if values.dtype.is_integer() else None)

    columns: list[tuple[pl.Series, AmountStyle | None]]
    columns = [(queries, None), (lines["rank"], AmountStyle(decimals=0)), (lines["row"], None)]
    columns += map(own, finder.kept)
    columns.append((lines["distance"], AmountStyle(decimals=3)))
    columns += [(each, amounts if each.dtype.is_float() else None) for each in results]
    # The long sentence would push a narrow table's grid out of view. It sums up a wide one.
    is_narrow, n_leading = len(finder.features) <= _MAX_NARROW, len(columns)
    for at, name in enumerate(finder.features):
        columns.append(own(name))
        if amounts and found.adjustments is not None:
            # Most adjustments of a wide table are 0, and the others stand out among empty cells.
            steps = pl.Series(found.adjustments[:, at]).replace(0, None)
            columns.append((steps.alias(grid[at]), amounts.signed))
    for sentences in _sentences(finder, found, X):
        columns.insert(len(columns) if is_narrow else n_leading, (sentences, None))
    table = RawTable.empty("the sheet of comparables", len(lines))
    return replace(
        table.with_columns([values for values, _ in columns]),
        styles={at: style for at, (_, style) in enumerate(columns) if style},
        sheet=Sheet("Comparables", n_frozen=3),
    )


def _flat(values: pl.Series) -> pl.Series:
    """Return a column for a format without lists. A vector becomes a short text."""
    if values.dtype != pl.List:
        return values
    return pl.Series([each and cell_text(each) for each in values.to_list()], dtype=pl.String)


def _sentences(finder: ComparableFinder, found: Found, X: pl.DataFrame) -> Iterator[pl.Series]:
    """Yield the column of grids in words, unless the targets are classes.

    One reads "price 140,000; +6,200 for area (145 vs 138); -300 for 7 other columns; adjusted
    145,900". It opens with a name, since a spreadsheet would take a sign for a formula.
    """
    grid, amounts = found.adjustments, finder.amounts
    if grid is None or amounts is None:
        return
    largest = np.argsort(-np.abs(grid), axis=1, kind="stable")[:, : _ADJUSTMENTS_NAMED + 1]
    labels = np.empty(largest.shape, object)
    for at in np.unique(largest).tolist():
        name, (lines, places) = finder.features[at], np.nonzero(largest == at)
        sides = X.to_series(at).gather(found.queries[lines]), found.columns[name].gather(lines)
        unit = finder.units.get(name, "")
        labels[lines, places] = [
            f"{name} ({cell_text(query, unit)} vs {cell_text(row, unit)})"
            for query, row in zip(*(side.to_list() for side in sides), strict=True)
        ]
    steps = np.take_along_axis(grid, largest, axis=1)
    n_others = np.count_nonzero(grid, axis=1) - _ADJUSTMENTS_NAMED
    if len(many := np.flatnonzero(n_others > 1)):
        steps[many, -1] = grid[many].sum(axis=1) - steps[many, :-1].sum(axis=1)
        labels[many, -1] = [f"{count:,} other columns" for count in n_others[many].tolist()]

    texts, signed = [], amounts.signed
    for target, own_steps, own_labels in zip(
        found.lines["target"], steps.tolist(), labels, strict=True
    ):
        rounded = amounts.rounded_steps(target, own_steps)
        parts = [
            f"{signed.text(step)} for {label}"
            for step, label in zip(rounded, own_labels, strict=True)
            if step
        ]
        adjusted = amounts.text(amounts.rounded(target) + sum(rounded))
        texts.append(
            "; ".join([f"{finder.target} {amounts.text(target)}", *parts, f"adjusted {adjusted}"])
        )
    yield pl.Series("adjustments", texts, pl.String)
