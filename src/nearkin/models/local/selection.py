"""Chooses the span and the ridge penalty by leave-one-out cross-validation.

Leaving a row out only sets its weight to 0, so nothing is refitted: one pass scores a span, and all
penalties share its normal equations. Spans are tried from the smallest up, until the error has
clearly risen. A large table is scored on a fixed sample of its rows, each of which is predicted
from all the others.

Among wide spans on many rows, that sample is too small to tell, and a pass is slow. A smoother that
interpolates scores those spans on all rows instead, by generalised cross-validation: the mean
squared residual over (1 - mean leverage)².
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nearkin._typing import Floats, Positions
from nearkin.models.local import residuals
from nearkin.models.local.interpolation.smoother import InterpolatingSmoother
from nearkin.models.local.settings import LocalSettings
from nearkin.models.local.smoother import Smoother
from nearkin.models.local.window import rows_in_span

ALPHAS = (0.0, 0.003, 0.02, 0.1, 0.5, 2.5)

_WIDE_SPANS = (2.0, 16.0)  # nearly a global fit
_MIN_ROWS = 4
_MAX_TERMS_FOR_FINE_STEPS = 16  # with more, a pass is costly and the error changes slowly
_MIN_SCORED, _MAX_SCORED = 400, 2000
_STEPS_PER_PASS = 1 << 34  # scored rows x rows x terms²
_TOO_WIDE = 1.3  # the search stops after two spans in a row with this many times the best error
_ROUNDING = 1e-26  # a squared error, where the largest target is about 1
_MAX_EXACT_NEIGHBORS = 2000
_MAX_RISES = 2


def tune(smoother: Smoother, settings: LocalSettings) -> tuple[Smoother, float | None]:
    """Return the smoother with its window, penalty and robustness weights, and its span."""
    # Outliers sway the choice of span, so it is made again once they are known.
    for _ in range(2 if settings.robust_iterations and settings.has_auto else 1):
        span, alpha = _choose(smoother, settings)
        window = settings.window(span, len(smoother.rows))
        smoother = replace(smoother, window=window, alphas=(alpha,), robustness=None)
        for _ in range(settings.robust_iterations):
            smoother = replace(smoother, robustness=residuals.robustness_weights(smoother))
    return smoother, span


def _choose(smoother: Smoother, settings: LocalSettings) -> tuple[float | None, float]:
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
        is_wide = settings.span == "auto" and window.n_neighbors > _MAX_EXACT_NEIGHBORS
        if is_wide and isinstance(smoother, InterpolatingSmoother) and best_error < np.inf:
            # The sample may have favoured too wide a span, so two narrower ones are tried again.
            wider = [each for each in spans[max(0, spans.index(best[0]) - 2) :] if each]
            return _widened(replace(smoother, alphas=best[1:]), settings, wider), best[1]
        values = replace(smoother, window=window).left_out_values(scored)
        errors = _mean_errors(smoother, values, scored)
        if errors.min() <= best_error:
            best, best_error = (span, alphas[int(errors.argmin())]), errors.min()
        n_too_wide = n_too_wide + 1 if errors.min() > _TOO_WIDE * best_error else 0
        # Where rows barely outnumber terms, errors are erratic and say nothing of wider spans.
        if n_too_wide >= 2 and window.n_neighbors > 8 * smoother.design.n_coefficients:
            break
    return best


def _widened(smoother: InterpolatingSmoother, settings: LocalSettings, spans: list[float]) -> float:
    """Return the best of these ascending spans, by generalised cross-validation."""
    best, best_error, n_rises = spans[0], np.inf, 0
    for span in spans:
        wider = replace(smoother, window=settings.window(span, len(smoother.rows)))
        errors = _mean_errors(wider, wider.evaluate(wider.rows).values, slice(None))
        leverage = wider.sampled_hat_rows().leverages.mean()
        error = errors[0] / (1 - leverage) ** 2
        if error <= best_error or errors[0] <= _ROUNDING:
            best, best_error = span, error
        # A smaller rise may be chance, or a run of spans that duplicate rows make alike.
        n_rises = n_rises + 1 if error > best_error * (1 + leverage) else 0
        if n_rises == _MAX_RISES:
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
    if isinstance(smoother, InterpolatingSmoother) and n_others > _MAX_SCORED:
        # Narrower spans all give the mean at each position, and each would cost a pass.
        min_count = max(min_count, int(smoother.repeats / 2))
    stride = 1 if n_terms <= _MAX_TERMS_FOR_FINE_STEPS else 2
    for step in range(2 * n_others.bit_length(), -1, -stride):
        span = 2 ** (-step / 2)
        if (count := rows_in_span(span, n_others)) >= min_count:
            min_count = count + 1
            yield span
    yield from _WIDE_SPANS


def _scored_rows(smoother: Smoother) -> Positions:
    """Return a repeatable sample of the rows with weight. It is smaller if a pass is costly."""
    affordable = _STEPS_PER_PASS // (len(smoother.rows) * smoother.design.n_coefficients**2)
    return smoother.sample_rows(min(max(affordable, _MIN_SCORED), _MAX_SCORED))


def _mean_errors(smoother: Smoother, values: Floats, scored: Positions | slice) -> Floats:
    """Return the weighted mean squared error of the scored rows' fits under each penalty."""
    design, weights = smoother.design, smoother.row_weights
    relative_scales = design.target_scales / design.target_scales.max()
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.square((values - design.targets[scored, None]) * relative_scales).sum(axis=2)
        errors = np.average(squares, axis=0, weights=None if weights is None else weights[scored])
    rounding = _ROUNDING * design.target_size**2
    return np.maximum(np.nan_to_num(errors, nan=np.inf, posinf=1e300), rounding)
