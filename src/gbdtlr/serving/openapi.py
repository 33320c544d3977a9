"""The OpenAPI description, with the columns of the model in service."""

from typing import Any
from urllib.parse import quote

import msgspec

from gbdtlr.live.book import CLICKS
from gbdtlr.serving.inference import SERVER, InferenceRequest
from gbdtlr.serving.served import MAX_ROWS, Served

Json = dict[str, Any]


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _array(items: Json, **more: Any) -> Json:
    return {"type": "array", "items": items, **more}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _get(summary: str) -> Json:
    return {"get": {"summary": summary, "responses": {"200": {"description": summary}}}}


def _post(
    summary: str, request: Json, answer: Json, meaning: str = "A score for each row, in order."
) -> Json:
    error = _content(_object({"error": {"type": "string"}}, "error"))
    responses = {
        "200": {"description": meaning, **_content(answer)},
        "400": {"description": "The request is at fault; the error names the field.", **error},
        "413": {"description": "The request is past a limit.", **error},
    }
    body = {"required": True, **_content(request)}
    return {"post": {"summary": summary, "requestBody": body, "responses": responses}}


def describe(served: Served) -> Json:
    (inference,), schemas = msgspec.json.schema_components(
        [InferenceRequest], ref_template="#/components/schemas/{name}"
    )
    cell = {"type": ["string", "number", "boolean", "null", "array", "object"]}
    roles = {column.name: column.role for column in served.schema.columns}
    if served.schema.position:
        roles[served.schema.position] = "position, which may be left out"
    columns = {name: cell | {"description": roles.get(name, "time")} for name in served.schema.inputs}
    schemas["Row"] = _object(columns) | {
        "description": "Each listed column must be in the row or in the context, flat or nested. Others are ignored.",
        "additionalProperties": cell,
    }
    row, text = {"$ref": "#/components/schemas/Row"}, {"type": "string"}
    numbers, integers = _array({"type": "number"}), _array({"type": "integer"})
    asked = {
        "rows": _array(row, maxItems=MAX_ROWS),
        "context": row,
        "top_k": {"type": "integer", "minimum": 1},
    }
    answer, paths = {served.output: numbers, "top_k": integers}, {}
    if served.learner:
        asked["ids"] = _array({"type": ["string", "number", "null"]}, maxItems=MAX_ROWS)
        answer["dropped"] = {"type": "integer"}
        clicked = {"ids": _array({"type": ["string", "number"]}, maxItems=MAX_ROWS)}
        clicked |= {"amounts": numbers} if served.schema.task == "regression" else {}
        outcomes = _object({outcome: {"type": "integer"} for outcome in CLICKS}, *CLICKS)
        paths["/clicks"] = _post(
            "Report clicks.", _object(clicked, *clicked), outcomes, "How many had each outcome."
        )
    tensor = _object({"name": text, "datatype": text, "shape": integers, "data": numbers}, "name")
    inferred = {"model_name": text, "model_version": text, "id": text, "outputs": _array(tensor)}
    model = f"/v2/models/{quote(served.name)}"
    return {
        "openapi": "3.1.0",
        "info": {"title": f"gbdtlr: {served.name}", "version": SERVER["version"]},
        "paths": {
            "/predict": _post(
                "Score rows, and optionally rank them.",
                _object(asked, "rows") | {"additionalProperties": False},
                _object(answer, served.output),
            ),
            **paths,
            f"{model}/infer": _post(
                "Score one tensor a column.", inference, _object(inferred, "model_name", "outputs")
            ),
            model: _get("The model's version, inputs and output."),
            f"{model}/ready": _get("Whether the model is ready."),
            "/v2": _get("The server's name, version and extensions."),
            "/v2/health/live": _get("Whether the server is live."),
            "/v2/health/ready": _get("Whether the server is ready."),
            "/metrics": _get("Prometheus metrics."),
            "/openapi.json": _get("This description."),
        },
        "components": {"schemas": schemas},
    }
