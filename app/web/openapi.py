"""Finishes the OpenAPI document, so that it says what is really sent and every route has an example."""

from functools import cache
from typing import Any

from fastapi import FastAPI

from app.web.examples import FIELDS, KINDS, WHOLE

Json = dict[str, Any]


def describe(app: FastAPI) -> None:
    generate = app.openapi
    app.openapi = cache(lambda: _finished(generate()))  # type: ignore[method-assign]


def _finished(document: Json) -> Json:
    schemas = document["components"]["schemas"]
    for schema in schemas.values():
        # Replies leave out what would be null.
        if "required" in schema:
            schema["required"] = [name for name in schema["required"] if not _is_nullable(schema["properties"][name])]
    for operation in (each for methods in document["paths"].values() for each in methods.values()):
        for parameter in operation.get("parameters", []):
            if parameter["in"] == "path":
                parameter["example"] = _example(parameter["schema"], schemas, parameter["name"])
        replies = [reply for status, reply in operation["responses"].items() if status.startswith("2")]
        for message in (operation.get("requestBody", {}), *replies):
            for content in message.get("content", {}).values():
                if content.get("schema") and "example" not in content:
                    content["example"] = _example(content["schema"], schemas)
    return document


def _is_nullable(schema: Json) -> bool:
    return {"type": "null"} in schema.get("anyOf", [])


def _example(schema: Json, schemas: Json, name: str = "") -> Any:
    if name in FIELDS:
        return FIELDS[name]
    if "anyOf" in schema:
        return _example(schema["anyOf"][0], schemas)
    if "$ref" in schema:
        named = schema["$ref"].rpartition("/")[2]
        return WHOLE[named] if named in WHOLE else _example(schemas[named], schemas)
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return choices[0]
    if schema["type"] == "array":
        return [_example(schema["items"], schemas)]
    if schema["type"] == "object":
        fields = schema.get("properties", {}).items()
        return {key: _example(field, schemas, key) for key, field in fields if key in FIELDS or not _is_nullable(field)}
    return KINDS.get(schema.get("format", ""), KINDS[schema["type"]])
