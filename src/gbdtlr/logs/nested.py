"""Nested records as columns: the field `id` of `user` is the column `user.id`.

A list of records gives a list for each field. A record that the caller knows by its own name stays whole.
"""

import ast
import contextlib
import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.logs.buffers import from_numpy, from_texts, view
from gbdtlr.logs.chunks import Batch, Part
from gbdtlr.logs.request import MISSING, Names, check_width, fold
from gbdtlr.logs.texts import NESTED, as_text, is_list, spelt
from gbdtlr.runtime.errors import GbdtlrError, quoted

MAX_DEPTH = 16
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # numbers keep their text
_ENCODE = json.JSONEncoder(ensure_ascii=False, default=str).encode
_FLAT = frozenset([str, int, float, bool, type(None)])
_GLANCED_CELLS = 20

Record = Mapping[Any, Any]


def flat(record: Record, whole: Container[str] = (), prefix: str = "", depth: int = 1) -> Record:
    """`whole` holds folded names."""
    if not prefix and _FLAT.issuperset(map(type, record.values())):
        return record
    _check_depth(depth, prefix)
    found: dict[Any, Any] = {}
    for key, value in record.items():
        name = f"{prefix}{key}" if prefix else key
        if type(value) in _FLAT or not _is_record(value) or (whole and fold(str(name)) in whole):
            found[name] = value
        elif isinstance(value, Mapping):
            found |= flat(value, whole, f"{name}.", depth + 1) or {name: None}
        else:
            for item in value:
                for field, part in (
                    flat(item, whole, f"{name}.", depth + 1).items() if isinstance(item, Mapping) else ()
                ):
                    found.setdefault(field, []).extend(part if isinstance(part, list) else [part])
    return found


