"""A served scan's codes in a file, so that it opens without encoding its rows again.

The codes only save time. A release that lays them out differently raises `_VERSION`, and a reader
that meets another version, or codes for another kind of CPU, encodes the rows again.
"""

from typing import Any

import numpy as np

from nearkin._jit.compile import read_only
from nearkin._jit.int8_tiles import TILE_ROWS, SimdBackend
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.metrics.cosine import CosineMetric, CosineReranker
from nearkin.metrics.inner_product import InnerProductMetric, ProductReranker
from nearkin.metrics.norms import Euclidean
from nearkin.metrics.rerankers import NormReranker, Reranker
from nearkin.search.indexes.scan.first_pass import GROUP, N_TERMS, NO_FIRST_PASS, FirstPass
from nearkin.search.indexes.scan.quantizers.base import Packed
from nearkin.search.indexes.scan.quantizers.dot import DotQuantizer
from nearkin.search.indexes.scan.quantizers.dot_bounds import EuclideanBound, ProductBound
from nearkin.search.mapped import Rows

DotDistance = Euclidean | CosineMetric | InnerProductMetric

_VERSION = 2


def bound_class(distance: DotDistance) -> Any:
    return ProductBound if isinstance(distance, InnerProductMetric) else EuclideanBound


def store_codes(reranker: Reranker, quantizer: DotQuantizer, first_pass: FirstPass) -> State:
    """Arrays are stored as tables, which a reader can leave in a memory map."""
    codes = quantizer.codes
    state = {
        "version": _VERSION,
        "is_narrow": quantizer.is_narrow,
        "bound": codes.bound._asdict(),
        "words": codes.by_row.words[:, :, 0],
        "terms": codes.by_row.bound_terms[:, :, 0],
    }
    if isinstance(reranker, CosineReranker):
        state |= {"largest": reranker.largest[:, None], "shrink": reranker.shrink[:, None]}
    if first_pass is not NO_FIRST_PASS:
        state["first_pass"] = {
            name: value.reshape(len(value), -1) if np.ndim(value) else value
            for name, value in first_pass._asdict().items()
        }
    return state


def restore_codes(
    state: Fields, rows: Rows, distance: DotDistance, backend: SimdBackend | None
) -> tuple[Reranker, DotQuantizer, FirstPass] | None:
    """Return the parts of a scan, or None if these codes do not suit this release and CPU."""
    if state.get("version", int) != _VERSION:
        return None
    (n_rows, width), stored, kind = rows.shape, state.part("bound"), bound_class(distance)
    center = np.array(stored.array("center", "f", width), np.float64)
    bound = kind(center, *(stored.get(name, float) for name in kind._fields[1:]))
    quantizer = DotQuantizer(bound, backend)
    if state.get("is_narrow", bool) != quantizer.is_narrow:
        return None
    words, terms = quantizer.shapes_by_row(n_rows)
    quantizer.adopt(
        Packed(_array(state, "words", np.int32, words), _array(state, "terms", np.float32, terms))
    )
    reranker: Reranker
    if isinstance(distance, CosineMetric):
        reranker = CosineReranker(
            _array(state, "largest", np.result_type(rows.dtype, np.float32).type, (n_rows,)),
            _array(state, "shrink", np.float64, (n_rows,)),
        )
    else:
        reranker = NormReranker(distance) if isinstance(distance, Euclidean) else ProductReranker()
    has_first_pass = state.has("first_pass")
    first_pass = (
        _restore_first_pass(state.part("first_pass"), rows.shape)
        if has_first_pass
        else NO_FIRST_PASS
    )
    return reranker, quantizer, first_pass


def _restore_first_pass(state: Fields, shape: tuple[int, ...]) -> FirstPass:
    count, n_panels = len(state.get("weights", np.ndarray)), -(-shape[0] // TILE_ROWS)
    require(count % GROUP == 0, "the first pass has a wrong number of directions")
    return FirstPass(
        _array(state, "directions", np.float32, (count // GROUP, shape[1], GROUP)),
        _array(state, "weights", np.float32, (count,)),
        _array(state, "words", np.int32, (n_panels, count // 8, TILE_ROWS)),
        _array(state, "terms", np.float32, (n_panels, N_TERMS, TILE_ROWS)),
        state.get("rounding", float),
        state.get("max_code_norm", float),
    )


def _array(state: Fields, name: str, dtype: type, shape: tuple[int, ...]) -> Array:
    """A stored table in its own shape, which is checked since kernels trust it."""
    table = state.array(name, "if", shape[0], int(np.prod(shape[1:])), finite=False)
    require(table.dtype == dtype, f"{name!r} holds values of the wrong type")
    return read_only(table.reshape(shape))
