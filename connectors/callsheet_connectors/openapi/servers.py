"""Which server an API and each of its operations have. Pure."""

from urllib.parse import urlsplit

from callsheet_connectors.addresses import origin, resolved, secured
from callsheet_connectors.faults import Fault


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
