"""Gets a GraphQL API's schema, from its file or by introspection."""

import asyncio
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import graphql

from callsheet_connectors import large_json
from callsheet_connectors.addresses import origin_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.graphql.answers import errors_in, fault_of
from callsheet_connectors.graphql.operations import body_of, post
from callsheet_connectors.openapi.description.parsing import MAX_BYTES
from callsheet_connectors.openapi.files import FIX, LocalFiles
from callsheet_connectors.openapi.listing import Reader, current_listing, options_of, terms_of
from callsheet_connectors.openapi.loader import Loader
from callsheet_connectors.openapi.reader_process import ReaderProcess
from callsheet_connectors.outcomes import Attempt, Listing

_READER = Reader(f"{__package__}.schema.main", Path(__file__).parent, ("conventions.py", "schema/*.py"))
_TIMEOUT_S = 60
_CHECK_THE_FILE = "Check `schema` in the config. It must name a file of SDL, or the JSON of an introspection."
_GIVE_A_FILE = (
    "Check that `graphql` is the API's own address. If it has introspection turned off, save its schema as a file, "
    "and name that in the entry's `schema`."
)


class GraphqlLoader(Loader):
    subject = "schema"

    @property
    def _is_remote(self) -> bool:
        return not self._api.description

    def _terms(self) -> str:
        return terms_of(self._spec, _READER)

    async def _current(self) -> tuple[Listing, str]:
        try:
            root = await (self._introspection() if self._is_remote else LocalFiles(self._api.description).root())
            process = ReaderProcess(_READER.module, self._api.description or "schema")
            return await current_listing(root, process, options_of(self._spec), self._terms(), self.listing), ""
        except Fault as fault:
            if fault.hint != FIX:
                raise
            hint = _GIVE_A_FILE if self._is_remote else _CHECK_THE_FILE
            raise replace(fault, summary="has a schema that cannot be used", hint=hint) from None

    async def _introspection(self) -> bytes:
        """A server lists its deprecated arguments only if it is asked to, and an older one refuses that question."""
        try:
            return await self._ask(graphql.get_introspection_query(input_value_deprecation=True))
        except Fault as fault:
            if fault.kind == "misconfigured" or fault.status == 500:
                with suppress(Fault):
                    return await self._ask(graphql.get_introspection_query())
            raise

    async def _ask(self, query: str) -> bytes:
        """The answer's `data` alone, since its `extensions` differ each time."""
        client = self.fetcher()
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                sent = client.send(post(client.url, body_of(query, {}), {}), Attempt(), "any but a sign-in")
                with closing(await sent) as response:
                    fault = None if response.status == 200 else await response.refusal()
                    body = response.body if fault else await response.read_up_to(MAX_BYTES)
        except TimeoutError:
            raise Fault("unreached", f"got no schema from {origin_of(client.url)} in {_TIMEOUT_S} s") from None
        members = {}
        with suppress(ValueError):
            members = large_json.members_of(body.removeprefix(b"\xef\xbb\xbf"))
            if (
                fault is None
                and bytes(large_json.members_of(members.get("data", b"")).get("__schema", b"null")) != b"null"
            ):
                return bytes(members["data"])
        texts = {name: str(part, "utf-8", "replace") for name, part in members.items()}
        if response.leads_to_sign_in:
            fault = Fault("refused", "redirects to a sign-in", status=401)
        elif (errors := errors_in(texts)) and (fault is None or fault.status == 400):
            fault = fault_of(errors, texts, response.headers, has_a_value=False)
        if fault is not None and fault.is_outage:
            raise fault
        if fault is not None and (fault.status == 401 or fault.insufficient_scope):
            raise replace(fault, hint=fault.hint or client.credentials.hint)
        reason = f"it {fault.summary}: {fault.reason}".rstrip(": ") if fault else "its answer is not a GraphQL schema"
        hint = f"{client.credentials.hint} {_GIVE_A_FILE}" if response.status == 403 else _GIVE_A_FILE
        raise Fault("misconfigured", "did not give its schema by introspection", reason, hint=hint)
