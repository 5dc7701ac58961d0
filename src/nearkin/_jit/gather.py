"""SIMD operations on eight rows that lie anywhere in a table, with a lane for each row.

Rows may be float64, float32, float16, int8 or uint8. Numba has no float16, so kernels get those
rows as uint16, from `kernel_rows`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin._jit.compile import inlined, read_only
from nearkin._jit.int8_tiles import INSTRUCTIONS
from nearkin._jit.simd import (
    INT32,
    INT64,
    Vector,
    address,
    converted,
    load_at,
    operation,
    prefetch,
    repeat,
    shuffle,
)
from nearkin._typing import Array, Positions

GATHERED_ROWS, GATHERED_COLUMNS = 8, 4
MAX_DOT_BYTES = 32  # `dot_picked` reads a row in steps of up to this many bytes
ROW_BYTES_PREFETCHED = 2048  # beyond these, the CPU has seen the pattern and fetches by itself
LEADING_BYTES = 128  # of a row: those that `prefetch_next_rows` leaves to its caller
_BYTES_PER_LINE = 64


def kernel_rows(rows: Array) -> Array:
    """Rows as kernels take them."""
    return read_only(rows.view(np.uint16) if rows.dtype == np.float16 else rows)


@operation
def item_bytes(_: Any, array: Any) -> Any:
    """An array's `itemsize` as a constant, which Numba's own is not."""
    return types.int64(array), lambda *_: INT64(array.dtype.bitwidth // 8)


@inlined
def prefetch_row(rows: Array, row: int, max_bytes: int) -> None:
    first, step = row * rows.shape[1], _BYTES_PER_LINE // item_bytes(rows)
    length = min(rows.shape[1], max_bytes // item_bytes(rows))
    for at in range(first, first + length, step):
        prefetch(rows, at)
    prefetch(rows, first + length - 1)  # a row seldom starts where a line of the cache does


@inlined
def prefetch_next_rows(rows: Array, picks: Positions, column: int) -> None:
    """Prefetch a little of the rows ``picks[8:16]``. Call it at each `gather_columns`.

    Asking for whole rows at once would fill the CPU's queue of loads, and stop its arithmetic.
    """
    if len(picks) < 2 * GATHERED_ROWS:
        return
    ahead, count = column + LEADING_BYTES // item_bytes(rows), max(1, item_bytes(rows) // 2)
    first = GATHERED_ROWS + (column >> 2) * count % GATHERED_ROWS
    for pick in range(count):
        prefetch(rows, picks[np.uint64(first + pick)] * rows.shape[1] + ahead)


def _as_floats(context: Any, builder: Any, values: Any, dtype: Any) -> tuple[Any, Vector]:
    """Stored values as floats. Those of one or two bytes become float32."""
    stored, floats = Vector(dtype, values.type.count), Vector(types.float32, values.type.count)
    if dtype != types.uint16:
        target = floats if dtype.bitwidth == 8 else stored
        return converted(context, builder, values, stored, target), target
    # LLVM's own conversion calls a library on some CPUs. This moves the bits into a float32, and
    # corrects the exponent's bias by a product.
    words = builder.sext(values, ir.VectorType(INT32, floats.lanes))
    moved = builder.shl(words, repeat(builder, INT32(13), floats.lanes))
    bits = builder.and_(moved, repeat(builder, INT32(0x8FFFE000 - 2**32), floats.lanes))
    bias = repeat(builder, ir.FloatType()(2.0**112), floats.lanes)
    return builder.fmul(builder.bitcast(bits, bias.type), bias), floats


@operation
def stored_value(_: Any, value: Any) -> Any:
    """One value of a row, as a float64."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        floats, kind = _as_floats(context, builder, repeat(builder, values[0], 1), value)
        scalar = builder.extract_element(floats, INT32(0))
        return context.cast(builder, scalar, kind.dtype, types.float64)

    return types.float64(value), generate


