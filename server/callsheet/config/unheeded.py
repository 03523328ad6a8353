"""Other clients' settings that would change what a server may do, and that Callsheet does not follow.

Most keys that it does not know are harmless, and are passed over. These are reported.
"""

import re
from collections.abc import Iterator
from typing import Any

from callsheet.config.entries import EXCLUDING_KEYS, INCLUDING_KEYS

_ASK = "To have a person approve calls, use `policy.ask`."
_ADVICE_BY_KEY = (
    (re.compile(r"approval|confirm", re.IGNORECASE), _ASK),
    (re.compile(r"tools|tool_?(?:filter|\w*list)", re.IGNORECASE), "Use `includeTools` or `excludeTools`."),
    (re.compile(r"^read_?only", re.IGNORECASE), "To stop its writes, use `policy.deny`."),
    (re.compile(r"sandbox", re.IGNORECASE), "Callsheet does not confine a server."),
    (re.compile(r"^auth\w|token$|api_?key|^header$", re.IGNORECASE), "Use `headers`, `env` or `oauth`."),
    (re.compile(r"proxy|^ssl|^tls|cert", re.IGNORECASE), "Use `tls`, or set HTTPS_PROXY for Callsheet itself."),
)
_FOLLOWED = frozenset({"tools", "tls", *INCLUDING_KEYS, *EXCLUDING_KEYS})


def unheeded_in_entry(name: str, entry: object) -> Iterator[str]:
    if not isinstance(entry, dict):
        return
    for key, value in entry.items():
        advice = next((advice for pattern, advice in _ADVICE_BY_KEY if pattern.search(key)), None)
        if advice and value and key not in _FOLLOWED:
            yield f"`{key}` of {name} is ignored. {advice}"
    settings = _table(entry.get("tools")).values()
    if any(_table(each).get("approval_mode") == "prompt" for each in settings):  # Codex
        yield f"`approval_mode` in the tools of {name} is ignored. {_ASK}"
    if entry.get("roots") and entry["roots"] != "client" and not isinstance(entry["roots"], list):
        yield f'`roots` of {name} is ignored. Make it a list of folders, or "client".'


def unheeded_beside_entries(document: dict[str, Any], servers: list[str]) -> Iterator[str]:
    asked = _table(document.get("permissions")).get("ask")  # Claude Code
    if isinstance(asked, list) and any(str(rule).startswith("mcp__") for rule in asked):
        yield f"`permissions.ask` is ignored. {_ASK}"
    patterns = (pattern for pattern, verdict in _table(document.get("permission")).items() if verdict == "ask")
    if any(pattern.startswith(("*", *servers)) for pattern in patterns):  # opencode
        yield f'"ask" in `permission` is ignored. {_ASK}'
    for key in ("tools", "permission"):
        if _table(document.get(key)).get("*") in (False, "deny"):
            yield f'"*" in `{key}` is ignored. List the tools to keep in each entry\'s `includeTools`.'


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
