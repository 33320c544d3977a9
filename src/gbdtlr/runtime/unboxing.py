"""Reading a `Box` within a `scanner`. `box.value` would count a reference to each of its arrays, at 10 ns apiece."""

from typing import Any

from numba.core import cgutils

from gbdtlr.runtime.memory import intrinsic
from gbdtlr.runtime.runs import call


@intrinsic
def contents(_: Any, box: Any) -> Any:
    """The box's value, which only the box keeps alive."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        owner, fields = (
            cgutils.create_struct_proxy(box)(context, builder, value=args[0]).meminfo,
            box.get_data_type(),
        )
        address = call(builder, "NRT_MemInfo_data", cgutils.voidptr_t, owner)
        address = builder.bitcast(address, context.get_value_type(fields).as_pointer())
        return cgutils.create_struct_proxy(fields)(context, builder, ref=address).value

    return box.field_dict["value"](box), build
