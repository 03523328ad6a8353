"""Makes a tool of each operation of a description. One that cannot be read is left out, with the reason."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from callsheet_connectors.openapi.description import effects, swagger
from callsheet_connectors.openapi.description.contents import Contents
from callsheet_connectors.openapi.description.documents import Documents
from callsheet_connectors.openapi.description.names import names_of
from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.description.parameters import arguments_of, template_of
from callsheet_connectors.openapi.description.parsing import Unreadable, listed, table, text_of
from callsheet_connectors.openapi.description.schemas import Schemas, dumps
from callsheet_connectors.openapi.route import ACCEPT, BODY, CONTENT_TYPE, PLACEHOLDER, Route, encode_route
from callsheet_connectors.spec import idle_filters

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "query", "trace")
_GRANTS = {
    "authorizationCode": "authorization_code",
    "accessCode": "authorization_code",
    "clientCredentials": "client_credentials",
    "application": "client_credentials",
}
_OAUTH_ENDPOINTS = ("tokenUrl", "authorizationUrl", "refreshUrl")
_MAX_DESCRIPTION_LENGTH = 4_000
_MAX_INSTRUCTIONS_LENGTH = 600
_MAX_TITLE_LENGTH = 200
_MARKUP = re.compile(
    r"</?(?:p|a|b|i|em|strong|code|ul|li|br)\b[^<>]*>|(?<=\])\(https?://[^()\s]*\)"
)  # tags, and links' targets
_SENTENCE_END = re.compile(r"[.;]\s|\n")


class Api(Struct):
    """A tool has the fields of MCP's, with schemas as JSON text, and `route`, `operation`, `deprecated`, `mayOnlyRead`,
    `sentAsText` and `linksPages`.
    """

    instructions: str
    version: str
    oauth: dict[str, dict[str, str]]  # the endpoints, by grant
    server: str = ""  # as it was written, which may be relative
    tools: list[dict[str, Any]] = field(default_factory=list)
    definitions: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # why, by name
    idle_filters: list[str] = field(default_factory=list)
    filtered_out: dict[str, str] = field(default_factory=dict)  # the path of each such GET, by name


class _Operation(Struct, frozen=True):
    id: str
    method: str
    path: str
    declared: Any
    path_item: dict[str, Any]
    server: str | None  # its own, or its path's


def api_of(documents: Documents, name: str, options: Options) -> Api:
    """Raises Unreadable or TooLarge."""
    root = _checked_root(documents.root, name)
    info = table(root.get("info"))
    about = ". ".join(
        filter(None, [text_of(info.get("title")), text_of(info.get("summary") or info.get("description"))])
    )
    api = Api(about[:_MAX_INSTRUCTIONS_LENGTH], _version_of(root)[:20], _oauth_endpoints(documents))
    operations = list(_operations(documents, api.left_out))
    api.server = _main_server(root, operations)

    schemas = Schemas(documents)
    maker = _ToolMaker(documents, schemas, options, api.server)
    made: list[tuple[dict[str, Any], set[str]]] = []
    names = names_of([(o.id, o.method, o.path) for o in operations])
    api.idle_filters = idle_filters(names, options.included, options.excluded)
    for tool_name, operation in zip(names, operations, strict=True):
        if options.admits(tool_name):
            try:
                made.append((maker.tool_of(tool_name, operation, needs := set[str]()), needs))
            except Unreadable as error:
                api.left_out[tool_name] = str(error)
            except (TypeError, ValueError, AttributeError, LookupError, RecursionError):
                api.left_out[tool_name] = "it is not laid out as OpenAPI requires"
        elif operation.method == "GET":
            api.filtered_out[tool_name] = operation.path
    problems = schemas.finish()
    for tool, needs in made:
        if broken := sorted(needs & problems.keys()):
            api.left_out[tool["name"]] = problems[broken[0]]
        else:
            api.tools.append(tool)
    api.definitions = schemas.definitions
    return api


def _checked_root(root: Any, name: str) -> dict[str, Any]:
    if not (version := _version_of(table(root))):
        raise Unreadable(
            f"{name} is not an OpenAPI description, since it has neither `openapi` nor `swagger` at the top"
        )
    if version.partition(".")[0] not in ("2", "3"):
        raise Unreadable(f"{name} has the version {version[:20]}, and only Swagger 2.0 and OpenAPI 3 can be read")
    if not isinstance(root.get("paths"), dict | None):
        raise Unreadable(f"{name} has `paths` that are not an object")
    return table(root)


def _version_of(root: dict[str, Any]) -> str:
    return text_of(root.get("openapi", root.get("swagger")))


def _oauth_endpoints(documents: Documents) -> dict[str, dict[str, str]]:
    root, found = documents.root, dict[str, dict[str, str]]()
    schemes = table(root.get("securityDefinitions")) | table(table(root.get("components")).get("securitySchemes"))
    for scheme in map(table, schemes.values()):
        for name, flow in (table(scheme.get("flows")) or {text_of(scheme.get("flow")): scheme}).items():
            if name in _GRANTS:
                urls = {key: url for key in _OAUTH_ENDPOINTS if (url := text_of(table(flow).get(key)))}
                found.setdefault(_GRANTS[name], urls)
    return found


def _operations(documents: Documents, left_out: dict[str, str]) -> Iterator[_Operation]:
    paths = table(documents.follow(documents.root.get("paths"))) | table(documents.root.get("x-ms-paths"))
    for path, written in paths.items():
        if path.startswith("x-"):
            continue
        try:
            item = table(documents.follow(written))
        except Unreadable as error:
            left_out[path] = str(error)
            continue
        by_method = {key.upper(): each for key, each in item.items() if key.lower() in _METHODS}
        for method, each in (table(item.get("additionalOperations")) | by_method).items():
            try:
                declared = documents.follow(each)
            except Unreadable as error:
                left_out[f"{method} {path}"] = str(error)
                continue
            server = _server_of(table(declared)) or _server_of(item)
            yield _Operation(text_of(table(declared).get("operationId")), method.upper(), path, declared, item, server)


def _main_server(root: dict[str, Any], operations: list[_Operation]) -> str:
    """Some descriptions have none at the top, and name the same one on every path."""
    if swagger.is_swagger(root):
        return swagger.server_of(root)
    own = {operation.server for operation in operations}
    return _server_of(root) or (own.pop() if len(own) == 1 else None) or "/"


def _server_of(holder: dict[str, Any]) -> str | None:
    """The first that it lists, with the default of each variable."""
    server = table(next(iter(listed(holder.get("servers"))), None))
    variables = table(server.get("variables"))

    def default(found: Any) -> str:
        variable = table(variables.get(found[1]))
        return text_of(variable["default"]) if "default" in variable else str(found[0])

    return PLACEHOLDER.sub(default, text_of(server.get("url"))) or None


class _ToolMaker:
    def __init__(self, documents: Documents, schemas: Schemas, options: Options, main_server: str) -> None:
        self._documents, self._schemas, self._options = documents, schemas, options
        self._contents = Contents(documents, schemas, options)
        self._main_server = main_server

    def tool_of(self, name: str, operation: _Operation, needs: set[str]) -> dict[str, Any]:
        """The definitions that its arguments refer to are added to `needs`. Raises Unreadable."""
        declared = self._as_version_3(operation)
        template, placeholders = template_of(operation.path, declared["parameters"])
        arguments = arguments_of(declared["parameters"], placeholders, self._options)
        properties = {each.parameter.argument: self._schemas.convert(each.schema, "input", needs) for each in arguments}
        required = [each.parameter.argument for each in arguments if each.is_required]
        if body := self._contents.body_of(declared, needs):
            properties[BODY] = body.schema
            required += [BODY] * body.is_required
        try:
            result, accept = self._contents.result_of(declared, set())
            given_as, links_pages = self._contents.result_types_of(declared), self._contents.links_pages(declared)
            promises = self._contents.promises_of(declared)
        except Unreadable:  # A result is never checked, so the operation works without its type.
            result, accept, promises, given_as, links_pages = None, "*/*", {}, [], False
        taken_as = [each.media_type for each in body.payloads] if body else []
        for header, listed_types in ((CONTENT_TYPE, taken_as), (ACCEPT, given_as)):
            is_taken = header.lower() in map(str.lower, properties)
            if len(choices := _choices_among(listed_types)) > 1 and not is_taken:
                properties[header] = {"enum": choices}

        own_server = None if operation.server == self._main_server else operation.server
        payloads = body.payloads if body else ()
        parameters = tuple(each.parameter for each in arguments)
        route = Route(operation.method, template, parameters, payloads, accept, own_server, promises)
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        tool: dict[str, Any] = {"name": name, **_texts_of(operation), "inputSchema": dumps(schema)}
        if operation.method == "HEAD":
            result = {"type": "null"}
        if result is not None:
            tool["outputSchema"] = dumps(result)
        as_text = [each.argument for each in parameters if each.style.name != "json"]
        tool["sentAsText"] = as_text + [BODY] * bool(payloads and payloads[0].kind in ("form", "multipart"))
        if links_pages:
            tool["linksPages"] = True
        in_path = {each.name: each.argument for each in parameters if each.place == "path"}
        path = PLACEHOLDER.sub(lambda found: f"{{{in_path.get(found[1], found[1])}}}", template)
        return tool | {"route": encode_route(route), "operation": [operation.method, path]} | _hints_of(operation)

    def _as_version_3(self, operation: _Operation) -> dict[str, Any]:
        """The operation, with its path's parameters before its own, which replace them."""
        if not isinstance(declared := operation.declared, dict):
            raise Unreadable("it is not an object")
        if operation.method in ("TRACE", "CONNECT") or not (operation.method.isascii() and operation.method.isalpha()):
            raise Unreadable(f"the method {operation.method[:20]} is never sent")  # TRACE would echo the credentials.
        lists = [self._documents.follow(each.get("parameters")) or [] for each in (operation.path_item, declared)]
        if not all(isinstance(each, list) for each in lists):
            raise Unreadable("its `parameters` are not a list")
        followed = (table(self._documents.follow(each)) for each in (*lists[0], *lists[1]))
        placed = (each | {"in": text_of(each.get("in")).lower()} for each in followed)
        parameters = list({(each["in"], text_of(each.get("name"))): each for each in placed}.values())
        if swagger.is_swagger(self._documents.root):
            return swagger.upgraded(declared, parameters, self._documents)
        return declared | {"parameters": parameters, "produces": []}