@operation
def load_values(_: Any, rows: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` consecutive values of a row, as float64. `lanes` is a constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = Vector(types.float64, lanes.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = address(context, builder, rows, values[0], values[1], INT64(result.lanes))
        stored = load_at(builder, start, context.get_value_type(Vector(rows.dtype, result.lanes)))
        return converted(
            context, builder, *_as_floats(context, builder, stored, rows.dtype), result
        )

    return result(rows, types.int64, lanes), generate


def _row_starts(
    context: Any, builder: Any, kinds: Any, values: Any, column: Any, extent: Any
) -> Any:
    """Point at a column of each picked row. `kinds` and `values` begin with the rows and picks."""
    shape = context.make_array(kinds[0])(context, builder, values[0]).shape
    width = builder.extract_value(shape, 1)
    picks = address(context, builder, kinds[1], values[1], INT64(0), INT64(GATHERED_ROWS))
    rows = (builder.load(builder.gep(picks, [INT64(at)])) for at in range(GATHERED_ROWS))
    offsets = [builder.add(builder.mul(row, width), column) for row in rows]
    return [address(context, builder, kinds[0], values[0], offset, extent) for offset in offsets]


def _transposed(builder: Any, pieces: list[Any]) -> list[Any]:
    """Turn eight vectors of four lanes into four vectors of eight."""

    def both(pair: list[Any], *orders: list[int]) -> list[Any]:
        return [shuffle(builder, pair[0], pair[1], order) for order in orders]

    # Rows i and i + 4 side by side, then a 4 x 4 transpose within each half.
    joined = [shuffle(builder, pieces[i], pieces[i + 4], list(range(8))) for i in range(4)]
    singles = [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]
    doubles = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
    top, bottom = both(joined[:2], *singles), both(joined[2:], *singles)
    even, odd = both([top[0], bottom[0]], *doubles), both([top[1], bottom[1]], *doubles)
    return [even[0], odd[0], even[1], odd[1]]


def _gather(rows: Any, picks: Any, dtype: Any) -> Any:
    vector = Vector(dtype, GATHERED_ROWS)
    result = types.UniTuple(vector, GATHERED_COLUMNS)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        extent, piece = INT64(GATHERED_COLUMNS), Vector(rows.dtype, GATHERED_COLUMNS)
        pieces = []
        for start in _row_starts(context, builder, signature.args, values, values[2], extent):
            stored = load_at(builder, start, context.get_value_type(piece))
            floats, kind = _as_floats(context, builder, stored, rows.dtype)
            pieces.append(floats)
        source = Vector(kind.dtype, GATHERED_ROWS)
        columns = [
            converted(context, builder, each, source, vector)
            for each in _transposed(builder, pieces)
        ]
        return context.make_tuple(builder, result, columns)

    return result(rows, picks, types.int64), generate


@operation
def gather_columns(_: Any, rows: Any, picks: Any, column: Any) -> Any:
    """Four float64 vectors: lane i of vector j is rows[picks[i], column + j], for eight picks.

    Short loads and a transpose in registers are several times faster than a gather instruction.
    """
    return _gather(rows, picks, types.float64)


@operation
def gather_column(_: Any, rows: Any, picks: Any, column: Any) -> Any:
    """One float64 vector, for the columns that are left over after `gather_columns`."""
    result = Vector(types.float64, GATHERED_ROWS)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = context.get_constant_null(Vector(rows.dtype, GATHERED_ROWS))
        starts = _row_starts(context, builder, signature.args, values, values[2], INT64(1))
        for at, start in enumerate(starts):
            stored = builder.insert_element(stored, builder.load(start), INT32(at))
        return converted(
            context, builder, *_as_floats(context, builder, stored, rows.dtype), result
        )

    return result(rows, picks, types.int64), generate


@operation
def gather_words(_: Any, rows: Any, picks: Any, column: Any) -> Any:
    """As `gather_columns`, for int32 or float32 rows, whose values keep their type."""
    return _gather(rows, picks, rows.dtype)


@operation
def dot_picked(_: Any, backend: Any, rows: Any, picks: Any, query: Any) -> Any:
    """The int32 dot products of an int16 query with eight picked rows of int8 codes.

    The rows come as int32 words. The query's length is a multiple of `MAX_DOT_BYTES`, and it holds
    zeros where that reaches into the next row.
    """
    step = max(16, INSTRUCTIONS[backend.instance_class].register_bits // 16)
    products, sums = ir.VectorType(INT32, step), ir.VectorType(INT32, step // 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def add_pairs(first: Any, second: Any, count: int) -> Any:
            halves = (shuffle(builder, first, second, list(range(at, count, 2))) for at in (0, 1))
            return builder.add(*halves)

        length = context.make_array(query)(context, builder, values[3]).nitems
        codes = address(context, builder, query, values[3], INT64(0), length)
        n_words = builder.udiv(length, INT64(4))
        starts = _row_starts(context, builder, signature.args[1:], values[1:], INT64(0), n_words)
        totals = [cgutils.alloca_once(builder, sums) for _ in starts]
        for total in totals:
            builder.store(sums(None), total)
        # LLVM turns each sum of two neighbouring products into one instruction.
        with cgutils.for_range(builder, builder.udiv(length, INT64(step))) as loop:
            at = builder.gep(codes, [builder.mul(loop.index, INT64(step))])
            factors = builder.sext(
                load_at(builder, at, ir.VectorType(ir.IntType(16), step)), products
            )
            for start, total in zip(starts, totals, strict=True):
                at = builder.gep(start, [builder.mul(loop.index, INT64(step // 4))])
                row = builder.sext(
                    load_at(builder, at, ir.VectorType(ir.IntType(8), step)), products
                )
                product = builder.mul(row, factors)
                builder.store(
                    builder.add(builder.load(total), add_pairs(product, product, step)), total
                )
        parts = [builder.load(total) for total in totals]
        while len(parts) > 1:
            parts = [add_pairs(parts[at], parts[at + 1], step) for at in range(0, len(parts), 2)]
        return (
            parts[0] if sums.count == GATHERED_ROWS else add_pairs(parts[0], parts[0], sums.count)
        )

    return Vector(types.int32, GATHERED_ROWS)(backend, rows, picks, query), generate
