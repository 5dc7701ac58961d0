"""The arguments of `LocalRegressor` that shape the fit, and the checks that relate them."""

import math
from typing import Any, NamedTuple, Self

from nearkin.models.local.window import WeightKernel, Window, rows_in_span


class LocalSettings(NamedTuple):
    """The estimator's arguments at the time of `fit`. Later changes to it do not reach them."""

    span: float | str
    n_neighbors: int | None
    bandwidth: float | None
    degree: int
    kernel: WeightKernel
    robust_iterations: int
    alpha: float | str
    scaling: str | None
    surface: str

    @classmethod
    def of(cls, model: Any) -> Self:
        return cls(*(getattr(model, name) for name in cls._fields))

    @property
    def uses_span(self) -> bool:
        return self.n_neighbors is None and self.bandwidth is None

    @property
    def has_auto(self) -> bool:
        """Whether the span or the ridge penalty is to be chosen by leave-one-out."""
        return "auto" in (self.span, self.alpha)

    def check(self, n_rows: int, n_outputs: int) -> None:
        """Raise ValueError if the arguments conflict with each other or with the data's shape."""
        if self.n_neighbors is not None and self.bandwidth is not None:
            raise ValueError("n_neighbors and bandwidth both set the neighbourhood. Give only one.")
        if self.span == "auto" and not self.uses_span:
            other = "bandwidth" if self.n_neighbors is None else "n_neighbors"
            raise ValueError(f"span='auto' and {other} both set the neighbourhood. Give only one.")
        if self.n_neighbors is not None and self.n_neighbors > n_rows:
            raise ValueError(
                f"n_neighbors = {self.n_neighbors} is more than the training rows, n_samples = "
                f"{n_rows}. Lower it, or give a span."
            )
        has_fixed_span = self.uses_span and not isinstance(self.span, str)
        if has_fixed_span and rows_in_span(float(self.span), n_rows) == 0:
            raise ValueError(
                f"span={self.span} of n_samples = {n_rows} rows is less than one row. Raise the "
                "span, or give n_neighbors."
            )
        if self.robust_iterations and n_outputs > 1:
            raise ValueError(
                f"robust_iterations needs a single target, but y has {n_outputs}, each with "
                "outliers of its own. Fit one model for each."
            )

    def is_wider_than(self, count: int, n_rows: int) -> bool:
        """Return whether neighbourhoods are sure to hold more than `count` rows."""
        return self.span != "auto" and self.window(float(self.span), n_rows).n_neighbors > count

    def window(self, span: float | None, n_rows: int) -> Window:
        """Return the window for this span, when `n_rows` rows can be neighbours."""
        if self.bandwidth is not None:
            return Window(self.kernel, bandwidth=float(self.bandwidth))
        if self.n_neighbors is not None:
            return Window(self.kernel, min(int(self.n_neighbors), n_rows))
        assert span is not None
        # As in loess, a span above 1 inflates the width by its root.
        return Window(self.kernel, max(1, rows_in_span(span, n_rows)), math.sqrt(max(span, 1)))
