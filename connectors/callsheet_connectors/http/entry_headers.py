"""The headers that an entry sends: its own, and those that its `headersHelper` prints, such as a short-lived token."""

import asyncio
import json
import os
import re
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

from callsheet_connectors.faults import Fault
from callsheet_connectors.redact import Redactor, basic_credentials
from callsheet_connectors.spec import Endpoint

_TIMEOUT_S = 10
_HINT = 'Run `headersHelper` in a terminal. It must print a JSON object of strings, such as {"x-team": "blue"}.'
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class EntryHeaders:
    """Their names are in lower case. Its methods raise a Fault, which never quotes what the helper printed."""

    def __init__(self, name: str, endpoint: Endpoint, redactor: Redactor) -> None:
        self._name, self._endpoint, self._redactor = name, endpoint, redactor
        self._headers: dict[str, str] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def current(self) -> dict[str, str]:
        return await self.after_refusal(None) if self._headers is None else self._headers

    async def after_refusal(self, rejected: dict[str, str] | None) -> dict[str, str]:
        """The helper runs again, and only once for all the calls that were refused with the same headers."""
        async with self._one_at_a_time:
            if self._headers is None or self._headers is rejected:
                url = self._endpoint.url.strip()
                password = {"authorization": f"Basic {basic_credentials(url)}"} if "@" in urlsplit(url).netloc else {}
                self._headers = password | _checked({**self._endpoint.headers, **await self._of_helper()})
            return self._headers

    async def _of_helper(self) -> dict[str, str]:
        if (command := self._endpoint.headers_helper) is None:
            return {}
        # These are the names that Claude Code gives, by which one helper serves several servers.
        told = {"CLAUDE_CODE_MCP_SERVER_NAME": self._name, "CLAUDE_CODE_MCP_SERVER_URL": self._endpoint.url}
        printed, headers = await _output_of(command, os.environ | told), None
        with suppress(ValueError, RecursionError):
            headers = json.loads(printed)
        if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
            raise Fault("unreached", "has a headersHelper that did not print headers", hint=_HINT)
        for value in headers.values():
            self._redactor.learn(value)
            self._redactor.learn(value.partition(" ")[2])
        return headers


def _checked(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not value.strip().replace("\t", " ").isprintable():
            hint = "Remove any line break or control character from it."
            raise Fault("misconfigured", "has a header that cannot be sent", name.partition(":")[0], hint=hint)
    return {name.lower(): value.strip() for name, value in headers.items()}


async def _output_of(command: str, env: dict[str, str]) -> bytes:
    def run() -> bytes:
        # A shell runs it because that is what the setting means in the clients that have it.
        done = subprocess.run(
            command, shell=True, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S
        )
        if done.returncode != 0:
            raise Fault("unreached", f"has a headersHelper that exited with code {done.returncode}", hint=_HINT)
        return done.stdout

    try:
        return await asyncio.to_thread(run)
    except subprocess.TimeoutExpired:
        raise Fault("unreached", f"has a headersHelper that took over {_TIMEOUT_S} s", hint=_HINT) from None
    except (OSError, ValueError):
        raise Fault("unreached", "has a headersHelper that could not be started", hint=_HINT) from None
