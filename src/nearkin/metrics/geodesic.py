"""The settings of the geodesic distance, whose graph is in `nearkin.search.indexes.geodesic`."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, InvalidRow, Metric, check_width, checked_numbers
from nearkin.metrics.points import Points
from nearkin.metrics.registry import make_metric, register_metric


@dataclass(frozen=True, eq=False)
class GeodesicMetric(Metric):
    """The length of the shortest path, in steps between rows that are near under `step`."""

    step: Metric
    n_neighbors: int
    unlabeled: Floats | None  # rows that paths may go through, but that are never an answer
    unlabeled_names: tuple[Any, ...] = ()  # their columns, if they came as a data frame

    name = "geodesic"

    @property
    def params(self) -> dict[str, Any]:
        own = {"n_neighbors": self.n_neighbors, "step": self.step.name}
        extra = {} if self.unlabeled is None else {"unlabeled": self.unlabeled}
        return own | self.step.params | extra

    @property
    def input_kind(self) -> InputKind:
        return self.step.input_kind

    @property
    def allows_imputation(self) -> bool:
        return self.step.allows_imputation

    @property
    def allows_sparse(self) -> bool:
        return self.step.allows_sparse

    @property
    def is_thread_safe(self) -> bool:
        return self.step.is_thread_safe

    def weighted_diffs(self, diffs: Floats, columns: Array) -> Floats:
        return self.step.weighted_diffs(diffs, columns)

    def invalid_row(self, points: Points) -> InvalidRow | None:
        return self.step.invalid_row(points)

    def fitted(self, rows: Points) -> Metric:
        if self.unlabeled is None:
            return replace(self, step=self.step.fitted(rows))
        check_width("unlabeled", self.unlabeled.shape[1], rows.shape[1])
        if invalid := self.step.invalid_row(self.unlabeled):
            raise ValueError(invalid.template.format(row=f"row {invalid.row} of unlabeled"))
        return replace(self, step=self.step.fitted(rows))

    @property
    def fitted_arrays(self) -> dict[str, Array]:
        return self.step.fitted_arrays

    @property
    def depends_on_rows(self) -> bool:
        return True

    def with_fitted_arrays(self, fitted_arrays: dict[str, Array]) -> Metric:
        return replace(self, step=self.step.with_fitted_arrays(fitted_arrays))

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        raise TypeError("Geodesic distances are found by their index, not measured.")


@register_metric("geodesic")
def _geodesic(
    p: Any, n_neighbors: Any = 10, step: Any = "minkowski", unlabeled: Any = None, **params: Any
) -> Metric:
    if not isinstance(n_neighbors, Integral) or int(n_neighbors) < 1:
        raise ValueError(f"n_neighbors in metric_params must be 1 or more, not {n_neighbors!r}.")
    metric = make_metric(step, p, params)
    is_one_way = isinstance(metric.name, str) and not metric.is_symmetric  # a function is trusted
    takes_numbers = metric.input_kind not in (InputKind.TABLE, InputKind.DISTANCES)
    if is_one_way or not takes_numbers or isinstance(metric, GeodesicMetric):
        raise ValueError(
            f"metric='geodesic' cannot take its steps under {step!r}. Use a symmetric distance "
            "between rows of numbers."
        )
    extra = None if unlabeled is None else checked_numbers("unlabeled", unlabeled, 2)
    return GeodesicMetric(metric, int(n_neighbors), extra, tuple(getattr(unlabeled, "columns", ())))
