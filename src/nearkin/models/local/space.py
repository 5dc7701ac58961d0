"""The training rows as they were given, and the scaling under which distances are measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin._base import Floats
from nearkin._jit.threads import thread_count
from nearkin.metrics import Input, Metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.search.checks import checked_points
from nearkin.tables import Scaler, check_scaling, fit_scaler


@dataclass(frozen=True, eq=False)
class Space:
    rows: Points
    scaler: Scaler | None

    @classmethod
    def of(
        cls, rows: Points, metric: Metric, scaling: str | None, n_jobs: int | None, copy: bool
    ) -> tuple[Self, Points]:
        """The space, and the checked rows in it."""
        rows = checked_points(rows, "training rows", metric, thread_count(n_jobs), copy)
        if check_scaling(scaling) == "none":
            return cls(rows, None), rows
        if isinstance(rows, SparseRows):
            raise ValueError(
                f"scaling={scaling!r} would make the sparse rows dense. Use scaling=None, or give "
                "X.toarray()."
            )
        if metric.takes not in (Input.SCALED, Input.SCALED_WITH_GAPS):
            raise ValueError(
                f"metric={metric.name!r} needs its input as it is, not shifted and scaled. Use "
                "scaling=None."
            )
        space = cls(rows, fit_scaler(rows, scaling))
        return space, space.scaled(rows)

    def scaled(self, points: Points) -> Points:
        if self.scaler is None:
            return points
        return self.scaler.apply(dense(points).astype(np.float64, copy=False))

    @property
    def stretch(self) -> Floats | float:
        """The scaled length of one unit of each column."""
        return 1.0 if self.scaler is None else self.scaler.factor / self.scaler.spread
