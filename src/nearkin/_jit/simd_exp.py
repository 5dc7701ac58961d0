"""The exponential of a vector. LLVM's own calls the C library once for each lane.

With k = round(x / ln 2) and r = x - k ln 2, exp(x) is 2 ** k * exp(r). As |r| <= ln(2) / 2, the
Taylor series up to r ** 13 is exact to rounding, and 2 ** k is written straight into the exponent.
"""

import math
from typing import Any

from llvmlite import ir

from nearkin._jit.simd import INT32, INT64, call_lanewise, operation, repeat

# Results stay normal numbers. Below this range they are 0, and above it that of its end.
_LOWEST, _HIGHEST = -700.0, 700.0
# The first part of ln 2 has so few bits that its product with k is exact.
_LN2_HEAD, _LN2_TAIL = 0.693359375, -2.1219444005469058e-4
# Adding this rounds to an integer, and leaves it in the lowest bits with the exponent's bias.
_ROUNDER = 1.5 * 2**52 + 1023


@operation
def exponential(_: Any, vector: Any) -> Any:
    """exp in each lane, within a few ulps for arguments from -700 to 700. NaN stays NaN."""

    def generate(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        def constant(value: float) -> Any:
            return ir.Constant(values[0].type, [value] * vector.lanes)

        def fused(*operands: Any) -> Any:
            return call_lanewise(builder, "fmuladd", *operands)

        is_low = builder.fcmp_ordered("<", values[0], constant(_LOWEST))
        is_high = builder.fcmp_ordered(">", values[0], constant(_HIGHEST))
        x = builder.select(is_low, constant(_LOWEST), values[0])
        x = builder.select(is_high, constant(_HIGHEST), x)
        shifted = fused(x, constant(1 / math.log(2)), constant(_ROUNDER))
        k = builder.fsub(shifted, constant(_ROUNDER))
        rest = fused(k, constant(-_LN2_TAIL), fused(k, constant(-_LN2_HEAD), x))
        # Even and odd powers apart, which halves the chain of steps that wait for each other.
        square = builder.fmul(rest, rest)
        even, odd = (constant(1 / math.factorial(power)) for power in (12, 13))
        for power in range(10, 0, -2):
            even = fused(even, square, constant(1 / math.factorial(power)))
            odd = fused(odd, square, constant(1 / math.factorial(power + 1)))
        series = builder.fadd(fused(fused(odd, rest, even), square, rest), constant(1.0))
        bits = builder.bitcast(shifted, ir.VectorType(INT64, vector.lanes))
        scale = builder.bitcast(builder.shl(bits, repeat(builder, INT64(52), vector.lanes)), x.type)
        return builder.select(is_low, constant(0.0), builder.fmul(series, scale))

    return vector(vector), generate


@operation
def exponential32(_: Any, vector: Any) -> Any:
    """exp in each float32 lane, within a few ulps for arguments from -16 to 0."""

    def generate(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        def constant(value: float) -> Any:
            return ir.Constant(values[0].type, [value] * vector.lanes)

        def fused(*operands: Any) -> Any:
            return call_lanewise(builder, "fmuladd", *operands)

        rounder = constant(1.5 * 2**23 + 127)
        shifted = fused(values[0], constant(1 / math.log(2)), rounder)
        rest = fused(builder.fsub(shifted, rounder), constant(-math.log(2)), values[0])
        series = constant(1 / math.factorial(6))
        for power in range(5, -1, -1):
            series = fused(series, rest, constant(1 / math.factorial(power)))
        bits = builder.bitcast(shifted, ir.VectorType(INT32, vector.lanes))
        scale = builder.shl(bits, repeat(builder, INT32(23), vector.lanes))
        return builder.fmul(series, builder.bitcast(scale, series.type))

    return vector(vector), generate
