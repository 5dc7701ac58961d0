"""The model that fills one column from its donors, the rows that have a value in it.

Donors are searched under two weighted Manhattan distances. In the broad one, every column that
tells something about the target has a say. In the narrow one, only those count that the trend
needs too, or that show a pattern in its residuals. Each distance gets its own rule, and their
answers are averaged, the better by leave-one-out counting more. A category is the one with the
highest vote, and the trend is then that of each category's share.
"""

from typing import NamedTuple

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._typing import Array, Floats, Positions
from nearkin.auto.fill.coordinates import Coordinates, center_and_spread
from nearkin.auto.fill.relevance import correlation_ratios
from nearkin.auto.fill.rules import MAX_K, Bands, Rule, best_bands, best_rule
from nearkin.auto.fill.trend import TrendFit, fit_trend
from nearkin.metrics import make_metric
from nearkin.search.searcher import Searcher

_MAX_COLUMNS, _MAX_COORDINATES = 40, 80
_MAX_CLASSES = 16  # that have a trend and count in tuning; any class can win the vote
_MAX_RESIDUALS = 3  # the commonest classes, in whose residuals a pattern is looked for
_MIN_RELEVANCE = 0.001
_LEARNING_ROWS, _TUNING_ROWS = 20_000, 600
_MIN_WEIGHT = 0.03  # as a share of the largest; a lighter column would only slow the search
_LINEAR_RANGE = 2.0  # in standard deviations; beyond it, distances grow as a logarithm
_ERROR_POWER = 4  # a distance counts as its squared error to the minus this power
_MIN_MEDIAN_K = 5
_RMSE_POWER = 4  # the median must take 4% off the absolute error for each 1% more RMSE
_VALUES_PER_BATCH = 1 << 21


class Columns(NamedTuple):
    """A table of numbers and category codes, with NaN for a missing value."""

    values: Floats
    is_category: Array
    groups: Array  # (columns, rows), from `groups_of`


class _Member(NamedTuple):
    """A distance, with the rules that suit it."""

    factors: Floats  # by coordinate
    searcher: Searcher
    rule: Rule
    bands: Bands
    error: float

    @property
    def k(self) -> int:
        return max(self.rule.k, self.bands.k)


