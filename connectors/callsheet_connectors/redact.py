"""Keeps a connector's secrets out of text that its server wrote. Servers do echo headers, URLs and keys."""

import base64
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from callsheet_connectors.spec import Api, Command, ConnectorSpec, Endpoint

MASK = "[redacted]"

_SHORTEST = 4  # Masking a header value such as `2` would ruin every message and hide nothing.
_DISTINCTIVE = 8  # Anything shorter is masked only as a whole word.
_DEEPEST_JSON = 3
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|cred|bearer|cookie|header|dsn", re.IGNORECASE)
_PLAIN_HEADER = re.compile(r"accept(?:-.*)?|content-type|user-agent|.*-version", re.IGNORECASE)
_KEY_IN_A_PATH = re.compile(r"(?=.*\d)[^.]{16,}")
_PLACE_NAME = re.compile(r"(PATH|DIR|HOME|FILE|ROOT)$")
_TRACEBACK = re.compile(r"^[ +|]*(?:Exception Group )?Traceback \(most recent call last\):.*\n?", re.MULTILINE)
_FRAME = re.compile(r'^([ |]*)File "[^\n]*", line \d+.*\n?(?:\1 +.*\n?)*', re.MULTILINE)


class Redactor:
    """Masks the secrets of one connector, in the spellings that an echo gives them."""

    def __init__(self, spec: ConnectorSpec) -> None:
        self._configured = set(secrets_in(spec))
        self._learned: deque[str] = deque(maxlen=16)
        self._patterns: dict[bool, re.Pattern[str]] = {}  # by whether it is for a text with a URL's escapes

    def learn(self, secret: str | None) -> None:
        """Add a secret that the config did not have, such as an access token."""
        if secret and secret not in self._learned:
            self._learned.append(secret)
            self._patterns.clear()

    def __call__(self, text: str) -> str:
        if (is_escaped := _ESCAPE.search(text) is not None) not in self._patterns:
            secrets = [secret for secret in (*self._configured, *self._learned) if len(secret) >= _SHORTEST]
            spellings = sorted({form for secret in secrets for form in _spellings(secret)}, key=len, reverse=True)
            patterns = (_pattern_of(each, is_escaped=is_escaped) for each in spellings)
            self._patterns[is_escaped] = re.compile("|".join(patterns) or "(?!)")
        return self._patterns[is_escaped].sub(MASK, text)


def clip(text: str, max_bytes: int) -> str:
    """The start of the text, splitting no character. Redact first: half a secret would not be recognised."""
    data = text[: max_bytes + 1].encode("utf-8", "replace")
    return data.decode() if len(data) <= max_bytes else data[: max_bytes - 3].decode("utf-8", "ignore") + "…"


def clip_start(text: str, max_bytes: int) -> str:
    """The end of the text, splitting no character."""
    data = text.encode("utf-8", "replace")
    return data.decode() if len(data) <= max_bytes else "…" + data[3 - max_bytes :].decode("utf-8", "ignore")


def without_tracebacks(text: str) -> str:
    """Drop the frames of a Python traceback, and keep its last line, which has the reason."""
    return _FRAME.sub("", _TRACEBACK.sub("", text))


def secrets_in(spec: ConnectorSpec) -> Iterator[str]:
    yield from spec.secrets
    if isinstance(spec.target, Endpoint):
        is_api = isinstance(spec.target, Api)
        yield from (_secrets_of_api(spec.target) if isinstance(spec.target, Api) else _secrets_of_url(spec.target.url))
        for name, value in spec.target.headers.items():
            if not (is_api and _PLAIN_HEADER.fullmatch(name)):
                yield from _secrets_of_header(value.strip())
        if (tls := spec.target.tls) and tls.passphrase:
            yield tls.passphrase
        if oauth := spec.target.oauth:
            yield from filter(None, (oauth.client_secret, oauth.private_key))
    elif isinstance(spec.target, Command):
        yield from _secrets_of_command(spec.target)


