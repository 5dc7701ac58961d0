"""A short vector as a value in kernels, for any CPU.

A vector has a fixed number of lanes, whatever the CPU: LLVM spreads it over as many registers as
it takes. On floats, ``+ - * / **``, ``abs``, ``min``, ``max`` and `math`'s ``sqrt``, ``sin``,
``cos`` and ``asin`` work lane by lane, as strictly as on scalars, and a scalar operand is repeated
in every lane. So one function can serve scalars and vectors, and gives the same bits for both.
Comparisons give a vector of booleans, for `where`.

Offsets count elements from the start of a C-contiguous array, whatever its shape.
"""

import itertools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

INT32, INT64 = ir.IntType(32), ir.IntType(64)

SORTED_LANES = 8


class Vector(types.Type):
    """The Numba type of a vector with a fixed number of lanes."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}x{lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba to hold a `Vector` as an LLVM vector."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def operation(typer: Callable[..., Any]) -> Any:
    """Define an operation from a function of Numba types that returns (result type, emitter)."""
    return intrinsic(prefer_literal=True)(typer)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def call_lanewise(builder: Any, name: str, *arguments: Any) -> Any:
    """Call one of LLVM's generic functions whose operands and result are of one vector type."""
    kind = arguments[0].type
    return call_llvm(
        builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *arguments
    )


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    picks = ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, picks)


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
    return shuffle(builder, builder.insert_element(blank, scalar, INT32(0)), blank, [0] * lanes)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, extent: Any) -> Any:
    """Point at `extent` elements of an array. NUMBA_BOUNDSCHECK=1 checks both ends."""
    if kind.layout != "C":
        raise TypeError(f"vector operations need a C-contiguous array, not {kind}")
    parts = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK:
        for end in (offset, builder.add(offset, builder.sub(extent, INT64(1)))):
            cgutils.do_boundscheck(context, builder, end, parts.nitems)
    return builder.gep(parts.data, [offset])


