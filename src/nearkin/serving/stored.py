"""An index's contents as plain values, for a model file or a pickle.

Each segment keeps its codes, so that opening does not compute them again. One that has removed rows
is first built again without them, since its codes also derive from those.
"""

from typing import Any

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.metrics import Metric
from nearkin.metrics.hamming_bits import HammingBitsMetric
from nearkin.search.validation import MAX_ROWS, check_in_place
from nearkin.serving.contents import Contents
from nearkin.serving.ids import MAX_ID, check_new_ids, checked_ids, id_after, is_consecutive
from nearkin.serving.segments import build_segment
from nearkin.serving.vectors import NUMBER_TYPES

_BIT_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.uint32, np.uint64)))


def store_contents(contents: Contents, threads: int) -> State:
    contents = contents.compacted(threads)
    ids, template = contents.ids[: contents.n_rows], contents.template
    return {
        "width": None if template is None else template.shape[1],
        "value_type": None if template is None else template.dtype.name,
        "segments": [
            {"rows": segment.take(slice(None)), "codes": segment.searched.search_index.get_codes()}
            for segment in contents.segments
        ],
        "ids": range(int(ids[0]), int(ids[-1]) + 1) if len(ids) and is_consecutive(ids) else ids,
        "next_id": contents.next_id,
        "learned": contents.metric.fitted_arrays or None,
    }


def restore_contents(state: Fields, metric: Metric, threads: int) -> Contents:
    """Rebuild what `store_contents` returned. The vectors are not copied."""
    metric = metric.with_fitted_arrays(state.get("learned", dict | None) or {})
    stored = [Fields(segment) for segment in state.items("segments", dict)]
    types = _BIT_TYPES if isinstance(metric, HammingBitsMetric) else NUMBER_TYPES
    template, tables = None, []
    if stored or state.has("width"):
        width, type_name = state.get("width", int), state.get("value_type", str)
        require(width > 0, "'width' is not positive")
        require(type_name in [dtype.name for dtype in types], "'value_type' is not known")
        template = np.empty((0, width), type_name)
        tables = [segment.array("rows", "iuf", None, width, finite=False) for segment in stored]
        for rows in tables:
            is_right = rows.dtype == template.dtype if types is _BIT_TYPES else rows.dtype in types
            require(is_right, "'rows' holds values of the wrong type")

    ids, next_id = _restore_ids(state, sum(map(len, tables))), state.get("next_id", int)
    require(id_after(ids, 0) <= next_id <= MAX_ID + 1, "'next_id' is out of range")
    segments, start = [], 0
    for segment, rows in zip(stored, tables, strict=True):
        rows = np.require(rows, requirements=["C", "A"])
        if types is not _BIT_TYPES:
            check_in_place(rows, metric, threads)
        codes = segment.part("codes") if segment.has("codes") else None
        segments.append(build_segment(rows, ids[start : start + len(rows)], metric, threads, codes))
        start += len(rows)
    return Contents(metric, template, segments, ids, next_id)


def _restore_ids(state: Fields, n_rows: int) -> Array:
    stored = state.get("ids", range | np.ndarray)
    require(len(stored) == n_rows <= MAX_ROWS, "'ids' does not have one id for each row")
    if isinstance(stored, range):
        require(stored.step == 1 and stored.stop <= MAX_ID + 1, "'ids' is a wrong range")
        return np.arange(n_rows, dtype=np.int64) + np.int64(stored.start)
    ids = checked_ids(stored)[0]
    check_new_ids(ids, n_rows)
    return ids.astype(object if stored.dtype == object else ids.dtype)


def with_plain_arrays(value: Any) -> Any:
    """A state whose arrays are of NumPy's own class. joblib hands large ones over as `memmap`."""
    if isinstance(value, dict):
        return {name: with_plain_arrays(item) for name, item in value.items()}
    if isinstance(value, list):
        return [with_plain_arrays(item) for item in value]
    return np.asarray(value) if isinstance(value, np.ndarray) else value
