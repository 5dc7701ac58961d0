"""The steps of `smooth`: fit a local regression, and give each row its value and standard error."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin._amounts import AmountStyle, pluralize
from nearkin._atomic import atomic_write
from nearkin._exceptions import warn
from nearkin._typing import Array, Floats
from nearkin.cli.output.messages import in_terms_of
from nearkin.cli.workflows.smoothing_table import SmoothingTable
from nearkin.io.messages import quote
from nearkin.io.raw_table import RawTable
from nearkin.models.local.regressor import LocalRegressor
from nearkin.models.local.window import rows_in_span

_MAX_EXACT_ROWS = 5000  # exact fits take time as the square of the rows
_ROBUST_ITERATIONS = 3  # as R's family = "symmetric"
_SPARE_ROWS = 2  # beyond the coefficients: the farthest has no weight, and one shows the noise
# The estimator's advice names arguments that this command lacks or spells otherwise.
_IN_FLAGS = {
    "use robust_iterations=0, degree=2 or": "leave out --robust, or use --degree 2 or",
    "Raise the span, n_neighbors, bandwidth or alpha,": "Raise --span,",
    "Widen the neighbourhood,": "Raise --span,",
    "lower the degree": "lower --degree",
    "are NaN": "are empty",
    "of the queries": "of the rows",
}


class SmoothOptions(NamedTuple):
    """The flags that shape the fit. None leaves a choice to the command."""

    span: float | None
    degree: int
    is_robust: bool
    scaling: str | None
    threads: int | None


@dataclass(frozen=True)
class Smoothing:
    """A fitted model, and its answers for every row. They are NaN where a row has no position."""

    data: SmoothingTable
    model: LocalRegressor
    values: Floats
    standard_errors: Floats

    def table(self) -> RawTable:
        columns = {"smoothed": self.values, "standard_error": self.standard_errors}
        added = [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
        unit, styles = self.data.target.unit, {}
        if len(errors := self.standard_errors[~np.isnan(self.standard_errors)]):
            styles["standard_error"] = AmountStyle.for_values([np.median(errors)], unit)
        styles["smoothed"] = AmountStyle.for_values(self.values[self.data.has_position], unit)
        return self.data.whole.with_columns(added, styles)

    def write_plot(self, path: Path) -> None:
        from nearkin.plot.smoothing import smoothing_figure  # Matplotlib is slow to load

        # A warning would be about a point of the picture, or about a letter that the font lacks.
        with warnings.catch_warnings(action="ignore"), atomic_write(path) as file:
            figure = smoothing_figure(self.model, self.data.X, self.data.y, self.data.target.name)
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def smooth_table(data: SmoothingTable, request: SmoothOptions) -> Smoothing:
    X, is_complete, has_position = data.X.values, data.is_complete, data.has_position
    _check(data, request)
    model = LocalRegressor(
        request.span or "auto",
        degree=request.degree,
        robust_iterations=_ROBUST_ITERATIONS if request.is_robust else 0,
        scaling=_scaling(data, request.scaling),
        n_jobs=request.threads,
        surface="direct" if is_complete.sum() <= _MAX_EXACT_ROWS else "interpolate",
    )
    with _about(data, is_complete):
        model.fit(X[is_complete], data.y[is_complete])
    answers = np.full((2, len(X)), np.nan)
    with _about(data, has_position):
        answers[:, has_position] = model.predict(X[has_position], return_std=True)
    is_beyond = (X[is_complete].min(axis=0) > X) | (X[is_complete].max(axis=0) < X)
    if (is_outside := is_beyond.any(axis=1) & has_position).any():
        warn(
            f"{data.table.source}: the smoothed value is extrapolated in "
            f"{data.count_rows(is_outside)}, beyond the rows that have a value of "
            f"{quote(data.target.name)}. It may be off by far more than its standard error."
        )
    return Smoothing(data, model, *answers)


def _scaling(data: SmoothingTable, given: str | None) -> str | None:
    if len(data.along) == 1:
        if given not in (None, "auto"):
            raise ValueError(
                f"--scaling weighs two columns against each other, and only {data.names} is used."
            )
        return None
    return "standard" if given in (None, "auto") else given


def _check(data: SmoothingTable, request: SmoothOptions) -> None:
    """Refuse a table or a span that leaves nothing to smooth."""
    rows, source, degree = data.X.values[data.is_complete], data.table.source, request.degree
    needed = math.comb(len(data.along) + degree, degree) + _SPARE_ROWS
    if len(rows) < needed:
        raise ValueError(
            f"{source} has {pluralize(len(rows), 'row')} with values of {quote(data.target.name)} "
            f"and {data.names}; at least {needed} are needed for --degree {degree}."
        )
    for at, column in zip(data.along, rows.T, strict=True):
        if column.min() == column.max():
            raise ValueError(
                f"Column {quote(data.table.names[at])} has one value in every row with a target, "
                "so there is nothing to smooth along. Name another with --along."
            )
    if request.span and (count := rows_in_span(request.span, len(rows))) < needed:
        raise ValueError(
            f"--span {request.span:g} takes {count} of the {len(rows):,} rows, and --degree "
            f"{degree} needs at least {needed}. Raise the span, or leave it out to have one chosen."
        )


@contextmanager
def _about(data: SmoothingTable, is_used: Array) -> Iterator[None]:
    """Reword what the model says of these rows, in terms of the table and of the flags."""
    rows = data.table.filter(pl.Series(is_used))
    try:
        with (
            warnings.catch_warnings(record=True) as caught,
            in_terms_of(rows, data.along, False, data.target_at),
        ):
            yield
    except ValueError as error:
        raise ValueError(str(error).replace("degree=0", "--degree 0")) from None
    for message in (str(each.message) for each in caught):
        for words, in_flags in _IN_FLAGS.items():
            message = message.replace(words, in_flags)
        warn(message)
