"""The scan's inner loops: a tile of 6 queries against 64 rows of 8-bit codes, held in registers.

Codes are packed in words of 4 or 8 columns. A panel of rows is laid out as [word][row], so that one
load brings the same word of many rows. Queries are laid out as [query][word]. Any six can be the
*members* of a tile, and one word of each is broadcast across a register.

The layout is the same for every SIMD backend. A backend says how wide its registers are, how much
of the tile fits in them, and which instructions combine two registers. It is a type that kernels
take as an argument, so a process can run any backend that its CPU supports.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin._jit.simd import (
    INT32,
    INT64,
    address,
    call_lanewise,
    call_llvm,
    load_at,
    operation,
    repeat,
    store_at,
)

TILE_QUERIES, TILE_ROWS = 6, 64


class Instructions(NamedTuple):
    """The CPU features and instructions of a backend. Generic arithmetic replaces a None."""

    features: frozenset[str]
    register_bits: int
    queries_held: int
    registers_per_query: int
    dot_of_four: str | None = None
    dot_of_two: str | None = None
    widen_pairs: str | None = None
    sum_of_abs_diffs: str | None = None


class Avx512Vnni(NamedTuple):
    """AVX-512 with the VNNI instruction for 8-bit dot products."""


class Avx512(NamedTuple):
    """AVX-512 without VNNI."""


class Avx2(NamedTuple):
    """AVX2, with 256-bit registers."""


class Portable(NamedTuple):
    """Any CPU, with generic 128-bit vectors."""


SimdBackend = Avx512Vnni | Avx512 | Avx2 | Portable

_AVX512 = Instructions(
    frozenset({"avx512f", "avx512bw"}),
    register_bits=512,
    queries_held=6,
    registers_per_query=4,
    dot_of_two="llvm.x86.avx512.pmaddubs.w.512",
    widen_pairs="llvm.x86.avx512.pmaddw.d.512",
    sum_of_abs_diffs="llvm.x86.avx512.psad.bw.512",
)

# Fastest first.
INSTRUCTIONS: dict[type[SimdBackend], Instructions] = {
    Avx512Vnni: _AVX512._replace(
        features=_AVX512.features | {"avx512vnni"}, dot_of_four="llvm.x86.avx512.vpdpbusd.512"
    ),
    Avx512: _AVX512,
    Avx2: Instructions(
        frozenset({"avx2"}),
        register_bits=256,
        queries_held=6,
        registers_per_query=2,
        dot_of_two="llvm.x86.avx2.pmadd.ub.sw",
        widen_pairs="llvm.x86.avx2.pmadd.wd",
        sum_of_abs_diffs="llvm.x86.avx2.psad.bw",
    ),
    Portable: Instructions(frozenset(), register_bits=128, queries_held=2, registers_per_query=4),
}


class _Registers:
    """Emits integer arithmetic on the registers of one backend."""

    def __init__(self, builder: Any, instructions: Instructions) -> None:
        self.builder, self.uses = builder, instructions

    def kind(self, bits: int) -> Any:
        return ir.VectorType(ir.IntType(bits), self.uses.register_bits // bits)

    def view(self, value: Any, bits: int) -> Any:
        return self.builder.bitcast(value, self.kind(bits))

    def constant(self, value: int, bits: int) -> Any:
        return ir.Constant(self.kind(bits), [value] * self.kind(bits).count)

    def halves(self, value: Any, bits: int, signed: bool) -> tuple[Any, Any]:
        """The low and the high half of each lane of `bits` bits, extended to the whole lane."""
        value, half = self.view(value, bits), self.constant(bits // 2, bits)
        shift_down = self.builder.ashr if signed else self.builder.lshr
        return shift_down(self.builder.shl(value, half), half), shift_down(value, half)

    def add(self, total: Any, addend: Any) -> Any:
        bits = addend.type.element.width
        return self.builder.add(self.view(total, bits), addend)

    def diffs(self, query: Any, rows: Any) -> Any:
        larger = call_lanewise(self.builder, "umax", query, rows)
        return self.builder.sub(larger, call_lanewise(self.builder, "umin", query, rows))

    def nibbles(self, value: Any, half: int) -> Any:
        """The low (0) or high (1) four bits of each byte."""
        shifted = self.builder.lshr(self.view(value, 16), self.constant(4 * half, 16))
        return self.view(self.builder.and_(shifted, self.constant(0x0F0F, 16)), 8)

    def add_nibble_products(self, total: Any, query: Any, rows: Any) -> Any:
        return self.add_products(total, rows, query)  # here the rows are the unsigned side

    def add_products(self, total: Any, query: Any, rows: Any) -> Any:
        if self.uses.dot_of_four:
            # Older LLVM declares these bytes as 32-bit lanes. Newer LLVM upgrades such a call.
            operands = (self.view(value, 32) for value in (total, query, rows))
            return call_llvm(self.builder, self.uses.dot_of_four, self.kind(32), *operands)
        if self.uses.dot_of_two:
            pairs = call_llvm(self.builder, self.uses.dot_of_two, self.kind(16), query, rows)
            return self.add(total, pairs)
        factors = zip(self.halves(query, 16, False), self.halves(rows, 16, True), strict=True)
        return self.add(total, self.builder.add(*(self.builder.mul(*pair) for pair in factors)))

    def products(self, total: Any) -> Any:
        if self.uses.dot_of_four:
            return self.view(total, 32)
        if self.uses.widen_pairs:
            operands = self.view(total, 16), self.constant(1, 16)
            return call_llvm(self.builder, self.uses.widen_pairs, self.kind(32), *operands)
        return self.builder.add(*self.halves(total, 32, True))

    def add_abs_diffs(self, total: Any, query: Any, rows: Any) -> Any:
        if self.uses.sum_of_abs_diffs:
            sums = call_llvm(self.builder, self.uses.sum_of_abs_diffs, self.kind(64), query, rows)
        else:
            sums = self.diffs(query, rows)
            for bits in (16, 32):
                sums = self.builder.add(*self.halves(sums, bits, False))
        return self.add(total, sums)

    def summed_abs_diffs(self, total: Any) -> Any:
        if not self.uses.sum_of_abs_diffs:
            total = self.builder.add(*self.halves(total, 64, False))
        return self._narrowed(total)

    def keep_max_abs_diff(self, total: Any, query: Any, rows: Any) -> Any:
        return call_lanewise(self.builder, "umax", self.view(total, 8), self.diffs(query, rows))

    def max_abs_diff(self, total: Any) -> Any:
        for bits in (16, 32, 64):
            low, high = (self.view(half, 8) for half in self.halves(total, bits, False))
            total = call_lanewise(self.builder, "umax", low, high)
        return self._narrowed(total)

    def _narrowed(self, total: Any) -> Any:
        total = self.view(total, 64)
        return self.builder.trunc(total, ir.VectorType(INT32, total.type.count))


class _TileKind(NamedTuple):
    """What a tile computes."""

    step: Callable[..., Any]  # adds one word to a total
    finish: Callable[..., Any]  # widens a total to int32
    has_start: bool = False  # whether each row opens with a word from which its total starts
    has_nibbles: bool = False  # whether a row's byte holds two codes
    n_queries: int = TILE_QUERIES


def _emit_tile(kind: _TileKind, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    step, finish, has_start, has_nibbles, n_queries = kind
    codes_per_byte = 1 + has_nibbles
    backend, rows_type, _, queries_type, members_type, _, _, totals_type = signature.args[:8]
    _, rows, rows_at, queries, members, first_word, words, totals = values[:8]
    registers = _Registers(builder, INSTRUCTIONS[backend.instance_class])
    queries_held, row_registers = registers.uses.queries_held, registers.uses.registers_per_query
    register = registers.kind(8)
    lanes = registers.kind(rows_type.dtype.bitwidth).count
    if n_queries == 1:
        queries_held, row_registers = 1, min(8, TILE_ROWS // lanes)

    def times(value: Any, factor: int) -> Any:
        return builder.mul(value, INT64(factor))

    def ahead(pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = builder.gep(pointer, [INT64(offset) if isinstance(offset, int) else offset])
        return pointer

    row_extent = times(builder.add(words, INT64(int(has_start))), TILE_ROWS)
    rows = address(context, builder, rows_type, rows, rows_at, row_extent)
    members = address(context, builder, members_type, members, INT64(0), INT64(n_queries))
    query_shape = context.make_array(queries_type)(context, builder, queries).shape

    def words_of(member: Any) -> Any:
        start = builder.mul(builder.load(member), builder.extract_value(query_shape, 1))
        return address(
            context,
            builder,
            queries_type,
            queries,
            builder.add(start, first_word),
            times(words, codes_per_byte),
        )

    totals = address(context, builder, totals_type, totals, INT64(0), INT64(n_queries * TILE_ROWS))
    cells = [(query, part) for query in range(queries_held) for part in range(row_registers)]
    held = {cell: cgutils.alloca_once(builder, register) for cell in cells}

    with (
        cgutils.for_range(builder, INT64(TILE_ROWS // (row_registers * lanes))) as row_loop,
        cgutils.for_range(builder, INT64(n_queries // queries_held)) as query_loop,
    ):
        first_row = times(row_loop.index, row_registers * lanes)
        first_query = times(query_loop.index, queries_held)
        starts = [words_of(ahead(members, first_query, query)) for query in range(queries_held)]
        for (_, part), cell in held.items():
            start = ir.Constant(register, None)
            if has_start:
                start = load_at(builder, ahead(rows, first_row, part * lanes), register)
            builder.store(start, cell)

        with cgutils.for_range(builder, words) as word_loop:
            row_words = ahead(rows, first_row, times(word_loop.index, TILE_ROWS))
            for half in range(codes_per_byte):
                row_codes = [
                    load_at(
                        builder, ahead(row_words, has_start * TILE_ROWS + part * lanes), register
                    )
                    for part in range(row_registers)
                ]
                if has_nibbles:
                    row_codes = [registers.nibbles(each, half) for each in row_codes]
                for (query, part), cell in held.items():
                    word = ahead(starts[query], times(word_loop.index, codes_per_byte), half)
                    repeated = registers.view(repeat(builder, builder.load(word), lanes), 8)
                    total = step(registers, builder.load(cell), repeated, row_codes[part])
                    builder.store(registers.view(total, 8), cell)

        def write_out(adds: bool) -> None:
            corner = ahead(totals, first_row, times(first_query, TILE_ROWS))
            for (query, part), cell in held.items():
                target = ahead(corner, query * TILE_ROWS + part * lanes)
                total = finish(registers, builder.load(cell))
                if adds:
                    total = builder.add(total, load_at(builder, target, total.type))
                store_at(builder, target, total)

        with builder.if_else(values[8]) as (adding, replacing):
            with adding:
                write_out(True)
            with replacing:
                write_out(False)
    return context.get_dummy_value()


def _tile(kind: _TileKind) -> Any:
    @operation
    def tile(
        _: Any,
        backend: Any,
        rows: Any,
        rows_at: Any,
        queries: Any,
        members: Any,
        first_word: Any,
        words: Any,
        totals: Any,
        adds: Any,
    ) -> Any:
        """Compare `words` words of a panel with those of the `members`, into totals[query, row].

        With `adds`, the result is added to the totals. Otherwise it replaces them.
        """
        index = types.int64
        arguments = backend, rows, index, queries, members, index, index, totals, types.boolean
        return types.void(*arguments), partial(_emit_tile, kind)

    return tile


# Dot products of unsigned query bytes and signed row bytes, in int32 words of four columns. Each
# row opens with one more word, from which its sum starts.
#
# VNNI sums in 32 bits. The other backends keep two 16-bit sums for a row, for columns 0, 1 and
# columns 2, 3 of each word, and the start word holds both starts. These sums may wrap around on the
# way, but each must end within 16 bits, and so must every sum of two neighbouring products.
dot_tile = _tile(_TileKind(_Registers.add_products, _Registers.products, has_start=True))

# Dot products of signed query bytes and unsigned 4-bit row codes, with the same 16-bit sums. The
# low halves of a row word's bytes meet one query word, and the high halves meet the next.
_NIBBLES = _TileKind(_Registers.add_nibble_products, _Registers.products, has_nibbles=True)
nibble_tile, nibble_tile_of_one = _tile(_NIBBLES), _tile(_NIBBLES._replace(n_queries=1))

# The sum, and the largest, of |query byte - row byte|, in int64 words of eight unsigned columns.
abs_diff_sum_tile = _tile(_TileKind(_Registers.add_abs_diffs, _Registers.summed_abs_diffs))
abs_diff_max_tile = _tile(_TileKind(_Registers.keep_max_abs_diff, _Registers.max_abs_diff))
