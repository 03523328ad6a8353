"""What an operation takes as its body and gives as its result, chosen among the media types that it lists."""

from typing import Any

from msgspec import Struct

from callsheet_connectors.openapi.description.documents import Documents
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.description.parameters import style_of
from callsheet_connectors.openapi.description.parsing import table, text_of
from callsheet_connectors.openapi.description.schemas import FILE, Schema, Schemas, Use, is_a_part, is_binary
from callsheet_connectors.openapi.route import MediaKind, Payload, Promise, essence_of, is_json_patch, media_kind

_PREFERENCE: tuple[MediaKind, ...] = ("json", "form", "multipart", "lines", "text", "bytes")
_TEXT: Schema = {"type": "string"}
_JSON_PATCH: Schema = {
    "type": "array",
    "items": {"type": "object", "properties": {"op": _TEXT, "path": _TEXT, "value": {}}, "required": ["op", "path"]},
}
_BYTES: Schema = {
    "type": "object",
    "properties": {"base64": _TEXT, "mimeType": _TEXT},
    "required": ["base64", "mimeType"],
}


class Body(Struct, frozen=True):
    payloads: tuple[Payload, ...]
    schema: Schema
    is_required: bool


class _Media(Struct, frozen=True):
    type: str
    kind: MediaKind
    declared: dict[str, Any]
    schema: Schema  # with its own reference followed


class Contents:
    """Its methods raise Unreadable."""

    def __init__(self, documents: Documents, schemas: Schemas, options: Options) -> None:
        self._documents, self._schemas, self._options = documents, schemas, options

    def body_of(self, operation: dict[str, Any], needs: set[str]) -> Body | None:
        declared = table(self._documents.follow(operation.get("requestBody")))
        if not declared:
            return None
        usual, *others = self._ranked(table(declared.get("content")) or {"application/json": {}})
        schema = self._input_schema(usual, needs)
        is_required = declared.get("required") is True
        if usual.kind in ("form", "multipart") and usual.schema.get("required") and not schema.get("required"):
            is_required = False  # All that it required was the token.
        forms = [schema]
        for other in (each for each in others if self._takes_another_value(each, usual)):
            forms += [form] if (form := self._input_schema(other, needs)) not in forms else []
        schema = {"anyOf": forms} if len(forms) > 1 else schema
        if description := text_of(declared.get("description")):
            schema = {"description": description[:600]} | schema
        return Body(tuple(map(self._payload_of, (usual, *others))), schema, is_required)

    def result_of(self, operation: dict[str, Any], needs: set[str]) -> tuple[Schema | None, str]:
        """The type of its value, if the description says enough, and the media types to ask for."""
        responses = table(operation.get("responses"))
        successes = [status for status in _successes(responses) if status != "default"]
        forms, accepted = [], list(operation.get("produces", ()))
        for status in _successes(responses):
            if content := self._content_of(responses[status]):
                accepted += content
                forms.append(self._result_schema(self._ranked(content)[0], needs))
            elif status in ("204", "205"):
                forms.append({"type": "null"})
        forms = [form for at, form in enumerate(forms) if form not in forms[:at] and _says_something(form)]
        if len(forms) < len(successes) and forms == [{"type": "null"}]:
            forms = []
        as_json = [each for each in accepted if media_kind(each) == "json" and "*" not in each]
        accept = (
            "application/json" if "application/json" in as_json else ", ".join(dict.fromkeys(as_json[:1] or accepted))
        )
        return {"anyOf": forms} if len(forms) > 1 else next(iter(forms), None), _sendable(accept) or "*/*"

    def result_types_of(self, operation: dict[str, Any]) -> list[str]:
        responses = table(operation.get("responses"))
        listed = (each for status in _successes(responses) for each in self._content_of(responses[status]))
        return list(map(_sendable, (*operation.get("produces", ()), *listed)))

    def links_pages(self, operation: dict[str, Any]) -> bool:
        responses = table(operation.get("responses"))
        headers = (table(self._documents.follow(responses[each])).get("headers") for each in _successes(responses))
        return any(name.lower() == "link" for each in headers for name in table(each))

    def promises_of(self, operation: dict[str, Any]) -> dict[str, dict[str, Promise]]:
        responses = table(operation.get("responses"))
        return {
            status: {essence_of(media.type): _promise_of(media) for media in self._ranked(content)}
            for status in _successes(responses)
            if (content := self._content_of(responses[status]))
        }

    def _content_of(self, response: Any) -> dict[str, Any]:
        return table(table(self._documents.follow(response)).get("content"))

    def _ranked(self, content: dict[str, Any]) -> list[_Media]:
        found = [self._media(media_type, table(self._documents.follow(each))) for media_type, each in content.items()]
        return sorted(
            found,
            key=lambda each: (_PREFERENCE.index(each.kind), each.type != "application/json", is_json_patch(each.type)),
        )

    def _media(self, media_type: str, declared: dict[str, Any]) -> _Media:
        schema = table(self._documents.follow(declared.get("schema")))
        kind = media_kind(media_type)
        is_structured = bool(schema) and not is_binary(schema) and schema.get("type") != "string"
        if "*" in media_type and (kind == "json" or (kind == "bytes" and is_structured)):
            return _Media("application/json", "json", declared, schema)
        if kind == "bytes" and schema.get("type") == "string" and not is_binary(schema) and "octet" not in media_type:
            kind = "text"
        return _Media(media_type, kind, declared, schema)

    def _takes_files(self, media: _Media) -> bool:
        if media.kind != "multipart":
            return media.kind == "bytes"
        return bool(self._file_parts(media)) or not _has_fields(media.schema)

    def _file_parts(self, media: _Media) -> list[str]:
        fields = {n: table(self._documents.follow(each)) for n, each in table(media.schema.get("properties")).items()}
        return [name for name, each in fields.items() if is_a_part(each) or is_a_part(table(each.get("items")))]

    def _takes_another_value(self, media: _Media, usual: _Media) -> bool:
        """Generators list one schema under every type that a framework has."""
        if is_json_patch(media.type):  # Kubernetes gives it the schema of an object too.
            return media.schema.get("type") == "array" or not _has_fields(media.schema)
        is_a_twin = media.declared.get("schema") == usual.declared.get("schema")
        return not is_a_twin or (self._takes_files(media) and not self._takes_files(usual))

    def _payload_of(self, media: _Media) -> Payload:
        encodings = {name: table(each) for name, each in table(media.declared.get("encoding")).items()}
        styles = {n: style_of(each, "query") for n, each in encodings.items() if each.keys() & {"style", "explode"}}
        written = {name: text_of(each.get("contentType")).split(",") for name, each in encodings.items()}
        part_types = {name: _sendable(types[0]) for name, types in written.items() if types[0] and "*" not in types[0]}
        for name, each in table(media.schema.get("properties")).items():
            if "*" not in (own := _sendable(text_of(table(each).get("contentMediaType"))) or "*"):
                part_types.setdefault(name, own)
        file_part = next(iter(self._file_parts(media)), "file")
        takes = text_of(media.schema.get("type")) or ("string" if media.kind == "text" else "")
        return Payload(
            _sendable(media.type), media.kind, styles, part_types, self._takes_files(media), file_part, takes
        )

    def _input_schema(self, media: _Media, needs: set[str]) -> Schema:
        if media.kind == "bytes":
            return FILE
        if media.kind == "text":
            return {"anyOf": [_TEXT, FILE]} if is_binary(media.schema) else _TEXT
        if media.kind == "lines":
            return {"anyOf": [{"type": "array", "items": self._line_schema(media, "input", needs)}, _TEXT]}
        if media.kind == "multipart" and not _has_fields(media.schema):
            files = {"anyOf": [FILE, {"type": "array", "items": FILE}]}
            return {"type": "object", "properties": {"file": files}, "additionalProperties": True}
        if is_json_patch(media.type) and media.schema.get("type") != "array" and not _has_fields(media.schema):
            return _JSON_PATCH
        has_subtypes = media.kind == "json" and "discriminator" in media.schema  # They are found by its reference.
        written = media.declared["schema"] if has_subtypes else media.schema
        schema = self._schemas.convert(written, "upload" if media.kind == "multipart" else "input", needs)
        if media.kind == "json":
            return schema
        fields = {
            name: each for name, each in schema.get("properties", {}).items() if not self._options.fills("form", name)
        }
        unasked = schema.get("properties", {}).keys() - fields.keys()
        required = [n for n in schema.get("required", ()) if n not in unasked and not self._options.may_fill("form", n)]
        return {"type": "object"} | schema | ({"properties": fields} if unasked else {}) | {"required": required}

    def _result_schema(self, media: _Media, needs: set[str]) -> Schema:
        if _promise_of(media) == "bytes":
            return _BYTES
        if media.kind == "lines":
            return {"type": "array", "items": self._line_schema(media, "result", needs)}
        if media.kind == "json" or _promise_of(media) == "json":
            return self._schemas.convert(media.declared.get("schema"), "result", needs)
        if "*" in media.type:
            return {}
        return _TEXT if media_kind(media.type) in ("text", "form") else _BYTES

    def _line_schema(self, media: _Media, use: Use, needs: set[str]) -> Schema:
        whole = media.schema
        line = whole.get("items") if whole.get("type") == "array" else None if whole.get("type") == "string" else whole
        return self._schemas.convert(media.declared.get("itemSchema", line), use, needs)


