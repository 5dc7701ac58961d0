"""Coordinates in which no column dominates by its units, its skew or its number of categories.

They start from the standard encoding. Numbers then pass through asinh, which is linear over the
bulk of a column and logarithmic in its tails. Some columns have `features` that replace those
coordinates or add to them, such as the target means of a category column with many values.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.features.base import ColumnFeatures
from nearkin.metric_learning.features.kinds import fit_features, restore_features, store_features
from nearkin.metric_learning.training_set import TrainingSet
from nearkin.model_selection.metric_inputs import errors_in_table_cells
from nearkin.preprocessing import Encoding, Table, fit_encoding
from nearkin.preprocessing.codebook import Codebook
from nearkin.preprocessing.columns import NUMERIC_KINDS
from nearkin.preprocessing.state import (
    restore_codebook,
    restore_encoding,
    store_codebook,
    store_encoding,
)

_LINEAR_RANGE = 2.0  # of asinh, in median absolute deviations from the median
_VALUES_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """The fitted map from a table to coordinates. Those of the `features` come last."""

    codebook: Codebook  # of the whole table
    encoding: Encoding  # in which the columns that features replace are empty
    asinh_params: Floats  # (3, encoded columns): median, unit and spread; a unit of 0 skips asinh
    features: dict[int, ColumnFeatures]  # by column

    @cached_property
    def _is_kept(self) -> Array:
        """A mask of the encoding's output columns that no features replace."""
        return ~np.isin(self.encoding.sources, _replaced_columns(self.features))

    @cached_property
    def sources(self) -> Positions:
        """The table's column for each coordinate."""
        of_features = (np.full(each.width, column) for column, each in self.features.items())
        return np.concatenate([self.encoding.sources[self._is_kept], *of_features])

    @cached_property
    def is_embedded(self) -> Array:
        """A mask of the coordinates that are parts of a vector, which is compared as a whole."""
        of_features = (each.is_embedded for each in self.features.values())
        return np.concatenate([np.zeros(self._is_kept.sum(), bool), *of_features])

    @cached_property
    def weight_groups(self) -> Positions:
        """For each coordinate, a number from 0 that it shares with those that need its weight.

        Those are the parts of one vector, or the two directions of a place, which has two sources.
        """
        embeddings = np.arange(len(self.codebook.kinds))
        for column, each in self.features.items():
            embeddings[column] = each.embedding(column)
        alone = len(embeddings) + np.arange(len(self.sources))
        groups = np.where(self.is_embedded, embeddings[self.sources], alone)
        return np.unique(groups, return_inverse=True)[1]

    @cached_property
    def is_one_hot(self) -> Array:
        """A mask of the coordinates that each stand for one category."""
        is_one_hot = np.isin(self.sources, list(self.encoding.categories))
        is_one_hot[self._is_kept.sum() :] = False
        return is_one_hot

    def apply(self, table: Table) -> Array:
        """Return the float32 coordinates of a table whose columns are in the order seen at fit."""
        self.codebook.check_kinds(table)
        return self._assemble(table, [each.apply(table, j) for j, each in self.features.items()])

    def output_names(self, input_names: list[str]) -> list[str]:
        """Return a name for each coordinate."""
        of_features = (
            f"{input_names[column]}_{suffix}"
            for column, each in self.features.items()
            for suffix in each.suffixes
        )
        return [*compress(self.encoding.output_names(input_names), self._is_kept), *of_features]

    def _assemble(self, table: Table, of_features: list[Array]) -> Array:
        """Encode a table in blocks, and append the coordinates of its features."""
        out = np.empty((len(table), len(self.sources)), np.float32)
        is_numeric = self.asinh_params[1] > 0
        medians, units, spreads = self.asinh_params[:, is_numeric]
        for block in chunk_slices(len(table), _VALUES_PER_BLOCK // len(self.sources)):
            checkpoint()
            with errors_in_table_cells(table.names, np.arange(block.start, block.stop)):
                encoded = self.encoding.apply(table.take(block))
            with np.errstate(over="ignore"):
                scaled = np.clip((encoded[:, is_numeric] - medians) / units, -1e300, 1e300)
            encoded[:, is_numeric] = np.arcsinh(scaled) / spreads
            out[block] = np.hstack([encoded[:, self._is_kept], *(c[block] for c in of_features)])
        return out

    def collapse_one_hot(self, coordinates: Array) -> tuple[Array, Array, Positions]:
        """Replace each one-hot run by one column of codes, and drop the constant coordinates.

        Returns the narrower rows, a mask of their columns of codes, and each column's source.
        """
        blocks, is_code, sources = [], [], []
        is_one_hot = self.is_one_hot
        for source in range(len(self.codebook.kinds)):
            is_own = self.sources == source
            block = coordinates[:, is_own & ~is_one_hot]
            if is_category := source in self.encoding.categories:
                # Codes lie 2 apart, which is beyond the cap on a difference in the loss.
                block = np.c_[2.0 * coordinates[:, is_own & is_one_hot].argmax(axis=1), block]
            varying = np.flatnonzero(np.ptp(block, axis=0))
            blocks.append(block[:, varying])
            is_code += (is_category & (varying == 0)).tolist()
            sources += [source] * len(varying)
        rows = np.ascontiguousarray(np.hstack(blocks), np.float32)
        return rows, np.array(is_code, bool), np.array(sources, np.int64)

    def store(self) -> State:
        return {
            "codebook": store_codebook(self.codebook),
            "encoding": store_encoding(self.encoding),
            "bends": self.asinh_params,
            **store_features(self.features),
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        encoding = restore_encoding(state.part("encoding"))
        codebook = restore_codebook(state.part("codebook"), len(encoding.kinds))
        params = state.array("bends", "f", 3, len(encoding.sources))
        require((params[2, params[1] > 0] > 0).all(), "a column's spread is not positive")
        return cls(codebook, encoding, params, restore_features(state, codebook))


def fit_feature_transform(
    training: TrainingSet, random: np.random.RandomState, is_plain: bool = False
) -> tuple[FeatureTransform, Array]:
    """Return the fitted transform, and the training rows' cross-fitted coordinates.

    With `is_plain`, the only features are target means and vectors.
    """
    table, values = training.table, training.table.values
    fits = fit_features(training, random, is_plain)
    features = {column: fit.features for column, fit in fits.items()}
    if replaced := _replaced_columns(features):
        values = values.copy()
        values[:, replaced] = np.nan
    encoding = fit_encoding(replace(table, values=values), "standard")

    params = np.zeros((3, len(encoding.sources)))
    scaler, starts = encoding.scaler, np.cumsum(encoding.widths) - encoding.widths
    for column, kind in enumerate(encoding.kinds):
        if kind in NUMERIC_KINDS and scaler.factor[column]:
            present = values[~np.isnan(values[:, column]), column] * scaler.factor[column]
            # A mean that lies far from most values would round their differences away.
            scaler.center[column] = np.median(present)
            scaled = (present - scaler.center[column]) / scaler.spread[column]
            params[:, starts[column]] = _fit_asinh(scaled)
            scaler.imputed[column] = params[0, starts[column]]  # impute the median

    transform = FeatureTransform(Codebook.of(table), encoding, params, features)
    return transform, transform._assemble(table, [fit.rows for fit in fits.values()])


def _replaced_columns(features: dict[int, ColumnFeatures]) -> list[int]:
    return [column for column, each in features.items() if each.replaces_encoding]


def _fit_asinh(values: Floats) -> tuple[float, float, float]:
    """Return the median, unit and spread in ``asinh((value - median) / unit) / spread``."""
    median = float(np.median(values))
    deviations = np.abs(values - median)
    unit = _LINEAR_RANGE * float(np.median(deviations[deviations > 0]))
    return median, unit, float(np.arcsinh((values - median) / unit).std())
