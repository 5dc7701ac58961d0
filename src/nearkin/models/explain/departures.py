"""How far each cell of a table departs from the rows that are nearest to it in the other columns.

A number's *gap* is its mean distance to the closest fifth of its neighbours' values. Unlike the
distance to their median, that is small in each of two groups, and large between them. A category's
gap is minus the log of the share of neighbours that have it. A cell's *score* is its gap over the
column's usual one, which 19 cells in 20 stay within. So a column that the others say little about
is allowed large gaps, and scores compare across columns. A row scores as its oddest cell.

Some values are merely uncommon: no row's neighbours suggest a swimming pool. So the usual gap is
raised, for the cells of one category, towards their own median gap, and the more so the more cells
there are. The same goes for the numbers that differ from a value which fills most of its column.

A wrong cell also misleads the search for the row's other cells. So a further cell is reported only
if it departs from the neighbours of the oddest one too, which were found without that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin._jit.blas import limit_blas
from nearkin._jit.threads import chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import make_metric
from nearkin.models.explain.contexts import Contexts
from nearkin.models.neighbors.voting.neighborhoods import query_batches
from nearkin.preprocessing import Kind, Table, fit_scaler
from nearkin.preprocessing.columns import NUMERIC_KINDS
from nearkin.search import Searcher

MIN_VALUES = 3  # in a column that can be judged
ODD_SCORE = 3
NO_NEIGHBOR = -1

_MAX_K, _MIN_K, _ROWS_PER_NEIGHBOR = 20, 5, 5
_NEIGHBORS_PER_CLOSE_VALUE = 5
_PRIOR_COUNT = 0.1  # keeps the log of a share of 0 finite
# What is added to the usual gap, which is 0 in a column that the others settle. For numbers it is
# a share of the typical distance from the column's median.
_CATEGORY_FLOOR, _NUMBER_FLOOR = 0.3, 0.15
_MAX_TAIL = 5  # the usual gap of numbers is at most so many times the upper quartile
_HALF_TRUSTED_COUNT = 20  # the cells of a group at which half of its median gap is usual
_MIN_SKEW = 1.5
_LOG_SHIFT = 0.2  # of the median positive value
_MAX_SIZE, _MAX_SCORE = 1e100, 1e30
_PAIRS_PER_BATCH = 1 << 20


class Departures(NamedTuple):
    """Each row's oddest cell, the neighbours that it was judged by, and further odd cells."""

    scores: Floats  # (rows,); 0 for a row that has no cell to judge
    columns: Positions  # (rows,); -1 for such a row
    neighbors: Array  # (rows, k), nearest first; a short list ends in `NO_NEIGHBOR`
    further: Array  # (rows, columns): the scores of further odd cells, and 0 for the rest
    alike_in: list[list[int]]  # for each column, those that count most in choosing neighbours


class Typical(NamedTuple):
    """What some rows' neighbours hold in one column. A value is given as a row that has it."""

    usual: Positions  # the median, or the commonest category
    low: Positions  # of numbers: the ends of the middle four fifths
    high: Positions
    n_usual: Positions  # how many neighbours have the usual value
    n_present: Positions


def why_not_judged(table: Table, column: int) -> str | None:
    """Return why no cell of a column can be odd, or None if some can."""
    values = table.values[~np.isnan(table.values[:, column]), column]
    if table.kinds[column] is Kind.VECTOR:
        return "it holds vectors"
    if len(values) < MIN_VALUES:
        return f"it has fewer than {MIN_VALUES} values"
    if not fit_scaler(values[:, None], "minmax").factor[0]:
        return "it has only one value"
    if table.kinds[column] is Kind.CATEGORY and len(np.unique(values)) == len(values):
        return "no value repeats"
    return None


