"""The cookies that an MCP server has set. Load balancers pin a session to one replica by them."""

from email.message import Message
from http.client import HTTPResponse
from http.cookiejar import CookieJar
from types import SimpleNamespace
from typing import cast
from urllib.request import Request

from yarl import URL

from callsheet_connectors.http.response import Response


class Cookies:
    def __init__(self) -> None:
        self._jar: CookieJar | None = None  # until the server sets one, as most never do

    def take_from(self, response: Response) -> None:
        if "set-cookie" not in response.headers:
            return
        self._jar = CookieJar() if self._jar is None else self._jar
        headers = Message()
        for value in response.headers.getall("set-cookie"):
            if value.isprintable():
                headers["set-cookie"] = value
        # The jar asks a response for nothing but `info()`.
        self._jar.extract_cookies(cast(HTTPResponse, SimpleNamespace(info=lambda: headers)), Request(str(response.url)))

    def add_to(self, headers: dict[str, str], url: URL) -> None:
        """They join the configured cookies, and take the place of those that have the same name."""
        if self._jar is None:
            return
        self._jar.add_cookie_header(request := Request(str(url)))
        if kept := request.get_header("Cookie"):
            names = {pair.partition("=")[0] for pair in kept.split("; ")}
            configured = (pair.strip() for pair in headers.get("cookie", "").split(";"))
            others = [pair for pair in configured if pair and pair.partition("=")[0] not in names]
            headers["cookie"] = "; ".join([*others, kept])
