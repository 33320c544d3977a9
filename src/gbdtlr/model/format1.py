"""The reader of format 1, which gives a file's contents as format 2 has them.

Everything that format 1 leaves unsaid is frozen here, so nothing below may follow the live code.
"""

from typing import Any

import numpy as np

from gbdtlr.features.index import indexed

_COUNTS, _BELIEFS = ("seen", "clicks", "usage", "code"), ("mean", "variance")
_DTYPES: dict[str, Any] = {
    "layout.binnings": [("number", "<u4"), ("edges", "<f4", 32)],
    "layout.fields": [("order", "<u4"), ("sources", "<u4", 4), ("prior", "<f4")],
    "layout.features": [("kind", "<u4"), ("source", "<u4")],
    "history.entries": [
        ("key", "<u8"),
        *((name, "<f4") for name in ("seen", "clicks", *_BELIEFS, "code", "usage")),
    ],
    "forest.missing_left": "?",
    **dict.fromkeys(["forest.tree_output", "forest.feature", "forest.left", "forest.right"], "<i4"),
    **dict.fromkeys(["history.codes", "forest.leaf_offsets", "forest.cut_offsets", "head.bounds"], "<i8"),
    **dict.fromkeys(["sketch.hashes", "sketch.counts", "sketch.digests"], "<i8"),
    **dict.fromkeys(["forest.gain", "head.support"], "<f4"),
    **dict.fromkeys(
        ["forest.base_score", "forest.leaf_values", "forest.cuts", "head.means", "head.variances"], "<f8"
    ),
}


def read(header: Any, data: Any) -> tuple[Any, dict[str, Any]]:
    """The header and the arrays."""
    arrays = {}
    for name, dtype in _DTYPES.items():
        start, items = header["arrays"][name]
        if start % 64 or min(start, items) < 0:
            raise ValueError(name)
        arrays[name.replace("layout.", "plan.")] = np.frombuffer(data, dtype, items, start)
    table, priors = arrays.pop("history.entries"), arrays["plan.fields"]["prior"]
    used = np.flatnonzero(table["key"])
    entries = table.take(used[np.argsort(-table["usage"][used], kind="stable")])
    blanks = np.zeros(len(priors), table.dtype)
    blanks["variance"] = priors
    entries = np.concatenate([blanks, entries])
    arrays["store.slots"], arrays["store.admitted"] = (
        indexed(entries["key"].copy()),
        arrays.pop("history.codes"),
    )
    for name, columns in (("counts", _COUNTS), ("beliefs", _BELIEFS)):
        arrays[f"entries.{name}"] = np.column_stack([entries[column] for column in columns])

    none = np.zeros(0, np.int64)  # it has no factors
    arrays |= {"plan.paired": none, "plan.blend": np.ones(1), "factors.admitted": none}
    arrays |= {
        "factors.slots": indexed(none.view(np.uint64)),
        "factors.entries.counts": np.zeros((0, 4), "<f4"),
    }
    arrays["plan.scalings"] = np.zeros(0, [("power", "<f4"), ("scale", "<f4"), ("centre", "<i4")])  # nor bags
    arrays["plan.centres"] = np.zeros(0, "<f4")
    arrays["factors.entries.vectors"] = np.zeros((0, 32), "<f4")

    schema = header["schema"]
    for column in schema["columns"]:
        if column["clock"]:
            column |= {"source": schema["time"], "time_format": schema["time_format"]}
    header["numbers"]["plan.drift"] = header["numbers"].pop("layout.drift")
    return header, arrays
