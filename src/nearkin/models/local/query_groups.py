"""Pairs queries with the smoother that predicts them, which differs for leave-one-out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Floats, Positions
from nearkin.metrics.points import Points
from nearkin.models.local.scaled_rows import ScaledRows
from nearkin.models.local.settings import LocalSettings
from nearkin.models.local.smoother import Smoother, SmootherResult


class QueryGroup(NamedTuple):
    """Some queries, and the smoother that predicts them."""

    smoother: Smoother
    points: Points
    exclude: Positions | None = None  # the row that each query leaves out
    positions: Any = None  # among all queries, if there are several groups

    def evaluate(self, with_slopes: bool = False) -> SmootherResult:
        found = self.smoother.evaluate(self.points, self.exclude, with_slopes)
        if found.has_unreachable:
            warn(
                "Some queries are infinitely far from every training row that has a weight, and "
                "get a fit in which distance plays no part. Check them for missing values, or "
                "change metric."
            )
        return found

    def variance_factors(self) -> Floats:
        return self.smoother.variance_factors(self.points, self.exclude)


def gather(groups: list[QueryGroup], compute: Callable[[QueryGroup], Floats]) -> Floats:
    """Return the results of `compute` for all groups, in the order of the queries."""
    if len(groups) == 1:
        return compute(groups[0])
    order = np.argsort(np.concatenate([group.positions for group in groups]))
    return np.concatenate([compute(group) for group in groups])[order]


def leave_one_out_groups(
    smoother: Smoother, training: ScaledRows, settings: LocalSettings, span: float | None
) -> list[QueryGroup]:
    """Return the training rows as queries.

    Those with weight each leave themselves out, and those without form a second group.
    """
    n_rows, kept, k = len(training.rows), training.kept, settings.n_neighbors
    if smoother.n_weighted < 2:
        raise ValueError("Leave-one-out needs two training rows with a weight above 0.")
    if k is not None and k > n_rows - 1:
        raise ValueError(f"Cannot find n_neighbors = {k} among the n = {n_rows - 1} other rows.")
    narrower = replace(smoother, window=settings.window(span, len(kept) - 1))
    groups = [QueryGroup(narrower, smoother.rows, np.arange(len(kept)), kept)]
    if not training.keeps_all:
        others = np.setdiff1d(np.arange(n_rows), kept)
        groups.append(QueryGroup(smoother, training.transform(training.rows[others]), None, others))
    return groups
