"""Telling a user what an extra needs."""

import shlex
from importlib import metadata, util

from gbdtlr.runtime.errors import GbdtlrError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """The remedy names the extra's packages: gbdtlr is on no index, and the user may have no checkout."""
    if all(map(util.find_spec, modules)):
        return
    lines = (line.partition(";") for line in metadata.requires("gbdtlr") or ())
    packages = [package for package, _, marker in lines if f"extra == '{extra}'" in marker]
    raise GbdtlrError(
        f"{purpose} needs the {extra} extra. To add it, run: pip install {shlex.join(packages)}"
    )
