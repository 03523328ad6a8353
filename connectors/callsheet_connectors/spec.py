"""How to reach one downstream server, with every placeholder already filled in."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from callsheet_connectors.addresses import is_loopback, origin

Grant = Literal["authorization_code", "client_credentials", "token_exchange"]

EXTRA_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", *EXTRA_CA_VARIABLES)  # They name the authorities that are trusted.


class Target:
    """The facts that a connector's owner may need of any kind of server. Each kind says where it differs."""

    __slots__ = ()

    @property
    def source(self) -> object:
        """Where its tools come from, as plain JSON. It stays the same when a credential is rotated."""
        return None

    @property
    def files(self) -> tuple[str, ...]:
        """The files that Callsheet itself loads for it, apart from a command's."""
        return ()

    @property
    def is_described(self) -> bool:
        """Whether its tools are known from a description, without a call to the server."""
        return False

    @property
    def is_on_this_machine(self) -> bool:
        return True

    @property
    def takes_idempotency_keys(self) -> bool:
        return False

    @property
    def streams_files(self) -> bool:
        """Whether it takes a `StoredFile` wherever {base64} can go."""
        return False

    @property
    def signs_in(self) -> bool:
        """Whether it could use OAuth."""
        return False


@dataclass(frozen=True, slots=True)
class Command(Target):
    """A server that Callsheet starts and talks to over stdio."""

    command: str
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # on top of the allow-listed environment
    cwd: str | None = None

    @property
    def source(self) -> object:
        return [self.command, self.args, self.cwd]


@dataclass(frozen=True, slots=True)
class Tls:
    """The paths of PEM files. The authorities in `ca` are trusted beside the system's."""

    cert: str | None = None
    key: str | None = None  # if `cert` does not hold it
    ca: str | None = None
    passphrase: str = field(default="", repr=False)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.cert, self.key, self.ca)))


@dataclass(frozen=True, slots=True)
class OAuthSettings:
    """With nothing set, the client registers itself and a person signs in with a browser."""

    grant: Grant = "authorization_code"
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    private_key: str | None = field(default=None, repr=False)  # PEM, for `private_key_jwt`
    signing_algorithm: str | None = None
    client_metadata_url: str | None = None
    issuer: str | None = None
    resource: str | None = None  # in place of the one in the server's metadata
    scopes: tuple[str, ...] = ()
    callback_port: int | None = None
    redirect_uri: str | None = None  # on loopback, with its port
    authorization_params: Mapping[str, str] = field(default_factory=dict)
    assumes_pkce: bool = False
    token_url: str | None = None  # With `client_id`, this and the next take the place of discovery.
    authorization_url: str | None = None
    refresh_url: str | None = None  # if that is not `token_url`
    audience: str | None = None  # This and the next are for a token exchange.
    subject_token_type: str = "access_token"

    @property
    def callback_path(self) -> str:
        """The end of a redirect address. A client that is registered in advance needs one that is known in advance."""
        return "/callback" if self.client_id or self.client_metadata_url else "/{issuer_hash}/callback"


@dataclass(frozen=True, slots=True)
class Endpoint(Target):
    """A server at a URL. `auto` tries streamable HTTP, then SSE."""

    url: str = field(repr=False)
    transport: Literal["auto", "http", "sse"] = "auto"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuthSettings | None = OAuthSettings()  # None turns OAuth off
    headers_helper: str | None = field(default=None, repr=False)  # a shell command that prints more headers
    tls: Tls | None = None

    @property
    def source(self) -> object:
        return self.url

    @property
    def files(self) -> tuple[str, ...]:
        return self.tls.files if self.tls else ()

    @property
    def is_on_this_machine(self) -> bool:
        _, host, _ = origin(self.url) or ("", "", 0)
        return is_loopback(host) or host == "0.0.0.0" or host.startswith("host.docker")

    @property
    def signs_in(self) -> bool:
        has_password = "@" in self.url.partition("//")[2].partition("/")[0]
        return self.oauth is not None and not has_password and "authorization" not in map(str.lower, self.headers)

    @property
    def address_setting(self) -> str:
        """What to correct in the entry if it cannot be reached."""
        return "`url`"


@dataclass(frozen=True, slots=True)
class Api(Endpoint):
    """A server that speaks no MCP, and has a description of what can be called."""

    description: str = field(default="", repr=False)  # a URL, or an absolute path
    query: Mapping[str, str] = field(default_factory=dict, repr=False)
    idempotency_header: str | None = None

    @property
    def source(self) -> object:
        return [self.url, self.description]

    @property
    def is_description_remote(self) -> bool:
        return self.description.lower().startswith(("http://", "https://"))

    @property
    def files(self) -> tuple[str, ...]:
        own = () if self.is_description_remote or not self.description else (self.description,)
        return own + (self.tls.files if self.tls else ())

    @property
    def is_described(self) -> bool:
        return True

    @property
    def takes_idempotency_keys(self) -> bool:
        return self.idempotency_header is not None