def _choices_among(media_types: list[str]) -> list[str]:
    """Without the other names for plain JSON that .NET lists beside it."""
    return [each for each in dict.fromkeys(media_types) if "*" not in each and each != "text/json"]


def _texts_of(operation: _Operation) -> dict[str, str]:
    """Its title is its summary, or else its first sentence. Search gives that much weight."""
    declared, item = operation.declared, operation.path_item
    summary = text_of(declared.get("summary") or item.get("summary")).rstrip(".")
    details = text_of(declared.get("description") or item.get("description"))[:_MAX_DESCRIPTION_LENGTH]
    details = _MARKUP.sub("", details)
    opening = [
        "Deprecated." if declared.get("deprecated") is True else "",
        "" if details.startswith(summary) else f"{summary}.",
    ]
    description = f"{' '.join(filter(None, [*opening, details]))}\n{operation.method} {operation.path}"
    title = summary or _SENTENCE_END.split(details, maxsplit=1)[0]
    return {"title": title[:_MAX_TITLE_LENGTH], "description": description.strip()}


def _hints_of(operation: _Operation) -> dict[str, Any]:
    is_safe_method = operation.method in ("GET", "HEAD")
    is_read = is_safe_method and not effects.acts(operation.id, operation.path)
    hints: dict[str, Any] = {"annotations": {"readOnlyHint": is_read}}
    if operation.method in ("PUT", "DELETE"):
        hints["annotations"]["idempotentHint"] = True
    if not is_read and (is_safe_method or effects.looks_like_a_read(operation.method, operation.id, operation.path)):
        hints["mayOnlyRead"] = "by method" if is_safe_method else "by name"
    return hints | ({"deprecated": True} if operation.declared.get("deprecated") is True else {})
