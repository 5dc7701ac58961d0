"""Fits the estimators on a raw table whose `Blocks` are already on a cluster.

The command line reads a folder of Parquet files straight into blocks, without a Dask collection.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from nearkin._typing import Array, Positions
from nearkin.distributed.cluster import submit
from nearkin.distributed.data.block_reader import BlockReader
from nearkin.distributed.data.blocks import Blocks
from nearkin.distributed.data.encoding import EncoderCache
from nearkin.distributed.data.targets import ShardedTargets, scatter_targets
from nearkin.distributed.knn_cv import (
    KNeighborsClassifierCV,
    KNeighborsRegressorCV,
    ShardedKNeighborsCV,
)
from nearkin.distributed.search.queries import stream_batches
from nearkin.distributed.unsupervised import NearestNeighbors
from nearkin.evaluation.predictions import Predictions, predict_once
from nearkin.model_selection.metric_inputs import encoded_params
from nearkin.preprocessing import TableEncoder
from nearkin.storage.folder_model import FolderModel

_TUNED = {"classification": KNeighborsClassifierCV, "regression": KNeighborsRegressorCV}


class HoldoutPredictions(NamedTuple):
    """Three predictions for the held-out rows."""

    held_out: Predictions  # by the model that was tuned and fitted without them
    training: Predictions  # by the final model, which has seen them
    constant: Predictions  # the commonest class or the mean of the other rows


def new_tuned_model(task: str, **params: Any) -> ShardedKNeighborsCV:
    """Return an unfitted tuned estimator for `task`, with its parameters checked."""
    model = _TUNED[task](**params)
    model._begin_fit()
    return model


def tune_with_holdout(
    model: ShardedKNeighborsCV, rows: Blocks, width: int, targets: ShardedTargets, test: Positions
) -> HoldoutPredictions:
    """Tune `model` without the rows at the ascending positions `test`, and predict those rows.

    The model is then left fitted on all rows, with the setting that it chose without them. `width`
    is the number of columns.
    """
    train = submit(rows.client, _all_but, test, rows.n_rows)
    queries = rows.take(submit(rows.client, np.copy, test))
    train_targets = targets.take(train)
    best_metric = model._tune(
        EncoderCache(rows.take(train), width, train_targets, is_fold=True), train_targets, None
    )
    classes = targets.summary.classes[0] if is_classifier(model) else None
    held_out = predict_once(model, queries, classes)
    del model.model_  # frees the workers' memory
    encoder = EncoderCache(rows, width, targets).get(best_metric, model.best_params_["scaling"])
    model._refit(encoder, rows, targets)
    constant = np.full(len(test), train_targets.summary.constant_prediction())
    return HoldoutPredictions(held_out, Predictions(model.predict(queries)), Predictions(constant))


def restore_tuned_model(saved: FolderModel, rows: Blocks, y: Blocks) -> ShardedKNeighborsCV:
    """Index the rows of a saved model again, with the setting and the encoder that it holds."""
    model = _TUNED[saved.task](
        metric=saved.best_params_["metric"], p=saved.p, metric_params=saved.metric_params
    )
    model.best_params_ = saved.best_params_
    model._refit(saved.encoder_, rows, scatter_targets(model, rows, y))
    return model


def index_table(
    rows: Blocks, encoder: TableEncoder, metric: Any, p: float, metric_params: dict[str, Any] | None
) -> NearestNeighbors:
    """Return a search over `rows` that encodes them, and its queries, with a fitted `encoder`."""
    params = encoded_params(metric, metric_params, encoder)
    model = NearestNeighbors(metric=metric, p=p, metric_params=params)
    model._build(rows, BlockReader(encoder, model._begin_fit()), None)
    return model


def training_neighbors(model: NearestNeighbors, k: int) -> Iterator[list[Array]]:
    """Yield the distances and positions of ``model.kneighbors(None, k)``, a batch at a time."""
    search, add_tasks = model._search_tasks(k, leave_one_out=True)
    return (future.result().arrays for future in stream_batches(search, None, add_tasks))


def _all_but(positions: Positions, count: int) -> Positions:
    return np.delete(np.arange(count), positions)
