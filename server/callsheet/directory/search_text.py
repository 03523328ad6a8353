"""The text of a search, as the agent reads it."""

from typing import Any

from callsheet.catalog.shared_types import with_shared_types
from callsheet.core.problems import quoted
from callsheet.core.text import byte_length, clip, visible
from callsheet.directory.search import Found, Query, Search, brief
from callsheet_connectors import clock
from callsheet_connectors.connector import Connector
from callsheet_connectors.turns import end_step

_DEFAULT_BYTES = 6_000
_DEFAULT_LIMIT = 8
_FIRST_FEW = 6
_LISTING_LIMIT = 50
_MAX_LIMIT = 200
_FOOTER_BYTES = 160
_NOTES_BYTES = 1_000
_MAX_INSTRUCTIONS_LENGTH = 300
_MAX_SIGN_IN_LENGTH = 500
_ABOUT_OPERATIONS = (
    "An API's operation also has .raw(args), which gives {status, headers, body}. "
    "resources.read.file(connector, url) downloads a URL from its results, such as an attachment's."
)
_ABOUT_GRAPHQL = (
    "A GraphQL field's `select` names what to get of its result, as in \"id author { name } labels(first: 5) { nodes "
    "{ name } }\". Without it you get the scalars, also of a connection's nodes and of a payload. .all(args) follows "
    "the field's own connection, or the only one in `select`."
)
_MARKS = {
    "ask": "needs a person's approval",
    "deny": "denied by policy: calls are refused",
    "rules": "policy decides each call by its arguments",
}


async def search_text(search: Search, query: Query, max_output_bytes: int) -> str:
    """Raises CallRefused. Asking for a `limit` or for `full` raises the bound to that of a run's output."""
    max_bytes = max(max_output_bytes, _DEFAULT_BYTES) if query.full or query.limit else _DEFAULT_BYTES
    has_words = bool(query.text.strip())
    if not has_words and query.connector is None:
        await search.directory.settle(search.directory.connectors)
        return _overview(search, query, max_bytes)
    usual = 3 if query.full and has_words else _DEFAULT_LIMIT if has_words else _LISTING_LIMIT
    found = await search.find(query, min(query.limit or usual, _MAX_LIMIT))
    notes = _notes(search, found)
    if not found.total:
        nothing = f"No tool matches {quoted(query.text)!r}. Try other words, or list one connector's tools."
        head = "\n".join([nothing if has_words else f"No tools of {query.connector} are known.", *notes, ""])
        return head + "\n" + _overview(search, Query(), _DEFAULT_BYTES - byte_length(head) - 1)
    if any(tool.method for tool in found.page):
        notes.append(_ABOUT_OPERATIONS)
    if any(tool.graphql for tool in found.page):
        notes.append(_ABOUT_GRAPHQL)
    if not has_words and query.connector is not None and not query.offset and not search.is_saved(query.connector):
        listing = search.directory.connector(query.connector).listing
        notes += [clip(brief(listing.instructions, 600), 900)] if listing and listing.instructions else []
    room = max_bytes - sum(map(byte_length, notes)) - _FOOTER_BYTES
    entries: list[dict[str, Any]] = []
    unshared_bytes = 0
    for tool in found.page:
        began_at = clock.monotonic()
        entry = search.entry(tool, full=query.full)
        unshared_bytes += byte_length(_entry_text(entry, entry["signature"])) + 2
        # What shared types save goes to the first few tools. Past those, it makes the answer shorter.
        is_wanted = len(entries) < _FIRST_FEW
        if entries and unshared_bytes > room and not (is_wanted and byte_length(_text_of([*entries, entry])) <= room):
            break
        entries.append(entry)
        await end_step(began_at)  # The signature of a large type takes milliseconds.
    shown = [_text_of(entries)] if entries else []
    return "\n\n".join([*notes, *shown, _footer(query, len(entries), found.total, "tools")])


def _text_of(entries: list[dict[str, Any]]) -> str:
    types, signatures = with_shared_types([entry["signature"] for entry in entries])
    return "\n\n".join(filter(None, [visible("\n".join(types)), *map(_entry_text, entries, signatures)]))


def _entry_text(entry: dict[str, Any], signature: str) -> str:
    marks = ["read" if entry["readOnly"] else "write", *([_MARKS[str(entry["policy"])]] if "policy" in entry else [])]
    lines = f"[{', '.join(marks)}] {entry['description']}".strip().splitlines()
    return visible("".join(f"// {line.expandtabs(2)}\n" for line in lines if line.strip()) + signature)


def _footer(query: Query, shown: int, total: int, things: str) -> str:
    if not shown:
        return f"There are only {total} {things}. Use a smaller offset."
    end = query.offset + shown
    more = f" Next: offset {end}." if end < total else ""
    detail = " For field descriptions: full: true." if things == "tools" and not query.full else ""
    return f"Showing {query.offset + 1}-{end} of {total} {things}.{more}{detail}"


def _notes(search: Search, found: Found) -> list[str]:
    notes = [found.notice] if found.notice else []
    if found.lacking:
        states = (f"{name} ({_state_of(search.directory.connectors[name], 120)})" for name in found.lacking)
        notes.append(clip(f"Not searched, since their tools are not known yet: {'; '.join(states)}", _NOTES_BYTES))
    return [visible(note) for note in notes]


def _overview(search: Search, query: Query, max_bytes: int) -> str:
    directory = search.directory
    connectors = list(directory.connectors.values())
    names = list(search.shelf.programs)
    saved = [f"saved: {len(names)} programs. {brief(', '.join(names), _MAX_INSTRUCTIONS_LENGTH)}"] if names else []
    if not connectors and not saved:
        return "There are no connectors. The person can add some with `callsheet init`, or in Callsheet's config."
    page = connectors[query.offset :][: query.limit]
    room = max_bytes - 2 * _FOOTER_BYTES - sum(map(byte_length, saved))
    share = min(max(room // max(len(page), 1) - 50, 0), _MAX_INSTRUCTIONS_LENGTH)
    lines: list[str] = []
    for connector in page:
        tools = directory.catalog.tools_of(connector.name).exact
        line = f"{quoted(connector.name)}: {len(tools)} tools, {_state_of(connector, max(share, 80))}."
        said = connector.listing.instructions if connector.listing else ""
        if share >= 40 and (about := said or ", ".join(list(tools)[:12])):
            line += f" {brief(about, share)}"
        if (room := room - byte_length(line := visible(line)) - 1) < 0 and lines:
            break
        lines.append(line)
    advice = "Search with `query`, or list one connector's tools with `connector`."
    footer = [_footer(query, len(lines), len(connectors), "connectors")] if connectors else []
    return "\n".join([*lines, *saved, "", *footer, advice])


def _state_of(connector: Connector, max_length: int) -> str:
    status = connector.status
    if status.failure is None:
        return "starts on first use" if status.state == "idle" else status.state
    fix = status.failure.hint if status.state == "auth_required" else None
    if fix and connector.spec.owner is not None:  # Half of a link is of no use.
        max_length = _MAX_SIGN_IN_LENGTH
    return f"{status.state}, {brief(fix or status.failure.message, max_length).rstrip('.')}"
