"""Runs an entry's `headersHelper`: a command of the config's owner that prints headers, such as a short-lived token."""

import asyncio
import json
import subprocess
from contextlib import suppress
from dataclasses import replace

from callsheet_connectors.faults import Fault
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import Endpoint

_TIMEOUT_S = 10
_HINT = 'Run `headersHelper` in a terminal. It must print a JSON object of strings, such as {"x-team": "blue"}.'


async def with_helper_headers(endpoint: Endpoint, redactor: Redactor) -> Endpoint:
    """The helper's headers win over the entry's own. Raises a Fault, which never quotes what the helper printed."""
    if endpoint.headers_helper is None:
        return endpoint
    printed = await _output_of(endpoint.headers_helper)
    headers = None
    with suppress(ValueError, RecursionError):
        headers = json.loads(printed)
    if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
        raise Fault("unreached", "has a headersHelper that did not print headers", hint=_HINT)
    for value in headers.values():
        redactor.learn(value)
        redactor.learn(value.partition(" ")[2])
    return replace(endpoint, headers={**endpoint.headers, **headers})


async def _output_of(command: str) -> bytes:
    def run() -> bytes:
        # A shell runs it because that is what the setting means in the clients that have it.
        done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S)
        if done.returncode != 0:
            raise Fault("unreached", f"has a headersHelper that exited with code {done.returncode}", hint=_HINT)
        return done.stdout

    try:
        return await asyncio.to_thread(run)
    except subprocess.TimeoutExpired:
        raise Fault("unreached", f"has a headersHelper that took over {_TIMEOUT_S} s", hint=_HINT) from None
    except (OSError, ValueError):
        raise Fault("unreached", "has a headersHelper that could not be started", hint=_HINT) from None
