"""Compiling the library's code. `main` reads a pickled `Source`, and writes the object file that it is given.

It runs in a process of its own, where Numba optimises little. Code that was tuned for this machine is
slow on others, or cannot be emitted for them. The whole is optimised once, here, for the CPU that was asked
for, and with every array's shape known.
"""

import inspect
import pickle
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from gbdtlr.export.placing import Placed, built
from gbdtlr.export.pool import SEAT_ALIGNMENT, SEATS, empty_seats, leave_seat, seat_bytes, take_seat
from gbdtlr.export.private import Caller
from gbdtlr.export.scoring import score_strings
from gbdtlr.export.status import BAD_ARGUMENT, NO_MEMORY, OK

IMAGE, UNLOAD = "gbdtlr_image", "gbdtlr_unload"  # symbols that the linker must know of
PUBLIC = ("gbdtlr_columns", "gbdtlr_column", "gbdtlr_predict")
_KERNEL = re.compile(r'(?m)^(define [^(]*@"?_ZN6gbdtlr.*) \{$')  # as Numba names this package's functions
_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Cpu(NamedTuple):
    name: str
    features: str = ""  # beyond those that its name implies


class Source(NamedTuple):
    """All that the code depends on."""

    cpu: Cpu
    names: list[bytes]  # of the columns
    scorer: Placed
    room: Placed
    sizes: Placed  # the bytes in each of a seat's arrays


def main() -> None:
    source = pickle.load(sys.stdin.buffer)
    machine = _machine(source.cpu)
    Path(sys.argv[1]).write_bytes(machine.emit_object(optimised(module_for(source), machine)))


def _machine(cpu: Cpu) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*cpu, opt=3, reloc="pic", codemodel="small")
    machine.emit_object(llvm.parse_assembly("define void @f() { ret void }"))  # an unknown CPU fails now
    return machine


def module_for(source: Source) -> Any:
    """The public functions, and all that they call."""
    outer, caller, (arrays,) = ir.Module(), Caller(), source.sizes.parts.shape
    pool = _pool(outer, arrays)
    _define_names(outer, source.names)
    _define_predict(outer, caller, source, pool)
    _define_unload(outer, caller, arrays, pool)
    return caller.linked(outer)


def optimised(module: Any, machine: Any) -> Any:
    """The kernels are folded into one function, in which the arrays' shapes are constants."""
    # In the text, since llvmlite 0.44's `add_function_attribute` marks the result and not the function.
    module = llvm.parse_assembly(_KERNEL.sub(r"\1 alwaysinline {", str(module)))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in (*PUBLIC, UNLOAD):
            symbol.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    options.loop_unrolling = False  # a row's loops are too short to repay it
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    module.verify()
    return module


def _begin(module: Any, name: str, result: Any, *arguments: Any) -> tuple[Any, Any]:
    function = ir.Function(module, ir.FunctionType(result, arguments), name)
    return ir.IRBuilder(function.append_basic_block()), function.args


def _variable(module: Any, value: Any) -> Any:
    variable = ir.GlobalVariable(module, value.type, module.get_unique_name("data"))
    variable.initializer, variable.global_constant = value, True
    return variable


def _define_names(module: Any, names: list[bytes]) -> None:
    builder, _ = _begin(module, "gbdtlr_columns", _INT)
    builder.ret(_INT(len(names)))
    string = _BYTE.as_pointer()
    texts = [_variable(module, ir.ArrayType(_BYTE, len(name) + 1)(bytearray(name + b"\0"))) for name in names]
    table = _variable(
        module, ir.Constant.literal_array([*(text.bitcast(string) for text in texts), string(None)])
    )
    builder, (index,) = _begin(module, "gbdtlr_column", string, _INT)
    index = builder.select(builder.icmp_unsigned("<", index, _INT(len(names))), index, _INT(len(names)))
    builder.ret(builder.load(builder.gep(table, [_INT(0), index])))


def _define_predict(module: Any, caller: Caller, source: Source, pool: Any) -> None:
    image = ir.GlobalVariable(module, ir.ArrayType(_BYTE, 0), IMAGE).ptrtoint(_WORD)
    builder, (cells, rows, out) = _begin(module, "gbdtlr_predict", _INT, _WORD, _INT, _WORD)
    with builder.if_then(builder.icmp_signed("==", rows, _INT(0))):
        builder.ret(_INT(OK))
    for test in (("<", rows, _INT(0)), ("==", cells, _WORD(0)), ("==", out, _WORD(0))):
        with builder.if_then(builder.icmp_signed(*test)):
            builder.ret(_INT(BAD_ARGUMENT))
    seat = caller.call(builder, take_seat, pool, built(builder, source.sizes, lambda _: image))
    with builder.if_then(builder.icmp_signed("==", seat, _WORD(0))):
        builder.ret(_INT(NO_MEMORY))

    def address(home: int) -> Any:
        words = builder.inttoptr(seat, _WORD.as_pointer())
        return builder.load(builder.gep(words, [_WORD(home)])) if home else image

    scorer, room = (built(builder, placed, address) for placed in (source.scorer, source.room))
    status = caller.call(builder, score_strings, scorer, room, cells, builder.sext(rows, _WORD), out)
    caller.call(builder, leave_seat, seat)
    builder.ret(builder.trunc(status, _INT))


def _define_unload(module: Any, caller: Caller, arrays: int, pool: Any) -> None:
    builder, _ = _begin(module, UNLOAD, ir.VoidType())
    caller.call(builder, empty_seats, pool, _WORD(arrays))
    builder.ret_void()


def _pool(module: Any, arrays: int) -> Any:
    """The address of the seats, which start as zeros."""
    pool = _variable(module, ir.ArrayType(_BYTE, SEATS * inspect.unwrap(seat_bytes)(arrays))(None))
    pool.global_constant, pool.align = False, SEAT_ALIGNMENT
    return pool.ptrtoint(_WORD)