def load_at(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def store_at(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def converted(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    if not isinstance(source, Vector):
        return repeat(builder, context.cast(builder, value, source, target.dtype), target.lanes)
    if source == target:
        return value
    before, after = source.dtype, target.dtype
    grows = after.bitwidth > before.bitwidth
    if isinstance(before, types.Float) and isinstance(after, types.Float):
        name = "fpext" if grows else "fptrunc"
    elif isinstance(before, types.Float):
        name = "fptosi"
    elif isinstance(after, types.Float):
        name = "sitofp" if before.signed else "uitofp"
    else:
        name = ("sext" if before.signed else "zext") if grows else "trunc"
    return getattr(builder, name)(value, context.get_value_type(target))


def _lanewise(emit: Callable[..., Any], operands: tuple[Any, ...], result: Any = None) -> Any:
    """Type an operation whose operands all take the type of the first vector among them."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(converted(context, builder, *pair, vector) for pair in pairs))

    return (result or vector)(*map(types.unliteral, operands)), generate


@operation
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` consecutive elements, where `lanes` is a constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = address(context, builder, array, values[0], values[1], INT64(vector.lanes))
        return load_at(builder, start, context.get_value_type(vector))

    return vector(array, types.int64, lanes), generate


@operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write the lanes to consecutive elements, converted to the array's type."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = address(context, builder, array, values[0], values[1], INT64(vector.lanes))
        target = Vector(array.dtype, vector.lanes)
        store_at(builder, start, converted(context, builder, values[2], vector, target))
        return context.get_dummy_value()

    return types.void(array, types.int64, vector), generate


@operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element towards the CPU. An offset beyond the array is harmless."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        for_reading, second_level, as_data = INT32(0), INT32(2), INT32(1)
        hints = for_reading, second_level, as_data
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@operation
def zeros(_: Any, dtype: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(dtype.instance_type, lanes.literal_value)
    return vector(dtype, lanes), lambda context, *_: context.get_constant_null(vector)


@operation
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    target = Vector(dtype.instance_type, vector.lanes)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return converted(context, builder, values[0], vector, target)

    return target(vector, dtype), generate


@operation
def lane(_: Any, vector: Any, position: Any) -> Any:
    """The value in one lane."""

    def generate(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.int64), generate


@operation
def rounded(_: Any, vector: Any) -> Any:
    """Each lane rounded to the nearest whole number, as a float."""
    return _lanewise(lambda builder, value: call_lanewise(builder, "rint", value), (vector,))


@operation
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, fused where the CPU can. A distance may use only exact products."""
    return _lanewise(
        lambda builder, *values: call_lanewise(builder, "fmuladd", *values), (left, right, addend)
    )


@operation
def not_above(_: Any, left: Any, right: Any) -> Any:
    """A bit mask whose bit i is set unless left[i] > right[i]. So it is set for NaN."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        flags = builder.fcmp_unordered("<=", left, right)
        return builder.zext(builder.bitcast(flags, ir.IntType(left.type.count)), INT64)

    return _lanewise(emit, (left, right), types.int64)


@operation
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """In each lane, one of two float64 values."""
    result = Vector(types.float64, condition.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(converted(context, builder, *p, result) for p in pairs))

    return result(condition, types.unliteral(chosen), types.unliteral(otherwise)), generate


@operation
def split_exponent(_: Any, vector: Any) -> Any:
    """Write normal, positive float64 values as m * 2 ** e, with m from sqrt(1/2) to sqrt(2)."""
    result = types.UniTuple(vector, 2)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        floats, words = values[0].type, ir.VectorType(INT64, vector.lanes)
        bits, shift = builder.bitcast(values[0], words), repeat(builder, INT64(52), vector.lanes)
        root_of_half = repeat(builder, INT64(0x3FE6A09E667F3BCD), vector.lanes)
        exponent = builder.ashr(builder.sub(bits, root_of_half), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), floats)
        short = builder.trunc(exponent, ir.VectorType(INT32, vector.lanes))  # AVX2 converts these
        return context.make_tuple(builder, result, [mantissa, builder.sitofp(short, floats)])

    return result(vector), generate


@operation
def bit_count(_: Any, word: Any) -> Any:
    def generate(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), generate


@operation
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit set. ``word &= word - 1`` clears that bit."""

    def generate(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@operation
def insert_in_order(_: Any, keys: Any, tags: Any, key: Any, tag: Any) -> Any:
    """Insert into a list sorted by (float64 key, int64 tag), dropping its last entry.

    Its length is a multiple of `SORTED_LANES`. There is no branch to mispredict, and an entry that
    ranks after all others changes nothing.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        length = context.make_array(keys)(context, builder, values[0]).nitems
        starts = [address(context, builder, keys, values[0], INT64(0), length)]
        starts += [address(context, builder, tags, values[1], INT64(0), length)]
        new = [repeat(builder, value, SORTED_LANES) for value in values[2:]]
        carried = [cgutils.alloca_once_value(builder, value) for value in new]
        moved_up = list(range(SORTED_LANES - 1, 2 * SORTED_LANES - 1))
        with cgutils.for_range(builder, builder.udiv(length, INT64(SORTED_LANES))) as loop:
            offset = builder.mul(loop.index, INT64(SORTED_LANES))
            pointers = [builder.gep(start, [offset]) for start in starts]
            old = [
                load_at(builder, *pair)
                for pair in zip(pointers, [v.type for v in new], strict=True)
            ]
            wins_tie = builder.and_(
                builder.fcmp_ordered("==", new[0], old[0]), builder.icmp_signed("<", new[1], old[1])
            )
            gives_way = builder.or_(builder.fcmp_ordered("<", new[0], old[0]), wins_tie)
            for pointer, before, fresh, carry in zip(pointers, old, new, carried, strict=True):
                # What each lane would hand on: itself if it gives way, else the new entry.
                handed_on = builder.select(gives_way, before, fresh)
                received = shuffle(builder, builder.load(carry), handed_on, moved_up)
                store_at(builder, pointer, builder.select(gives_way, received, before))
                builder.store(handed_on, carry)
        return context.get_dummy_value()

    return types.void(keys, tags, types.float64, types.int64), generate


def _define_operator(
    function: Any, arity: int, emit: Callable[..., Any], compares: bool = False
) -> None:
    """Teach Numba an operator, emitted in place: an overload would compile a function for it."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, operands: tuple[Any, ...], _: Any) -> Any:
            vectors = [operand for operand in operands if isinstance(operand, Vector)]
            if not vectors or len(operands) != arity:
                return None
            result = Vector(types.boolean, vectors[0].lanes) if compares else None
            return _lanewise(emit, operands, result)[0]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(emit, signature.args)[1](context, builder, signature, values)

    for operands in itertools.product((Vector, types.Number), repeat=arity):
        if Vector in operands:
            lower_builtin(function, *operands)(lower)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


for _function, _emit in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.imul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
    operator.pow: lambda builder, *values: call_lanewise(builder, "pow", *values),
    max: _larger,
    min: _smaller,
}.items():
    _define_operator(_function, 2, _emit)


def _call(name: str, builder: Any, value: Any) -> Any:
    return call_lanewise(builder, name, value)


def _compare(sign: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(sign, left, right)


_define_operator(abs, 1, partial(_call, "fabs"))
for _function in (math.sqrt, math.sin, math.cos, math.asin):
    _define_operator(_function, 1, partial(_call, _function.__name__))
for _function, _sign in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    _define_operator(_function, 2, partial(_compare, _sign), compares=True)
