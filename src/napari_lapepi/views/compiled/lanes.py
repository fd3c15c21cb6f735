"""A Numba type for sixteen float32 values at once, which LLVM maps to whatever vector registers the CPU has.

Lanes do arithmetic with each other and with numbers. Numba's own vectorizer gives up on most of these loops.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

LANES = 16
Lanes: TypeAlias = Any
"""It exists only in compiled code."""

FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)


class _LanesType(types.Type):
    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


LANES_TYPE = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels, from one that takes the arguments' types and gives the signature and the code."""
    return intrinsic(prefer_literal=True)(definition)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, order: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, INTS(list(order)))


def repeat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INT(0))
    return shuffle(builder, vector, vector, [0] * LANES)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value, **options: Any) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def larger(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """The second where either is NaN, as in `smaller`."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def smaller(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def _total(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return call(builder, "vector.reduce.fadd.v16f32", FLOAT, FLOAT(-0.0), value, fastmath=["reassoc"])


@lower_cast(types.Number, _LanesType)
def _from_number(context: Any, builder: ir.IRBuilder, source: types.Type, target: types.Type, value: Any) -> Any:
    return repeat(builder, context.cast(builder, value, source, types.float32))


def _extend(function: Callable[..., Any], emit: Callable[..., ir.Value]) -> None:
    """Let one of Python's own functions take lanes."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> ir.Value:
        typed = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, value, kind, LANES_TYPE) for value, kind in typed))

    def result(first: types.Type, second: types.Type | None = None) -> types.Type | None:
        return LANES_TYPE if LANES_TYPE in (first, second) else None

    type_callable(function)(lambda context: result)
    for kinds in ([_LanesType], [_LanesType] * 2, [_LanesType, types.Number], [types.Number, _LanesType]):
        lower_builtin(function, *kinds)(lower)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _extend(
            getattr(operator, _prefix + _name),
            lambda builder, a, b, code=_code: getattr(builder, code)(a, b, flags=["contract"]),
        )
_extend(operator.neg, ir.IRBuilder.fneg)
_extend(abs, lambda builder, value: call(builder, "fabs.v16f32", FLOATS, value))


def _operation(result: types.Type, emit: Callable[..., Any]) -> Any:
    """A function of lanes, or of numbers that stand for them."""

    def typed(context: Any, *values: types.Type) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, packed: Sequence[ir.Value]) -> ir.Value:
            return emit(builder, *cgutils.unpack_tuple(builder, packed[0]))

        return result(types.StarArgTuple([LANES_TYPE] * len(values))), lower

    return instruction(typed)


def _two_shuffles(order: Sequence[int]) -> Any:
    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        return cgutils.pack_array(builder, [shuffle(builder, a, b, part) for part in (order[:LANES], order[LANES:])])

    return _operation(types.UniTuple(LANES_TYPE, 2), emit)


maximum = _operation(LANES_TYPE, larger)
minimum = _operation(LANES_TYPE, smaller)
floor = _operation(LANES_TYPE, lambda builder, value: call(builder, "floor.v16f32", FLOATS, value))
sqrt = _operation(LANES_TYPE, lambda builder, value: call(builder, "sqrt.v16f32", FLOATS, value))
ramp = _operation(LANES_TYPE, lambda builder, start: builder.fadd(start, FLOATS([*map(float, range(LANES))])))
"""start, start + 1, and so on."""
total = _operation(types.float32, _total)
weave = _two_shuffles([lane // 2 + LANES * (lane % 2) for lane in range(2 * LANES)])
"""Two lanes' values in turns, as two lanes."""
unweave = _two_shuffles([*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])
"""The even and the odd ones of two lanes' values."""


@instruction
def registers(context: Any, count: types.IntegerLiteral) -> Any:
    """Room for a constant number of lanes, to be indexed like a list. Its contents start undefined."""

    def lower(context: Any, builder: ir.IRBuilder, *unused: Any) -> ir.Value:
        return cgutils.alloca_once(builder, FLOATS, count.literal_value)

    return types.CPointer(LANES_TYPE)(count), lower
