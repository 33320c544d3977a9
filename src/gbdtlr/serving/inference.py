"""The Open Inference Protocol over REST, with its binary tensor extension. Each column is one tensor."""

import io
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
import numpy as np

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.requests import Scalar
from gbdtlr.serving.served import Headers, Reply, Served, check_rows, decoded, encode

_JSON_LENGTH = b"inference-header-content-length"  # binary tensors follow that many bytes of JSON
SERVER = {"name": "gbdtlr", "version": version("gbdtlr"), "extensions": ["binary_tensor_data"]}
_DTYPES = {
    "BOOL": "?",
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Parameters(msgspec.Struct, frozen=True):
    binary_data_size: _Size | None = None  # of an input
    binary_data: bool | None = None  # of an output
    binary_data_output: bool | None = None  # of a request


class Input(msgspec.Struct):
    name: str
    shape: list[_Size]
    datatype: str
    data: list[Scalar | list[Scalar]] | None = None
    parameters: Parameters | None = None


class Output(msgspec.Struct):
    name: str
    parameters: Parameters | None = None


class InferenceRequest(msgspec.Struct):
    inputs: Annotated[list[Input], msgspec.Meta(min_length=1)]
    id: str | None = None
    outputs: list[Output] | None = None
    parameters: Parameters | None = None


_REQUEST = msgspec.json.Decoder(InferenceRequest)


def metadata(served: Served) -> dict[str, Any]:
    columns = served.schema.columns
    numbers = {c.name for c in columns if c.size or (c.number and not c.category and not c.time_format)}
    sizes = {column.name: [column.size] for column in columns if column.size}
    return {
        "name": served.name,
        "versions": [served.version],
        "platform": "gbdtlr",
        "inputs": [
            {
                "name": name,
                "datatype": "FP64" if name in numbers else "BYTES",
                "shape": [-1, *sizes.get(name, ())],
            }
            for name in served.schema.inputs
        ],
        "outputs": [{"name": served.output, "datatype": "FP64", "shape": [-1]}],
    }


def infer(served: Served, body: bytes, headers: Headers) -> Reply:
    split = _split(dict(headers).get(_JSON_LENGTH), len(body))
    request = decoded(_REQUEST, body[:split])
    binary = _wants_binary(request, served.output)
    columns = _columns(request.inputs, io.BytesIO(body[split:]))
    size = next((len(values) for values in columns.values() if len(values) != 1), 1)
    own = {name: values for name, values in columns.items() if len(values) == size}
    context = {name: values for name, values in columns.items() if len(values) != size}
    for name, values in context.items():
        if len(values) != 1:
            raise GbdtlrError(f"Input {quoted(name)} holds {len(values):,} rows, but another holds {size:,}.")
    rows = [dict(zip(own, values, strict=True)) for values in zip(*own.values(), strict=True)]
    scores, _ = served.score(rows, {name: values[0] for name, values in context.items()})

    output: dict[str, Any] = {"name": served.output, "datatype": "FP64", "shape": [size]}
    output |= {"parameters": {"binary_data_size": 8 * size}} if binary else {"data": scores.tolist()}
    answer = {"model_name": served.name, "model_version": served.version, "outputs": [output]}
    text = encode(answer if request.id is None else answer | {"id": request.id})
    if not binary:
        return served.headers, text
    changed = {b"content-type": b"application/octet-stream", _JSON_LENGTH: b"%d" % len(text)}
    return list((dict(served.headers) | changed).items()), text + scores.astype(_DTYPES["FP64"]).tobytes()


def _split(json_length: bytes | None, size: int) -> int:
    if json_length is None:
        return size
    if not (json_length.isdigit() and len(json_length) < 20 and int(json_length) <= size):
        raise GbdtlrError("Inference-Header-Content-Length must be a length within the body.")
    return int(json_length)


def _wants_binary(request: InferenceRequest, name: str) -> bool:
    binary = request.parameters and request.parameters.binary_data_output
    for output in request.outputs or []:
        if output.name != name:
            raise GbdtlrError(f"There is no output {quoted(output.name)}, only {quoted(name)}.")
        if output.parameters and output.parameters.binary_data is not None:
            binary = output.parameters.binary_data
    return bool(binary)


def _columns(inputs: list[Input], tail: io.BytesIO) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for tensor in inputs:
        subject = f"Input {quoted(tensor.name)}"
        if tensor.name in columns:
            raise GbdtlrError(f"{subject} is given twice.")
        if not tensor.shape or len(tensor.shape) > 2:
            raise GbdtlrError(
                f"{subject} must have the shape [rows], or [rows, items] for lists and vectors."
            )
        if tensor.datatype != "BYTES" and tensor.datatype not in _DTYPES:
            raise GbdtlrError(f"{subject} has the unknown datatype {quoted(tensor.datatype)}.")
        rows, width = (*tensor.shape, 1)[:2]
        check_rows(rows, subject)
        if tensor.parameters and (size := tensor.parameters.binary_data_size) is not None:
            data = tail.read(size)
            values = _unpacked(data, tensor.datatype, rows * width) if len(data) == size else None
        else:
            values = _row_major(tensor.data or [], width)
        if values is None or len(values) != rows * width:
            raise GbdtlrError(f"{subject} has data that does not fit its shape and datatype.")
        columns[tensor.name] = (
            values if width == 1 else [values[row * width : (row + 1) * width] for row in range(rows)]
        )
    return columns


def _row_major(data: list[Any], width: int) -> list[Any] | None:
    """A tensor's data may be flat or nested."""
    if any(isinstance(row, list) and len(row) != width for row in data):
        return None
    return [value for row in data for value in (row if isinstance(row, list) else [row])]


def _unpacked(data: bytes, datatype: str, rows: int) -> list[Any] | None:
    """A binary tensor's values, or None if it does not hold exactly that many."""
    if datatype != "BYTES":
        dtype = np.dtype(_DTYPES[datatype])
        return np.frombuffer(data, dtype).tolist() if len(data) == rows * dtype.itemsize else None
    values, end = [], 0
    for _ in range(min(rows, len(data))):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        values.append(data[start:end].decode(errors="backslashreplace"))
    return values if end == len(data) else None