@dataclass(frozen=True, slots=True)
class RestApi(Api):
    """An API that has an OpenAPI description. `url` is its base URL, or empty if the description is to give that."""

    has_bracketed_forms: bool = False  # whether an object in a form goes as `a[b]=1`, and not as JSON

    @property
    def address_setting(self) -> str:
        return "`baseUrl` or `openapi`"

    @property
    def streams_files(self) -> bool:
        return True


@dataclass(frozen=True, slots=True)
class GraphqlApi(Api):
    """`description` is the path of its SDL file, or empty if its schema comes by introspection."""

    @property
    def address_setting(self) -> str:
        return "`graphql`"


@dataclass(frozen=True, slots=True)
class Folder(Target):
    path: str  # absolute
    is_read_only: bool = False

    @property
    def source(self) -> object:
        return [self.path, self.is_read_only]

    @property
    def streams_files(self) -> bool:
        return True


@dataclass(frozen=True, slots=True)
class Misconfigured(Target):
    """An entry that cannot be used. It costs only its own connector."""

    problem: str
    fix: str


@dataclass(frozen=True, slots=True)
class Owner:
    """The one caller that a connector serves. Its sign-in is kept under `id`, apart from everyone else's."""

    id: str
    # Its latest JWT, for a token exchange. That goes to the authorization server, and never to the connector's own.
    own_token: Callable[[], str | None] = field(default=lambda: None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class NamedReader:
    """The read that shows what a write changes, as an entry names it."""

    tool: str
    args: Mapping[str, str] = field(default_factory=dict)  # the write's argument for each of its own


@dataclass(frozen=True, slots=True)
class NamedPaging:
    """How one tool pages, as an entry says it. Each is a dotted path, and what is None is found by the rules."""

    items: str | None = None  # in the answer
    next: str | None = None  # in the answer: the value for `param`, or with no `param` an address
    param: str | None = None  # in the arguments


@dataclass(frozen=True, slots=True)
class ConnectorSpec:
    name: str
    target: Command | Endpoint | Folder | Misconfigured
    lazy: bool = False
    owner: Owner | None = None  # None shares the sign-in with everyone who shares the store.
    include_tools: frozenset[str] | None = None  # Here and in the next, a star stands for any text.
    exclude_tools: frozenset[str] = frozenset()
    secrets: tuple[str, ...] = field(default=(), repr=False)  # values that placeholders expanded to
    fails_when: str | None = None  # A result in which this pattern is found is an error. Empty turns off the guess.
    max_concurrent_writes: int | None = None  # The connector's owner applies it to each run.
    readers: Mapping[str, NamedReader | None] | Literal[False] = field(default_factory=dict)  # by write; the owner's
    max_calls_per_second: float | None = None  # The connector's owner does the pacing.
    call_timeout_ms: int | None = None  # The owner applies this and the next, too.
    least_call_timeout_ms: int = 0
    paging: Mapping[str, NamedPaging] = field(default_factory=dict)  # by tool; the owner's
    may_ask: bool = True  # whether the server is told that its questions can reach a person
    roots: tuple[str, ...] | Literal["client"] | None = None  # the URIs of folders to offer, or the stdio client's own


def is_exchange(spec: ConnectorSpec) -> bool:
    """Whether its tokens come from a token exchange."""
    oauth = spec.target.oauth if isinstance(spec.target, Endpoint) else None
    return oauth is not None and oauth.grant == "token_exchange"


def is_admitted(name: str, included: Collection[str] | None, excluded: Collection[str]) -> bool:
    """Whether an entry's filters let a tool through."""

    def is_among(patterns: Collection[str]) -> bool:
        return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns if "*" in pattern)

    return not is_among(excluded) and (included is None or is_among(included))


def idle_filters(names: Collection[str], included: Collection[str] | None, excluded: Collection[str]) -> list[str]:
    """The patterns that match none of these tools."""
    patterns = {*(included or ()), *excluded}
    return sorted(each for each in patterns if not any(is_admitted(name, [each], ()) for name in names))


def oauth_of(spec: ConnectorSpec) -> OAuthSettings:
    """Its OAuth settings, or the defaults if it has none."""
    return (isinstance(spec.target, Endpoint) and spec.target.oauth) or OAuthSettings()
