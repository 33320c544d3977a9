"""Sixteen 32-bit floats as one value in a kernel, with + - * and /, which LLVM maps to the CPU's vectors.

Numba's own loops spend more on setting up than on rows this short. Sums have one order on every CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from gbdtlr.runtime.memory import intrinsic

LANES = 16
_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, LANES), lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row, part = (context.cast(builder, args[at], signature.args[at], types.intp) for at in (1, 2))
    start = builder.add(
        builder.mul(row, builder.extract_value(array.shape, 1)), builder.mul(part, part.type(LANES))
    )
    return builder.bitcast(builder.gep(array.data, [start]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, part: Any) -> Any:
    """The `part`th run of lanes in a row of a C-ordered matrix."""
    return _LANES(array, row, part), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def save(_: Any, array: Any, row: Any, part: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.none(array, row, part, value), build


@intrinsic
def lanes(_: Any, number: Any) -> Any:
    """A number in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = context.cast(builder, args[0], number, types.float32)
        return _shuffled(builder, builder.insert_element(_VECTOR(None), single, _INDEX(0)), [0] * LANES)

    return _LANES(number), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [lane ^ step for lane in range(LANES)]))
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(vector), build


def _define(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _LANES(left, right), lambda context, builder, signature, args: getattr(builder, instruction)(
            *args
        )

    @overload(function, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


for _pair in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(*_pair)
