"""Vector instructions for numba.

A *tile* is a run of floats held in registers, as a few vectors of LANES floats. LLVM lowers each
vector to what the processor has: one AVX-512 register, two of AVX2 or four of NEON. Offsets count
elements from the start of a C-contiguous array, and are not checked.

The model's rows are float16. numba has no such arrays, so kernels are given their `bits`, which
`load` widens and `store` rounds.
"""

import contextlib
import mmap
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from line_spark.kernels.float16 import compiles_with, narrow, widen

LANES = 16
_MOST_VECTORS = 4  # in a tile, so that a sample's seven tiles fit in the registers
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_INT = ir.IntType(32)

Lowered = tuple[Any, Any]
intrinsic: Any = extending.intrinsic  # its own annotations count the typing context as an argument


def has_wide_registers() -> bool:
    """Whether numba compiles for AVX-512, whose registers hold four times as much as the others'."""
    return compiles_with("avx512f")


def padded(dim: int) -> int:
    """The width of a row in memory: a whole number of equal tiles."""
    vectors = -(-dim // LANES)
    tiles = -(-vectors // _MOST_VECTORS)
    return tiles * -(-vectors // tiles) * LANES


def tiling(width: int) -> tuple[int, int]:
    """The tiles in a padded row, and the vectors in each."""
    tiles = -(-width // (LANES * _MOST_VECTORS))
    return tiles, width // (LANES * tiles)


def aligned_zeros(rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    """A matrix on cache-line boundaries, and on huge pages where the system has them."""
    memory = mmap.mmap(-1, max(rows * width * np.dtype(dtype).itemsize, 1), flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, rows * width).reshape(rows, width)


def bits(halves: np.ndarray) -> np.ndarray:
    return halves.view(np.uint16)


class Tile(types.Type):
    def __init__(self, vectors: int) -> None:
        self.vectors = vectors
        super().__init__(name=f"Tile{vectors}")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(_VECTOR, tile.vectors))


def address_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address named by an intrinsic's first two arguments, an array and an offset."""
    data = args[0]
    if isinstance(signature.args[0], types.Array):
        data = context.make_array(signature.args[0])(context, builder, data).data
    return builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _slots(builder: Any, address: Any, count: int, kind: Any = _VECTOR) -> list[Any]:
    first = builder.bitcast(address, kind.as_pointer())
    return [builder.gep(first, [_INT(index)]) for index in range(count)]


def _split(builder: Any, tile: Any) -> list[Any]:
    return [builder.extract_value(tile, index) for index in range(tile.type.count)]


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, LANES), lanes))


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _all(value: float) -> Any:
    return _VECTOR([value] * LANES)


def _fused(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    flags = ("contract",)
    return builder.fadd(builder.fmul(left, right, flags=flags), addend, flags=flags)


@intrinsic
def registers(_: Any, tiles: Any, shape: Any) -> Lowered:
    """Room for len(tiles) tiles, which LLVM keeps in registers as far as they fit."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(_VECTOR, len(tiles) * len(shape)))
        return builder.bitcast(room, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(tiles, shape), lower


@intrinsic
def load(_: Any, array: Any, offset: Any, shape: Any) -> Lowered:
    """The tile at array[offset:], of len(shape) vectors."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _HALVES if array.dtype == types.uint16 else _VECTOR
        slots = _slots(builder, address_of(context, builder, signature, args), len(shape), kind)
        vectors = [builder.load(slot, align=2) for slot in slots]
        if kind is _HALVES:
            vectors = [widen(builder, vector) for vector in vectors]
        return cgutils.pack_array(builder, vectors)

    return Tile(len(shape))(array, offset, shape), lower


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Lowered:
    """array.flat[offset], without the handling of negative indices that slows an inner loop."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, signature, args))

    return array.dtype(array, offset), lower


@intrinsic
def store(_: Any, array: Any, offset: Any, tile: Any) -> Lowered:
    """Write a tile to array[offset:]."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = _HALVES if array.dtype == types.uint16 else _VECTOR
        slots = _slots(builder, address_of(context, builder, signature, args), tile.vectors, kind)
        for vector, slot in zip(_split(builder, args[2]), slots, strict=True):
            builder.store(narrow(builder, vector) if kind is _HALVES else vector, slot, align=2)

    return types.void(array, offset, tile), lower


@intrinsic
def to_float(_: Any, value: Any) -> Lowered:
    """One element of some rows, as a float32."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if value != types.uint16:
            return context.cast(builder, args[0], value, types.float32)
        return widen(builder, args[0])

    return types.float32(value), lower


@intrinsic
def rounded_for(_: Any, array: Any, value: Any) -> Lowered:
    """A float32 as an element of these rows."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array.dtype != types.uint16:
            return args[1]
        return narrow(builder, args[1])

    return array.dtype(array, types.float32), lower


@intrinsic
def scale(_: Any, factor: Any, tile: Any) -> Lowered:
    """factor * tile."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = _splat(builder, args[0])
        scaled = [builder.fmul(factors, vector) for vector in _split(builder, args[1])]
        return cgutils.pack_array(builder, scaled)

    return tile(types.float32, tile), lower


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, tile: Any) -> Lowered:
    """total + factor * tile."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = _splat(builder, args[1])
        pairs = zip(_split(builder, args[2]), _split(builder, args[0]), strict=True)
        return cgutils.pack_array(builder, [_fused(builder, factors, *pair) for pair in pairs])

    return tile(tile, types.float32, tile), lower


@intrinsic
def lane_dot(_: Any, left: Any, right: Any) -> Lowered:
    """One vector whose lanes add up to the dot product of two tiles."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, *rest = zip(_split(builder, args[0]), _split(builder, args[1]), strict=True)
        total = builder.fmul(*first)
        for pair in rest:
            total = _fused(builder, pair[0], pair[1], total)
        return cgutils.pack_array(builder, [total])

    return Tile(1)(left, right), lower


@intrinsic
def are_less(_: Any, left: Any, right: Any) -> Lowered:
    """One vector, with 1 where left < right and 0 elsewhere."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        less = builder.fcmp_ordered("<", *_split(builder, args[0]), *_split(builder, args[1]))
        return cgutils.pack_array(builder, [builder.select(less, _all(1.0), _all(0.0))])

    return left(left, right), lower


@intrinsic
def lane_sum(_: Any, tile: Any) -> Lowered:
    """The sum of one vector's lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (sums,) = _split(builder, args[0])
        for distance in (8, 4, 2, 1):
            others = [lane ^ distance for lane in range(LANES)]
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, others))
        return builder.extract_element(sums, _INT(0))

    return types.float32(tile), lower


@intrinsic
def row_sums(_: Any, array: Any, offset: Any) -> Lowered:
    """One vector of the row sums of the LANES x LANES matrix at array[offset:]."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slots = _slots(builder, address_of(context, builder, signature, args), LANES)
        rows = [builder.load(slot, align=4) for slot in slots]
        even, odd = list(range(0, 2 * LANES, 2)), list(range(1, 2 * LANES, 2))
        while len(rows) > 1:
            rows = [
                builder.fadd(_shuffle(builder, a, b, even), _shuffle(builder, a, b, odd))
                for a, b in zip(rows[::2], rows[1::2], strict=True)
            ]
        return cgutils.pack_array(builder, rows)

    return Tile(1)(array, offset), lower


@intrinsic
def sigmoid(_: Any, tile: Any) -> Lowered:
    """The logistic function of one vector, within 1e-5, from exp(x) = exp(x / 32) ** 32."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = _split(builder, args[0])
        for comparison, bound in ((">", 16.0), ("<", -16.0)):
            x = builder.select(builder.fcmp_ordered(comparison, x, _all(bound)), _all(bound), x)
        x = builder.fmul(x, _all(-1 / 32))
        power = _all(1 / 24)
        for coefficient in (1 / 6, 1 / 2, 1.0, 1.0):
            power = _fused(builder, power, x, _all(coefficient))
        for _ in range(5):
            power = builder.fmul(power, power)
        result = builder.fdiv(_all(1.0), builder.fadd(_all(1.0), power))
        return cgutils.pack_array(builder, [result])

    return tile(tile), lower


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Lowered:
    """Start loading the cache line of array[offset]."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(address_of(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, offset), lower
