"""Builds `cv_results_` from the scores of the folds, and picks a setting from it."""

import math
from typing import Any

import numpy as np

from nearkin._exceptions import warn
from nearkin._typing import Floats
from nearkin.model_selection.vectorized_scores import Scores
from nearkin.models.neighbors.voting.weights import WEIGHTINGS


def summarize(
    settings: list[dict[str, Any]], by_fold: list[Scores], pooled_rows: int | None
) -> tuple[dict[str, Any], Floats]:
    """Return a table like `GridSearchCV.cv_results_`, and the standard error of each mean score.

    `pooled_rows` is the number of rows under leave-one-out, and None otherwise.
    """
    results: dict[str, Any] = {
        f"param_{name}": _column([setting[name] for setting in settings]) for name in settings[0]
    }
    results["params"] = settings
    values = np.column_stack([scores.values for scores in by_fold])
    with np.errstate(invalid="ignore"):  # an infinite score is reported once, below
        means, deviations = values.mean(axis=1), values.std(axis=1)
    errors = by_fold[0].errors if len(by_fold) == 1 else deviations / math.sqrt(len(by_fold) - 1)
    if pooled_rows is None:
        results.update({f"split{at}_test_score": each.values for at, each in enumerate(by_fold)})
    else:
        deviations = errors * math.sqrt(pooled_rows)
    results.update(mean_test_score=means, std_test_score=deviations, rank_test_score=_ranks(means))
    return results, errors


def _column(values: list[Any]) -> np.ma.MaskedArray:
    dtype = np.int64 if all(isinstance(value, int) for value in values) else object
    return np.ma.MaskedArray(np.fromiter(values, dtype), mask=False)


def _ranks(means: Floats) -> Any:
    """Rank the mean scores from 1, best first. Equal scores share a rank."""
    is_finite = np.isfinite(means)
    if not is_finite.any():
        raise ValueError(
            "No setting has a finite score. A fold may hold too few rows or classes for this "
            "scoring: use fewer folds, cv=None, or another scoring."
        )
    if not is_finite.all():
        warn(f"{np.sum(~is_finite)} of {len(means)} settings have no finite score, and rank last.")
    losses = np.where(is_finite, -means, np.inf)
    return (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)


def choose(results: dict[str, Any], errors: Floats, selection: str) -> int:
    """Return the position of the best setting.

    Under ``selection="one_se"`` it is the smoothest setting within one standard error of the best.
    """
    means, settings = results["mean_test_score"], results["params"]
    best = int(results["rank_test_score"].argmin())
    if selection == "best":
        return best
    is_close = (means >= means[best] - errors[best]) & np.isfinite(means)
    candidates = sorted({best, *np.flatnonzero(is_close).tolist()})
    return max(candidates, key=lambda at: (*_smoothness(settings[at]), means[at]))


def _smoothness(setting: dict[str, Any]) -> tuple[float, int]:
    """Return a sort key that grows with k, and then with the flatness of the weights.

    A user's weight function counts as the least flat.
    """
    k, weighting = setting["n_neighbors"], setting["weights"] or "uniform"
    peakedness = len(WEIGHTINGS) if callable(weighting) else WEIGHTINGS.index(weighting)
    return math.inf if k == "all" else k, -peakedness