def find_departures(
    table: Table,
    k: int | None = None,
    n_jobs: int | None = None,
    show_share: Callable[[float], None] = lambda _: None,
) -> Departures:
    """Judge every cell by its k neighbours. None takes a k that suits the number of values.

    No column may have a reason from `why_not_judged`.
    """
    # Among equally near rows a search takes the first, which in a sorted file are no fair sample.
    # Sorting before the shuffle keeps the order of the file from mattering.
    order = np.random.default_rng(0).permutation(np.lexsort(table.values.T))
    table, (n_rows, n_columns) = table.take(order), table.shape
    scores = np.full((n_rows, n_columns), -1.0)
    neighbors = np.full((n_rows, k or _default_k(n_rows)), NO_NEIGHBOR, np.int32)
    highest, rulers, alike_in = np.full(n_rows, -1.0), [], []
    with limit_blas():
        contexts = Contexts(table)
        for column in range(n_columns):
            rows = np.flatnonzero(~np.isnan(table.values[:, column]))
            context = contexts.of(column)
            nearest = _nearest_others(context.points, rows, k or _default_k(len(rows)), n_jobs)
            ruler = _Ruler(table.values[:, column], table.kinds[column])
            own = scores[rows, column] = ruler.fit_scores(rows, nearest)
            is_odder = own > highest[rows]
            highest[rows[is_odder]], neighbors[rows[is_odder]] = own[is_odder], NO_NEIGHBOR
            neighbors[rows[is_odder], : nearest.shape[1]] = nearest[is_odder]
            rulers.append(ruler)
            alike_in.append(context.main_columns)
            show_share((column + 1) / n_columns)

    columns = np.where(highest < 0, -1, scores.argmax(axis=1))
    further = np.zeros(scores.shape, np.float32)
    for column, ruler in enumerate(rulers):
        rows = np.flatnonzero((scores[:, column] >= ODD_SCORE) & (columns != column))
        again = ruler.scores(rows, neighbors[rows])
        further[rows, column] = np.where(again >= ODD_SCORE, again, 0)
    back = np.argsort(order)
    neighbors = np.append(order, NO_NEIGHBOR).astype(np.int32)[neighbors[back]]
    return Departures(highest[back].clip(0), columns[back], neighbors, further[back], alike_in)


def typical_of(table: Table, column: int, neighbors: Array) -> Typical:
    """Summarise a column over each list of neighbours. Each list must have a value in it."""
    values = np.where(neighbors == NO_NEIGHBOR, np.nan, table.values[neighbors, column])
    order, lists = values.argsort(axis=1, kind="stable"), np.arange(len(values))
    values, neighbors = (np.take_along_axis(each, order, 1) for each in (values, neighbors))
    n_present, slots = np.count_nonzero(~np.isnan(values), axis=1), np.arange(values.shape[1])
    starts_run = np.diff(values, axis=1, prepend=np.nan) != 0
    run_lengths = 1 + slots - np.maximum.accumulate(starts_run * slots, axis=1)
    usual = (n_present - 1) // 2 if table.kinds[column] in NUMERIC_KINDS else run_lengths.argmax(1)
    n_usual = np.count_nonzero(values == values[lists, usual][:, None], axis=1)
    ranks = usual, n_present // 10, n_present - 1 - n_present // 10
    middle, low, high = (neighbors[lists, rank] for rank in ranks)
    return Typical(middle, low, high, n_usual, n_present)


