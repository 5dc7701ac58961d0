"""A column of vectors, compared as a whole: its parts share one scale, and later one weight.

A long vector is reduced to its principal components. What predicts the target may lie in the
components that are dropped, or be drowned by the others. So cross-fitted ridge predictions from the
whole vector are further coordinates, as they are for text.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats
from nearkin.metric_learning.features.base import FittedColumn, ProjectedFeatures
from nearkin.metric_learning.target_encoding import assign_folds
from nearkin.metric_learning.text.ridge import fit_predictions
from nearkin.metric_learning.text.targets import text_targets
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing import Table
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.vectors import mean_and_spread

_MAX_PARTS = 32
_MAX_PCA_ROWS = 4000
_N_FOLDS = 5
_VALUES_PER_BLOCK = 1 << 20
_MAX_COORDINATE = 1e6  # for a query in other units, whose distances would overflow float32


@dataclass(frozen=True, eq=False)
class VectorFeatures(ProjectedFeatures):
    """Linear functions of a vector. A missing one lies at the mean, and is marked."""

    kind, component_name = "vector", "part"

    mean: Floats
    loadings: Floats  # (coordinates, length); predictions of the target come first
    n_predictions: int
    marks_missing: bool

    @property
    def n_projections(self) -> int:
        return len(self.loadings)

    def apply(self, table: Table, column: int) -> Array:
        keys = table.values[:, column]
        present = np.flatnonzero(~np.isnan(keys))
        out = np.zeros((len(table), self.width), np.float32)
        out[np.isnan(keys), len(self.loadings) :] = 1
        for block in chunk_slices(len(present), _VALUES_PER_BLOCK // len(self.mean)):
            checkpoint()
            centered = table.vectors[column].of(keys[present[block]]) - self.mean
            # Not by BLAS, whose rounding would depend on the other rows of the batch.
            values = np.einsum("ij,kj->ik", centered, self.loadings)
            values = np.clip(values, -_MAX_COORDINATE, _MAX_COORDINATE)
            out[present[block], : len(self.loadings)] = values
        return out

    def store(self) -> State:
        return dict(vars(self))

    @classmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        require(column in codebook.lengths, "a column without vectors is read as vectors")
        length, n_predictions = codebook.lengths[column], state.get("n_predictions", int)
        mean, loadings = (
            state.array("mean", "f", length),
            state.array("loadings", "f", None, length),
        )
        require(0 <= n_predictions <= len(loadings), "'n_predictions' is out of range")
        return cls(mean, loadings, n_predictions, state.get("marks_missing", bool))


def fit_vectors(
    training: TrainingSet, column: int, random: np.random.RandomState
) -> FittedColumn | None:
    """Fit the features of a column of vectors."""
    table = training.table
    if column not in table.vectors or np.isnan(keys := table.values[:, column]).all():
        return None
    is_present = ~np.isnan(keys)
    vectors = table.vectors[column].of(keys[is_present])
    mean, spread = mean_and_spread(vectors)
    factor = 1 / spread if spread else 0.0
    centered = ((vectors - mean) * factor).astype(np.float32)

    axes = _principal_axes(centered, random)
    parts = centered @ axes.T
    unit = mean_and_spread(parts)[1] or 1.0
    slopes, predictions = _useful_predictions(centered, is_present, training, random)
    loadings = np.ascontiguousarray(np.vstack([slopes.T, axes / unit]), np.float64) * factor
    values = np.hstack([predictions, parts / unit])

    features = VectorFeatures(mean, loadings, predictions.shape[1], not is_present.all())
    rows = np.zeros((len(table), features.width), np.float32)
    rows[is_present, : len(loadings)] = values
    rows[~is_present, len(loadings) :] = 1
    return FittedColumn(features, rows)


class _Dense(NamedTuple):
    matrix: Array

    def times(self, by_part: Array) -> Array:
        return self.matrix @ by_part

    def transposed_times(self, by_row: Array) -> Array:
        return self.matrix.T @ by_row


def _useful_predictions(
    centered: Array, is_present: Array, training: TrainingSet, random: np.random.RandomState
) -> tuple[Array, Floats]:
    """Return ridge coefficients of shape (length, outputs), and the out-of-fold predictions."""
    targets, weights = text_targets(training, random)[is_present], training.weights[is_present]
    fold_of, rows = assign_folds(training, _N_FOLDS, random)[is_present], np.arange(len(centered))
    slopes, predictions = fit_predictions(_Dense(centered), rows, targets, weights, fold_of)
    is_useful = predictions.any(axis=0)
    return slopes[:, is_useful], predictions[:, is_useful]


def _principal_axes(centered: Array, random: np.random.RandomState) -> Array:
    """Return orthonormal rows. A short vector keeps its own axes, which may have a meaning."""
    n_rows, length = centered.shape
    if length <= _MAX_PARTS:
        return np.eye(length, dtype=np.float32)
    sample = centered[random.permutation(n_rows)[:_MAX_PCA_ROWS]]
    _, sizes, axes = randomized_svd(sample, min(_MAX_PARTS, n_rows), n_iter=2, random_state=random)
    return axes[sizes >= 1e-3 * sizes[0]]
