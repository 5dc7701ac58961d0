"""The base class of the estimators that learn a distance from a raw table."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._snapshot import on_snapshot
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.metric_learning.cleaning import clean_queries
from nearkin.metric_learning.feature_transform import FeatureTransform
from nearkin.metric_learning.learned_metric import LearnedMetric
from nearkin.models.common.stored_rows import restore_names, store_names
from nearkin.preprocessing import Table
from nearkin.preprocessing.codebook import set_feature_names
from nearkin.preprocessing.text_dates import date_columns, with_text_dates
from nearkin.preprocessing.value_ranges import RangesWithLongitudes, ValueRanges


class MetricLearner(Estimator):
    """An estimator that holds a feature transform and a weight for each column.

    A query goes through three steps: `_read_queries` gives a table, `_coordinates` gives its
    unweighted coordinates, and `_weighted` multiplies those by the learned weights.
    """

    _feature_transform: FeatureTransform
    _metric: LearnedMetric
    _column_names: tuple[Any, ...] | None  # as the frame had them, of any type
    _ranges: ValueRanges | None = None  # a model file may have none

    @property
    @on_snapshot
    def weights_(self) -> dict[Any, float]:
        """Each column's weight in the learned distance, by name. The largest is 1."""
        check_is_fitted(self)
        weights = self._metric.with_unit_max().weights.tolist()
        return dict(zip(self._column_names or range(len(weights)), weights, strict=True))

    def _set_columns(self, table: Table, ranges: ValueRanges) -> None:
        """Record the names and ranges of the training table's columns."""
        set_feature_names(self, table)
        self._column_names, self._ranges = table.names, ranges

    def _read_queries(self, X: Any) -> Table:
        check_is_fitted(self)
        codebook = self._feature_transform.codebook
        return with_text_dates(codebook.read(X, self), date_columns(codebook.kinds))

    def _coordinates(self, table: Table) -> Array:
        return self._feature_transform.apply(clean_queries(table, self._ranges))

    def _weighted(self, coordinates: Array) -> Array:
        return self._metric.apply(coordinates, self._feature_transform.sources)

    def _is_coordinate_kept(self) -> Array:
        """Return a mask of the coordinates that `_weighted` keeps."""
        return self._metric.is_kept(self._feature_transform.sources)

    def _get_metric_state(self) -> State:
        """Return the state that this class holds, for a subclass's `_get_state`."""
        # The codebook has the names as text, but `weights_` gives integer names back as integers.
        numbers = [int(n) if isinstance(n, Integral) else None for n in self._column_names or ()]
        longitudes = getattr(self._ranges, "longitudes", None)
        return {
            **store_names(self),
            "column_numbers": numbers if any(number is not None for number in numbers) else None,
            **self._feature_transform.store(),
            "ranges": None if self._ranges is None else np.array(self._ranges),
            **({"longitudes": longitudes} if longitudes else {}),
            "distance": self._metric.store(),
        }

    def _set_metric_state(self, state: Fields) -> None:
        """Restore the state that this class holds, for a subclass's `_set_state`."""
        self._feature_transform = FeatureTransform.restore(state)
        self.n_features_in_ = n_columns = len(self._feature_transform.codebook.kinds)
        restore_names(self, state)
        self._column_names = texts = self._feature_transform.codebook.names
        if texts and state.has("column_numbers"):
            pairs = zip(texts, state.items("column_numbers", int | None, n_columns), strict=True)
            self._column_names = tuple(text if number is None else number for text, number in pairs)
        if state.has("ranges"):
            ranges = ValueRanges(*state.array("ranges", "f", 2, n_columns))
            longitudes = state.items("longitudes", int) if state.has("longitudes") else []
            require(set(longitudes) <= set(range(n_columns)), "'longitudes' are out of range")
            self._ranges = RangesWithLongitudes.of(ranges, longitudes)
        self._metric = LearnedMetric.restore(state.part("distance"), n_columns)

    def _describe(self) -> ModelInfo:
        transform = self._feature_transform
        text = tuple(column for column, each in transform.features.items() if each.kind == "text")
        return super()._describe()._replace(codebook=transform.codebook, text_columns=text)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags
