"""Reads one server's entry, in any client's spelling. An entry that cannot be used costs only its own connector."""

import json
import math
import os
import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from callsheet.config.dialects import TARGET_KEYS, URL_KEYS
from callsheet.config.paging import paging_in
from callsheet.config.placeholders import Filler, Unusable
from callsheet.config.readers import readers_in
from callsheet_connectors.spec import (
    Command,
    ConnectorSpec,
    Endpoint,
    Folder,
    Grant,
    GraphqlApi,
    Misconfigured,
    NamedReader,
    OAuthSettings,
    RestApi,
    Tls,
)

_REMOTE_TYPES: dict[str, Literal["auto", "http", "sse"]] = {
    "": "auto",
    "remote": "auto",
    "http": "auto",  # VS Code falls back to SSE under this name, so its users' files depend on that.
    "streamablehttp": "http",
    "sse": "sse",
}
_GRANTS: dict[str, Grant] = {
    "": "authorization_code",
    "authorization_code": "authorization_code",
    "client_credentials": "client_credentials",
    "token_exchange": "token_exchange",
    "urn:ietf:params:oauth:grant-type:token-exchange": "token_exchange",
}
_LOCAL_TYPES = ("stdio", "local")
INCLUDING_KEYS = ("includeTools", "include_tools", "enabledTools", "enabled_tools", "allowedTools", "allowed_tools")
EXCLUDING_KEYS = (
    "excludeTools",
    "exclude_tools",
    "disabledTools",
    "disabled_tools",
    "disallowedTools",
    "blockedTools",
    "blocked_tools",
)
_LOOPBACK_ADDRESS = re.compile(r"http://(?:localhost|127\.0\.0\.1):([0-9]{1,5})(?:/[^#]*)?")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_LONGEST_TIMEOUT_MS = 86_400_000


def is_enabled(entry: object) -> bool:
    return not isinstance(entry, dict) or not (_says(entry.get("disabled"), True) or _says(entry.get("enabled"), False))


def _says(value: object, what: bool) -> bool:
    return value is not None and str(value).strip().lower() in (("true", "1") if what else ("false", "0"))


def connector_of(name: str, entry: object, config: Path) -> ConnectorSpec:
    filler = Filler(config)
    try:
        if not isinstance(entry, dict):
            raise Unusable("Its entry is not an object.", 'Write {"command": ...} or {"url": ...}.')
        reader = _Reader(entry, filler)
        target = reader.target()
        only, excluded = reader.tool_filters()
        call_timeout_ms, least_call_timeout_ms = reader.positive_number("callTimeoutMs"), reader.least_timeout_ms()
        roots = reader.roots()
        fails_when = reader.fails_when()
        max_calls_per_second = reader.positive_number("maxCallsPerSecond")
        max_concurrent_writes = reader.positive_number("maxConcurrentWrites")
        readers, paging = readers_in(entry.get("readers")), paging_in(entry.get("paging"))
        if isinstance(target, Folder) and readers is not False:
            readers = {"write": NamedReader("read"), "delete": NamedReader("read"), **readers}
    except Unusable as error:
        return ConnectorSpec(name, Misconfigured(error.problem, error.fix))
    return ConnectorSpec(
        name,
        target,
        lazy=_says(entry.get("lazy"), True),
        include_tools=only,
        exclude_tools=excluded,
        secrets=tuple(filler.secrets),
        fails_when=fails_when,
        max_concurrent_writes=math.ceil(max_concurrent_writes) if max_concurrent_writes else None,
        readers=readers,
        paging=paging,
        max_calls_per_second=max_calls_per_second,
        call_timeout_ms=math.ceil(call_timeout_ms) if call_timeout_ms else None,
        least_call_timeout_ms=least_call_timeout_ms,
        roots=roots,
        may_ask=not _says(entry.get("elicitation"), False),
    )


