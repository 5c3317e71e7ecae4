"""The OpenAPI document, made from the same models that check requests and shape replies."""

import re
from collections.abc import Sequence
from functools import cache, reduce
from operator import or_
from typing import Any

from pydantic import TypeAdapter, create_model
from pydantic.json_schema import JsonSchemaMode

from connectors.json import Json
from connectors.settings import Settings
from connectors.tools.settings import KINDS
from proxy.api.admin.operation import PREFIX, Operation, Rows, Shape
from proxy.api.admin.status import Status
from proxy.config.entries import REMOTE_KINDS, Kind
from proxy.config.schema import GatewaySettings, KeySettings

_STATUSES = {
    200: "Done.",
    201: "Created.",
    400: "A field or parameter is wrong; `error.param` names it.",
    401: "The key is missing or unknown.",
    403: "The key is not of type `admin`.",
    404: "There is no such entry.",
    409: "Tool names would collide, or the entry is read-only, in use or being changed.",
    412: "`If-Match`, `If-None-Match` or the body's `etag` does not hold.",
    422: "The source could not list its tools.",
    503: "The store is unavailable.",
}
_ENTRY_STATUSES = {"GET": [404], "PUT": [201, 409, 412, 422], "DELETE": [404, 409, 412]}
_CONDITIONS = {
    "If-Match": "Go ahead only if the entry still has this `ETag`.",
    "If-None-Match": "With `*`, go ahead only if there is no such entry.",
}


class Problem(Shape):
    message: str
    type: str
    param: str | None
    code: str


class Failure(Shape):
    error: Problem
    preview: Json | None = None
    """The entry as it would have been, when it was tried and refused."""


def _entry_shape(kind: Kind, *, from_file: bool) -> Any:
    """An entry's settings, with what a reply adds to them and a request may send back."""
    models: dict[Kind, list[type[Settings]]] = {
        "sources": [model for key, model in KINDS.items() if from_file or key in REMOTE_KINDS],
        "gateways": [GatewaySettings],
        "keys": [KeySettings],
    }
    return reduce(or_, list[Any](map(_with_status, models[kind])))


@cache
def _with_status(model: type[Settings]) -> type[Settings]:
    name = model.__name__.removesuffix("Settings") + "Entry"
    fields = {"name": str, "etag": str, "status": Status}
    added: Json = {field: (kind | None, None) for field, kind in fields.items()}
    return create_model(name, __base__=model, **added)


def _shapes(op: Operation) -> tuple[Any, Any]:
    """Those of the request's body, if it has one, and of the reply."""
    if op.kind is None or op.method == "DELETE":
        return None, op.handler.__annotations__["return"]
    entry = _entry_shape(op.kind, from_file=op.method == "GET")
    if "{name" not in op.path:
        return None, Rows[entry]  # type: ignore[valid-type]
    return entry if op.method == "PUT" else None, entry


def document(operations: Sequence[Operation]) -> Json:
    shapes = {Failure, *(shape for op in operations for shape in _shapes(op) if shape)}
    mode: JsonSchemaMode = "validation"
    schemas, shared = TypeAdapter.json_schemas(
        [(shape, mode, TypeAdapter(shape)) for shape in shapes],
        by_alias=False,
        ref_template="#/components/schemas/{model}",
    )

    def content(shape: Any) -> Json:
        return {"content": {"application/json": {"schema": schemas[shape, mode]}}}

    paths: dict[str, Json] = {}
    for op in operations:
        body, reply = _shapes(op)
        more = _ENTRY_STATUSES[op.method] if "{name" in op.path else ()
        responses = {
            str(status): {"description": _STATUSES[status]}
            | content(reply if status < 300 else Failure)
            for status in sorted({200, 400, 401, 403, 503, *more})
        }
        entry: Json = {"operationId": op.id, "summary": op.handler.__doc__}
        entry |= {"tags": [op.kind or "operations"], "parameters": _parameters(op, 412 in more)}
        if body:
            entry["requestBody"] = {"required": True, **content(body)}
        path = PREFIX + op.path.replace(":path}", "}")
        paths.setdefault(path, {})[op.method.lower()] = entry | {"responses": responses}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Toolweave admin API", "version": "1"},
        "security": [{"adminKey": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"adminKey": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(op: Operation, is_conditional: bool) -> list[Json]:
    text = {"schema": {"type": "string"}}
    names = re.findall(r"\{(\w+)", op.path)
    query = op.query.model_json_schema()["properties"]
    conditions = _CONDITIONS.items() if is_conditional else ()
    return [
        *({"name": name, "in": "path", "required": True, **text} for name in names),
        *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
        *({"name": name, "in": "header", "description": use, **text} for name, use in conditions),
    ]
