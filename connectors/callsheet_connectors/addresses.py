"""The rules about addresses: what is the same origin, what is this machine, and where a link leads. Pure."""

import ipaddress
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, unquote_plus, urljoin, urlsplit, urlunsplit

Origin = tuple[str, str, int]

_USUAL_PORTS = {"http": 80, "https": 443}
_LINK = re.compile(r'<([^<>]*)>((?:[^,"<]|"[^"]*")*)')
_LINK_PARAMETER = re.compile(r';\s*([\w-]+)\s*=\s*(?:"([^"]*)"|([^\s;]*))')
_SIGN_IN = re.compile(
    r"(?:^|(?<=/))(?:log[-_]?[io]n|sign[-_]?[io]n|sso|saml2?|oauth2?|auth|authorize|authenticate|sessions?/new)\b(?!-)"
    r"|(?<=//)(?:accounts|idp)(?=\.)|(?<=[?&])(?:redirect_uri|samlrequest)(?==)"
)


def origin(url: str) -> Origin | None:
    """None unless it is a whole HTTP address."""
    return _origin("/".join(url.split("/", 3)[:3]))


@lru_cache(maxsize=256)
def _origin(opening: str) -> Origin | None:
    with suppress(ValueError):
        parts = urlsplit(opening)
        if parts.scheme in _USUAL_PORTS and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or _USUAL_PORTS[parts.scheme]
    return None


def origin_of(url: str) -> str:
    """The part of a URL that may be shown."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "an invalid address"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def is_within(url: str, base: str) -> bool:
    """Whether it is on the origin of `base`. An upgrade to HTTPS on the usual ports stays within it."""
    here, there = origin(base), origin(url)
    return here is not None and (here == there or (here, there) == (("http", here[1], 80), ("https", here[1], 443)))


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower().rstrip(".").rpartition(".")[2] == "localhost"


def leads_to_sign_in(url: str, location: str) -> bool:
    """For a redirect. A word that the first address has too is no sign, since an API can lie under `/auth`."""
    own, there = (set(_SIGN_IN.findall(each.lower())) for each in (url, location))
    return bool(there - own) and not location.partition("?")[0].endswith((".json", ".yaml", ".yml"))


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


def secured(url: str, base: str) -> str:
    """A server behind a proxy often writes its own address with http. That is taken to mean the base URL's https."""
    if origin(url) == origin(base) or not is_within(base, url):
        return url
    return urlunsplit(urlsplit(url)._replace(scheme="https", netloc=urlsplit(base).netloc))


def links_in(header: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """The relation, the target and the parameters of each link of a `Link` header."""
    for target, written in _LINK.findall(header):
        parameters = {name.lower(): quoted or bare for name, quoted, bare in _LINK_PARAMETER.findall(written)}
        yield from ((relation, target, parameters) for relation in parameters.get("rel", "").lower().split())


def without_parameters(url: str, names: Collection[str]) -> str:
    start, _, query = url.partition("?")
    if not (names and query):
        return url
    kept = "&".join(pair for pair in query.split("&") if unquote_plus(pair.partition("=")[0]) not in names)
    return f"{start}?{kept}" if kept else start
