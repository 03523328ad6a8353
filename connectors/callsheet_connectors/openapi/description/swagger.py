"""Rewrites the parts of a Swagger 2.0 description as OpenAPI 3 has them, so that the rest reads only that."""

from typing import Any

from callsheet_connectors.openapi.description.documents import Documents
from callsheet_connectors.openapi.description.parsing import Unreadable, listed, table, text_of

_NOT_OF_THE_VALUE = ("name", "in", "required", "collectionFormat", "allowEmptyValue")
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def is_swagger(root: dict[str, Any]) -> bool:
    return "openapi" not in root


def server_of(root: dict[str, Any]) -> str:
    """With no host or no scheme, it has those of the description's own address."""
    host, path = text_of(root.get("host")), "/" + text_of(root.get("basePath")).lstrip("/")
    if not host or "://" in host:
        return host.rstrip("/") + path
    schemes = [scheme for scheme in ("https", "http") if scheme in listed(root.get("schemes"))]
    return f"{schemes[0]}://{host}{path}" if len(schemes) == 1 else f"//{host}{path}"


def upgraded(operation: dict[str, Any], parameters: list[dict[str, Any]], documents: Documents) -> dict[str, Any]:
    """`parameters` include its path's, with their references followed and each `in` in lower case."""
    consumes, produces = (
        [each for each in listed(operation.get(key, documents.root.get(key))) if isinstance(each, str)]
        for key in ("consumes", "produces")
    )
    made = dict(operation)
    made["parameters"] = [_parameter(each) for each in parameters if each.get("in") not in ("body", "formdata")]
    made["responses"] = {
        status: _response(response, documents, produces or ["application/json"])
        for status, response in table(operation.get("responses")).items()
        if status.startswith("2")
    }
    made["produces"] = produces
    if body := next((each for each in parameters if each.get("in") == "body"), None):
        content = dict.fromkeys(consumes or ["application/json"], {"schema": body.get("schema")})  # noqa: RUF024
        made["requestBody"] = body | {"content": content}
    elif fields := [each for each in parameters if each.get("in") == "formdata"]:
        made["requestBody"] = _form(fields, consumes)
    return made


def _parameter(parameter: dict[str, Any]) -> dict[str, Any]:
    return parameter | {"schema": _schema_of(parameter)} | _style_of(parameter)


def _schema_of(parameter: dict[str, Any]) -> Any:
    return parameter.get("schema") or {key: value for key, value in parameter.items() if key not in _NOT_OF_THE_VALUE}


def _style_of(parameter: dict[str, Any]) -> dict[str, Any]:
    if parameter.get("type") != "array":
        return {}
    written = text_of(parameter.get("collectionFormat"))
    plain = "form" if parameter.get("in") in ("query", "formdata") else "simple"
    return {"style": _STYLES.get(written, plain), "explode": written == "multi"}


def _form(fields: list[dict[str, Any]], consumes: list[str]) -> dict[str, Any]:
    has_file = any("file" in (each.get("type"), table(each.get("items")).get("type")) for each in fields)
    is_multipart = has_file or (_MULTIPART in consumes and _FORM not in consumes)
    required = [text_of(each.get("name")) for each in fields if each.get("required") is True]
    properties = {text_of(each.get("name")): _schema_of(each) for each in fields}
    media = {
        "schema": {"type": "object", "properties": properties, "required": required},
        "encoding": {text_of(each.get("name")): _style_of(each) for each in fields},
    }
    return {"required": bool(required), "content": {_MULTIPART if is_multipart else _FORM: media}}


def _response(response: Any, documents: Documents, produces: list[str]) -> dict[str, Any]:
    try:
        schema = table(documents.follow(response)).get("schema")
    except Unreadable:  # The operation works without its result's type.
        return {}
    if table(schema).get("type") == "file":
        return {"content": {"application/octet-stream": {}}}
    content = {"content": {media_type: {"schema": schema} for media_type in produces}} if schema else {}
    return content | {"headers": table(documents.follow(response)).get("headers")}
