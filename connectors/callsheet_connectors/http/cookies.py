"""The cookies that an MCP server has set. Load balancers pin a session to one replica by them.

As in a browser, an attribute that cannot be read is ignored. The standard library's jar drops the cookie instead.
`Domain` plays no part, since a client speaks to one host only.
"""

import math
import re
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from msgspec import Struct
from yarl import URL

from callsheet_connectors.http.response import Response

_MAX_COOKIES = 100
_MAX_COOKIE_LENGTH = 8_192
_WHOLE_SECONDS = re.compile(r"-?[0-9]+")


class _Cookie(Struct, frozen=True):
    name: str
    value: str
    path: str
    is_secure: bool
    expires_at: float  # seconds since the epoch

    def is_for(self, url: URL) -> bool:
        is_on_path = url.raw_path == self.path or url.raw_path.startswith(self.path.removesuffix("/") + "/")
        return is_on_path and time.time() < self.expires_at and (url.scheme == "https" or not self.is_secure)


class Cookies:
    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], _Cookie] = {}  # by name and path, the latest last

    def take_from(self, response: Response) -> None:
        for header in response.headers.getall("set-cookie", ()):
            if (cookie := _cookie_in(header, response.url)) is not None:
                self._kept.pop((cookie.name, cookie.path), None)
                self._kept[cookie.name, cookie.path] = cookie
                if len(self._kept) > _MAX_COOKIES:
                    del self._kept[next(iter(self._kept))]

    def add_to(self, headers: dict[str, str], url: URL) -> None:
        """They join the configured cookies, and take the place of those that have the same name."""
        if not self._kept or not (cookies := [cookie for cookie in self._kept.values() if cookie.is_for(url)]):
            return
        names = {cookie.name for cookie in cookies}
        configured = (pair.strip() for pair in headers.get("cookie", "").split(";"))
        pairs = [pair for pair in configured if pair and pair.partition("=")[0] not in names]
        pairs += (f"{each.name}={each.value}" for each in sorted(cookies, key=lambda each: -len(each.path)))
        headers["cookie"] = "; ".join(pairs)


def _cookie_in(header: str, url: URL) -> _Cookie | None:
    (name, equals, value), *others = (part.partition("=") for part in header.replace("\t", " ").split(";"))
    if not (equals and name.strip() and (name + value).isprintable()) or len(header) > _MAX_COOKIE_LENGTH:
        return None
    attributes = {key.strip().lower(): text.strip().strip('"') for key, _, text in others}
    if not (path := attributes.get("path", "")).startswith("/"):
        path = url.raw_path.rpartition("/")[0] or "/"
    return _Cookie(name.strip(), value.strip(), path, "secure" in attributes, _expiry_in(attributes))


def _expiry_in(attributes: dict[str, str]) -> float:
    if _WHOLE_SECONDS.fullmatch(max_age := attributes.get("max-age", "")):
        return time.time() + float(max_age)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(attributes.get("expires", "")).replace(tzinfo=UTC).timestamp()
    return math.inf
