"""A value that Numba has already converted, so that passing it to a kernel costs one pointer."""

from typing import Any

from numba import types
from numba.experimental import structref

from gbdtlr.runtime.jit import kernel


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """A kernel finds the value in `box.value`."""


structref.define_proxy(Box, _BoxType, ["value"])


@kernel
def boxed(value: Any) -> Box:
    return Box(value)
