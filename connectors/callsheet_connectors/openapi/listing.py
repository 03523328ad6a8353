"""Gets an API's listing: the one from last time if nothing that it came from has changed, or else a new one."""

import asyncio
import hashlib
import json
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from weakref import WeakValueDictionary

from msgspec import Struct, to_builtins

from callsheet_connectors.openapi.description.options import Options
from callsheet_connectors.openapi.reader_process import ReaderProcess
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.spec import Api, ConnectorSpec

# Callers who each have an API for themselves, and are each sent the very same description, share one reading of it.
_in_use: WeakValueDictionary[tuple[str, str], Listing] = WeakValueDictionary()


class Reader(Struct, frozen=True):
    """The code that makes a listing."""

    module: str  # whose `main` its process runs
    folder: Path
    sources: tuple[str, ...]  # patterns within that folder


REST_READER = Reader(f"{__package__}.description.main", Path(__file__).parent, ("route.py", "description/*.py"))


async def current_listing(
    root: bytes, process: ReaderProcess, options: Options, terms: str, known: Listing | None
) -> Listing:
    """Raises a Fault. `remembered` has the description's `version`, `server` and `oauth`, and what it came from."""
    digest = await asyncio.to_thread(lambda: hashlib.sha256(root).hexdigest())
    source = digest, terms
    if known is not None and suits(known, terms) and known.remembered.get("description") == digest:
        _in_use.setdefault(source, known)
        return known
    if (same := _in_use.get(source)) is not None:
        return same
    reading = await process.read(root, options)
    facts = reading.facts
    remembered = {
        "description": digest if reading.is_one_file else "",
        "terms": terms,
        "version": facts["version"],
        "server": facts["server"],
        "oauth": json.dumps(facts["oauth"]),
    }
    remembered |= {name: json.dumps(facts[name]) for name in ("idle_filters", "filtered_out") if facts[name]}
    remembered["digest"] = hashlib.sha256(f"{reading.digest}{remembered}".encode()).hexdigest()
    listing = Listing(tuple(reading.tools), facts["instructions"], remembered, reading.definitions, facts["left_out"])
    return _in_use.setdefault(source, listing) if reading.is_one_file else listing


def suits(listing: Listing, terms: str) -> bool:
    """Whether it was made by this code, for an entry that names, fills and filters the same."""
    return listing.remembered.get("terms") == terms


def options_of(spec: ConnectorSpec) -> Options:
    api = spec.target
    assert isinstance(api, Api)
    headers = {name.lower(): value for name, value in api.headers.items()}
    cookies = [pair.partition("=")[0].strip() for pair in headers.get("cookie", "").split(";") if pair]
    base = urlsplit(api.url)
    filled = [
        *(f"header {name}" for name in [*headers, *filter(None, [(api.idempotency_header or "").lower()])]),
        *(f"query {name}" for name in [*api.query, *dict(parse_qsl(base.query))]),
        *(f"cookie {name}" for name in cookies),
    ]
    signs_in = api.oauth is not None and bool(api.oauth.client_id or api.oauth.issuer or api.oauth.scopes)
    has_authorization = "authorization" in headers or "@" in base.netloc or signs_in or bool(api.headers_helper)
    included = None if spec.include_tools is None else sorted(spec.include_tools)
    return Options(sorted(filled), has_authorization, included, sorted(spec.exclude_tools))


def terms_of(spec: ConnectorSpec, reader: Reader) -> str:
    assert isinstance(spec.target, Api)
    terms = [_code_digest(reader), spec.target.description, to_builtins(options_of(spec))]
    return hashlib.sha256(json.dumps(terms).encode()).hexdigest()


@cache
def _code_digest(reader: Reader) -> str:
    """A new release may read the same description differently."""
    sources = (path for pattern in reader.sources for path in sorted(reader.folder.glob(pattern)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
