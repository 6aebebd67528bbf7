"""Dot products of 8-bit codes, in the best instruction that the processor has.

A tile holds LANES vectors, one to a lane, in 32-bit words of DEPTH features. x86 multiplies unsigned bytes by signed
ones, so a row's codes are stored plus OFFSET, and each segment of a tile opens with a word that takes it out again.

    VNNI      adds four products to a 32-bit sum in one instruction
    AVX2      adds two products to a 16-bit sum in two; sums may wrap around, as long as a segment's total fits
    others    hold the same codes in float32, one to a word

All three are exact, so all give the same products.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clusterd.core.kernels.tiles import GROUP
from clusterd.core.kernels.vectors import FEATURES, LANES, VectorType

_WIDEST = LANES == 32
HAS_BYTES = ("+avx512bw" if _WIDEST else "+avx2") in FEATURES
HAS_VNNI = HAS_BYTES and ("+avx512vnni" in FEATURES or ("+avxvnni" in FEATURES and not _WIDEST))

# Two products of a code and a code plus this still fit in 16 bits.
LARGEST_CODE = 90
# The features of a segment, which go into two 16-bit sums by turns of two. The codes of either half may be this long.
SEGMENT, LONGEST_HALF = 128, 181

DEPTH, OFFSET = (4, LARGEST_CODE) if HAS_BYTES else (1, 0)
Code, SignedCode, Word = (np.uint8, np.int8, np.int32) if HAS_BYTES else (np.float32, np.float32, np.float32)
SEGMENT_WORDS = SEGMENT // DEPTH

_REGISTER = LANES // 2  # in words
_INDEX = ir.IntType(64)
_SINGLES = ir.VectorType(ir.FloatType(), _REGISTER)
_INTEGERS = ir.VectorType(ir.IntType(32), _REGISTER)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * _REGISTER)
_BYTES = ir.VectorType(ir.IntType(8), 4 * _REGISTER)
_SUMS = _INTEGERS if HAS_VNNI else _SHORTS if HAS_BYTES else _SINGLES


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), values)


def _multiply_add(builder: Any, sums: Any, row: Any, column: Any) -> Any:
    """Adds the products of one word of a row, which is in every lane, and one word of each of the tile's vectors."""
    if not HAS_BYTES:
        return _call(builder, f"fmuladd.v{_REGISTER}f32", _SINGLES, row, column, sums)
    operand = _INTEGERS if HAS_VNNI and binding.llvm_version_info < (22,) else _BYTES
    operands = builder.bitcast(row, operand), builder.bitcast(column, operand)
    if HAS_VNNI:
        return _call(builder, f"x86.avx512.vpdpbusd.{32 * _REGISTER}", _INTEGERS, sums, *operands)
    name = "x86.avx512.pmaddubs.w.512" if _WIDEST else "x86.avx2.pmadd.ub.sw"
    sums = builder.add(sums, _call(builder, name, _SHORTS, *operands))
    # An empty barrier. Else LLVM loads all rows' words first, and runs out of registers.
    return builder.asm(ir.FunctionType(_SHORTS, [_SHORTS]), "", "=v,0,~{memory}", [sums], side_effect=True)


def _as_singles(builder: Any, sums: Any) -> Any:
    if sums.type == _SHORTS:
        name = "x86.avx512.pmaddw.d.512" if _WIDEST else "x86.avx2.pmadd.wd"
        sums = _call(builder, name, _INTEGERS, sums, _SHORTS([1] * _SHORTS.count))
    return builder.sitofp(sums, _SINGLES) if HAS_BYTES else sums


def _shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def _emit_segment(builder: Any, tile: Any, rows: list[Any], words: Any) -> list[Any]:
    """`tile` points at a segment's opening word, and each of `rows` at its first word in that segment."""
    register = ir.VectorType(tile.type.pointee, _REGISTER)

    def halves(word: Any) -> list[Any]:
        start = builder.bitcast(builder.gep(tile, [builder.mul(word, _INDEX(LANES))]), register.as_pointer())
        return [builder.load(builder.gep(start, [_INDEX(half)]), align=4) for half in (0, 1)]

    opening = [builder.bitcast(half, _SUMS) for half in halves(_INDEX(0))]
    cells = [[cgutils.alloca_once_value(builder, half) for half in opening] for _ in rows]
    with cgutils.for_range(builder, words) as loop:
        columns = halves(builder.add(loop.index, _INDEX(1)))
        for row, pair in zip(rows, cells, strict=True):
            word = builder.load(builder.gep(row, [loop.index]))
            first = builder.insert_element(register(ir.Undefined), word, _INDEX(0))
            everywhere = _shuffled(builder, first, first, [0] * _REGISTER)
            for cell, column in zip(pair, columns, strict=True):
                builder.store(_multiply_add(builder, builder.load(cell), everywhere, column), cell)

    singles = [[_as_singles(builder, builder.load(cell)) for cell in pair] for pair in cells]
    return [_shuffled(builder, low, high, list(range(LANES))) for low, high in singles]


@intrinsic  # type: ignore[untyped-decorator]
def segment_products(_: Any, tile: Any, codes: Any, first_row: Any, segment: Any) -> Any:
    """Returns GROUP vectors: over one segment, the products of rows `first_row` onwards with the tile's vectors.

    `tile` is (segments + words, LANES) and `codes` (rows, words * DEPTH); both are contiguous.
    """
    result = types.UniTuple(VectorType(types.float32), GROUP)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tile_data = context.make_array(tile)(context, builder, values[0]).data
        array = context.make_array(codes)(context, builder, values[1])
        width = builder.udiv(builder.extract_value(array.shape, 1), _INDEX(DEPTH))
        start = builder.mul(values[3], _INDEX(SEGMENT_WORDS))
        left = builder.sub(width, start)
        words = builder.select(builder.icmp_signed("<", left, _INDEX(SEGMENT_WORDS)), left, _INDEX(SEGMENT_WORDS))

        data = builder.gep(builder.bitcast(array.data, tile_data.type), [start])
        rows = [builder.gep(data, [builder.mul(builder.add(values[2], _INDEX(r)), width)]) for r in range(GROUP)]
        opening = builder.gep(tile_data, [builder.mul(values[3], _INDEX((SEGMENT_WORDS + 1) * LANES))])
        return context.make_tuple(builder, result, _emit_segment(builder, opening, rows, words))

    return result(tile, codes, types.intp, types.intp), generate
