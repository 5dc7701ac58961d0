"""Coordinates in which no column leads by its units, its skew or its number of categories.

They start from the standard encoding. Numbers then pass through asinh, which is linear over the
bulk of a column and logarithmic in its tails. A text column with many values gives way to the mean
target of each value. A training row gets that mean from other rows, or it would hold its answer.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.training_set import Examples
from nearkin.model_selection.metric_inputs import placed_in_table
from nearkin.preprocessing import Encoding, Kind, Table, fit_encoding
from nearkin.preprocessing.codebook import Codebook

_MAX_SLOTS = 32
_MAX_VALUES = 1 << 24  # rows x coordinates; beyond it, columns of fewer categories become means
_MAX_MEANS = 8  # for a column, each of one of the commonest classes
_PARTS = 10
_LINEAR_RANGE = 2.0  # in median deviations from the median
_VALUES_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Coordinates:
    codebook: Codebook  # of the whole table
    encoding: Encoding  # in which the columns that have `means` are empty
    bends: Floats  # (3, encoded columns): median, unit and spread. A unit of 0 leaves one as it is
    means: dict[int, Floats]  # by column: a line for each value, and a last for any other

    @cached_property
    def _is_kept(self) -> Array:
        return ~np.isin(self.encoding.sources, list(self.means))

    @cached_property
    def sources(self) -> Positions:
        """The table's column for each coordinate."""
        further = (np.full(means.shape[1], column) for column, means in self.means.items())
        return np.concatenate([self.encoding.sources[self._is_kept], *further])

    def of(self, table: Table) -> Array:
        """(rows, coordinates) in float32. The table's columns are in the order of the fit."""
        codes = self.codebook.codes(table)
        further = [means[_lines(codes[:, column])] for column, means in self.means.items()]
        return self._joined(table, further)

    def names(self, source_names: list[str]) -> list[str]:
        further = (
            f"{source_names[column]}_mean{at}"
            for column, means in self.means.items()
            for at in range(means.shape[1])
        )
        return [*compress(self.encoding.output_names(source_names), self._is_kept), *further]

    def _joined(self, table: Table, further: list[Floats]) -> Array:
        out = np.empty((len(table), len(self.sources)), np.float32)
        is_bent = self.bends[1] > 0
        medians, units, spreads = self.bends[:, is_bent]
        for block in chunk_slices(len(table), _VALUES_PER_BLOCK // len(self.sources)):
            checkpoint()
            with placed_in_table(table.names, np.arange(block.start, block.stop)):
                encoded = self.encoding.apply(table.take(block))
            with np.errstate(over="ignore"):
                scaled = np.clip((encoded[:, is_bent] - medians) / units, -1e300, 1e300)
            encoded[:, is_bent] = np.arcsinh(scaled) / spreads
            out[block] = np.hstack([encoded[:, self._is_kept], *(each[block] for each in further)])
        return out

    def compact(self, coordinates: Array) -> tuple[Array, Array, Positions]:
        """The rows with one code for each category; which columns are codes; and their sources."""
        columns, is_code, sources = [], [], []
        for source in range(len(self.codebook.kinds)):
            block = coordinates[:, self.sources == source]
            if is_category := source in self.encoding.categories:
                block = 2.0 * block.argmax(axis=1, keepdims=True)  # farther apart than any cap
            block = block[:, np.ptp(block, axis=0) > 0]
            columns.append(block)
            is_code += [is_category] * block.shape[1]
            sources += [source] * block.shape[1]
        rows = np.ascontiguousarray(np.hstack(columns), np.float32)
        return rows, np.array(is_code, bool), np.array(sources, np.int64)


def fit_coordinates(examples: Examples, random: np.random.RandomState) -> tuple[Coordinates, Array]:
    """The coordinates for these rows, and the rows in them."""
    table, codebook = examples.table, Codebook.of(examples.table)
    many = _columns_of_many_values(table)
    values = table.values
    if many:
        values = values.copy()
        values[:, many] = np.nan
    encoding = fit_encoding(replace(table, values=values), "standard")

    bends = np.zeros((3, len(encoding.sources)))
    scaler, starts = encoding.scaler, np.cumsum(encoding.widths) - encoding.widths
    for column, kind in enumerate(encoding.kinds):
        if kind in (Kind.NUMBER, Kind.DATE, Kind.DURATION) and scaler.factor[column]:
            present = values[~np.isnan(values[:, column]), column] * scaler.factor[column]
            # A mean that lies far from most values would round their differences away.
            scaler.center[column] = np.median(present)
            scaled = (present - scaler.center[column]) / scaler.spread[column]
            bends[:, starts[column]] = _bend(scaled)
            scaler.typical[column] = bends[0, starts[column]]  # a gap takes the median

    means, further = {}, []
    for column in many:
        count = len(codebook.categories[column].texts)
        means[column], from_others = _fit_means(
            _lines(table.values[:, column]), count, examples, random
        )
        further.append(from_others)
    coordinates = Coordinates(codebook, encoding, bends, means)
    return coordinates, coordinates._joined(table, further)


def _columns_of_many_values(table: Table) -> list[int]:
    counts = {column: len(np.unique(table.values[:, column])) for column in table.labels}
    width, many = len(table.kinds), []
    for column in sorted(counts, key=lambda column: counts[column]):
        width += counts[column]
        is_too_wide = width * len(table) > _MAX_VALUES and counts[column] > _MAX_MEANS
        if counts[column] > _MAX_SLOTS or is_too_wide:
            many.append(column)
    return sorted(many)


def _bend(values: Floats) -> tuple[float, float, float]:
    median = float(np.median(values))
    deviations = np.abs(values - median)
    unit = _LINEAR_RANGE * float(np.median(deviations[deviations > 0]))
    return median, unit, float(np.arcsinh((values - median) / unit).std())


def _lines(codes: Floats) -> Positions:
    return np.nan_to_num(codes, nan=-1).astype(np.int64)


def _fit_means(
    lines: Positions, count: int, examples: Examples, random: np.random.RandomState
) -> tuple[Floats, Floats]:
    """Each value's mean targets, and each row's from the rows outside its part of the table."""
    weights, targets = examples.weights / examples.weights.mean(), examples.targets
    commonest = np.argsort(-targets.sum(axis=0), kind="stable")
    targets = targets[:, commonest[: 1 if len(commonest) == 2 else _MAX_MEANS]]
    targets = targets - np.average(targets, axis=0, weights=weights)
    lines = lines % (count + 1)

    def sums(values: Floats) -> Array:
        return np.bincount(lines, values, count + 1)

    doubt = _doubt(
        sums(weights),
        np.column_stack([sums(weights * each) for each in targets.T]),
        weights @ targets**2,
    )

    def means(weights: Floats) -> Floats:
        totals = np.column_stack([sums(weights * each) for each in targets.T])
        totals[-1] = 0
        return totals / (sums(weights) + doubt)[:, None]

    groups = np.arange(len(lines)) if examples.groups is None else examples.groups
    part_of = (random.permutation(groups.max() + 1) % _PARTS)[groups]
    from_others = np.empty(targets.shape)
    for part in range(_PARTS):
        from_others[part_of == part] = means(weights * (part_of != part))[lines[part_of == part]]
    # Means that explain little of the target stay small, since they are mostly noise.
    whole = float(np.sqrt(targets.var(axis=0).sum()))
    unit = max(float(np.sqrt(from_others.var(axis=0).sum())), whole / 4) or 1.0
    return means(weights) / unit, from_others / unit


def _doubt(sizes: Floats, totals: Floats, squares: Floats) -> float:
    """The variance within values over that between them: how many rows make a mean half trusted."""
    is_seen = sizes > 0
    n_rows, n_values = sizes.sum(), is_seen.sum()
    explained = (np.square(totals[is_seen]).sum(axis=1) / sizes[is_seen]).sum()
    within = (squares.sum() - explained) / max(1, n_rows - n_values)
    between = (explained - within * n_values) / n_rows
    return float(np.clip(within / between, 0.5, 100)) if between > 0 else 100.0
