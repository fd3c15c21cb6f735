"""Moving lanes to and from arrays.

They run along an array's last axis, which must be contiguous. A whole-number index on another axis is the caller's to
keep within the array, as everywhere in Numba.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .lanes import FLOAT, FLOATS, INT, INTS, LANES, LANES_TYPE, call, instruction, larger, repeat, shuffle, smaller


class _Place:
    """An array and an index into it, as the first arguments of an instruction give them."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> None:
        self.builder, array = builder, context.make_array(signature.args[0])(context, builder, values[0])
        self.shape, self._strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))
        self._strides[-1] = cgutils.intp_t(4)
        self.index = [
            value if kind == LANES_TYPE else context.cast(builder, value, kind, types.intp)
            for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
        ]
        self._data = builder.bitcast(array.data, cgutils.voidptr_t)

    def pointer(self, index: Sequence[ir.Value], kind: ir.Type = FLOAT) -> ir.Value:
        """To the element that the whole numbers among the index lead to."""
        pointer = self._data
        for value, stride in zip(index, self._strides, strict=False):
            if value.type != FLOATS:
                pointer = self.builder.gep(pointer, [self.builder.mul(value, stride)])
        return self.builder.bitcast(pointer, kind.as_pointer())

    def fits(self) -> ir.Value:
        start, compare = self.index[-1], self.builder.icmp_signed
        end = self.builder.add(start, start.type(LANES))
        return self.builder.and_(compare(">=", start, start.type(0)), compare("<=", end, self.shape[-1]))

    def masks(self) -> tuple[ir.Value, ir.Value]:
        """The lanes within the last axis, and those before it."""
        builder = self.builder
        start, length = (repeat(builder, builder.trunc(value, INT)) for value in (self.index[-1], self.shape[-1]))
        places = builder.add(start, INTS([*range(LANES)]))
        return builder.icmp_unsigned("<", places, length), builder.icmp_signed("<", places, INTS(None))

    def gather(self, element: ir.Type, lanes: range) -> ir.Value:
        builder, offsets = self.builder, INTS(None)
        for value, length, stride in zip(self.index, self.shape, self._strides, strict=True):
            if value.type == FLOATS:
                last = repeat(builder, builder.sitofp(builder.sub(length, length.type(1)), FLOAT))
                whole = builder.fptosi(smaller(builder, larger(builder, value, FLOATS(None)), last), INTS)
                step = builder.trunc(builder.ashr(stride, stride.type(2)), INT)
                offsets = builder.add(offsets, builder.mul(whole, repeat(builder, step)))
        start, result = self.pointer(self.index), ir.VectorType(element, len(lanes))(ir.Undefined)
        for place, lane in enumerate(lanes):
            pointer = builder.gep(start, [builder.extract_element(offsets, INT(lane))])
            value = builder.load(builder.bitcast(pointer, element.as_pointer()), align=4, typ=element)
            result = builder.insert_element(result, value, INT(place))
        return result


@instruction
def load(context: Any, array: types.Array, index: types.BaseTuple) -> Any:
    """The values from an index onwards. Beyond the ends of the last axis, they repeat."""

    def lower(context: Any, builder: ir.IRBuilder, *arguments: Any) -> ir.Value:
        place, result = _Place(context, builder, *arguments), cgutils.alloca_once(builder, FLOATS)
        pointer, last = place.pointer(place.index, FLOATS), builder.sub(place.shape[-1], cgutils.intp_t(1))
        with builder.if_else(place.fits(), likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=4), result)
            with part:
                within, before = place.masks()
                ends = (builder.load(place.pointer(place.index[:-1] + end)) for end in ([], [last]))
                edges = builder.select(before, *(repeat(builder, end) for end in ends))
                builder.store(call(builder, "masked.load.v16f32.p0", FLOATS, pointer, INT(4), within, edges), result)
        return builder.load(result)

    return LANES_TYPE(array, index), lower


@instruction
def store(context: Any, array: types.Array, index: types.BaseTuple, value: types.Type) -> Any:
    """Write from an index onwards, as far as the last axis goes."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> None:
        place = _Place(context, builder, signature, values)
        pointer = place.pointer(place.index, FLOATS)
        with builder.if_else(place.fits(), likely=True) as (whole, part):
            with whole:
                builder.store(values[2], pointer, align=4)
            with part:
                call(builder, "masked.store.v16f32.p0", ir.VoidType(), values[2], pointer, INT(4), place.masks()[0])

    return types.void(array, index, LANES_TYPE), lower


@instruction
def peek(context: Any, array: types.Array, index: types.BaseTuple) -> Any:
    """`load` for the innermost loops, where the caller vouches for the last axis too."""

    def lower(context: Any, builder: ir.IRBuilder, *arguments: Any) -> ir.Value:
        place = _Place(context, builder, *arguments)
        return builder.load(place.pointer(place.index, FLOATS), align=4)

    return LANES_TYPE(array, index), lower


@instruction
def poke(context: Any, array: types.Array, index: types.BaseTuple, value: types.Type) -> Any:
    """`store`, on the terms of `peek`."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> None:
        place = _Place(context, builder, signature, values)
        builder.store(values[2], place.pointer(place.index, FLOATS), align=4)

    return types.void(array, index, LANES_TYPE), lower


@instruction
def prefetch(context: Any, array: types.Array, index: types.BaseTuple) -> Any:
    """Start to bring a place into the cache. It may lie anywhere."""

    def lower(context: Any, builder: ir.IRBuilder, *arguments: Any) -> None:
        place = _Place(context, builder, *arguments)
        call(builder, "prefetch.p0", ir.VoidType(), place.pointer(place.index), INT(0), INT(2), INT(1))

    return types.void(array, index), lower


@instruction
def gather(context: Any, array: types.Array, index: types.BaseTuple) -> Any:
    """The values at an index that has lanes in it. Those are rounded down and kept within the array, even if NaN."""

    def lower(context: Any, builder: ir.IRBuilder, *arguments: Any) -> ir.Value:
        return _Place(context, builder, *arguments).gather(FLOAT, range(LANES))

    return LANES_TYPE(array, index), lower


@instruction
def gather_pairs(context: Any, array: types.Array, index: types.BaseTuple) -> Any:
    """`gather` values and, for the same cost, the next ones along the last axis, which the caller vouches for."""

    def lower(context: Any, builder: ir.IRBuilder, *arguments: Any) -> ir.Value:
        place, halves = _Place(context, builder, *arguments), (range(LANES // 2), range(LANES // 2, LANES))
        a, b = (builder.bitcast(place.gather(ir.DoubleType(), half), FLOATS) for half in halves)
        return cgutils.pack_array(builder, [shuffle(builder, a, b, range(odd, 2 * LANES, 2)) for odd in (0, 1)])

    return types.UniTuple(LANES_TYPE, 2)(array, index), lower
