"""Permutation importance: how much the held-out error rises when a column's values are shuffled.

scikit-learn's `permutation_importance` calls the model once for each column and repeat, and its
spread is that between shuffles of the same rows. Here each fold's model is called once, on a sample
of its held-out rows, and the standard error is that between rows, which is the larger part.
"""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from nearkin._typing import Array, Floats, Positions
from nearkin.evaluation import confidence
from nearkin.evaluation.measures import Record, Truth
from nearkin.evaluation.out_of_fold import take_rows
from nearkin.evaluation.ranking import log_losses

MAX_COLUMNS = 300
_MAX_PREDICTIONS = 24_000  # over all columns and folds
_MIN_ROWS, _MAX_ROWS, _MAX_REPEATS = 100, 2000, 3
# Without it, the few rows to which kNN gives a probability of 0 would decide the order.
_LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True)
class Importance(Record):
    """What one column is worth. The fields are keys in the commands' JSON and a model's notes."""

    column: str
    increase: float  # of the log loss or the RMSE, when the column is shuffled
    standard_error: float


class ColumnShuffler:
    """Collects the losses of the folds' models on held-out rows with one column shuffled."""

    def __init__(self, X: Any, truth: Truth, n_tested: int, seed: int) -> None:
        """`X` and `truth` hold all rows, of which the folds test `n_tested` in all."""
        self._X, self._truth, self._random = X, truth, np.random.default_rng(seed)
        n_rows = np.clip(_MAX_PREDICTIONS // (1 + X.shape[1]), _MIN_ROWS, _MAX_ROWS)
        self._draws_per_row = min(n_rows / n_tested, _MAX_REPEATS)
        self._parts: list[tuple[Positions, Floats, Floats]] = []
        self._is_classification = self._has_failed = False

    @staticmethod
    def suits(model: Any, X: Any) -> bool:
        """Return whether the columns can be shuffled, and a loss measured, at a fair cost."""
        is_table = isinstance(X, np.ndarray) or nw.dependencies.is_into_dataframe(X)
        has_loss = hasattr(model, "predict_proba") or not is_classifier(model)
        is_pairwise = get_tags(model).input_tags.pairwise
        return is_table and has_loss and not is_pairwise and X.shape[1] <= MAX_COLUMNS

    def add(self, model: Any, test: Positions) -> None:
        """Measure a fitted model on a sample of the rows `test`, which it has not seen."""
        self._is_classification = is_classifier(model)
        rows, weights = self._sample(test)
        # A column's new values come from all the held-out rows, whichever were sampled.
        chances = self._truth.row_weights[test] / self._truth.row_weights[test].sum()
        donors = self._random.choice(test, (self._X.shape[1], len(rows)), p=chances)
        queries = _shuffled_copies(self._X, rows, donors)
        y = np.tile(self._truth.y[rows], 1 + len(donors))
        try:
            response = (model.predict_proba if self._is_classification else model.predict)(queries)
        except ValueError:  # a shuffled row may have no distance, as all zeros under cosine
            self._has_failed = True
            return
        if self._is_classification:
            losses = log_losses(y, model.classes_, response, _LEAST_PROBABILITY)
        else:
            losses = np.abs(np.ravel(response) - y)
        self._parts.append((rows, weights, losses.reshape(-1, len(rows))))

    def _sample(self, test: Positions) -> tuple[Positions, Floats]:
        """Return rows, and weights by which they stand for all of `test`.

        A rare class holds most of the log loss, so up to half of the draws go to the classes alike.
        """
        size = max(2, round(self._draws_per_row * len(test)))
        shares = np.full(len(test), 1 / len(test))
        if self._is_classification:
            _, codes, counts = np.unique(self._truth.y[test], False, True, True)
            shares = (shares + 1 / (len(counts) * counts[codes])) / 2
        # Systematic sampling, which repeats a row only if its share calls for more than one draw.
        order = self._random.permutation(len(test))
        marks = (np.arange(size) + self._random.random()) / size
        drawn = order[np.searchsorted(shares[order].cumsum()[:-1], marks)]
        return test[drawn], self._truth.row_weights[test[drawn]] / (size * shares[drawn])

    def importances(self) -> list[Importance] | None:
        """Return the importance of each column, the largest first."""
        if self._has_failed or not self._parts:
            return None
        rows, weights, losses = (np.hstack(each) for each in zip(*self._parts, strict=True))
        clusters = np.unique(self._truth.ids[rows], return_inverse=True)[1]
        if not clusters.any() or not np.isfinite(losses).all():
            return None
        if self._is_classification:
            errors = np.average(losses, axis=1, weights=weights)
        else:
            unit = losses.max() or 1.0  # so that no square overflows
            squares = (losses / unit) ** 2
            roots = np.sqrt(np.average(squares, axis=1, weights=weights))
            # By the delta method, these vary as the root of their mean does.
            errors, losses = roots * unit, squares / (2 * np.where(roots, roots, 1))[:, None] * unit
        found = [
            Importance(
                name,
                float(error - errors[0]),
                confidence.standard_error(shuffled - losses[0], clusters, weights),
            )
            for name, error, shuffled in zip(_names(self._X), errors[1:], losses[1:], strict=True)
        ]
        return sorted(found, key=lambda each: -each.increase)


def _names(X: Any) -> list[str]:
    if isinstance(X, np.ndarray):
        return [f"x{position}" for position in range(X.shape[1])]
    return list(map(str, nw.from_native(X).columns))


def _shuffled_copies(X: Any, rows: Positions, donors: Array) -> Any:
    """Return the rows, and then for each column a copy whose values there are the donors'."""
    n_columns = len(donors)
    sources = np.tile(rows, (n_columns, 1 + n_columns, 1))
    sources[np.arange(n_columns), 1 + np.arange(n_columns)] = donors
    sources = sources.reshape(n_columns, -1)
    if isinstance(X, np.ndarray):
        return X[sources.T, np.arange(n_columns)]
    frame = nw.from_native(X, eager_only=True)
    columns = [frame.get_column(name)[at] for name, at in zip(frame.columns, sources, strict=True)]
    copies = nw.from_native(take_rows(X, np.tile(rows, 1 + n_columns)), eager_only=True)
    return copies.with_columns(columns).to_native()
