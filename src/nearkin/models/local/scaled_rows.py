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
class Space:
    """All training rows as they were given, which of them take part, and their scaling."""

    rows: Points
    kept: Positions
    scaler: Scaler | None
    has_row_columns: bool  # whether points hold a distance to each training row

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
        """The space, and the checked rows in it that are `kept`."""
        rows = checked_points(rows, "training rows", metric, thread_count(n_jobs), copy)
        used = rows if len(kept) == len(rows) else rows[kept]
        if check_scaling(scaling) == "none":
            if has_row_columns := metric.input_kind is InputKind.DISTANCES:
                metric.fitted(rows)  # checks that the matrix is square
            space = cls(rows, kept, None, has_row_columns)
            return space, space.scaled(used)
        if isinstance(rows, SparseRows):
            raise ValueError(
                f"scaling={scaling!r} would make the sparse rows dense. Use scaling=None, or give "
                "X.toarray()."
            )
        if metric.input_kind not in (InputKind.SCALED, InputKind.SCALED_WITH_GAPS):
            raise ValueError(
                f"metric={metric.name!r} needs its input as it is, not shifted and scaled. Use "
                "scaling=None."
            )
        space = cls(rows, kept, fit_scaler(dense(used), scaling), has_row_columns=False)
        return space, space.scaled(used)

    @property
    def is_whole(self) -> bool:
        return len(self.kept) == len(self.rows)

    def scaled(self, points: Points) -> Points:
        if self.has_row_columns and not self.is_whole:
            if isinstance(points, SparseRows):
                return SparseRows.of(points.matrix[:, self.kept])
            return points.take(self.kept, axis=1)
        if self.scaler is None:
            return points
        return self.scaler.apply(dense(points).astype(np.float64, copy=False))

    @property
    def stretch(self) -> Floats | float:
        """The scaled length of one unit of each column."""
        return 1.0 if self.scaler is None else self.scaler.factor / self.scaler.spread
