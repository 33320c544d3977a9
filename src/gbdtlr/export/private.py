"""Every use of Numba's private API in exporting. It has no public way to hand over a kernel's code.

The tests in tests/export fail if an upgrade breaks one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target


class Typed(NamedTuple):
    kind: Any  # Numba's type
    value: Any  # LLVM's


def array_at(builder: Any, kind: Any, address: Any, shape: Sequence[int], strides: Sequence[int]) -> Typed:
    """An array over memory that it does not own."""
    context = cpu_target.target_context
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array,
        data=builder.inttoptr(address, array.data.type),
        shape=[context.get_constant(types.intp, size) for size in shape],
        strides=[context.get_constant(types.intp, stride) for stride in strides],
        itemsize=context.get_abi_sizeof(context.get_data_type(kind.dtype)),
        meminfo=None,
    )
    return Typed(kind, array._getvalue())


def tuple_of(builder: Any, kind: Any, members: Sequence[Typed]) -> Typed:
    return Typed(kind, cpu_target.target_context.make_tuple(builder, kind, [each.value for each in members]))


def constant(builder: Any, kind: Any, value: Any) -> Typed:
    return Typed(kind, cpu_target.target_context.get_constant_generic(builder, kind, value))


class Caller:
    """Calls kernels from a module of LLVM's code, and then links them into it."""

    def __init__(self) -> None:
        self._context, self._libraries = cpu_target.target_context, list[Any]()
        self._context.refresh()

    def call(self, builder: Any, kernel: Any, *args: Any) -> Any:
        """An argument that is not `Typed` is a 64-bit integer. If the kernel raises, the result is -1."""
        kinds, values = zip(*(a if isinstance(a, Typed) else (types.intp, a) for a in args), strict=True)
        kernel.body.compile(kinds)
        found = kernel.body.overloads[kinds]
        self._libraries.append(found.library)
        callee = self._context.declare_function(builder.module, found.fndesc)
        status, result = self._context.call_conv.call_function(
            builder, callee, found.signature.return_type, kinds, values
        )
        return (
            None
            if found.signature.return_type == types.none
            else builder.select(status.is_error, result.type(-1), result)
        )

    def linked(self, outer: Any) -> Any:
        first = self._libraries[0]._get_module_for_linking()
        outer.triple, outer.data_layout = first.triple, first.data_layout
        for name in ("NRT_incref", "NRT_decref"):  # no array owns its memory, so there is nothing to count
            kind = ir.FunctionType(ir.VoidType(), [ir.IntType(8).as_pointer()])
            ir.IRBuilder(ir.Function(outer, kind, name).append_basic_block()).ret_void()
        module = llvm.parse_assembly(str(outer))
        for library in self._libraries:
            module.link_in(library._get_module_for_linking(), preserve=True)
        return module
