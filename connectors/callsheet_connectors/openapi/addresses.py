"""The rules about addresses: which server an operation has, what is the same origin, and where a link leads. Pure."""

import re
from collections.abc import Collection
from urllib.parse import quote, unquote_plus, urljoin, urlsplit, urlunsplit

from callsheet_connectors.faults import Fault

Origin = tuple[str, str, int]

_USUAL_PORTS = {"http": 80, "https": 443}
_LINK = re.compile(r'<([^<>]*)>((?:[^,"<]|"[^"]*")*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]*))', re.IGNORECASE)


def origin(url: str) -> Origin | None:
    """None unless it is a whole HTTP address."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _USUAL_PORTS and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or _USUAL_PORTS[parts.scheme]
    except ValueError:
        return None
    return None


def as_address(text: str) -> str:
    """Escapes what no address can hold, and leaves alone what is escaped already."""
    return quote(text, safe="%/:?@!$&'()*+,;=[]", errors="replace")


def resolved(base: str, reference: str) -> str:
    """With no user, password or fragment. It is empty if the reference is not valid."""
    try:
        parts = urlsplit(urljoin(base, reference.strip()))
        host = parts.netloc.rpartition("@")[2]
        host = host if host.isascii() else host.encode("idna").decode()
    except ValueError:
        return ""
    return urlunsplit((parts.scheme, host, as_address(parts.path), as_address(parts.query), ""))


def main_server(described: str, description_url: str | None) -> str:
    """The base URL of an entry that has none. `described` is the description's server. Raises a Fault."""
    url = resolved(description_url or "https:", described)
    if "{" in described or origin(url) is None:
        fix = "Set `baseUrl` to the API's address, such as https://example.com/api/v1."
        raise Fault(
            "misconfigured", "has no `baseUrl`, and its description gives no whole address", described, hint=fix
        )
    return secured(url, description_url or "")


def unless_elsewhere(reached: str, configured: str) -> str:
    """A redirect of the description must not move the API, and with it the credentials, to another origin."""
    return reached if origin(secured(configured, reached)) == origin(reached) else configured


def own_server(own: str, described: str, base: str) -> str | None:
    """Where an operation with its own server goes. `baseUrl` stands in for the description's server here too."""
    if "{" in own:
        return None
    url, main = resolved(base, own), resolved(base, described).rstrip("/")
    if origin(url) is None or origin(url) != origin(main):
        return url if origin(url) else None
    if f"{url}/".startswith(f"{main}/") and urlsplit(main).path:
        return base.rstrip("/") + url.removeprefix(main)
    return resolved(base, urlsplit(url).path or "/")


def secured(url: str, base: str) -> str:
    """A server behind a proxy often writes its own address with http. That is taken to mean the base URL's https."""
    here, there = origin(base), origin(url)
    is_own = here is not None and (here, there) == (("https", here[1], 443), ("http", here[1], 80))
    return urlunsplit(urlsplit(url)._replace(scheme="https", netloc=urlsplit(base).netloc)) if is_own else url


def next_link(header: str) -> str | None:
    for target, parameters in _LINK.findall(header):
        if (found := _RELATION.search(parameters)) and "next" in (found[1] or found[2] or "").lower().split():
            return str(target)
    return None


def without_parameters(url: str, names: Collection[str]) -> str:
    start, _, query = url.partition("?")
    if not (names and query):
        return url
    kept = "&".join(pair for pair in query.split("&") if unquote_plus(pair.partition("=")[0]) not in names)
    return f"{start}?{kept}" if kept else start
