"""Coordinates in which no column dominates by its units, its skew or its number of categories.

They start from the standard encoding. Numbers then pass through asinh, which is linear over the
bulk of a column and logarithmic in its tails. A category column with many values is target encoded
and not one-hot encoded (see `target_encoding`).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from nearkin._jit.threads import checkpoint, chunk_slices
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metric_learning.target_encoding import MAX_TARGET_MEANS, fit_target_means, mean_indices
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

_MAX_ONE_HOT_CATEGORIES = 32
_MAX_VALUES = 1 << 24  # rows x coordinates; beyond it, smaller columns are target encoded too
_LINEAR_RANGE = 2.0  # of asinh, in median absolute deviations from the median
_VALUES_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """The fitted map from a table to coordinates. The target-encoded ones come last."""

    codebook: Codebook  # of the whole table
    encoding: Encoding  # in which the target-encoded columns are empty
    asinh_params: Floats  # (3, encoded columns): median, unit and spread; a unit of 0 skips asinh
    target_means: dict[int, Floats]  # by column: a row for each category, and a last for any other

    @cached_property
    def _is_kept(self) -> Array:
        """A mask of the encoding's output columns that no target mean replaces."""
        return ~np.isin(self.encoding.sources, list(self.target_means))

    @cached_property
    def sources(self) -> Positions:
        """The table's column for each coordinate."""
        of_means = (np.full(means.shape[1], column) for column, means in self.target_means.items())
        return np.concatenate([self.encoding.sources[self._is_kept], *of_means])

    def apply(self, table: Table) -> Array:
        """Return the float32 coordinates of a table whose columns are in the order seen at fit."""
        codes = self.codebook.codes(table)
        row_means = [means[mean_indices(codes[:, j])] for j, means in self.target_means.items()]
        return self._assemble(table, row_means)

    def output_names(self, input_names: list[str]) -> list[str]:
        """Return a name for each coordinate."""
        of_means = (
            f"{input_names[column]}_mean{index}"
            for column, means in self.target_means.items()
            for index in range(means.shape[1])
        )
        return [*compress(self.encoding.output_names(input_names), self._is_kept), *of_means]

    def _assemble(self, table: Table, row_means: list[Floats]) -> Array:
        """Encode a table in blocks, and append the rows' target means."""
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
            out[block] = np.hstack([encoded[:, self._is_kept], *(m[block] for m in row_means)])
        return out

    def collapse_one_hot(self, coordinates: Array) -> tuple[Array, Array, Positions]:
        """Replace each one-hot run by one column of codes, and drop the constant coordinates.

        Returns the narrower rows, a mask of their columns of codes, and each column's source.
        """
        blocks, is_code, sources = [], [], []
        for source in range(len(self.codebook.kinds)):
            block = coordinates[:, self.sources == source]
            if is_category := source in self.encoding.categories:
                # Codes lie 2 apart, which is beyond the cap on a difference in the loss.
                block = 2.0 * block.argmax(axis=1, keepdims=True)
            block = block[:, np.ptp(block, axis=0) > 0]
            blocks.append(block)
            is_code += [is_category] * block.shape[1]
            sources += [source] * block.shape[1]
        rows = np.ascontiguousarray(np.hstack(blocks), np.float32)
        return rows, np.array(is_code, bool), np.array(sources, np.int64)

    def store(self) -> State:
        return {
            "codebook": store_codebook(self.codebook),
            "encoding": store_encoding(self.encoding),
            "bends": self.asinh_params,
            "means": [{"column": j, "means": means} for j, means in self.target_means.items()],
        }

    @classmethod
    def restore(cls, state: Fields) -> Self:
        encoding = restore_encoding(state.part("encoding"))
        codebook = restore_codebook(state.part("codebook"), len(encoding.kinds))
        params, target_means = state.array("bends", "f", 3, len(encoding.sources)), {}
        require((params[2, params[1] > 0] > 0).all(), "a column's spread is not positive")
        for part in map(Fields, state.items("means", dict)):
            column = part.get("column", int)
            require(column in codebook.categories, "a column of numbers has means by category")
            n_categories = len(codebook.categories[column].texts)
            target_means[column] = part.array("means", "f", n_categories + 1, None)
        return cls(codebook, encoding, params, target_means)


def fit_feature_transform(
    training: TrainingSet, random: np.random.RandomState
) -> tuple[FeatureTransform, Array]:
    """Return the fitted transform, and the training rows' coordinates with cross-fitted means."""
    table, values = training.table, training.table.values
    if target_encoded := _high_cardinality_columns(table):
        values = values.copy()
        values[:, target_encoded] = np.nan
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

    fits = {column: fit_target_means(training, column, random) for column in target_encoded}
    target_means = {column: means for column, (means, _) in fits.items()}
    transform = FeatureTransform(Codebook.of(table), encoding, params, target_means)
    return transform, transform._assemble(table, [row_means for _, row_means in fits.values()])


def _high_cardinality_columns(table: Table) -> list[int]:
    """Return the category columns that have too many values for one-hot encoding."""
    counts = {column: len(np.unique(table.values[:, column])) for column in table.labels}
    width, columns = len(table.kinds), []
    for column in sorted(counts, key=lambda column: counts[column]):
        width += counts[column]
        is_too_wide = width * len(table) > _MAX_VALUES and counts[column] > MAX_TARGET_MEANS
        if counts[column] > _MAX_ONE_HOT_CATEGORIES or is_too_wide:
            columns.append(column)
    return sorted(columns)


def _fit_asinh(values: Floats) -> tuple[float, float, float]:
    """Return the median, unit and spread in ``asinh((value - median) / unit) / spread``."""
    median = float(np.median(values))
    deviations = np.abs(values - median)
    unit = _LINEAR_RANGE * float(np.median(deviations[deviations > 0]))
    return median, unit, float(np.arcsinh((values - median) / unit).std())
