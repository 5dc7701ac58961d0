"""Plants a faulty cell in a few rows of a table, and says which of them a score finds."""

from typing import NamedTuple

import numpy as np
import polars as pl

KINDS = ("decimal", "context", "category")
SHARE_OF_EACH_KIND = 0.01
SHARE_READ = 0.05  # of the rows, from the highest score down
_MIN_DISTINCT = 10  # fewer make a column of numbers a code or a count
_MIN_CORRELATION = 0.5


class Fault(NamedTuple):
    kind: str
    row: int
    column: int


def planted(table, seed):
    """Return the table with faults, and a list of them.

    - "decimal": a number other than 0 is multiplied or divided by ten.
    - "context": a number becomes that of a row at least 30% of the column's ranks away. Only
      columns that correlate with another are used, since no other has a context.
    - "category": a category becomes that of another row, which has a different one.
    """
    random = np.random.default_rng(seed)
    cells = [each.to_list() for each in table.get_columns()]
    is_number = [each.dtype.is_numeric() for each in table.get_columns()]
    numbers = [at for at in range(table.width) if is_number[at]]
    numbers = [at for at in numbers if table[:, at].n_unique() >= _MIN_DISTINCT]
    ranks = {at: (table[:, at].rank() / table[:, at].count()).to_numpy() for at in numbers}
    correlations = np.corrcoef(
        [np.nan_to_num(each, nan=0.5) for each in ranks.values()] or [[0, 1]]
    )
    strongest = np.abs(correlations - np.eye(max(1, len(numbers)))).max(axis=1)
    columns = {
        "decimal": numbers,
        "context": [at for at, r in zip(numbers, strongest, strict=False) if r > _MIN_CORRELATION],
        "category": [at for at in range(table.width) if not is_number[at]],
    }

    def faulty_value(kind, row, column):
        value, other = cells[column][row], int(random.integers(len(table)))
        if kind == "decimal":
            return value * random.choice([10, 0.1]) if value else None
        if kind == "context" and not abs(ranks[column][row] - ranks[column][other]) >= 0.3:
            return None
        return table[other, column] if value not in (None, table[other, column]) else None

    faults, rows = [], iter(random.permutation(len(table)).tolist())
    for kind in filter(columns.get, KINDS):
        for _ in range(round(SHARE_OF_EACH_KIND * len(table))):
            value = None
            while value is None:
                row, column = next(rows), int(random.choice(columns[kind]))
                value = faulty_value(kind, row, column)
            cells[column][row] = value
            faults.append(Fault(kind, row, column))
    types = [pl.Float64 if each else pl.String for each in is_number]
    schema = dict(zip(table.columns, types, strict=True))
    return pl.DataFrame(cells, schema, orient="col", strict=False), faults


def found(scores, faults):
    """Return whether each fault is among the rows of highest score. Ties fall at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -np.asarray(scores)))
    return np.isin([fault.row for fault in faults], order[: round(SHARE_READ * len(scores))])
