"""Distances that the user computed: a query is given as its distances to all the training rows."""

from nearkin._typing import Array, Floats
from nearkin.metrics.base import InputKind, InvalidRow, Metric
from nearkin.metrics.points import Points, first_flagged, flat
from nearkin.metrics.registry import register_metric


@register_metric("precomputed")
class PrecomputedMetric(Metric):
    """Given distances. Infinity, or an entry that is not stored, means out of reach."""

    name = "precomputed"
    input_kind = InputKind.DISTANCES
    is_symmetric = False
    roundness = None

    def invalid_row(self, points: Points) -> InvalidRow | None:
        is_negative = flat(points)[1] < 0
        if not is_negative.any():
            return None
        row, column, value = first_flagged(points, is_negative)
        return InvalidRow(
            row,
            f"Negative values in data passed to precomputed distance matrix: {value:g} is in "
            "{row}. Distances must be 0 or more.",
            column,
        )

    def fitted(self, rows: Points) -> Metric:
        if rows.shape[0] != rows.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. Input is a {rows.shape[0]}x{rows.shape[1]} "
                "matrix; fit takes the distances among the training rows."
            )
        return self

    def pairwise_into(self, queries: Floats, rows: Array, out: Floats) -> None:
        raise TypeError("Precomputed distances are read by their index, not measured.")
