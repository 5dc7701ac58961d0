"""What the tuned classifier and regressor share when the table is in memory."""

from __future__ import annotations  # keeps the signatures in help() short

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from nearkin._exceptions import NoNeighborsWarning
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array, Floats, Positions
from nearkin.metrics import make_metrics
from nearkin.metrics.points import dense
from nearkin.model_selection import metric_inputs
from nearkin.model_selection.base import BaseKNeighborsCV
from nearkin.model_selection.folds import make_folds
from nearkin.model_selection.grid import as_list
from nearkin.model_selection.knn_path import FoldScorer
from nearkin.model_selection.metric_inputs import errors_in_table_cells
from nearkin.model_selection.scorers import ValidationData
from nearkin.models.common.column_order import warn_of_column_order
from nearkin.models.common.extreme_values import warn_of_extreme_targets
from nearkin.models.common.row_labels import RowLabels
from nearkin.models.common.validation_y import check_sample_weight, check_targets
from nearkin.models.explain import Attributions, Queries, ReferenceSet
from nearkin.models.explain.comparables import ComparingEstimator
from nearkin.models.neighbors.voting.targets import TrainingTargets
from nearkin.preprocessing import Scaler, Table, TableEncoder
from nearkin.preprocessing.encoder import warn_of_table_extremes
from nearkin.preprocessing.extreme_warnings import already_checked
from nearkin.preprocessing.state import restore_table, store_table
from nearkin.preprocessing.text_dates import warn_of_text_dates


