"""A column of free text, as a few linear functions of its TF-IDF.

The first coordinates predict the target from the text, and are cross-fitted as target means are.
The others are principal components, which know nothing of the target, and put texts that read
alike near each other. The last tells whether there is any text.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.metric_learning.features.base import FittedColumn, ProjectedFeatures
from nearkin.metric_learning.target_encoding import assign_folds
from nearkin.metric_learning.text.ridge import fit_predictions
from nearkin.metric_learning.text.targets import text_targets
from nearkin.metric_learning.text.terms import TermCounts
from nearkin.metric_learning.text.tfidf import Vocabulary
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.preprocessing import Table
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import code_indices
from nearkin.preprocessing.text_columns import distinct_texts

_N_COMPONENTS = 6
_COMPONENT_SPREAD = 0.5  # of all together; the predictions have about 1
_TEXTS_PER_BLOCK = 20_000
# Folds times targets: more folds lose fewer rows, and each costs as much as a further target.
_MIN_FOLDS, _MAX_FOLDS, _MAX_VALUES = 3, 10, 200_000


@dataclass(frozen=True, eq=False)
class TextFeatures(ProjectedFeatures):
    """Predictions of the target from a text, and its principal components."""

    kind, component_name = "text", "topic"

    vocabulary: Vocabulary
    loadings: Array  # (terms, coordinates), float32
    centers: Array  # (coordinates,), which are subtracted
    n_predictions: int
    marks_missing: bool

    @property
    def n_projections(self) -> int:
        return len(self.centers)

    def apply(self, table: Table, column: int) -> Array:
        texts, indices = distinct_texts(table, column)
        out = np.zeros((len(texts) + 1, self.width), np.float32)
        for start in range(0, len(texts), _TEXTS_PER_BLOCK):
            counts = TermCounts.of(texts[start : start + _TEXTS_PER_BLOCK])
            block = self.vocabulary.weigh(counts).times(self.loadings) - self.centers
            out[start : start + len(block), : len(self.centers)] = block
        is_missing = np.array([*(not text.strip() for text in texts), True])
        out[is_missing] = np.arange(self.width) >= len(self.centers)
        return out[indices]

    def store(self) -> State:
        return {
            "hashes": self.vocabulary.hashes,
            "idf": self.vocabulary.idf,
            "loadings": self.loadings,
            "centers": self.centers,
            "n_predictions": self.n_predictions,
            "marks_missing": self.marks_missing,
        }

    @classmethod
    def restore(cls, state: Fields, codebook: Codebook, column: int) -> Self:
        require(column in codebook.categories, "a column of numbers is read as text")
        hashes, centers = state.array("hashes", "i", None), state.array("centers", "f", None)
        require((hashes[1:] > hashes[:-1]).all(), "'hashes' are out of order")
        vocabulary = Vocabulary(hashes, state.array("idf", "f", len(hashes) + 1))
        loadings = state.array("loadings", "f", len(hashes), len(centers))
        n_predictions = state.get("n_predictions", int)
        require(0 <= n_predictions <= len(centers), "'n_predictions' is out of range")
        return cls(vocabulary, loadings, centers, n_predictions, state.get("marks_missing", bool))


def fit_text(
    training: TrainingSet, column: int, random: np.random.RandomState
) -> FittedColumn | None:
    """Fit the features of a column, if the training set takes it for free text."""
    if column not in training.texts:
        return None
    table = training.table
    is_blank = np.array([*(not text.strip() for text in table.labels[column].texts), True])
    codes = code_indices(table.values[:, column])
    is_present = ~is_blank[codes]
    if not is_present.any():
        return None
    used, texts = np.unique(codes[is_present], return_inverse=True)
    counts = training.texts[column].take(used)
    vocabulary = Vocabulary.fit(counts)
    matrix = vocabulary.weigh(counts)

    targets, weights = text_targets(training, random)[is_present], training.weights[is_present]
    n_folds = int(np.clip(_MAX_VALUES // (len(used) * targets.shape[1]), _MIN_FOLDS, _MAX_FOLDS))
    fold_of = assign_folds(training, n_folds, random)[is_present]
    slopes, predictions = fit_predictions(matrix, texts, targets, weights, fold_of)

    axes = matrix.principal_axes(_N_COMPONENTS, random)
    components = matrix.times(axes)[texts]
    scale = _COMPONENT_SPREAD / max(float(np.sqrt(components.var(axis=0).sum())), 1e-3)

    loadings = np.hstack([slopes, axes * scale]).astype(np.float32)
    values = np.hstack([predictions, components * scale])
    centers, marks_missing = values.mean(axis=0).astype(np.float32), not is_present.all()
    features = TextFeatures(vocabulary, loadings, centers, targets.shape[1], marks_missing)
    rows = np.zeros((len(table), features.width), np.float32)
    rows[is_present, : len(centers)] = values - centers
    rows[~is_present, len(centers) :] = 1
    return FittedColumn(features, rows)
