"""Chooses the span and the ridge penalty by leave-one-out cross-validation.

Leaving a row out only sets its weight to 0, so nothing is refitted: one pass scores a span, and all
penalties share its normal equations. Spans are tried from the smallest up, until the error has
clearly risen. A large table is scored on a fixed sample of its rows, each of which is predicted
from all the others.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.models.local.settings import LocalSettings
from nearkin.models.local.smoother import Smoother
from nearkin.models.local.window import rows_in_span
from nearkin.search.sampling import repeatable_sample

ALPHAS = (0.0, 0.003, 0.02, 0.1, 0.5, 2.5)

_WIDE_SPANS = (2.0, 16.0)  # nearly a global fit
_MIN_ROWS = 4
_MAX_TERMS_FOR_FINE_STEPS = 16  # with more, a pass is costly and the error changes slowly
_MIN_SCORED, _MAX_SCORED = 400, 2000
_STEPS_PER_PASS = 1 << 34  # scored rows x rows x terms²
_TOO_WIDE = 1.3  # the search stops after two spans in a row with this many times the best error
_ROUNDING = 1e-26  # a squared error, where the largest target is about 1


def choose(smoother: Smoother, settings: LocalSettings) -> tuple[float | None, float]:
    """Return the best span and penalty. A tie goes to the widest span and the smallest penalty."""
    if settings.alpha != "auto":
        alphas: tuple[float, ...] = (float(settings.alpha),)
    else:
        alphas = ALPHAS if len(smoother.design.columns) else (0.0,)
    spans: list[float | None]
    smoother = replace(smoother, alphas=alphas)
    if settings.span == "auto":
        spans = list(_candidate_spans(smoother))
    else:
        spans = [float(settings.span) if settings.uses_span else None]
    best, best_error, n_too_wide = (spans[-1], alphas[0]), np.inf, 0
    if len(spans) == len(alphas) == 1 or smoother.n_weighted < 2:
        return best

    scored = _scored_rows(smoother)
    for span in spans:
        window = settings.window(span, len(smoother.rows) - 1)
        errors = _leave_one_out_errors(replace(smoother, window=window), scored)
        if errors.min() <= best_error:
            best, best_error = (span, alphas[int(errors.argmin())]), errors.min()
        n_too_wide = n_too_wide + 1 if errors.min() > _TOO_WIDE * best_error else 0
        # Where rows barely outnumber terms, errors are erratic and say nothing of wider spans.
        if n_too_wide >= 2 and window.n_neighbors > 8 * smoother.design.n_coefficients:
            break
    return best


def _candidate_spans(smoother: Smoother) -> Iterator[float]:
    """Yield the spans to try, in ascending order.

    They are powers of 2 or of its root, at most one for each number of rows, and then the wide
    ones.
    """
    n_others = len(smoother.rows) - 1
    n_terms, is_penalized = smoother.design.n_coefficients, max(smoother.alphas) > 0
    min_count = max(_MIN_ROWS, n_terms // 4 if is_penalized else n_terms + 2)
    stride = 1 if n_terms <= _MAX_TERMS_FOR_FINE_STEPS else 2
    for step in range(2 * n_others.bit_length(), -1, -stride):
        span = 2 ** (-step / 2)
        if (count := rows_in_span(span, n_others)) >= min_count:
            min_count = count + 1
            yield span
    yield from _WIDE_SPANS


def _scored_rows(smoother: Smoother) -> Positions:
    """Return a repeatable sample of the rows with weight. It is smaller if a pass is costly."""
    weights, n_rows = smoother.row_weights, len(smoother.rows)
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    affordable = _STEPS_PER_PASS // (n_rows * smoother.design.n_coefficients**2)
    size = min(max(affordable, _MIN_SCORED), _MAX_SCORED)
    return rows[repeatable_sample(len(rows), size)]


def _leave_one_out_errors(smoother: Smoother, scored: Positions) -> Floats:
    """Return the weighted mean squared error of the scored rows under each penalty."""
    design, weights = smoother.design, smoother.row_weights
    values = smoother.evaluate(smoother.rows[scored], exclude=scored).values
    relative_scales = design.target_scales / design.target_scales.max()
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.square((values - design.targets[scored, None]) * relative_scales).sum(axis=2)
        errors = np.average(squares, axis=0, weights=None if weights is None else weights[scored])
    rounding = _ROUNDING * design.target_size**2
    return np.maximum(np.nan_to_num(errors, nan=np.inf, posinf=1e300), rounding)
