"""Gets the files of one description, from its folder or its origin, and from nowhere else."""

import asyncio
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from callsheet_connectors import addresses
from callsheet_connectors.addresses import origin_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.http.client import Following, HttpClient
from callsheet_connectors.http.request import HttpRequest
from callsheet_connectors.openapi.description.documents import file_name
from callsheet_connectors.openapi.description.parsing import MAX_BYTES, TOO_LARGE
from callsheet_connectors.outcomes import Attempt
from callsheet_connectors.redact import basic_credentials

FIX = "Check `openapi` in the config. It must be the URL or the path of the description itself, as JSON or YAML."

_FETCH_TIMEOUT_S = 60
_ACCEPT = "application/json, application/yaml;q=0.9, */*;q=0.8"


def broken(reason: str) -> Fault:
    return Fault("misconfigured", "has a description that cannot be used", reason, hint=FIX)


class LocalFiles:
    """The methods of both kinds raise a Fault."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self.address = self._path.absolute().as_uri()

    async def root(self) -> bytes:
        return await asyncio.to_thread(self._read_root)

    async def other(self, address: str) -> bytes:
        return await asyncio.to_thread(self._read_other, address)

    def _read_root(self) -> bytes:
        self._path = self._path.resolve()
        self.address = self._path.as_uri()
        return _read(self._path, str(self._path))

    def _read_other(self, address: str) -> bytes:
        parts, own = urlsplit(address), urlsplit(self.address)
        if (parts.scheme, parts.netloc) == (own.scheme, own.netloc) and "%00" not in address:
            path = Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path)).resolve()
            if path.is_relative_to(self._path.parent):
                return _read(path, file_name(address))
        raise broken(f"the $ref to {file_name(address)} leads out of the description's folder")


class RemoteFiles:
    def __init__(self, url: str, client: HttpClient, *, has_base_url: bool) -> None:
        """With no base URL, the client's is this origin. It then gets the credentials only if it demands some."""
        self.address = addresses.resolved(url, "")
        self._client, self._with_credentials = client, has_base_url
        self._origin = addresses.origin(self.address)
        self._own_headers = {"authorization": f"Basic {basic_credentials(url)}"} if "@" in urlsplit(url).netloc else {}

    async def root(self) -> bytes:
        try:
            data, self.address = await self._fetch(self.address, "any but a sign-in")
        except Fault as fault:
            if self._with_credentials or fault.status not in (401, 403):
                raise
            self._with_credentials = True
            data, self.address = await self._fetch(self.address, "any but a sign-in")
        return data

    async def other(self, address: str) -> bytes:
        if addresses.origin(address) != addresses.origin(self.address):
            raise broken(f"the $ref to {file_name(address)} leads away from the description's origin")
        data, _ = await self._fetch(addresses.resolved(address, ""), "origin")
        return data

    async def _fetch(self, url: str, following: Following) -> tuple[bytes, str]:
        """The bytes, and the address that they came from. A redirect to a sign-in counts as a 401."""
        client, name = self._client, file_name(url)
        headers = {"accept": _ACCEPT} | (self._own_headers if addresses.origin(url) == self._origin else {})
        try:
            async with asyncio.timeout(_FETCH_TIMEOUT_S):
                request = HttpRequest("GET", url, headers)
                sent = client.send(request, Attempt(), following, with_credentials=self._with_credentials)
                with closing(await sent) as response:
                    fault = None if response.status == 200 else await response.refusal()
                    data = b"" if fault else bytes(await response.read_up_to(MAX_BYTES))
        except TimeoutError:
            raise Fault("unreached", f"could not fetch {name} from {origin_of(url)} in {_FETCH_TIMEOUT_S} s") from None
        reached = addresses.without_parameters(response.url, client.query)
        is_elsewhere = urlsplit(reached).path.rstrip("/") != urlsplit(url).path.rstrip("/")
        if response.leads_to_sign_in or (is_elsewhere and b'type="password"' in data and data.lstrip()[:1] == b"<"):
            fault = Fault("refused", "", "it redirects to a sign-in", status=401)
        if fault is not None:
            summary = f"could not fetch {name} from {origin_of(url)} (HTTP {response.status})"
            raise replace(
                fault, summary=summary, hint=self._hint_for_refusal(url) if fault.status in (401, 403) else FIX
            )
        if len(data) > MAX_BYTES:
            raise broken(f"{name} {TOO_LARGE}")
        return data, reached

    def _hint_for_refusal(self, url: str) -> str:
        if self._client.is_own(url):
            return self._client.credentials.hint
        return "Credentials go only to the base URL's origin. Save the description as a file, and name it in `openapi`."


def _read(path: Path, name: str) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise broken(f"{name} is not a file")
        if path.stat().st_size > MAX_BYTES:
            raise broken(f"{name} {TOO_LARGE}")
        return path.read_bytes()
    except OSError as error:
        raise broken(f"{name} cannot be read ({error.strerror})") from None
