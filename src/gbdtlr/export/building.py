"""Compiling and linking a model's library, in a scratch folder."""

import os
import pickle
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np

from gbdtlr.export.compiler import IMAGE, PUBLIC, UNLOAD, Cpu, Source
from gbdtlr.export.placing import IMAGE_ALIGNMENT, Placer
from gbdtlr.export.scoring import Room
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.errors import GbdtlrError, printable, quoted

MARK = "A model, exported by gbdtlr."  # by which an earlier library is known
_PORTABLE = {"x86_64": "x86-64-v2"}  # SSE4.2 and POPCNT, as in every server since 2011
# The model is read-only, so that processes share its pages, and "large", so that it may pass 2 GB.
# Then comes a call for when the library is unloaded.
_ASSEMBLY = f"""\
    .section .lrodata, "a"
    .asciz "{MARK}"
    .balign {IMAGE_ALIGNMENT}
    .globl {IMAGE}
{IMAGE}:
    .incbin "image"
    .section .fini_array, "aw"
    .balign 8
    .quad {UNLOAD}
    .section .note.GNU-stack, ""
"""
_EXPORTS = f"{{ global: {'; '.join(PUBLIC)}; local: *; }};\n"
# Every symbol is found now and bound on loading, since lazy binding takes kilobytes of the caller's stack.
_LINK = "-shared -o library code.o image.s -Wl,--version-script=exports,-z,defs,-z,now,-z,noexecstack -lm"
# Numba does the least after which it can cache a kernel, for no CPU in particular. Its cache is keyed on the
# text of the features, so a bare comma, which lists none, keeps these kernels apart from all others.
_NUMBA = {
    "NUMBA_OPT": "1",
    "NUMBA_LOOP_VECTORIZE": "0",
    "NUMBA_DISABLE_INTEL_SVML": "1",
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": ",",
}


def target(cpu: str | None) -> Cpu:
    """The CPU to compile for, if this machine can export at all."""
    if sys.platform != "linux":
        raise GbdtlrError("A library is exported on Linux, for Linux. Run the export in a container.")
    _linker()
    if cpu == "native":
        return Cpu(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    if cpu is not None and not re.fullmatch(r"\w[\w.-]*", cpu, re.ASCII):
        raise _unknown(cpu)
    return Cpu(cpu or _PORTABLE.get(platform.machine(), "generic"))


def build(model: Fitted, cpu: Cpu, scratch: Path) -> Path:
    """Gives the library's path."""
    _compile(source_of(model, cpu, scratch), scratch)
    return link(scratch)


def source_of(model: Fitted, cpu: Cpu, scratch: Path) -> Source:
    """It also writes the image."""
    for name in model.schema.inputs:
        if "\0" in name:
            raise GbdtlrError(f"The name of column {quoted(name)} holds a NUL, which a C string cannot.")
    with (scratch / "image").open("wb") as image:
        placer = Placer(image)
        scorer, room = placer.fixed(model.scorer), placer.room(Room.of(model.schema, model.scorer))
        sizes = placer.fixed(np.array(placer.sizes))
    names = [name.encode(errors="backslashreplace") for name in model.schema.inputs]
    return Source(cpu, names, scorer, room, sizes)


def _compile(source: Source, scratch: Path) -> None:
    own = {name: text for name, text in os.environ.items() if not re.match("NUMBA_(?!CACHE_DIR)", name)}
    settings = own | _NUMBA | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [
        sys.executable,
        "-P",
        "-c",
        "from gbdtlr.export.compiler import main; main()",
        f"{scratch}/code.o",
    ]
    done = subprocess.run(command, input=pickle.dumps(source), capture_output=True, env=settings)
    if b"is not a recognized processor" in done.stderr or b"64-bit code requested" in done.stderr:
        raise _unknown(source.cpu.name)
    if done.returncode:
        raise GbdtlrError(f"The library could not be compiled: {_last_words(done)}")


def link(scratch: Path) -> Path:
    (scratch / "image.s").write_text(_ASSEMBLY)
    (scratch / "exports").write_text(_EXPORTS)
    done = subprocess.run([*_linker(), *_LINK.split()], capture_output=True, cwd=scratch)
    if done.returncode:
        raise GbdtlrError(f"The library could not be linked: {_last_words(done)}")
    return scratch / "library"


def _linker() -> list[str]:
    name, *flags = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not (path := shutil.which(name)):
        raise GbdtlrError(
            f"Exporting needs a linker, and there is no {quoted(name)}. Install one with"
            " `apt install gcc libc6-dev` or `dnf install gcc`, or name yours in the variable CC."
        )
    return [str(Path(path).absolute()), *flags]


def _unknown(cpu: str) -> GbdtlrError:
    return GbdtlrError(
        f"`--cpu` takes native, or LLVM's name for a 64-bit CPU of this machine's family, such as x86-64-v3"
        f" or neoverse-n1. It knows no {quoted(cpu)}."
    )


def _last_words(done: "subprocess.CompletedProcess[bytes]") -> str:
    return (
        printable(" ".join(done.stderr.decode(errors="replace").split())[-600:])
        or f"status {done.returncode}"
    )
