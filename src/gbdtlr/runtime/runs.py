"""C's functions on runs of items, for kernels. They beat a loop even on a few bytes, whose end the CPU cannot guess.

The intrinsics take pointers, as `memory.pointer` gives them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gbdtlr.runtime.jit import scanner
from gbdtlr.runtime.memory import intrinsic, pointer


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call to a function of C's, or of LLVM's own."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def same_runs(_: Any, items: Any, first: Any, second: Any, size: Any) -> Any:
    """Whether so many items from `first` on are those from `second` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        runs = (builder.bitcast(builder.gep(args[0], [start]), cgutils.voidptr_t) for start in args[1:3])
        length = builder.mul(args[3], args[3].type(items.dtype.bitwidth // 8))
        return cgutils.is_null(builder, call(builder, "memcmp", cgutils.int32_t, *runs, length))

    return types.boolean(items, types.intp, types.intp, types.intp), build


@intrinsic
def copy_run(_: Any, out: Any, at: Any, items: Any, start: Any, stop: Any) -> Any:
    """Copy `items[start:stop]` to `out[at]` on, which must not overlap it. Gives where the copy ends."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        target, source = builder.gep(args[0], [args[1]]), builder.gep(args[2], [args[3]])
        size = builder.sub(args[4], args[3])
        cgutils.raw_memcpy(builder, target, source, size, items.dtype.bitwidth // 8)
        return builder.add(args[1], size)

    return types.intp(out, types.intp, items, types.intp, types.intp), build


@intrinsic
def next_nul(_: Any, data: Any, start: Any) -> Any:
    """Where the first zero byte from `start` on is. There must be one, as there is just past the end of any `bytes`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.add(args[1], call(builder, "strlen", args[1].type, builder.gep(args[0], [args[1]])))

    return types.intp(data, types.intp), build


@scanner
def repeat_row(matrix: Any, rows: int) -> None:
    """Copy the first row of a C-ordered matrix to the others of its first so many."""
    items, done, size = pointer(matrix), matrix.shape[1], rows * matrix.shape[1]
    while done < size:
        done = copy_run(items, done, items, 0, min(done, size - done))
