"""The context of a cell: coordinates in which rows are near if they should agree in its column.

Under one distance over all columns, a row with a wrong cell is nearest to rows that are odd in the
same way, and columns that say nothing about the cell drown those that do. So each column gets a
distance of its own, which leaves the column out.

Numbers enter by their ranks, as normal scores, so that a wild value cannot move a row far. A ridge
regression then predicts the column from the others. Each of those is weighted by the spread of its
term, and the prediction is a coordinate too. Squares of the scores let a U-shaped relation count.
All regressions come from one matrix: if P is the inverse of the penalised covariance, the
coefficients for the block of coordinates J are ``-P[:, J] @ inv(P[J, J])``. Only the leading
principal components are kept, which keeps the search quick.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from nearkin._typing import Floats
from nearkin.preprocessing import Table, fit_encoding
from nearkin.preprocessing.columns import NUMERIC_KINDS

_RANK_MARGIN = 0.02  # keeps the normal scores within about 2 of the middle
_SQUARE_WEIGHT = 0.35  # gives a square less than half the spread of its score
_MIN_PENALTY, _PENALTY_ROWS = 0.01, 10
_MAX_COLUMNS = 8
_MAX_COMPONENTS = 8
_MIN_NAMED_WEIGHT = 0.3  # of the largest


class Context(NamedTuple):
    """Where the rows lie, as far as one column is concerned."""

    points: Floats
    main_columns: list[int]  # those that weigh most, the heaviest first


class Contexts:
    """Gives the context of each column of a table."""

    def __init__(self, table: Table) -> None:
        numeric = [at for at, kind in enumerate(table.kinds) if kind in NUMERIC_KINDS]
        ranked = replace(table, values=table.values.copy())
        for column in numeric:
            ranked.values[:, column] = _normal_scores(table.values[:, column])
        encoding = fit_encoding(ranked, "standard")
        plain = encoding.apply(ranked)
        squares = _SQUARE_WEIGHT * plain[:, np.searchsorted(encoding.sources, numeric)] ** 2

        self.sources = np.concatenate([encoding.sources, np.array(numeric, np.int64)])
        self.is_plain = np.arange(len(self.sources)) < plain.shape[1]
        self.encoded = np.hstack([plain, squares])
        self.encoded -= self.encoded.mean(axis=0)
        self.covariance = self.encoded.T @ self.encoded / len(table)
        self.within_columns = self.covariance * (self.sources == self.sources[:, None])
        self.variances = np.bincount(self.sources, self.covariance.diagonal() * self.is_plain)
        penalty = _MIN_PENALTY + _PENALTY_ROWS / len(table)
        self.precision = np.linalg.inv(self.covariance + penalty * np.eye(len(self.sources)))

    def of(self, column: int) -> Context:
        """Return a column's context. If no other column bears on it, it is its own."""
        is_own = self.sources == column
        block = self.precision[is_own]
        coefficients = -np.linalg.solve(block[:, is_own], block).T
        coefficients[is_own] = 0
        terms = np.sum(coefficients * (self.within_columns @ coefficients), axis=1)
        spreads = np.sqrt(np.bincount(self.sources, terms).clip(0))
        if not spreads.any():
            return Context(self.encoded[:, is_own & self.is_plain], [])

        heaviest = np.argsort(-spreads, kind="stable")[:_MAX_COLUMNS]
        used = np.flatnonzero(
            np.isin(self.sources, heaviest[spreads[heaviest] > 0]) & self.is_plain
        )
        weights = np.zeros((len(self.sources), len(used)))
        sources = self.sources[used]
        weights[used, np.arange(len(used))] = spreads[sources] / np.sqrt(self.variances[sources])
        mixing = np.hstack([weights, coefficients])
        axes = np.linalg.eigh(mixing.T @ self.covariance @ mixing)[1][:, -_MAX_COMPONENTS:]
        is_main = spreads[heaviest] >= _MIN_NAMED_WEIGHT * spreads.max()
        return Context(self.encoded @ (mixing @ axes), heaviest[is_main].tolist())


def _normal_scores(values: Floats) -> Floats:
    """Return the normal quantile of each value's mid-rank. A missing value stays missing."""
    scores, is_present = values.copy(), ~np.isnan(values)
    inverse, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)[1:]
    shares = (np.cumsum(counts) - counts / 2) / counts.sum()
    scores[is_present] = ndtri((shares + _RANK_MARGIN) / (1 + 2 * _RANK_MARGIN))[inverse]
    return scores