def _is_record(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return isinstance(value[0] if listed and len(value) else value, dict)


def _check_depth(depth: int, name: str) -> None:
    if depth > MAX_DEPTH:
        raise GbdtlrError(
            f"Column {quoted(name.rstrip('.'))} is nested past the limit of {MAX_DEPTH} levels."
        )


def parents(name: str) -> Iterator[str]:
    """The records that a name could be a field of, outermost first."""
    return (name[:at] for at, mark in enumerate(name) if mark == "." and at)


def gathered(
    records: Iterable[Record], columns: Sequence[str] | None, source: str
) -> tuple[dict[str, pa.Array], list[str]]:
    """These columns of flat records, or all, as text; and the keys that had a value."""
    wanted = Names(dict.fromkeys(columns or ()), source)
    places, cells, rows = dict[str, Any](), dict[Any, dict[int, str]](), 0
    for rows, record in enumerate(records, 1):
        for key, value in record.items():
            if value is None or value == []:
                continue
            if key not in places:
                check_width(len(places), source)
                places[key] = key if columns is None else _place(wanted, key, record)
                cells.setdefault(places[key], {})
            if (place := places[key]) is not None:
                cells[place][rows] = value if type(value) is str else _ENCODE(value)
    named = places if columns is None else dict(zip(columns, wanted.positions(columns), strict=True))
    arrays = {
        name: from_texts(list(map(cells.get(at, {}).get, range(1, rows + 1)))) for name, at in named.items()
    }
    return arrays, list(places)


def _place(wanted: Names, key: str, record: Record) -> int | None:
    """If a record has two keys that differ only in case, they are two columns."""
    at = wanted.find(key)
    return None if at is not None and wanted.all[at] != key and wanted.all[at] in record else at


def holds_records(column: pa.Array) -> bool:
    """Arrow's own, or as JSON text. Only its first cells are looked at."""
    if is_record_type(column.type):
        return True
    if not (
        pa.types.is_string(kind := getattr(column.type, "value_type", column.type))
        or kind in (pa.large_string(), pa.string_view(), pa.json_())
    ) or is_list(column.type):
        return False
    return are_records(column[: 50 * _GLANCED_CELLS if column.null_count else _GLANCED_CELLS].to_pylist())


def is_record_type(kind: pa.DataType) -> bool:
    return (
        pa.types.is_struct(kind)
        or pa.types.is_map(kind)
        or (is_list(kind) and is_record_type(kind.value_type))
    )


def are_records(cells: Iterable[str | None]) -> bool:
    some = [cell for cell in cells if cell and cell.strip().lower() not in MISSING and cell != "[]"][
        :_GLANCED_CELLS
    ]
    return bool(some) and all(
        cell.lstrip("[ ").startswith("{") and _parsed(cell) is not False for cell in some
    )


def _parsed(text: str | None) -> Any:
    """False if it is no record. pandas saves a dict as Python writes it."""
    if text is None or text.strip().lower() in MISSING:
        return None
    for parse in (DECODER.decode, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return value if _is_record(value := parse(text.strip())) or value == [] else False
    return False


def as_record(value: Any, name: str) -> Any:
    """One record, a list of them, or None."""
    if not isinstance(value, NESTED) and (value := _parsed(spelt(value))) is False:
        raise GbdtlrError(f"Column {quoted(name)} is a record, so it takes a JSON object or nothing.")
    return value


class NoRecord(Exception):
    """Its argument is the row."""


def fields(column: pa.Array, name: str, whole: Container[str], depth: int = 1) -> dict[str, pa.Array]:
    """The columns in a column of records, however deep."""
    _check_depth(depth + 1, name)
    kind = column.type
    if pa.types.is_struct(kind):
        found = {f"{name}.{field.name}": part for field, part in zip(kind, column.flatten(), strict=True)}
    elif is_list(kind) and pa.types.is_struct(kind.value_type):
        sizes = view(pc.list_value_length(column).fill_null(0).cast(pa.int32()), "i4")
        offsets, items = from_numpy(np.append(np.int32(0), sizes.cumsum(dtype="i4"))), column.flatten()
        return {
            key: pa.ListArray.from_arrays(offsets, part)
            for key, part in fields(items, name, whole, depth).items()
        }
    else:
        values = (
            [_with_dicts(value, kind) for value in column.to_pylist()]
            if is_record_type(kind)
            else list(map(_parsed, as_text(column, name).to_pylist()))
        )
        if False in values:
            raise NoRecord(values.index(False))
        return gathered((flat({name: value}, whole) for value in values), None, f"Column {quoted(name)}")[0]
    inner = (
        fields(part, key, whole, depth + 1)
        if is_record_type(part.type) and fold(key) not in whole
        else {key: part}
        for key, part in found.items()
    )
    return {key: part for parts in inner for key, part in parts.items()}


def _with_dicts(value: Any, kind: pa.DataType) -> Any:
    """A value with its maps as dicts. PyArrow gives lists of pairs, and only since version 20 anything else."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        return {key: _with_dicts(item, kind.item_type) for key, item in value}
    if pa.types.is_struct(kind):
        return {field.name: _with_dicts(value[field.name], field.type) for field in kind}
    return [_with_dicts(item, kind.value_type) for item in value] if is_list(kind) else value


def unpacked(batch: Batch, records: Iterable[str], whole: Container[str]) -> dict[str, pa.Array]:
    """The fields of these of a batch's columns."""
    found: dict[str, pa.Array] = {}
    for name in records:
        try:
            found |= fields(batch.table[name], name, whole)
        except NoRecord as fault:
            remedy = (
                "It is a column of JSON objects. Mend the value, or train with `--ignore` naming the column."
            )
            raise batch.fault(name, fault.args[0], remedy) from None
    return found


def with_fields(part: Part, records: Sequence[str], whole: Container[str]) -> Part:
    """The part, with these columns' fields in their place. To read no column is to list them all."""
    names = cast(Names, part.names)

    def read(columns: Sequence[str]) -> Batch:
        inner = {name: _record_of(name, records) for name in columns if names.find(name) is None}
        opened = list(dict.fromkeys(filter(None, inner.values()))) if columns else records
        batch = part.read([*(name for name in columns if not inner.get(name)), *opened])
        found, (origin,) = unpacked(batch, opened, whole), batch.origins
        held, blank = Names(found, names.source), pa.nulls(batch.rows, pa.string())
        fields = [*found.values(), blank]
        arrays = [
            fields[-1 if (at := held.find(name)) is None else at] if inner.get(name) else batch.table[name]
            for name in columns
        ]
        listed = tuple(
            one
            for name in names.offered
            for one in ([key for key in found if _record_of(key, [name])] if name in records else [name])
        )
        return Batch.of(arrays, columns, origin._replace(columns=listed))

    return replace(part, read=read, names=None)


def _record_of(name: str, records: Sequence[str]) -> str | None:
    outer = set(map(fold, parents(name)))
    return next((record for record in records if fold(record) in outer), None)