class _Reader:
    def __init__(self, entry: dict[str, Any], filler: Filler) -> None:
        if isinstance(transport := entry.get("transport"), dict):
            entry = {**entry, "transport": None, **transport}
        nested = entry.get("command")
        # Zed can put the whole command in an object.
        self._entry = {**entry, **nested, "command": nested.get("path")} if isinstance(nested, dict) else entry
        self._filler = filler

    def target(self) -> Command | Endpoint | Folder:
        written = self.text("type", "transport", "transportType") or ""
        kind = written.lower().replace("-", "").replace("_", "").strip()
        described = [key for key in ("openapi", "graphql") if key in self._entry]
        is_a_folder = "folder" in self._entry and not any(self._entry.get(key) for key in TARGET_KEYS[:-1])
        if kind not in (*_LOCAL_TYPES, *_REMOTE_TYPES) and not described and not is_a_folder:
            raise Unusable(f"Its `type` is {written[:40]!r}.", 'Use "stdio", "http" or "sse".')
        env_file = self.text("envFile")
        from_file = self._filler.load_env_file(env_file) if env_file else {}
        if len(rivals := [*described, *["command"] * bool(self._entry.get("command"))]) > 1:
            raise Unusable(f"Its entry has both `{rivals[0]}` and `{rivals[1]}`.", "Remove one of them.")
        if described or is_a_folder:
            return (
                self._folder() if is_a_folder else self._rest_api() if "openapi" in described else self._graphql_api()
            )
        has_url = any(self._entry.get(key) for key in (*URL_KEYS, "httpUrl"))
        if self._entry.get("command") and (kind in ("", *_LOCAL_TYPES) or not has_url):
            return self._command(from_file)
        if has_url:
            return self._endpoint(
                "http" if self._entry.get("httpUrl") and not kind else _REMOTE_TYPES.get(kind, "auto")
            )
        near = [(key, close[0]) for key in self._entry if (close := get_close_matches(key.lower(), TARGET_KEYS, 1))]
        typos = [f"Did you mean `{right}` for `{wrong}`?" for wrong, right in near if wrong != right]
        raise Unusable("Its entry has no `command` and no `url`.", typos[0] if typos else "Add one of them.")

    def tool_filters(self) -> tuple[frozenset[str] | None, frozenset[str]]:
        """The only tools to have, if it names them, and the tools to leave out."""
        keys = [key for key in INCLUDING_KEYS if self._entry.get(key) is not None]
        excluded = self.texts(*EXCLUDING_KEYS)
        tools = self._entry.get("tools")
        if isinstance(tools, dict):
            excluded += [name for name, setting in tools.items() if _says(setting, False) or not is_enabled(setting)]
        elif tools not in (None, True, "*", "all") and not (
            tools and isinstance(tools, list) and isinstance(tools[0], dict)
        ):
            keys.append("tools")  # A list of objects only describes them.
        included = [frozenset(names) for key in keys if "*" not in (names := self.texts(key))]
        return frozenset.intersection(*included) if included else None, frozenset(excluded)

    def least_timeout_ms(self) -> int:
        """Clients disagree on the unit of `timeout`, and on what it bounds. A value that is no number is theirs."""
        least_ms = 0.0
        for key in ("timeout", "tool_timeout_sec"):
            with suppress(Unusable):
                if (number := self.positive_number(key)) is not None:
                    least_ms = max(least_ms, number * 1000 if key != "timeout" or number < 1000 else number)
        return math.ceil(min(least_ms, _LONGEST_TIMEOUT_MS))

    def roots(self) -> tuple[str, ...] | Literal["client"] | None:
        if not isinstance(listed := self._entry.get("roots"), list):
            return "client" if listed == "client" else None
        named = (each.get("uri") if isinstance(each, dict) else each for each in listed)
        folders = (self._filler.fill(_scalar(each, "roots")) for each in named)
        return tuple(
            each if each.startswith("file:") else self._filler.locate(each).resolve().as_uri() for each in folders
        )

    def fails_when(self) -> str | None:
        if self._entry.get("failsWhen") is False:
            return ""
        if (pattern := self.text("failsWhen")) is None:
            return None
        from callsheet_connectors.failure_text import FailurePattern  # Only an entry with a pattern pays for this.

        try:
            FailurePattern(pattern)
        except ValueError as error:
            raise Unusable(
                f"Its `failsWhen` is not a regular expression that can be used: {error}.",
                'Write one such as "^(Error|Database error):". Lookaround and backreferences are not available.',
            ) from None
        return pattern

    def _command(self, from_file: dict[str, str]) -> Command:
        fill = self._filler.fill
        is_listed = isinstance(self._entry["command"], list)
        program, *args = [*(self.texts("command") if is_listed else [self.text("command") or ""]), *self.texts("args")]
        passed = {name: value for name in self._passed_names() if (value := self._filler.optional(name)) is not None}
        own = {name: fill(value, bare=True) for name, value in self.table("env", "environment").items()}
        self._filler.variables |= own  # mcp-remote's documented config names one of these in its `args`.
        cwd = self.text("cwd")
        return Command(fill(program).strip(), tuple(map(fill, args)), from_file | passed | own, cwd and fill(cwd))

    def _passed_names(self) -> list[str]:
        listed = self._entry.get("env_vars")
        if isinstance(listed, list) and any(isinstance(each, dict) for each in listed):
            return [str(each.get("name") if isinstance(each, dict) else each) for each in listed]
        return self.texts("env_vars")

    def _endpoint(self, transport: Literal["auto", "http", "sse"]) -> Endpoint:
        url = self._filler.fill(self.text("httpUrl", *URL_KEYS) or "").strip()
        return Endpoint(url, transport, self._headers(), self._oauth(), self.text("headersHelper"), self._tls())

    def _tls(self) -> Tls | None:
        if not (written := {name: self._filler.fill(value) for name, value in self.table("tls").items() if value}):
            return None
        if strangers := written.keys() - {"cert", "key", "ca", "passphrase"}:
            fix = "Use `cert`, `key`, `ca` and `passphrase`. A server's certificate is always checked."
            raise Unusable(f"Its `tls` has no `{min(strangers)[:40]}`.", fix)
        if "key" in written and "cert" not in written:
            raise Unusable("Its `tls` has a `key` and no `cert`.", "Add the certificate that goes with the key.")
        paths = {name: self._filler.locate(text) for name, text in written.items() if name != "passphrase"}
        for name in (name for name, path in paths.items() if not os.path.isfile(path)):  # noqa: PTH113
            raise Unusable(f"Its `tls.{name}` names no file.", "Give the path of a PEM file, not its text.")
        return Tls(**written | {name: str(path.absolute()) for name, path in paths.items()})

    def _rest_api(self) -> RestApi:
        filler = self._filler
        if not (where := filler.fill(self.text("openapi") or "").strip()):
            raise Unusable("Its `openapi` is empty.", "Give the URL or the path of the API's description.")
        if where.lower().startswith("file:"):
            from urllib.request import url2pathname

            where = url2pathname(re.sub(r"(?i)^file:(?://localhost|//(?=/))?", "", where))
        if not where.lower().startswith(("http://", "https://")):
            where = str(filler.locate(where).absolute())
        if (forms := self.text("forms") or "json") not in ("json", "brackets"):
            raise Unusable("Its `forms` is not known.", 'Use "brackets" to send `a[b]=1`, or leave it out for JSON.')
        url = filler.fill(self.text("baseUrl", "baseURL", "base_url", "url") or "").strip()
        return RestApi(url, has_bracketed_forms=forms == "brackets", description=where, **self._of_any_api())

    def _graphql_api(self) -> GraphqlApi:
        if not (url := self._filler.fill(self.text("graphql") or "").strip()):
            raise Unusable("Its `graphql` is empty.", "Give the API's URL, such as https://example.com/graphql.")
        schema = self._filler.fill(self.text("schema") or "").strip()
        return GraphqlApi(url, description=schema and str(self._filler.locate(schema).absolute()), **self._of_any_api())

    def _of_any_api(self) -> dict[str, Any]:
        if (header := self.text("idempotencyHeader")) and (header == "true" or not _HEADER_NAME.fullmatch(header)):
            raise Unusable("Its `idempotencyHeader` is not a header's name.", 'Write one such as "Idempotency-Key".')
        headers, helper = self._headers(), self.text("headersHelper")
        query = {name: self._filler.fill(value, bare=True) for name, value in self.table("query").items()}
        has_only_keys = bool(headers or query or helper) and not {"oauth", "auth"} & self._entry.keys()
        return {
            "headers": headers,
            "oauth": None if has_only_keys else self._oauth(),
            "headers_helper": helper,
            "tls": self._tls(),
            "query": query,
            "idempotency_header": None if header == "false" else header,
        }

    def _folder(self) -> Folder:
        """A `readOnly` that cannot be read must not leave the folder open to writes."""
        if not (where := self._filler.fill(self.text("folder") or "").strip()):
            raise Unusable("Its `folder` is empty.", 'Give a path, such as "~/Documents/reports".')
        flags = [value for key, value in self._entry.items() if re.fullmatch(r"read[-_]?only", key, re.IGNORECASE)]
        if not all(_says(flag, True) or _says(flag, False) for flag in flags):
            raise Unusable("Its `readOnly` is neither true nor false.", "Write true or false.")
        return Folder(str(self._filler.locate(where).absolute()), any(_says(flag, True) for flag in flags))

    def _headers(self) -> dict[str, str]:
        filler = self._filler
        headers = {name: filler.fill(value, bare=True) for name, value in self.table("headers", "http_headers").items()}
        headers |= {name: filler.variable(variable) for name, variable in self.table("env_http_headers").items()}
        if variable := self.text("bearer_token_env_var"):
            headers["Authorization"] = f"Bearer {filler.variable(variable)}"
        return headers

    def _oauth(self) -> OAuthSettings | None:
        section = self._entry.get("oauth", self._entry.get("auth"))
        if _says(section, False) or not is_enabled(section):
            return None
        reader = _Reader(section if isinstance(section, dict) else {}, self._filler)

        def setting(*keys: str) -> str | None:
            return (text := reader.text(*keys)) and self._filler.fill(text)

        grant, port = _GRANTS.get(setting("grant") or ""), (setting("callbackPort") or "").removesuffix(".0")
        if grant is None:
            fix = 'Use "authorization_code", "client_credentials" or "token_exchange".'
            raise Unusable("Its `oauth.grant` is not known.", fix)
        if redirect_uri := setting("redirectUri"):
            if not (found := _LOOPBACK_ADDRESS.fullmatch(redirect_uri)):
                fix = "Write one such as http://localhost:8765/callback, or remove it."
                raise Unusable("Its `oauth.redirectUri` is not an http address with a port on this machine.", fix)
            port = found[1]
        if port and not (port.isdecimal() and 0 < int(port) < 65536):
            raise Unusable("Its `oauth.callbackPort` is not a port.", "Use a number from 1 to 65535.")
        return OAuthSettings(
            grant,
            client_id=setting("clientId", "client_id", "CLIENT_ID"),
            client_secret=setting("clientSecret", "client_secret", "CLIENT_SECRET"),
            private_key=setting("privateKey"),
            signing_algorithm=setting("signingAlgorithm"),
            client_metadata_url=setting("clientMetadataUrl"),
            issuer=setting("issuer"),
            resource=setting("resource") or self.text("oauth_resource"),
            scopes=tuple(reader.words("scopes", "scope") or self.words("scopes")),
            callback_port=int(port) if port else None,
            redirect_uri=redirect_uri,
            authorization_params={
                name: self._filler.fill(value) for name, value in reader.table("authorizationParams").items()
            },
            assumes_pkce=_says(setting("assumePkce"), True),
            token_url=setting("tokenUrl"),
            authorization_url=setting("authorizationUrl"),
            refresh_url=setting("refreshUrl"),
            audience=setting("audience"),
            subject_token_type=setting("subjectTokenType") or "access_token",
        )

    def text(self, *keys: str) -> str | None:
        """The first of these keys that has a value."""
        return next((_scalar(self._entry[key], key) for key in keys if self._entry.get(key) not in (None, "")), None)

    def positive_number(self, key: str) -> float | None:
        if (written := self._entry.get(key)) is None:
            return None
        with suppress(ValueError):
            if 0 < (number := float(str(written))) < math.inf:
                return number
        raise Unusable(f"Its `{key}` is not a positive number.", "Use a number such as 5 or 0.5, or leave it out.")

    def texts(self, *keys: str) -> list[str]:
        return [_scalar(item, key) for key in keys for item in self._of_type(key, list, 'a list, such as ["a", "b"]')]

    def words(self, *keys: str) -> list[str]:
        lists = (self._entry[key].split() if isinstance(self._entry.get(key), str) else self.texts(key) for key in keys)
        return [word for words in lists for word in words]

    def table(self, *keys: str) -> dict[str, str]:
        return {
            name: _scalar(value, f"{key}.{name}")
            for key in keys
            for name, value in self._of_type(key, dict, 'an object, such as {"NAME": "value"}').items()
            if value is not None
        }

    def _of_type(self, key: str, kind: type, example: str) -> Any:
        value = self._entry.get(key) or kind()
        if not isinstance(value, kind):
            raise Unusable(f"Its `{key}` has the wrong type.", f"Make it {example}.")
        return value


def _scalar(value: object, key: str) -> str:
    if not isinstance(value, str | int | float):
        raise Unusable(f"Its `{key}` has the wrong type.", "Only strings can go there.")
    return value if isinstance(value, str) else json.dumps(value)
