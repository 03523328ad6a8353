"""Keeps one API's listing current, and makes its client once the base URL is known."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from callsheet_connectors import addresses
from callsheet_connectors.addresses import origin_of
from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.store import TokenStore
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.client import HttpClient
from callsheet_connectors.openapi.described_settings import as_described
from callsheet_connectors.openapi.files import LocalFiles, RemoteFiles
from callsheet_connectors.openapi.listing import REST_READER, current_listing, options_of, suits, terms_of
from callsheet_connectors.openapi.reader_process import ReaderProcess
from callsheet_connectors.outcomes import Listing
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import Api, ConnectorSpec
from callsheet_connectors.tasks import TaskOwner, log_error_type

logger = logging.getLogger(__name__)

_WAIT_FOR_NEWER_S = 5  # After this, calls go by the listing from last time.
_REST_AFTER_FAILURE_S = 0.5
_REST_AFTER_FETCH_S = 2  # Each name that a program gets wrong asks for the description again.
_RETRY_S = (1, 60)


class Loader(ABC):
    subject = "description"  # what it reads, for messages

    def __init__(
        self,
        spec: ConnectorSpec,
        tokens: TokenStore,
        redactor: Redactor,
        known: Listing | None,
        on_listing: Callable[[Listing], None],
    ) -> None:
        assert isinstance(spec.target, Api)
        self.listing = known
        self.client: HttpClient | None = None  # Its base URL never changes, so no credential moves while it runs.
        self.fault: Fault | None = None  # of the latest reading
        self._spec, self._api, self._tokens, self._redactor = spec, spec.target, tokens, redactor
        self._on_listing = on_listing
        self._fetcher: HttpClient | None = None
        self._tasks = TaskOwner(log_error_type(logger, f"Reading the {self.subject} of {spec.name}"))
        self._reading: asyncio.Task[None] | None = None
        self._rest_until = 0.0
        self._retry: asyncio.TimerHandle | None = None
        self._outages_in_a_row = 0
        self._is_closed = False

    @property
    def is_reading(self) -> bool:
        return self._reading is not None and not self._reading.done()

    def start(self) -> None:
        if not (self.is_reading or self._is_closed or time.monotonic() < self._rest_until):
            self._reading = self._tasks.spawn(self._read(), is_optional=True)

    async def read(self) -> None:
        """Read the description, unless that has only just been done. `fault` then says what went wrong."""
        self.start()
        if self._reading is not None:
            may_use_old = self._is_remote and self._has_usable_listing()
            await asyncio.wait([self._reading], timeout=_WAIT_FOR_NEWER_S if may_use_old else None)
            if self.is_reading and self.listing is not None:
                with suppress(Fault):
                    self._take(self.listing, self._api.description)
        if self._is_closed:
            self.fault = Fault("unreached", "was closed")

    def read_again_soon(self) -> None:
        """Someone has signed in, and the description may have waited for that."""
        self._rest_until = 0.0
        if self.fault is not None:
            self.start()

    def fetcher(self) -> HttpClient:
        """The client that can be had before the description. With no `baseUrl`, it is for the description's origin."""
        if self._fetcher is None:
            api = replace(self._api, url=self._api.url or origin_of(self._api.description))
            self._fetcher = self._new_client(replace(self._spec, target=api))
        return self._fetcher

    async def close(self) -> None:
        self._is_closed = True
        if self._retry is not None:
            self._retry.cancel()
        await self._tasks.close(0)
        for client in filter(None, (self.client, self._fetcher)):
            await client.close()

    @property
    def _is_remote(self) -> bool:
        return self._api.is_description_remote

    @abstractmethod
    async def _current(self) -> tuple[Listing, str]:
        """The listing, and the address that it came from. Raises a Fault."""

    @abstractmethod
    def _terms(self) -> str:
        """A digest of the code and the settings that a listing must have been made with."""

    def _as_listed(self, listing: Listing, address: str) -> ConnectorSpec:
        """With what the entry leaves to its description filled in. Raises a Fault."""
        return self._spec

    async def _read(self) -> None:
        try:
            self._take(*await self._current())
        except Fault as fault:
            self._note_failure(fault)
        except Exception as error:  # Whatever a library raises, the owner gets a Failure.
            self._note_failure(Fault("misconfigured", f"could not read its {self.subject} ({type(error).__name__})"))
        else:
            self.fault, self._outages_in_a_row = None, 0
            self._rest_until = time.monotonic() + _REST_AFTER_FETCH_S * self._is_remote

    def _take(self, listing: Listing, address: str) -> None:
        """`address` is where its description came from, after any redirects. Raises a Fault."""
        is_news = listing is not self.listing or self.client is None
        if self.client is None:
            self.client = self._new_client(self._as_listed(listing, address))
        if is_news:
            self.listing = listing
            self._on_listing(listing)

    def _note_failure(self, fault: Fault) -> None:
        self.fault, self._rest_until = fault, time.monotonic() + _REST_AFTER_FAILURE_S
        if not fault.is_outage:
            return
        if self.listing is not None and self._has_usable_listing():  # The API may be up, though its description is not.
            with suppress(Fault):
                self._take(self.listing, self._api.description)
        shortest_s, longest_s = _RETRY_S
        delay_s = max(
            min(shortest_s * 2 ** min(self._outages_in_a_row, 16), longest_s), (fault.retry_after_ms or 0) / 1000
        )
        self._outages_in_a_row += 1
        if self._retry is not None:
            self._retry.cancel()
        self._retry = asyncio.get_running_loop().call_later(delay_s, self.read_again_soon)

    def _has_usable_listing(self) -> bool:
        return self.listing is not None and suits(self.listing, self._terms())

    def _new_client(self, spec: ConnectorSpec) -> HttpClient:
        credentials = Credentials(spec, self._tokens, self._redactor, on_sign_in=self.read_again_soon)
        return HttpClient(spec, credentials, self._redactor)


class RestLoader(Loader):
    async def _current(self) -> tuple[Listing, str]:
        files = self._files()
        root = await files.root()
        process = ReaderProcess(REST_READER.module, files.address, files)
        return await current_listing(root, process, options_of(self._spec), self._terms(), self.listing), files.address

    def _terms(self) -> str:
        return terms_of(self._spec, REST_READER)

    def _as_listed(self, listing: Listing, address: str) -> ConnectorSpec:
        return as_described(self._spec, listing, address)

    def _files(self) -> LocalFiles | RemoteFiles:
        if self._api.url and addresses.origin(self._api.url) is None:
            raise Fault("misconfigured", "has a `baseUrl` that is not valid", hint="Give a whole http(s):// address.")
        if not self._is_remote:
            return LocalFiles(self._api.description)
        if addresses.origin(self._api.description) is None:
            raise Fault("misconfigured", "has an `openapi` that is not valid", hint="Give a whole URL, or a path.")
        return RemoteFiles(self._api.description, self.fetcher(), has_base_url=bool(self._api.url))