def _secrets_of_api(api: Api) -> Iterator[str]:
    """A path such as /api/v1 is in every address that the API speaks of, so only a segment like a key is masked."""
    yield from api.query.values()
    for url in filter(None, (api.url, api.description if "://" in api.description else "")):
        with suppress(ValueError):
            parts = urlsplit(url)
            yield from _secrets_of_url(parts._replace(path="").geturl())
            yield from filter(_KEY_IN_A_PATH.fullmatch, parts.path.split("/"))


def _secrets_of_url(url: str) -> Iterator[str]:
    with suppress(ValueError):
        parts = urlsplit(url)
        yield from (f"{parts.path}?{parts.query}", parts.path, parts.query)
        yield from (value for _, value in parse_qsl(parts.query))
        # A segment that is a plain word, as in /github/mcp, is too likely to turn up in an honest sentence.
        yield from (segment for segment in parts.path.split("/") if not re.fullmatch(r"[a-z]{0,15}", segment))
        if parts.username or parts.password:
            yield parts.password or parts.username or ""
            yield basic_credentials(url)


def holds_credentials(api: Api) -> bool:
    has_client = api.oauth is not None and bool(api.oauth.client_id or api.oauth.grant == "token_exchange")
    has_header = not all(map(_PLAIN_HEADER.fullmatch, api.headers))
    return bool(has_client or has_header or api.query or api.headers_helper)


def basic_credentials(url: str) -> str:
    """The user and password of a URL, as the Basic scheme sends them."""
    parts = urlsplit(url)
    return base64.b64encode(unquote(f"{parts.username or ''}:{parts.password or ''}").encode()).decode()


def _secrets_of_header(value: str) -> Iterator[str]:
    yield value
    scheme, _, credentials = value.partition(" ")
    yield credentials.strip()
    yield from (pair.partition("=")[2] for pair in value.split(";"))
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield base64.b64decode(credentials).decode().partition(":")[2]


def _secrets_of_command(command: Command) -> Iterator[str]:
    for name, value in command.env.items():
        if not _PLACE_NAME.search(name) and (_SECRET_NAME.search(name) or len(value) >= 2 * _DISTINCTIVE):
            yield value
    for before, arg in zip(("", *command.args), command.args, strict=False):
        flag, _, value = arg.partition("=")
        if re.fullmatch(r"[\w-]+", flag) and _SECRET_NAME.search(flag):
            yield value
        if re.fullmatch(r"-[\w-]+", before) and _SECRET_NAME.search(before) and not arg.startswith("-"):
            yield from (arg, arg.rpartition(" ")[2])
    for value in (*command.args, *command.env.values()):
        if re.fullmatch(r"[a-z][a-z0-9+]*://\S+", value):
            yield from _secrets_of_url(value)


def _spellings(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), unquote(secret), secret.replace(" ", "+")}


def nested_spellings(secret: str) -> set[str]:
    """As it stands in a URL inside a URL, or in JSON that is itself a string of other JSON."""
    data = secret.encode("utf-8", "replace")
    spellings = _spellings(secret) | {quote(data), quote(data, safe=""), quote_plus(data), quote(quote_plus(data))}
    spellings |= {re.sub("%..", lambda found: found[0].lower(), each) for each in spellings}
    for _ in range(_DEEPEST_JSON):
        spellings |= {
            json.dumps(each, ensure_ascii=ascii_only)[1:-1] for each in spellings for ascii_only in (False, True)
        }
    return spellings


def _however_escaped(char: str) -> str:
    """A URL may escape any character, in either case, and a URL inside it escapes that again."""
    escaped = "".join(f"%(?:25)*{byte:02x}" for byte in char.encode("utf-8", "replace"))
    return f"(?:{re.escape(char)}|(?i:{escaped}))"


def _pattern_of(secret: str, *, is_escaped: bool) -> str:
    pattern = "".join(map(_however_escaped, secret)) if is_escaped else re.escape(secret)
    if len(secret) >= _DISTINCTIVE:
        return pattern
    return (r"(?:(?<![^\W_])|(?<=%..)|(?<=%25..))" if secret[0].isalnum() else "") + pattern + r"(?![^\W_])"