def _default_k(n_values: int) -> int:
    return max(_MIN_K, min(_MAX_K, n_values // _ROWS_PER_NEIGHBOR))


def _nearest_others(points: Floats, rows: Positions, k: int, n_jobs: int | None) -> Array:
    """Return the k nearest of these rows to each of them, or all the others if they are fewer."""
    searcher = Searcher(points[rows], make_metric("euclidean", 2, None), n_jobs=n_jobs, copy=False)
    nearest = np.empty((len(rows), min(k, len(rows) - 1)), np.int32)
    for own, values in query_batches(searcher, None, k):
        nearest[own] = rows[searcher.nearest(values, nearest.shape[1], own, n_jobs)[1]]
    return nearest


class _Ruler:
    """Measures the gaps in one column, and turns them into scores."""

    usual_gaps: Floats  # for each row

    def __init__(self, values: Floats, kind: Kind) -> None:
        self.is_numeric = kind in NUMERIC_KINDS
        if self.is_numeric:
            values = _on_even_scale(values, is_amount=kind is not Kind.DATE)
        self.values = np.append(values, np.nan)  # which `NO_NEIGHBOR` picks

    def fit_scores(self, rows: Positions, neighbors: Array) -> Floats:
        """Learn the usual gap from all the rows that have a value, and return their scores."""
        gaps = self._gaps(rows, neighbors)
        quartile, usual = np.quantile(gaps, [0.75, 0.95], method="lower")
        floor = _CATEGORY_FLOOR
        if self.is_numeric:
            offsets = np.abs(self.values[rows] - np.median(self.values[rows]))
            floor = _NUMBER_FLOOR * float(np.median(offsets[offsets > 0]))
            # A fault in more than one cell in 20, such as a second unit, must not pass for usual.
            usual = min(usual, _MAX_TAIL * (quartile + floor))
        usual = max(float(usual), float(gaps.max()) / _MAX_SCORE)
        self.usual_gaps = np.full(len(self.values), np.nan)
        self.usual_gaps[rows] = floor + np.maximum(usual, self._group_gaps(rows, gaps))
        return gaps / self.usual_gaps[rows]

    def _group_gaps(self, rows: Positions, gaps: Floats) -> Floats:
        """Return the gap that is usual for each cell's kind of value."""
        values = self.values[rows]
        if self.is_numeric:
            values = values != np.median(values)
            if values.mean() >= 0.5:
                return np.zeros(len(rows))
        group_of, counts = np.unique(values, return_inverse=True, return_counts=True)[1:]
        medians = gaps[np.lexsort((gaps, group_of))][np.cumsum(counts) - 1 - counts // 2]
        return (medians * (counts - 1) / (counts - 1 + _HALF_TRUSTED_COUNT))[group_of]

    def scores(self, rows: Positions, neighbors: Array) -> Floats:
        """Return the rows' scores among other neighbours: NaN if too few of those have a value."""
        is_known = np.mean(~np.isnan(self.values[neighbors]), axis=1) >= 0.5
        return np.where(is_known, self._gaps(rows, neighbors) / self.usual_gaps[rows], np.nan)

    def _gaps(self, rows: Positions, neighbors: Array) -> Floats:
        gaps, k = np.empty(len(rows)), neighbors.shape[1]
        for span in chunk_slices(len(rows), _PAIRS_PER_BATCH // k):
            diffs = np.abs(self.values[neighbors[span]] - self.values[rows[span], None])
            if self.is_numeric:
                diffs.sort(axis=1)
                gaps[span] = diffs[:, : -(-k // _NEIGHBORS_PER_CLOSE_VALUE)].mean(axis=1)
            else:
                n_present, n_same = np.sum(diffs >= 0, axis=1), np.sum(diffs == 0, axis=1)
                gaps[span] = np.log((n_present + _PRIOR_COUNT) / (n_same + _PRIOR_COUNT))
        return gaps


def _on_even_scale(values: Floats, is_amount: bool) -> Floats:
    """Return numbers on a scale where gaps are of a like size all along it.

    Amounts with a long upper tail, such as prices, vary by ratios, and so are taken as logs. The
    scale goes on in a straight line below 0, for the odd negative one.
    """
    size = np.quantile(np.abs(values[np.abs(values) > 0]), 0.5, method="lower")
    with np.errstate(over="ignore"):  # a code for a missing value may be the largest float
        values = np.ldexp(values, -np.frexp(size)[1]).clip(-_MAX_SIZE, _MAX_SIZE)
    low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95])
    if not (is_amount and low >= 0 and high - middle > _MIN_SKEW * (middle - low)):
        return values
    shift = _LOG_SHIFT * np.median(values[values > 0])
    # Measured from the middle, so that a large offset costs no digits.
    return np.log1p((values.clip(0) - middle) / (middle + shift)) + values.clip(None, 0) / shift
