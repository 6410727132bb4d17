"""A row of 32 floats as one value, so that kernels treat all resource-block groups at once.

LLVM maps it onto whatever vector registers the processor has. A set of lanes is a bit mask in an integer.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from celltwin.twin.kernels.compiler import intrinsic
from celltwin.twin.kernels.state import CACHE_LINE, LANES

Lanes = Any

_INT, _WORD = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS, _FLAGS = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), _INT, ir.IntType(1)))
# log2(1 + x) / x on [0, 1), highest power first. The error in the logarithm is under 0.001.
_LOG2_FIT = (0.1563861, -0.5772507, 1.4208645)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_LANES = _LanesType()


def _arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(symbol, _LanesType, _LanesType)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args)
    )


_arithmetic(operator.add, "fadd")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _code(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, args: emit(builder, *args)


def _row(context: Any, builder: Any, kind: Any, row: Any) -> Any:
    return builder.bitcast(context.make_array(kind)(context, builder, row).data, _FLOATS.as_pointer())


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, _INT), _WORD)


@intrinsic
def load(typing: Any, row: Any) -> Any:
    """The lanes of a record's float32 row."""
    return _LANES(row), lambda context, builder, _, args: builder.load(
        _row(context, builder, row, args[0]), align=4
    )


@intrinsic
def store(typing: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[1], _row(context, builder, row, args[0]), align=4)

    return types.none(row, _LANES), emit


@intrinsic
def prefetch(typing: Any, record: Any) -> Any:
    """Starts bringing a record into the cache."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        byte = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, record.size, CACHE_LINE):
            line = builder.gep(builder.bitcast(args[0], byte), [_WORD(offset)])
            builder.call(function, [line, _INT(0), _INT(3), _INT(1)])

    return types.none(record), emit


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), value, _INT(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    return _code(_LANES(types.float32), emit)


@intrinsic
def lane(typing: Any, lanes: Any, index: Any) -> Any:
    return _code(
        types.float32(_LANES, types.int64), lambda builder, row, at: builder.extract_element(row, at)
    )


@intrinsic
def above(typing: Any, a: Any, b: Any) -> Any:
    """The lanes in which a > b."""
    return _code(
        types.int64(_LANES, _LANES), lambda builder, a, b: _mask(builder, builder.fcmp_ordered(">", a, b))
    )


@intrinsic
def equal(typing: Any, a: Any, b: Any) -> Any:
    return _code(
        types.int64(_LANES, _LANES), lambda builder, a, b: _mask(builder, builder.fcmp_ordered("==", a, b))
    )


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """a in the lanes of the mask, and b in the others."""

    def emit(builder: Any, mask: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.bitcast(builder.trunc(mask, _INT), _FLAGS), a, b)

    return _code(_LANES(types.int64, _LANES, _LANES), emit)


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum over lanes, in one fixed order."""

    def emit(builder: Any, row: Any) -> Any:
        while half := row.type.count // 2:
            picks = (ir.VectorType(_INT, half)(list(range(start, start + half))) for start in (0, half))
            row = builder.fadd(*(builder.shuffle_vector(row, row, pick) for pick in picks))
        return builder.extract_element(row, _INT(0))

    return _code(types.float32(_LANES), emit)


@intrinsic
def log2(typing: Any, lanes: Any) -> Any:
    """For positive numbers: the exponent, plus a cubic in the mantissa."""

    def emit(builder: Any, row: Any) -> Any:
        bits = builder.bitcast(row, _INTS)
        exponent = builder.sitofp(builder.sub(builder.lshr(bits, _INTS(23)), _INTS(127)), _FLOATS)
        mantissa = builder.bitcast(
            builder.or_(builder.and_(bits, _INTS(2**23 - 1)), _INTS(127 << 23)), _FLOATS
        )
        excess, result = builder.fsub(mantissa, _FLOATS(1.0)), None
        for coefficient in map(_FLOATS, _LOG2_FIT):
            result = builder.fmul(builder.fadd(result, coefficient) if result else coefficient, excess)
        return builder.fadd(result, exponent)

    return _code(_LANES(_LANES), emit)


@intrinsic
def count(typing: Any, mask: Any) -> Any:
    """How many lanes a mask has."""
    return _code(types.int64(types.int64), lambda builder, mask: builder.ctpop(mask))


@intrinsic
def first(typing: Any, mask: Any) -> Any:
    """The lowest lane of a mask that is not empty."""
    return _code(types.int64(types.int64), lambda builder, mask: builder.cttz(mask, cgutils.true_bit))
