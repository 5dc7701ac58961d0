"""The training rows as they were given, and the scaling under which distances are measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin._jit.threads import thread_count
from nearkin._typing import Floats, Positions
from nearkin.metrics import InputKind, Metric
from nearkin.metrics.points import Points, SparseRows, dense
from nearkin.preprocessing import Scaler, check_scaling, fit_scaler
from nearkin.search.validation import checked_points


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """All training rows as they were given, the positions of those in use, and their scaler.

    A row is in use, or *kept*, unless its sample weight is 0.
    """

    rows: Points
    kept: Positions
    scaler: Scaler | None
    is_precomputed: bool  # whether points hold a distance to each training row

    @classmethod
    def of(
        cls,
        rows: Points,
        kept: Positions,
        metric: Metric,
        scaling: str | None,
        n_jobs: int | None,
        copy: bool,
    ) -> tuple[Self, Points]:
        """Check the rows, and fit the scaler to the kept ones. Also return those, transformed."""
        rows = checked_points(rows, "training rows", metric, thread_count(n_jobs), copy)
        used = rows if len(kept) == len(rows) else rows[kept]
        is_precomputed, scaler = metric.input_kind is InputKind.DISTANCES, None
        if check_scaling(scaling) == "none":
            if is_precomputed:
                metric.fitted(rows)  # checks that the matrix is square
        elif isinstance(rows, SparseRows):
            raise ValueError(
                f"scaling={scaling!r} would make the sparse rows dense. Use scaling=None, or give "
                "X.toarray()."
            )
        elif metric.input_kind not in (InputKind.SCALED, InputKind.SCALED_WITH_NAN):
            raise ValueError(
                f"metric={metric.name!r} needs its input as it is, not shifted and scaled. Use "
                "scaling=None."
            )
        else:
            scaler = fit_scaler(dense(used), scaling)
        scaled_rows = cls(rows, kept, scaler, is_precomputed)
        return scaled_rows, scaled_rows.transform(used)

    @property
    def keeps_all(self) -> bool:
        return len(self.kept) == len(self.rows)

    def transform(self, points: Points) -> Points:
        """Return rows or queries as the searcher needs them.

        They are scaled, and precomputed distances lose the columns of the rows that are not kept.
        """
        if self.is_precomputed and not self.keeps_all:
            if isinstance(points, SparseRows):
                return SparseRows.of(points.matrix[:, self.kept])
            return points.take(self.kept, axis=1)
        if self.scaler is None:
            return points
        return self.scaler.apply(dense(points).astype(np.float64, copy=False))

    @property
    def column_factors(self) -> Floats | float:
        """The factor by which the scaler multiplies each column."""
        return 1.0 if self.scaler is None else self.scaler.factor / self.scaler.spread
