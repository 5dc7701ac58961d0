"""The steps of `outliers`: choose the columns to judge, score the rows, and word the reasons."""

from collections.abc import Callable

import numpy as np
import polars as pl

from nearkin._amounts import AmountStyle, cell_text, pluralize
from nearkin._exceptions import warn
from nearkin._typing import Positions
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.output.outlier_summary import Outliers
from nearkin.cli.workflows.compared_table import SEPARATOR, ComparedTable, column_title
from nearkin.cli.workflows.neighbors import check_k
from nearkin.cli.workflows.whole_table import WholeTable
from nearkin.evaluation.leakage import find_identifiers
from nearkin.io.messages import RowCounter, quote
from nearkin.io.raw_table import RawTable
from nearkin.models.explain.departures import (
    MIN_VALUES,
    NO_NEIGHBOR,
    Departures,
    find_departures,
    typical_of,
    why_not_judged,
)
from nearkin.preprocessing import Kind, Table
from nearkin.preprocessing.columns import NUMERIC_KINDS

_MAX_NAMED = 3  # odd cells in a reason, and columns in which the neighbours are alike
_MAX_NUMBER_LENGTH = 12  # a longer one is rounded
_MIN_ROUNDED_SPREAD = 1e-3  # of the largest value


def find_outliers(
    compared: ComparedTable, k: int | None, threads: int | None, show_share: Callable[[float], None]
) -> tuple[RawTable, Outliers]:
    """Return the table with each row's score and odd cells, and what to say about it."""
    whole = compared.whole
    raw, n_rows = whole.table, len(whole.X)
    if n_rows < MIN_VALUES:
        raise ValueError(
            f"{raw.source} has only {pluralize(n_rows, 'row')}. It takes {MIN_VALUES} or more to "
            "tell which is odd."
        )
    if k is not None:
        check_k(k, n_rows - 1, "other row", raw.source)
    reasons = compared.reasons | _reasons_not_to_judge(compared)
    left_out = {column_title(raw, at): reason for at, reason in sorted(reasons.items())}
    positions = [at for at in whole.positions if at not in reasons]
    if not positions:
        name, reason = whole.X.columns[0], reasons[whole.positions[0]]
        raise ValueError(
            f"{raw.source} has no column in which a row can be odd. For example, {quote(name)} is "
            f"left out, since {reason}."
        )
    with in_terms_of(raw, positions, is_fitting=False):
        table = whole.read(positions)
        found = find_departures(table, k, threads, show_share)
    if (is_blank := found.columns < 0).any():
        (blank := RowCounter()).add(raw.rows.filter(is_blank))
        warn(f"{raw.source}, {blank}: no cell has a value to judge, so outlier_score is 0.")

    added = pl.DataFrame(
        {
            "outlier_score": found.scores,
            "outlier_reason": _reasons(whole, table, positions, found),
            "outlier_neighbors": _neighbor_names(whole, found),
        }
    )
    names = [raw.names[at] for at in positions]
    oddest = pl.Series([None, *names], dtype=pl.String).gather(found.columns + 1)
    named = pl.when(pl.col("outlier_reason").is_not_null()).then(oddest).alias("outlier_column")
    added = added.select("outlier_score", named, pl.exclude("outlier_score"))
    scored = whole.with_columns(added.get_columns(), {"outlier_score": AmountStyle(decimals=2)})
    return scored, Outliers(added, whole.roles.id, whole.row_names, len(positions), left_out)


def _reasons_not_to_judge(compared: ComparedTable) -> dict[int, str]:
    """Return, by position in the table, why further columns are left out."""
    whole = compared.whole
    positions = [at for at in whole.positions if at not in compared.reasons]
    if not positions:
        return {}
    with in_terms_of(whole.table, positions, is_fitting=False):
        table = whole.read(positions)
        reasons = {
            at: why for own, at in enumerate(positions) if (why := why_not_judged(table, own))
        }
    counters = {positions[own] for own in find_identifiers(table, ()).counters} - compared.declared
    # Beside one other column a counter is all the context there is, as in a series of readings.
    if len(positions) - len(reasons) - len(counters) > 1:
        reasons |= dict.fromkeys(counters, "it numbers the rows; --numeric keeps it")
    return reasons


def _reasons(whole: WholeTable, table: Table, positions: list[int], found: Departures) -> pl.Series:
    """Return each row's odd cells in words, or null if all it has is what its neighbours have."""
    names, parts = table.text_names or (), []
    for column, position in enumerate(positions):
        rows = np.flatnonzero((found.columns == column) | (found.further[:, column] > 0))
        typical = typical_of(table, column, found.neighbors[rows])
        own, usual, low, high = (
            _cells(whole, position, table, column, each) for each in (rows, *typical[:3])
        )
        if table.kinds[column] in NUMERIC_KINDS:
            detail = pl.format("most {} to {}", low, high)
            is_counted = table.values[typical.low, column] == table.values[typical.high, column]
        else:
            detail, is_counted = pl.lit(""), np.ones(len(rows), bool)
        count = pl.format("{} of {}", pl.Series(typical.n_usual), pl.Series(typical.n_present))
        detail = pl.when(pl.Series(is_counted)).then(count).otherwise(detail)
        is_oddest = found.columns[rows] == column
        differs = table.values[rows, column] != table.values[typical.usual, column]
        part = pl.select(
            row=pl.Series(rows),
            score=pl.Series(np.where(is_oddest, np.inf, found.further[rows, column])),
            text=pl.format("{}: {} vs {} ({})", pl.lit(names[column]), own, usual, detail),
        )
        parts.append(part.filter(pl.Series(differs)))

    cells = pl.concat(parts).sort("score", descending=True, maintain_order=True)
    joined = cells.group_by("row").agg(pl.col("text").head(_MAX_NAMED).str.join(SEPARATOR))
    reasons = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    endings = [
        f", among rows alike in {', '.join(names[at] for at in each[:_MAX_NAMED])}" if each else ""
        for each in found.alike_in
    ]
    ending = pl.Series(endings).gather(found.columns[joined["row"].to_numpy()])
    return reasons.scatter(joined["row"], joined["text"] + ending)


def _cells(
    whole: WholeTable, position: int, table: Table, column: int, rows: Positions
) -> pl.Series:
    """Return some cells of a column as they were typed, so with their units and their spelling."""
    cells = whole.table.column(position).gather(rows).str.strip_chars()
    long = (cells.str.len_chars() > _MAX_NUMBER_LENGTH).arg_true().to_numpy()
    if table.kinds[column] is Kind.NUMBER and len(long):
        values, unit = table.values[:, column], whole.features[position].unit
        # Rounding must not hide the differences in a column that has a large offset.
        if np.nanstd(values / np.nanmax(np.abs(values))) > _MIN_ROUNDED_SPREAD:
            cells.scatter(long, [cell_text(value, unit) for value in values[rows[long]].tolist()])
    return cells


def _neighbor_names(whole: WholeTable, found: Departures) -> pl.Series:
    names = pl.Series(whole.row_names).cast(pl.String).extend_constant(None, 1)
    ranks = np.where(found.neighbors == NO_NEIGHBOR, len(names) - 1, found.neighbors).T
    listed = pl.concat_str(
        [pl.lit(names.gather(each)) for each in ranks], separator=SEPARATOR, ignore_nulls=True
    )
    return pl.select(listed.replace("", None)).to_series()
