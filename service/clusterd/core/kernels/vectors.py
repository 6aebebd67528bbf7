"""A SIMD vector type for Numba: LANES floats, held in a few registers of whatever CPU this is.

LLVM does not vectorise "the two smallest distances and their centres" by itself, so kernels say it directly.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = getattr(config, "CPU_FEATURES", None) or binding.get_host_cpu_features().flatten()
# A float32 vector takes two registers.
LANES = 32 if "+avx512f" in FEATURES else 16

# A `shortened` float32 is its bits without the sign, which is 0, and without the lowest 15.
SHORT_SHIFT, SHORT_INFINITY = 15, 0xFF00

Vector = Any
Operation = Callable[..., Any]


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for LANES floats."""

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        super().__init__(f"{scalar}x{LANES}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.scalar).get_value_type(), LANES))


def _instruction(result: Operation) -> Callable[[Operation], Operation]:
    """Turns `emit(builder, *values)` into a function for kernels; `result` maps argument types to its type."""

    def define(emit: Operation) -> Operation:
        def typer(_: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = zip(arguments, cgutils.unpack_tuple(builder, packed[0]), strict=True)
                return emit(builder, *(_unwrapped(context, builder, *pair) for pair in values))

            return result(*arguments)(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__ = emit.__name__
        instruction: Operation = intrinsic(typer)
        return instruction

    return define


def _unwrapped(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


def _like_first(first: Any, *_: Any) -> Any:
    return first


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(data.type.pointee, LANES).as_pointer())


def _broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _width(vector: Any) -> int:
    return 32 if vector.type.element == ir.FloatType() else 64


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    signature = ir.FunctionType(values[0].type, [value.type for value in values])
    full_name = f"llvm.{name}.v{LANES}f{_width(values[0])}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)


def _as_integers(builder: Any, vector: Any, *scalars: Any) -> list[Any]:
    integer = ir.IntType(_width(vector))
    bits = builder.bitcast(vector, ir.VectorType(integer, LANES))
    return [bits, *(_broadcast(builder, builder.trunc(scalar, integer)) for scalar in scalars)]


@_instruction(lambda array, offset: VectorType(array.dtype))
def load(builder: Any, data: Any, offset: Any) -> Any:
    """Loads LANES items of a contiguous array, from a flat offset."""
    return builder.load(_address(builder, data, offset), align=4)


@_instruction(lambda _: types.uint16)
def shortened(builder: Any, single: Any) -> Any:
    """Rounds a float32 of 0 or more down to its exponent and eight more bits."""
    bits = builder.bitcast(single, ir.IntType(32))
    return builder.trunc(builder.lshr(bits, bits.type(SHORT_SHIFT)), ir.IntType(16))


@_instruction(lambda *_: VectorType(types.float32))
def load_shortened(builder: Any, data: Any, offset: Any) -> Any:
    """Loads LANES `shortened` values as float32."""
    shorts = builder.load(_address(builder, data, offset), align=2)
    bits = builder.zext(shorts, ir.VectorType(ir.IntType(32), LANES))
    return builder.bitcast(builder.shl(bits, bits.type([SHORT_SHIFT] * LANES)), ir.VectorType(ir.FloatType(), LANES))


@_instruction(lambda *_: types.void)
def store(builder: Any, data: Any, offset: Any, vector: Any) -> None:
    """Stores a vector in a contiguous array, at a flat offset."""
    builder.store(vector, _address(builder, data, offset), align=4)


@_instruction(lambda values, *_: VectorType(values.dtype))
def gather(builder: Any, values: Any, indices: Any, offset: Any) -> Any:
    """Loads values[indices[offset + lane]] into each lane."""
    vector = ir.Constant(ir.VectorType(values.type.pointee, LANES), ir.Undefined)
    for lane in map(ir.IntType(64), range(LANES)):
        index = builder.load(builder.gep(indices, [builder.add(offset, lane)]))
        vector = builder.insert_element(vector, builder.load(builder.gep(values, [index])), lane)
    return vector


@_instruction(lambda *_: types.void)
def prefetch(builder: Any, data: Any, offset: Any) -> None:
    """Asks for the cache line at a flat offset. An address out of range is harmless."""
    address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[ir.IntType(32)] * 3])
    read, keep_close, is_data = map(ir.IntType(32), (0, 3, 1))
    builder.call(
        cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"),
        [address, read, keep_close, is_data],
    )


@_instruction(VectorType)
def splat(builder: Any, scalar: Any) -> Any:
    """Puts a scalar in every lane."""
    return _broadcast(builder, scalar)


@_instruction(_like_first)
def fill(builder: Any, like: Any, double: Any) -> Any:
    """Puts a float64 in every lane of a vector of the type of `like`."""
    return _broadcast(builder, builder.fptrunc(double, like.type.element))


@_instruction(lambda _: VectorType(types.float32))
def to_single(builder: Any, vector: Any) -> Any:
    """Emits a cast of the lanes to float32."""
    return builder.fptrunc(vector, ir.VectorType(ir.FloatType(), LANES))


@_instruction(_like_first)
def fma(builder: Any, x: Any, y: Any, addend: Any) -> Any:
    """Returns x * y + addend."""
    return _llvm(builder, "fmuladd", x, y, addend)


@_instruction(_like_first)
def add_feature(builder: Any, total: Any, x: Any, coordinate: Any) -> Any:
    """Adds one feature's part of a squared distance: a product in float32, a squared difference in float64."""
    other = _broadcast(builder, coordinate)
    if _width(total) == 64:
        x = other = builder.fsub(x, other)
    return _llvm(builder, "fmuladd", x, other, total)


@_instruction(_like_first)
def sqrt(builder: Any, vector: Any) -> Any:
    """Emits each lane's square root."""
    return _llvm(builder, "sqrt", vector)


@_instruction(_like_first)
def minimum(builder: Any, x: Any, y: Any) -> Any:
    """Gives y where either is NaN, as does `maximum`."""
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


@_instruction(_like_first)
def maximum(builder: Any, x: Any, y: Any) -> Any:
    """Emits the greater of each pair of lanes."""
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@_instruction(lambda *_: types.int64)
def lanes_above(builder: Any, x: Any, y: Any) -> Any:
    """Returns a bit for each lane in which x > y."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", x, y), ir.IntType(LANES)), ir.IntType(64))


@_instruction(_like_first)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """Returns the position of the lowest bit that is set. One must be."""
    return builder.cttz(bits, ir.IntType(1)(1))


@_instruction(_like_first)
def count_bits(builder: Any, bits: Any) -> Any:
    """Emits the count of set bits."""
    return builder.ctpop(bits)


def _fold(builder: Any, vector: Any, combine: Operation) -> Any:
    half = LANES // 2
    while half:
        order = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [lane ^ half for lane in range(LANES)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, order))
        half //= 2
    return builder.extract_element(vector, ir.IntType(32)(0))


@_instruction(lambda vector: vector.scalar)
def lane_sum(builder: Any, vector: Any) -> Any:
    """Emits the sum of all lanes."""
    return _fold(builder, vector, builder.fadd)


@_instruction(lambda vector: vector.scalar)
def lane_min(builder: Any, vector: Any) -> Any:
    """Returns the least of the lanes, none of which may be NaN."""
    return _fold(builder, vector, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


@_instruction(_like_first)
def tagged(builder: Any, vector: Any, mask: Any, tag: Any) -> Any:
    """Writes `tag` into the lowest bits, so that a minimum carries its index along for free."""
    bits, masks, tags = _as_integers(builder, vector, builder.not_(mask), tag)
    return builder.bitcast(builder.or_(builder.and_(bits, masks), tags), vector.type)


@_instruction(lambda *_: types.void)
def store_tags(builder: Any, data: Any, offset: Any, vector: Any, mask: Any) -> None:
    """Stores each lane's tag in an int32 array."""
    tags = builder.trunc(builder.and_(*_as_integers(builder, vector, mask)), ir.VectorType(ir.IntType(32), LANES))
    builder.store(tags, _address(builder, data, offset), align=4)


def _arithmetic(operation: Operation, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda x, y: x if isinstance(x, VectorType) and x == y else None)
    lower_builtin(operation, VectorType, VectorType)(lambda _, builder, __, xy: getattr(builder, instruction)(*xy))


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