class InMemoryKNeighborsCV(BaseKNeighborsCV, ComparingEstimator, metaclass=ABCMeta):
    """Scores a grid on a table in memory, then fits an encoder and a kNN model with the best."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    @abstractmethod
    def _training_targets(
        self, y: Array, sample_weight: Floats | None
    ) -> tuple[Array, list[Array], list[TrainingTargets]]:
        """Return `y` in its final shape, each output's classes if it has any, and the targets."""

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every setting by cross-validation, and fit the best one on all rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
            The training rows. A dense table may hold numbers, text, booleans, dates and missing
            values. Under ``metric="precomputed"``, the square matrix of distances between the rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight for each row, which multiplies its vote and its contribution to a score. Rows
            of weight 0 are ignored when scales and categories are learned and folds are drawn.
        groups : array-like of shape (n_samples,), default=None
            Group labels. Rows of one group are never split between training and validation.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._begin_fit()
        names = as_list("metric", self.metric)
        # The unlabeled rows of "geodesic" are a raw table, which is encoded anew in each fold.
        params = dict(self.metric_params or {})
        if "unlabeled" in params:
            params["unlabeled"] = None
        metrics = make_metrics(names, self.p, params)
        table = metric_inputs.read_data(X, metrics)
        self._row_labels = RowLabels.of(X)
        self._begin_comparables(X, len(table))
        (X,) = indexable(X)  # splitters and scorers get the user's own table
        y = check_targets(y, len(table))
        weights = check_sample_weight(sample_weight, len(table))
        y, classes, targets = self._training_targets(y, weights)

        stratify = is_classifier(self) and y.ndim == 1
        folds = make_folds(self.cv, X, y, groups, stratify, self.random_state, weights)
        path = self._make_path(
            names,
            metrics,
            table,
            n_rows=len(y),
            train_sizes=[len(fold.train) for fold in folds or ()],
            classes=classes,
            is_weighted=weights is not None,
        )
        scorer = FoldScorer(path, table, ValidationData(X, y, weights), targets, self.n_jobs)
        best_metric = self._select_best(path, scorer.score_folds(folds))

        self.encoder_ = metric_inputs.new_encoder(table, best_metric, self.best_params_["scaling"])
        with already_checked():
            self._refit(table if isinstance(table, Table) else X, y, weights)
        if isinstance(table, Table):
            for metric in metrics:
                if metric is not best_metric:
                    warn_of_column_order(table, metric, None)
                elif self.encoder_:  # otherwise `model_` has checked the names itself
                    warn_of_column_order(table, metric, self.metric_params)
            warn_of_text_dates(table)
            warn_of_table_extremes(table, weights, self._only_scaler(path.settings))
        if not classes:
            warn_of_extreme_targets(y.reshape(len(y), -1), weights)
        return self

    def _only_scaler(self, settings: list[dict[str, Any]]) -> Scaler | None:
        """Return the fitted scaler, or None if other scalings were tried as well.

        An extreme value may have spoiled those others, so the warning must not rely on this one.
        """
        is_only_one = len({setting["scaling"] for setting in settings}) == 1
        return self.encoder_._encoding.scaler if self.encoder_ and is_only_one else None

    def _refit(self, X: Any, y: Array, sample_weight: Floats | None) -> None:
        """Fit `encoder_` and `model_` on all rows."""
        # `explain` shows the raw rows, since encoding loses rare categories. Their values are
        # copied because they may be the caller's own array.
        self._table = replace(X, values=X.values.copy()) if self.encoder_ else None
        rows = metric_inputs.fit_and_encode(self.encoder_, X, sample_weight) if self.encoder_ else X
        self.model_ = self._new_best_model().fit(rows, y, sample_weight)

    def _call_model(self, method: str, X: Any) -> Any:
        if self.encoder_ is None or X is None:
            return super()._call_model(method, X)
        queries = self.encoder_.transform(X)
        with errors_in_table_cells(self.encoder_._encoding.names, encoder=self.encoder_):
            return super()._call_model(method, queries)

    def _get_state(self) -> State:
        return {
            "encoder": self.encoder_ and store_model(self.encoder_),
            "model": store_model(self.model_),
            "table": self._table and store_table(self._table),
            "results": self.cv_results_,
            "chosen": self.best_index_,
            "n_splits": self.n_splits_,
            **self._get_comparables_state(),
        }

    def _set_state(self, state: Fields) -> None:
        results, best = state.part("results"), state.get("chosen", int)
        n_settings = len(results.items("params", dict))
        results.array("mean_test_score", "f", n_settings, finite=False)
        require(0 <= best < n_settings, "the chosen setting is not among those tried")
        self._set_results(state.get("results", dict), best, state.get("n_splits", int))

        self.model_ = restore_model(state.part("model"), self._model_class)
        self.encoder_ = self._table = None
        is_scaled = self.best_params_.get("scaling") not in (None, "none")
        require(state.has("encoder") or not is_scaled, "the encoder is missing")
        if state.has("encoder"):
            self.encoder_ = encoder = restore_model(state.part("encoder"), TableEncoder)
            widths_agree = len(encoder.sources_) == self.model_.n_features_in_
            require(widths_agree, "the encoder and the training rows differ in width")
            shape = self.model_.n_samples_fit_, encoder.n_features_in_
            self._table = restore_table(state.part("table"), *shape)
        self._set_comparables_state(state)

    def _reference_set(self) -> ReferenceSet:
        reference = self.model_._reference_set()
        if self.encoder_ is None:
            return reference
        assert self._table is not None
        return reference._replace(shown=self._table, sources=self.encoder_.sources_)

    def _comparable_set(self) -> tuple[ReferenceSet, Array]:
        reference, searcher = self._reference_set(), self.model_._searcher
        if self.encoder_ is None and (codebook := searcher.metric.codebook):
            reference = reference._replace(shown=codebook.table(dense(searcher.all_rows())))
        weights = self.model_._training_targets[0].sample_weight
        return reference, np.ones(searcher.n_rows, bool) if weights is None else weights > 0

    def _encode(self, table: Table) -> Array:
        if self.encoder_ is None:
            return self.model_._searcher.metric.codebook.codes(table)
        return self.encoder_._encoding.apply(table, self.encoder_.keep_gaps)

    def _encoded_sources(self) -> Positions:
        return self.encoder_.sources_ if self.encoder_ else np.arange(self.n_features_in_)

    def _predict_encoded(self, rows: Array) -> Floats:
        model, is_valid = self.model_, np.asarray(rows.any(axis=1))
        targets = model._training_targets[0]
        # Two rows of counts can mix to all zeros, from which a divergence is not defined. Such a
        # mixture gets the mean target, as any query does for which no row can vote.
        if is_valid.all() or not model._searcher.metric.invalid_row(rows[~is_valid][:1]):
            is_valid[:] = True
        predictions = np.empty((len(rows), targets.targets.shape[1]))
        if not is_valid.all():
            predictions[:] = np.average(targets.targets, axis=0, weights=targets.sample_weight)
        if is_valid.any():
            model._check_voting()
            with warnings.catch_warnings():  # it would name a mixture as if it were a query
                warnings.simplefilter("ignore", NoNeighborsWarning)
                points = model._searcher.check_queries(rows[is_valid])
                predictions[is_valid] = model._scores(points)[0]
        return predictions

    def _explained_queries(self, X: Any) -> Queries:
        if (encoder := self.encoder_) is None:
            return self.model_._explained_queries(X)
        table = encoder._encoding.read(X, encoder)
        points = encoder._encoding.apply(table, encoder.keep_gaps)
        with errors_in_table_cells(encoder._encoding.names, encoder=encoder):
            self.model_._searcher.check_queries(points)
        return Queries(points, table)

    def _attributions(
        self, X: Any, reference: ReferenceSet, queries: Queries | None, n: int | None
    ) -> Iterator[Attributions]:
        return self.model_._attributions(X, reference, queries, n)

    @property
    @on_snapshot
    def best_estimator_(self) -> Pipeline:
        """A pipeline of ``encoder_`` and ``model_``, both fitted."""
        return Pipeline([("encoder", self.encoder_ or "passthrough"), ("model", self.model_)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = TableEncoder().__sklearn_tags__().input_tags
        tags.input_tags.sparse = True
        listed = self.metric if isinstance(self.metric, list | tuple) else [self.metric]
        tags.input_tags.pairwise = "precomputed" in listed
        return tags