class ColumnModel:
    """Predicts one column. It learns from the donors that it is made with, and from no others."""

    def __init__(
        self, table: Columns, column: int, donors: Positions, availability: Floats, threads: int
    ) -> None:
        """`donors` come in random order. `availability` says, by column, in what share of the rows
        to fill it has a value; it is 0 for a column that is not to be used.
        """
        self._table, self._column, self._threads = table, column, threads
        self._is_class, self._y = bool(table.is_category[column]), table.values[donors, column]
        learning = donors[:_LEARNING_ROWS]
        y = self._y[: len(learning)]
        if self._is_class:
            self._n_classes = int(np.nanmax(table.values[:, column])) + 1
            y = y.astype(np.intp)
            self._commonest = np.argsort(-np.bincount(y), kind="stable")[:_MAX_CLASSES]
        else:
            self._center, self._spread = center_and_spread(self._y)
            y = self._outputs(y)[:, 0]
        groups = table.groups[:, learning]
        relevance = correlation_ratios(groups, y, self._is_class) * availability
        best = np.argsort(-relevance, kind="stable")
        self._columns = best[((availability > 0) & groups.any(axis=1))[best]][:_MAX_COLUMNS]
        if len(self._columns):
            self._learn(
                table.values[np.ix_(donors, self._columns)], relevance[self._columns], groups
            )

    def _learn(self, values: Floats, relevance: Floats, groups: Array) -> None:
        learning, is_category = slice(_LEARNING_ROWS), self._table.is_category[self._columns]
        self._coordinates = Coordinates(values[learning], is_category, _MAX_COORDINATES)
        self._columns = self._columns[: self._coordinates.sources[-1] + 1]
        points, targets = self._coordinates.apply(values), self._outputs(self._y)
        is_number = self._coordinates.is_number
        fits = [fit_trend(points[learning], targets[learning], np.zeros_like(is_number))]
        if is_number.any():
            fits.append(fit_trend(points[learning], targets[learning], is_number))
        self._trend, left_out, _ = min(fits, key=lambda fit: fit.error)
        self._targets: Array = targets.astype(np.float32)
        others = self._trend.apply(points[_LEARNING_ROWS:])
        self._trends: Array = np.vstack([left_out, others], dtype=np.float32)

        own, tuned = np.arange(min(len(points), _TUNING_ROWS)), []
        importance = self._importance(points[own], fits[0], groups[self._columns])
        for factors in _distances(points[own], self._coordinates.sources, relevance, importance):
            checkpoint()
            placed = _placed(points, factors)
            searcher = Searcher(placed, make_metric("manhattan", 1, None), "auto", self._threads)
            k = min(MAX_K, len(points) - 1)
            distances, rows = searcher.nearest(placed[own], k, own, self._threads)
            known = self._targets[rows], self._trends[rows], self._targets[own], self._trends[own]
            error, rule = best_rule(distances, *known)
            member = _Member(factors, searcher, rule, best_bands(rule, distances, *known), error)
            tuned.append((member, (distances, rows)))
        self._members = [member for member, _ in tuned]
        self._takes_median = False
        if not self._is_class:
            self._try_median([found for _, found in tuned])

    def _importance(self, points: Floats, linear: TrendFit, groups: Array) -> Floats:
        """Return the variance that each column gives the trend, and explains of its residuals."""
        sources, slopes = self._coordinates.sources, linear.trend.slopes
        blocks = (sources == source for source in range(len(groups)))
        importance = np.array([(points[:, own] @ slopes[own]).var(axis=0).sum() for own in blocks])
        residuals = self._targets[: len(linear.left_out)] - linear.left_out
        for own in residuals.T[:_MAX_RESIDUALS]:
            importance += own.var() * correlation_ratios(groups, own - own.mean(), False)
        return importance

    def _try_median(self, found: list[tuple[Floats, Positions]]) -> None:
        """Take the neighbours' median if it lowers the absolute error at little cost in RMSE.

        It suits columns in which some values are very common, such as 0. `found` holds each
        member's neighbours of the first donors.
        """
        member, (distances, rows) = min(
            zip(self._members, found, strict=True), key=lambda each: each[0].error
        )
        own = slice(len(rows))
        rule = Rule(min(max(member.rule.k, _MIN_MEDIAN_K), rows.shape[1]), member.rule.power)
        means = self._blend(found, self._trends[own])
        medians = self._outputs(self._medians(rule, distances, rows))
        misses = (each - self._targets[own] for each in (means, medians))
        by_mean, by_median = (
            np.abs(each).sum(dtype=float) * float(np.linalg.norm(each)) ** _RMSE_POWER
            for each in misses
        )
        if by_median <= by_mean:
            self._takes_median, self._members = True, [member._replace(rule=rule)]

    def add_donors(self, donors: Positions) -> None:
        """Let more rows be neighbours. Nothing is tuned again."""
        y = self._table.values[donors, self._column]
        self._y = np.concatenate([self._y, y])
        if not len(self._columns):
            return
        points = self._coordinates.apply(self._table.values[np.ix_(donors, self._columns)])
        self._targets = np.vstack([self._targets, self._outputs(y)], dtype=np.float32)
        self._trends = np.vstack([self._trends, self._trend.apply(points)], dtype=np.float32)
        for at, member in enumerate(self._members):
            searcher, placed = member.searcher, _placed(points, member.factors)
            searcher = searcher.with_rows(placed, searcher.metric, "auto", self._threads)
            self._members[at] = member._replace(searcher=searcher)

    def predict(self, values: Floats) -> Floats:
        """Return a value for each row of a table, or NaN if it has nothing to be compared by."""
        values, out = values[:, self._columns], np.full(len(values), np.nan)
        comparable = np.flatnonzero(~np.isnan(values).all(axis=1))
        width = MAX_K * _MAX_CLASSES + self._n_classes if self._is_class else MAX_K
        for batch in chunk_slices(len(comparable), _VALUES_PER_BATCH // width):
            checkpoint()
            out[comparable[batch]] = self._predict(
                self._coordinates.apply(values[comparable[batch]])
            )
        return out

    def _predict(self, points: Floats) -> Array:
        found = [
            each.searcher.nearest(_placed(points, each.factors), each.k, None, self._threads)
            for each in self._members
        ]
        if self._takes_median:
            return self._medians(self._members[0].rule, *found[0])
        scores = self._blend(found, self._trend.apply(points))
        if self._is_class:
            return scores.argmax(axis=1)
        return np.clip(scores[:, 0] * self._spread + self._center, self._y.min(), self._y.max())

    def _blend(self, found: list[tuple[Floats, Positions]], trend: Floats) -> Floats:
        """Return the members' mean scores, given the neighbours that each of them found."""
        pairs = zip(self._members, found, strict=True)
        return np.average(
            [self._member_scores(member, *nearest, trend) for member, nearest in pairs],
            axis=0,
            weights=[(member.error + 1e-12) ** -_ERROR_POWER for member in self._members],
        )

    def _member_scores(
        self, member: _Member, distances: Floats, rows: Positions, trend: Floats
    ) -> Floats:
        scores = self._scores(member.rule, distances, rows, trend)
        for rule, own in member.bands.split(distances):
            scores[own] += self._scores(rule, distances[own], rows[own], trend[own])
            scores[own] /= 2
        return scores

    def _outputs(self, y: Array) -> Floats:
        """Return the trend's targets: the scaled number, or the commonest classes one-hot."""
        if self._is_class:
            return (y[:, None] == self._commonest).astype(np.float64)
        return y[:, None] / self._spread - self._center / self._spread

    def _scores(self, rule: Rule, distances: Floats, rows: Positions, trend: Floats) -> Floats:
        """Return the scaled number that a rule gives each row, or the vote of every class."""
        weights, rows = rule.weights(distances), rows[:, : rule.k]
        shift = rule.shift(trend, np.einsum("qk,qkc->qc", weights, self._trends[rows]))
        if not self._is_class:
            return rule.trust * np.einsum("qk,qkc->qc", weights, self._targets[rows]) + shift
        votes = np.zeros((len(rows), self._n_classes))
        np.add.at(votes, (np.arange(len(rows))[:, None], self._y[rows].astype(np.intp)), weights)
        votes[:, self._commonest] = rule.trust * votes[:, self._commonest] + shift
        return votes

    def _medians(self, rule: Rule, distances: Floats, rows: Positions) -> Floats:
        theirs, weights = self._y[rows[:, : rule.k]], rule.weights(distances)
        order = theirs.argsort(axis=1, kind="stable")
        middle = (np.take_along_axis(weights, order, axis=1).cumsum(axis=1) >= 0.5).argmax(axis=1)
        return np.take_along_axis(theirs, order, axis=1)[np.arange(len(rows)), middle]


def _distances(
    points: Floats, sources: Positions, relevance: Floats, importance: Floats
) -> list[Floats]:
    """Return the coordinates' factors in the broad distance, and in the narrow one."""
    # The floor keeps a say for columns that tell nothing alone, when none tells much.
    relevance = relevance[: len(importance)] + _MIN_RELEVANCE
    # A column's usual distance between two rows, which grows with its number of coordinates.
    firsts = sources.searchsorted(np.arange(len(importance)))
    steps = np.add.reduceat(np.abs(np.diff(points, axis=0)), firsts, axis=1)
    usual = np.maximum(np.sqrt(np.square(steps).mean(axis=0)), 1)
    both = relevance**0.25, np.sqrt(relevance * (importance + 1e-12))
    shares = (weights / weights.max() for weights in both)
    return [(each * (each >= _MIN_WEIGHT) / usual)[sources] for each in shares]


def _placed(points: Floats, factors: Floats) -> Array:
    """Return the points in which the plain Manhattan distance is the weighted one."""
    kept = points.compress(factors > 0, axis=1).astype(np.float32)
    return np.arcsinh(kept / np.float32(_LINEAR_RANGE)) * factors[factors > 0].astype(np.float32)
