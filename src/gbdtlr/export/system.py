"""What the library's kernels ask of the system: C's memory, and a lock."""

from typing import Any

from numba import types

from gbdtlr.runtime.memory import intrinsic

# Addresses are passed as integers, which on a 64-bit Linux is how C passes them too.
calloc: Any = types.ExternalFunction("calloc", types.intp(types.intp, types.intp))
free: Any = types.ExternalFunction("free", types.void(types.intp))
current_cpu: Any = types.ExternalFunction("sched_getcpu", types.int32())


def _pointer_maker(item: Any) -> Any:
    kind = types.CPointer(item)

    @intrinsic
    def at(_: Any, address: Any) -> Any:
        return kind(types.intp), lambda context, builder, _, args: builder.inttoptr(
            args[0], context.get_value_type(kind)
        )

    return at


string_at, words_at, doubles_at = map(_pointer_maker, (types.uint8, types.intp, types.float64))


@intrinsic
def try_lock(_: Any, words: Any) -> Any:
    """Set the first of some words, and say whether it was clear. It never waits."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = context.get_value_type(types.intp)
        return builder.icmp_signed("==", builder.atomic_rmw("xchg", args[0], word(1), "acquire"), word(0))

    return types.boolean(words), build


@intrinsic
def unlock(_: Any, words: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store_atomic(context.get_constant(types.intp, 0), args[0], "release", 8)

    return types.void(words), build