def _successes(responses: dict[str, Any]) -> list[str]:
    successes = sorted(status for status in responses if status.startswith("2"))
    return successes or [status for status in responses if status == "default"]


def _promise_of(media: _Media) -> Promise:
    """Generators list one schema under every type that a framework has, and call a bare string JSON."""
    schema = media.schema
    if schema.get("type") == "file" or schema.get("format") == "binary":
        return "bytes"
    if media.kind == "bytes":
        return (
            "bytes"
            if is_binary(schema) or (schema.get("type") in (None, "string") and "*" not in media.type)
            else "other"
        )
    if schema.get("type") == "string" or is_binary(schema):
        return "other"
    is_mislabelled = bool(schema) and essence_of(media.type) in ("text/plain", "text/html")
    return "json" if media.kind == "json" or is_mislabelled else "other"


def _has_fields(schema: Schema) -> bool:
    return any(schema.get(key) for key in ("properties", "allOf", "oneOf", "anyOf"))


def _says_something(schema: Schema) -> bool:
    """If a bare `object` counted as declared, the result's real shape would not be learned."""
    facts = {key: value for key, value in schema.items() if key not in ("description", "additionalProperties")}
    return facts not in ({}, {"type": "object"}) or isinstance(schema.get("additionalProperties"), dict)


def _sendable(header: str) -> str:
    return "".join(filter(str.isprintable, header)).strip()
