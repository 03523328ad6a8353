"""One HTTP request, before credentials are added to it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct, field

if TYPE_CHECKING:
    from aiohttp import Payload

# A request that is redirected, or whose token is refused, goes again. So a body that streams must be made anew. It
# is given what to call with each piece that it has sent.
Body: TypeAlias = "bytes | Callable[[Callable[[bytes], None]], Payload]"


class HttpRequest(Struct, frozen=True):
    """The names of its headers are in lower case."""

    method: str
    url: str  # as it goes on the wire
    headers: Mapping[str, str] = field(default_factory=dict)  # These win over the entry's.
    body: "Body | None" = None
    defaults: Mapping[str, str] = field(default_factory=dict)  # The entry's headers win over these.
