"""Fits a `TableEncoder` on blocks of rows, with the result that one machine gets.

Columns are encoded independently. So each task joins a few whole columns and runs the usual fit on
them, which keeps exact quantiles, the commonest categories and every rounding as they are.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from nearkin._jit.threads import chunk_slices
from nearkin._typing import Floats, Positions
from nearkin.distributed.cluster import in_order, submit
from nearkin.distributed.data.blocks import Blocks, Origin, joined, rows_named
from nearkin.distributed.worker_warnings import forward_warnings
from nearkin.preprocessing import TableEncoder, read_table
from nearkin.preprocessing.encoder import warn_of_extreme_cells
from nearkin.preprocessing.encoding import Encoding
from nearkin.preprocessing.extremes import already_checked, in_fold
from nearkin.preprocessing.scaling import Scaler

_VALUES_PER_TASK = 1 << 24


def check_blocks(rows: Blocks) -> int:
    """Name the first cell that no table may hold. Returns the number of columns."""
    return in_order(rows.client, rows.map(_width, rows.origins))[0]


def fit_encoder(
    rows: Blocks,
    width: int,
    encoder: TableEncoder,
    weighted_marks: Blocks | None,
    warns: bool,
) -> TableEncoder:
    """A fitted encoder like this one. With `warns`, extreme cells are pointed out."""
    weights = weighted_marks and submit(rows.client, _weights, *weighted_marks.futures)
    positions = rows.positions() if warns else None
    fits = [
        submit(
            rows.client,
            _fitted,
            encoder.get_params(),
            columns,
            weights,
            positions,
            *rows.map(_columns, [columns] * len(rows.futures)),
        )
        for columns in chunk_slices(width, _VALUES_PER_TASK // rows.n_rows)
    ]
    return _side_by_side(in_order(rows.client, fits))


def _width(block: Any, origin: Origin) -> int:
    with rows_named(origin):
        return read_table(block).shape[1]


def _columns(block: Any, columns: slice) -> Any:
    return getattr(block, "iloc", block)[:, columns].copy()


def _weights(*marks: Floats) -> Floats:
    return np.concatenate([block[:, -1] for block in marks])


def _fitted(
    params: dict[str, Any],
    columns: slice,
    weights: Floats | None,
    positions: Positions | None,
    *blocks: Any,
) -> TableEncoder:
    forward_warnings()
    table, encoder = read_table(joined(*blocks)), TableEncoder(**params)
    with already_checked():
        encoder.fit(table if weights is None else table.take(np.flatnonzero(weights)))
    if positions is not None:
        table = replace(table, names=table.names or tuple(range(columns.start, columns.stop)))
        with in_fold(positions, set()):
            warn_of_extreme_cells(table, weights, encoder._encoding.scaler)
    return encoder


def _side_by_side(encoders: list[TableEncoder]) -> TableEncoder:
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
        np.concatenate([part.marks_missing for part in parts]),
        parts[0].mismatch,
    )
    whole.n_features_in_ = starts[-1]
    if all(hasattr(each, "feature_names_in_") for each in encoders):
        whole.feature_names_in_ = np.concatenate([each.feature_names_in_ for each in encoders])
    return whole
