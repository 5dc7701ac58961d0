"""The VNNI path with its one special instruction spelt out, for CPUs that lack it."""

from typing import NamedTuple

from llvmlite import ir

from nearkin._jit import int8_tiles, simd
from nearkin._jit.cache import KernelCache


class EmulatedVnni(NamedTuple):
    pass


def _call_or_emulate(builder, name, result, *arguments):
    if name != "vpdpbusd":
        return simd.call_llvm(builder, name, result, *arguments)
    total, *words = arguments
    as_bytes = ir.VectorType(ir.IntType(8), 4 * total.type.count)
    unsigned, signed = (builder.bitcast(each, as_bytes) for each in words)
    wide = ir.VectorType(simd.INT32, unsigned.type.count)
    products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
    for byte in range(4):
        lanes = list(range(byte, wide.count, 4))
        total = builder.add(total, simd.shuffle(builder, products, products, lanes))
    return total


def install(monkeypatch):
    real = int8_tiles.INSTRUCTIONS[int8_tiles.Avx512Vnni]
    emulated = real._replace(dot_of_four="vpdpbusd", sum_of_abs_diffs=None)
    monkeypatch.setitem(int8_tiles.INSTRUCTIONS, EmulatedVnni, emulated)
    monkeypatch.setattr(int8_tiles, "call_llvm", _call_or_emulate)
    monkeypatch.setattr(KernelCache, "save_overload", lambda *_: None)
    return EmulatedVnni()
