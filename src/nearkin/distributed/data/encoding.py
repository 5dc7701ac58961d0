"""Fits a `TableEncoder` on blocks of rows, with the result that one machine gets.

Columns are encoded independently. So each task joins a few whole columns and runs the usual fit on
them, which keeps exact quantiles, the commonest categories and every rounding as they are.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Floats, Positions
from nearkin.distributed.cluster import gather_in_order, submit
from nearkin.distributed.data.blocks import Blocks, RowIds, concat_blocks, errors_in_table_rows
from nearkin.distributed.data.targets import ShardedTargets
from nearkin.distributed.worker_warnings import forward_warnings
from nearkin.metrics import Metric
from nearkin.model_selection.metric_inputs import new_encoder, resolve_scaling
from nearkin.preprocessing import Table, TableEncoder, read_table
from nearkin.preprocessing.encoder import warn_of_table_extremes
from nearkin.preprocessing.encoding import Encoding
from nearkin.preprocessing.extreme_warnings import already_checked, in_fold
from nearkin.preprocessing.scaling import Scaler
from nearkin.preprocessing.text_dates import warn_of_text_dates

_VALUES_PER_TASK = 1 << 24

# Stands for a Dask table where all that matters is that the data is a raw table, and not points.
ANY_TABLE = Table(np.empty((0, 0)), (), {}, None)


def check_blocks(rows: Blocks) -> int:
    """Return the number of columns, or raise an error for the first cell that is invalid."""
    return gather_in_order(rows.client, rows.map(_width, rows.row_ids))[0]


class EncoderCache:
    """Fits encoders on `rows`, a table of `width` columns, once for each kind of encoding.

    Rows to which `targets` gives a weight of 0 are left out. Extreme values cause a warning, unless
    the rows are only a fold of the table.
    """

    def __init__(
        self, rows: Blocks, width: int, targets: ShardedTargets | None = None, is_fold: bool = False
    ) -> None:
        self.rows, self.width, self._targets, self._is_fold = rows, width, targets, is_fold
        self._fitted: dict[tuple[str | None, bool], TableEncoder] = {}

    def get(self, metric: Metric, scaling: Any) -> TableEncoder:
        """Return the fitted encoder for this distance and scaling, which may be "auto"."""
        encoder = new_encoder(ANY_TABLE, metric, resolve_scaling(scaling, metric, ANY_TABLE))
        assert encoder is not None
        if (key := (encoder.scaling, encoder.keep_gaps)) not in self._fitted:
            self._fitted[key] = self._fit(encoder.get_params())
        return self._fitted[key]

    def _fit(self, params: dict[str, Any]) -> TableEncoder:
        rows, client = self.rows, self.rows.client
        weights = self._targets and self._targets.sample_weight()
        row_ids = None if self._is_fold else rows.all_row_ids()
        fits = []
        for columns in chunk_slices(self.width, _VALUES_PER_TASK // rows.n_rows):
            blocks = rows.map(_columns, columns=columns)
            fits.append(submit(client, _fit_columns, params, columns, weights, row_ids, *blocks))
        return _join_encoders(gather_in_order(client, fits))


def _width(block: Any, row_ids: RowIds) -> int:
    with errors_in_table_rows(row_ids):
        return read_table(block).shape[1]


def _columns(block: Any, columns: slice) -> Any:
    return getattr(block, "iloc", block)[:, columns].copy()


def _fit_columns(
    params: dict[str, Any],
    columns: slice,
    weights: Floats | None,
    row_ids: Positions | None,
    *blocks: Any,
) -> TableEncoder:
    """Fit an encoder on some whole columns. Given `row_ids`, also warn of extreme values."""
    forward_warnings()
    table, encoder = read_table(concat_blocks(*blocks)), TableEncoder(**params)
    with already_checked():
        encoder.fit(table if weights is None else table.take(np.flatnonzero(weights)))
    if row_ids is not None:
        table = replace(table, names=table.names or tuple(range(columns.start, columns.stop)))
        with in_fold(row_ids, set()):
            warn_of_text_dates(table)
            warn_of_table_extremes(table, weights, encoder._encoding.scaler)
    return encoder


def _join_encoders(encoders: list[TableEncoder]) -> TableEncoder:
    """Return one encoder for the columns of all `encoders`, in order."""
    parts = [each._encoding for each in encoders]
    starts = np.cumsum([0, *(len(part.kinds) for part in parts)]).tolist()
    scales = ([getattr(part.scaler, field.name) for part in parts] for field in fields(Scaler))
    whole = TableEncoder(**encoders[0].get_params())
    whole._encoding = Encoding(
        parts[0].names and tuple(name for part in parts for name in part.names or ()),
        tuple(kind for part in parts for kind in part.kinds),
        {
            start + column: categories
            for start, part in zip(starts, parts, strict=False)
            for column, categories in part.categories.items()
        },
        Scaler(*map(np.concatenate, scales)),
        np.concatenate([part.has_missing_indicator for part in parts]),
        parts[0].mismatch,
    )
    whole._never_negative = np.hstack([np.asarray(each._never_negative) for each in encoders])
    whole.n_features_in_ = starts[-1]
    if all(hasattr(each, "feature_names_in_") for each in encoders):
        whole.feature_names_in_ = np.concatenate([each.feature_names_in_ for each in encoders])
    return whole
