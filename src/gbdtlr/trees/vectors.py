"""The vector operations of the leaf kernels, as Numba intrinsics.

They are written in LLVM's generic vectors, which it fits to whatever registers the CPU has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from gbdtlr.runtime.memory import intrinsic
from gbdtlr.runtime.runs import call

FANOUT = 16  # cuts compared at once
MASK_BITS = 1024  # masks combined at once: two cache lines measured faster than one or four
MASK_WIDTHS = (8, 16, 32, 64)

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.IntType(64), MASK_BITS // 64)


class _Masks(types.Type):
    """A block's masks, side by side, held in registers."""


_MASKS = _Masks("leaf_masks")
register_model(_Masks)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(builder: Any, base: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(base, [index]), vector.as_pointer())


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_I32, lanes)(None))


@intrinsic
def float_words(_: Any, values: Any) -> Any:
    """How many 32-bit words each of the values takes."""
    return types.intp(values), lambda context, *_: context.get_constant(
        types.intp, values.dtype.bitwidth // 32
    )


@intrinsic
def count_below(_: Any, words: Any, at: Any, value: Any) -> Any:
    """How many of the FANOUT floats at `words[at]`, of the value's type, are below it. None is below NaN."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = _splat(builder, args[2], FANOUT)
        cuts = builder.load(_address(builder, args[0], args[1], values.type), align=4)
        below = builder.bitcast(builder.fcmp_ordered("<", cuts, values), ir.IntType(FANOUT))
        return builder.ctpop(builder.zext(below, context.get_value_type(types.intp)))

    return types.intp(words, types.intp, value), build


@intrinsic
def all_leaves(_: Any) -> Any:
    """Masks in which every leaf is reachable."""
    return _MASKS(), lambda *_: _VECTOR([-1] * _VECTOR.count)


@intrinsic
def narrow(_: Any, masks: Any, words: Any, at: Any) -> Any:
    """The leaves that are in `masks` and also in the masks at `words[at]`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.and_(args[0], builder.load(_address(builder, args[1], args[2], _VECTOR), align=4))

    return _MASKS(masks, words, types.intp), build


@intrinsic
def store_leaves(_: Any, masks: Any, width: Any, out: Any, at: Any, count: Any) -> Any:
    """Write the lowest set bit of each of the first `count` masks, of `width` bits, from `out[at]` on."""

    def store(builder: Any, bits: int, vector: Any, base: Any, index: Any, wanted: Any) -> None:
        lanes, item = MASK_BITS // bits, ir.IntType(out.dtype.bitwidth)
        split, result = ir.VectorType(ir.IntType(bits), lanes), ir.VectorType(item, lanes)
        found = call(
            builder, f"llvm.cttz.v{lanes}i{bits}", split, builder.bitcast(vector, split), cgutils.true_bit
        )
        if bits != item.width:
            found = (builder.trunc if bits > item.width else builder.zext)(found, result)
        address = _address(builder, base, index, result)
        # A partial store is slow on some CPUs, so only a forest's last block takes one.
        with builder.if_else(builder.icmp_signed(">=", wanted, wanted.type(lanes))) as (whole, partial):
            with whole:
                builder.store(found, address, align=1)
            with partial:
                limit = _splat(builder, builder.trunc(wanted, ir.IntType(16)), lanes)
                used = builder.icmp_signed("<", limit.type(list(range(lanes))), limit)
                name = f"llvm.masked.store.v{lanes}i{item.width}.p0"
                call(builder, name, ir.VoidType(), found, address, _I32(1), used)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        for bits in MASK_WIDTHS:
            with builder.if_then(builder.icmp_signed("==", args[1], args[1].type(bits))):
                store(builder, bits, args[0], *args[2:])
        return context.get_dummy_value()

    return types.none(masks, types.intp, out, types.intp, types.intp), build
