"""What the conformance suite starts for each scenario: Callsheet's own connector, with a script for the person."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import httpx2

from callsheet.store.sqlite import SqliteStore
from callsheet.store.tokens import StoredTokens
from callsheet_connectors.auth.login import sign_in
from callsheet_connectors.auth.oauth import LoginError
from callsheet_connectors.fleet import make_connector
from callsheet_connectors.outcomes import Attempt, Failure, ToolCall
from callsheet_connectors.spec import ConnectorSpec, Endpoint, OAuthSettings

SAMPLES = {"number": 2, "integer": 2, "string": "text", "boolean": True}
MAX_SIGN_INS = 3


class Agreeable:
    """A person who accepts every form, and fills in only the fields that it requires."""

    caller = "suite"
    clock_stopped = contextlib.nullcontext
    is_in_a_request = True

    def can_ask(self, question):
        return True

    async def ask(self, connector, tool, question):
        fields, required = (
            (question.form["properties"], question.form.get("required", ())) if question.form else ({}, ())
        )
        return {"action": "accept", "content": {name: SAMPLES[fields[name]["type"]] for name in required}}


def settings_for(scenario, given):
    return OAuthSettings(
        "client_credentials" if "client-credentials" in scenario else "authorization_code",
        client_id=given.get("client_id"),
        client_secret=given.get("client_secret"),
        private_key=given.get("private_key_pem"),
        signing_algorithm=given.get("signing_algorithm"),
        # An identifier that the scenario compares. Nothing fetches it.
        client_metadata_url="https://conformance-test.local/client-metadata.json" if "cimd" in scenario else None,
    )


def sample_call(tool):
    properties = tool["inputSchema"].get("properties", {})
    samples = {name: SAMPLES[kind] for name, part in properties.items() if (kind := str(part.get("type"))) in SAMPLES}
    return {"name": tool["name"], "arguments": samples}


async def as_a_person(connector):
    urls = []

    async def browse():
        async with httpx2.AsyncClient(trust_env=False) as browser:
            return (await browser.get(urls[0])).headers.get("location", "nowhere")

    await sign_in(connector, show_url=urls.append, read_pasted=browse)


async def exercise(connector, given):
    if failure := await connector.ready():
        return failure
    schemas = {tool["name"]: tool["inputSchema"] for tool in connector.listing.tools}
    if schemas.pop("json_schema_echo", None):  # This scenario wants the other tool's schema back, as it was kept.
        given["toolCalls"] = [{"name": "json_schema_echo", "arguments": {"schema": each}} for each in schemas.values()]
    for call in given.get("toolCalls") or map(sample_call, connector.listing.tools):
        outcome = await connector.call(
            ToolCall(call["name"], call["arguments"], read_only=True), Attempt(asker=Agreeable())
        )
        if isinstance(outcome, Failure) and outcome.code == "auth_required":
            return outcome
    if "headers" in os.environ["MCP_CONFORMANCE_SCENARIO"] and isinstance(
        listed := await connector.offers.list_resources(), list
    ):
        for resource in listed:
            await connector.offers.read_resource(resource["uri"])
    return None


async def main(folder):
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    spec = ConnectorSpec(
        "suite", Endpoint(sys.argv[-1], "http", oauth=settings_for(os.environ["MCP_CONFORMANCE_SCENARIO"], given))
    )
    tokens = StoredTokens(SqliteStore(Path(folder), 16), None, must_encrypt=False)
    connector = make_connector(
        spec, tokens=tokens, known=None, on_listing=lambda *_: None, max_result_bytes=2**25, call_timeout_ms=10_000
    )
    try:
        for _ in range(MAX_SIGN_INS):
            if (failure := await exercise(connector, given)) is None or failure.code != "auth_required":
                break
            try:
                await as_a_person(connector)
            except LoginError as error:
                return str(error)
    finally:
        await connector.close()
    return failure and failure.message


with tempfile.TemporaryDirectory() as scratch:
    sys.exit(asyncio.run(main(scratch)))
